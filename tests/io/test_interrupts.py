import pkgutil
import signal
import time

import numpy as np
import pytest

from pcup import io

# Ctrl-C can come between `open` and its `with`, which leaves the closing to Python. Any other warning is a fault.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning", "ignore::pcup.PcupWarning")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends a signal")
@pytest.mark.parametrize("suffix", [".laz", ".csv", ".ply"])
@pytest.mark.parametrize("share", [0.2, 0.4, 0.6])
def test_ctrl_c_is_never_swallowed(tmp_path, suffix, share):
    xyz, path = np.random.default_rng(0).random((150_000, 3)), tmp_path / f"a{suffix}"
    former = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for step in (lambda: io.write(path, xyz), lambda: io.read(path)):
            start = time.monotonic()
            step()
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, share * (time.monotonic() - start))
                step()
                time.sleep(5)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, former)
    assert len(io.read(path)) == len(xyz)


@pytest.mark.parametrize("step", ["pathlib.Path.open", "pcup.runtime.atomic._lock", "os.fsync"])
def test_ctrl_c_at_any_step_of_writing_leaves_only_the_old_file(tmp_path, monkeypatch, step):
    io.write(path := tmp_path / "a.ply", np.eye(3))
    original = pkgutil.resolve_name(step)

    def interrupted(*arguments, **options):
        monkeypatch.undo()
        original(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        io.write(path, np.ones((5, 3)))
    assert list(tmp_path.iterdir()) == [path]
    assert np.array_equal(io.read(path).xyz, np.eye(3))
