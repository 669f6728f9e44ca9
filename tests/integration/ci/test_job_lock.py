"""Jobs of the stand-in runners, with the real hook, supervisor and lock."""

import fcntl
import os
import shlex
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rigbench.linux.lock import HostLock, lock_path
from tests.support.ci_lab import USER
from tests.support.waiting import wait_until


def host_is_free():
    with lock_path().open() as file, suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def waiters():
    inode = f":{lock_path().stat().st_ino} "
    with open("/proc/locks") as locks:
        return [line for line in locks if "->" in line and inode in line]


def noted_pids(lab):
    note = lab.home / "pids"
    wait_until(lambda: note.exists() and note.read_text().endswith("\n"), "the job runs")
    return [int(word) for word in note.read_text().split()]


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def enter_lock(lab, ancestors):
    code = (
        f"import sys; sys.path.insert(0, '{lab.folder}/opt/lib'); "
        "from rigbench.linux.lock import HostLock; "
        f"HostLock('an experiment', ancestors={ancestors}).acquire(sys.exit); print('entered')"
    )
    return f"python3 -ISc {shlex.quote(code)}"


def test_a_job_waits_for_an_experiment_and_the_runner_is_busy_meanwhile(lab):
    lab.converge()
    assert not lab.host.is_busy()
    with HostLock("the experiment fcn"):
        job = lab.server.submit(f"touch {lab.home}/ran; exit 3")
        wait_until(waiters, "someone waits for the lock")
        assert lab.converge().changes == []
        assert lab.host.is_busy()
        assert not (lab.home / "ran").exists()
    result = lab.result_of(job)
    assert result["exit_code"] == 3
    if lab.vendor == "github":  # GitLab's wait script may not have looked while the lock was held.
        assert "the experiment fcn" in result["log"]
    wait_until(host_is_free, "the host is free")


def test_a_job_enters_its_own_lock_by_token_alone_or_by_descent_alone(lab):
    lab.converge()
    by_token = enter_lock(lab, ancestors=())  # As in a container, which sees no ancestors.
    by_descent = f"env -u RIGBENCH_LOCK_TOKEN {enter_lock(lab, ancestors=None)}"
    stranger = f"env -u RIGBENCH_LOCK_TOKEN {by_token}"
    result = lab.result_of(lab.server.submit(f"{by_token}; {by_descent}; {stranger}"))
    assert result["log"].count("entered") == 2
    assert " job " in result["log"].splitlines()[-1]  # The stranger is told who has the host.
    assert result["exit_code"] == 1


@pytest.mark.parametrize("victim", ["step", "runner"])
def test_a_killed_job_frees_the_host_and_leaves_no_process(lab, victim):
    lab.converge()
    lab.server.submit(
        "setsid sleep 600 >/dev/null 2>&1 & "
        f"echo $BASHPID ${{WORKER_PID:-$RUNNER_PID}} $! >{lab.home}/pids; wait"
    )
    step, runner, detached = noted_pids(lab)
    assert not host_is_free()
    os.kill(step if victim == "step" else runner, signal.SIGKILL)
    wait_until(host_is_free, "the host is free")
    assert has_ended(detached)
    assert has_ended(step)


@pytest.mark.slow
def test_a_job_killed_while_it_waits_does_not_keep_the_next_out(lab):
    lab.converge()
    with HostLock("an experiment"):
        killed = lab.server.submit("true")
        wait_until(waiters, "someone waits for the lock")
        (runner,) = psutil.Process(lab.service.process.pid).children()
        wait_until(runner.children, "the job starts")[0].kill()  # GitHub's hook, or GitLab's shell.
    assert lab.result_of(killed)["exit_code"] != 0
    assert lab.result_of(lab.server.submit("true"))["exit_code"] == 0
    wait_until(host_is_free, "the host is free")


@pytest.mark.slow
def test_the_host_is_kept_until_a_jobs_experiment_is_over(lab, monkeypatch):
    """One that the job started as another user, over SSH, cannot be ended with the job."""
    lab.converge()
    job = lab.server.submit(
        f"echo $RIGBENCH_LOCK_TOKEN >{lab.home}/token; echo $$ >{lab.home}/pids; "
        f"until [ -e {lab.home}/go ]; do sleep 0.05; done"
    )
    noted_pids(lab)
    monkeypatch.setenv("RIGBENCH_LOCK_TOKEN", (lab.home / "token").read_text().strip())
    with HostLock("the job's experiment"):
        (lab.home / "go").touch()
        lab.result_of(job)
        monkeypatch.setenv("RIGBENCH_LOCK", f"{lock_path()}.inner")
        wait_until(waiters, "someone waits for the lock")
        monkeypatch.setenv("RIGBENCH_LOCK", str(lock_path().with_suffix("")))
        assert not host_is_free()
    wait_until(host_is_free, "the host is free")


@pytest.mark.slow
def test_a_job_that_cannot_have_the_lock_does_not_run(lab):
    lab.converge()
    lock_path().unlink(missing_ok=True)
    lock_path().mkdir()
    result = lab.result_of(lab.server.submit("echo ran"))
    assert (result["exit_code"], "ran\n" in result["log"]) == (1, False)
    assert "cannot open the host's lock" in result["log"]


@pytest.mark.slow
def test_a_job_container_waits_and_then_enters_the_lock(gitlab, machine, docker_engine):
    machine["has_docker"] = True
    docker_engine.admit(USER.pw_uid)
    gitlab.service.env.update(docker_engine.env)
    (threads,) = Path("/usr/lib").glob("*-linux-gnu/libpthread.so.0")  # For psutil.
    shared = (gitlab.folder / "opt", gitlab.folder / "locks", threads)
    mounts = [f"--docker-volumes={path}:{path}" for path in shared]
    gitlab.converge(executor="docker", image=docker_engine.image, register_args=mounts)
    enter = enter_lock(gitlab, ancestors=None)
    with HostLock("the experiment fcn"):
        # First the container's own lock, then the host's, as if the job had mounted it.
        job = gitlab.server.submit(
            f"{enter}; RIGBENCH_LOCK={shlex.quote(str(lock_path()))} {enter}"
        )
        (container,) = wait_until(docker_engine.client.containers.list, "the container runs")
        wait_until(lambda: b"the experiment fcn" in container.logs(), "the job waits")
    result = gitlab.result_of(job)
    assert (result["exit_code"], result["log"].count("entered")) == (0, 2), result["log"]
    wait_until(host_is_free, "the host is free")
