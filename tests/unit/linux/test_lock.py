import fcntl
import os

from rigbench.linux.lock import holder_pids


def test_the_kernel_names_the_holder_of_each_kind_of_lock(tmp_path):
    path = tmp_path / "lock"
    assert holder_pids(path) == {}
    with path.open("w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)  # As dpkg does.
        assert holder_pids(path) == {"POSIX": os.getpid()}
        fcntl.flock(file, fcntl.LOCK_EX)
        assert holder_pids(file.fileno()) == {"POSIX": os.getpid(), "FLOCK": os.getpid()}
    assert holder_pids(path) == {}
