import psutil
import pytest

from pcup.files.budget import default_memory
from pcup.runtime import memory

GIB = 2**30
VERSIONS = {
    "0::": ("", "memory.max", "memory.current", "inactive_file", "max"),
    "4:memory:": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", 2**63 - 4096),
}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("limited", ["", "pod", "pod/job"])
def test_the_default_memory_stays_within_a_control_group(tmp_path, monkeypatch, version, limited):
    controller, limit, used, cache, unlimited = VERSIONS[version]
    for group in ("", "pod", "pod/job"):
        (folder := tmp_path / "fs" / controller / group).mkdir(parents=True)
        (folder / limit).write_text(f"{6 * GIB if group == limited else unlimited}\n")
        (folder / used).write_text(f"{5 * GIB}\n")
        (folder / "memory.stat").write_text(f"anon 7\n{cache} {3 * GIB}\n")
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{version}/pod/job\n")
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path / "fs")
    machine = psutil.virtual_memory()._replace(total=64 * GIB, available=50 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    assert (memory.total_memory(), default_memory()) == (6 * GIB, 2 * GIB)
    (tmp_path / "cgroup").unlink()
    assert (memory.total_memory(), default_memory()) == (64 * GIB, 25 * GIB)
