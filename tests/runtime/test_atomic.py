import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pcup import PcupError
from pcup.runtime.atomic import replacing

posix = pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions and signals")


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_file_that_appears_meanwhile_is_kept(tmp_path, monkeypatch, hard_links):
    def unsupported(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not hard_links:
        monkeypatch.setattr(Path, "hardlink_to", unsupported)
    with pytest.raises(PcupError, match="a: appeared while"), replacing(tmp_path / "a", overwrite=False) as slow:
        slow.write(b"slow")
        with replacing(tmp_path / "a", overwrite=False) as quick:
            quick.write(b"quick")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"quick")]


@posix
@pytest.mark.parametrize("mode", [0o600, 0o440, 0o664])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    (path := tmp_path / "a").touch()
    path.chmod(mode)
    with replacing(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o077 == mode & 0o077
        file.write(b"new")
    assert (path.stat().st_mode & 0o777, path.read_bytes()) == (mode, b"new")


@posix
def test_the_next_run_removes_what_a_killed_one_left_but_not_a_living_one_s(tmp_path):
    code = f"""
from pathlib import Path
from pcup.runtime.atomic import replacing
with replacing(Path({str(tmp_path / "a")!r})):
    print(flush=True)
    input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with replacing(tmp_path / "a"):
            pass
        process.kill()
    assert len(list(tmp_path.glob(".*.part"))) == 1
    with replacing(tmp_path / "a"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize("overwrite", [True, False])
def test_writing_by_the_rules_of_windows(tmp_path, windows_rules, overwrite):
    with replacing(tmp_path / "a", overwrite) as file:
        file.write(b"new")
    with pytest.raises(KeyError), replacing(tmp_path / "b", overwrite):
        raise KeyError
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"new")]
