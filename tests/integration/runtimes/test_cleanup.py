"""Nothing of a container outlives its trial, and its files are the host user's."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

from rigbench.runtimes.docker.cleanup import remove_orphans
from rigbench.runtimes.docker.entrypoint import MOUNT
from rigbench.runtimes.request import RunAs

USER = RunAs("someone", 54321, 54321, (), "/nonexistent")


def owners(folder):
    return {path.lstat().st_uid for path in folder.rglob("*")}


def test_files_written_as_root_go_to_the_user_but_volumes_are_left_alone(run, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/file").touch()
    trial = run(
        "umask 077; mkdir -p $RIGBENCH_OUT/a/b; touch $RIGBENCH_OUT/a/b/c $RIGBENCH_DATA/d; "
        "ln -s /rigbench/data/set/file $RIGBENCH_OUT/link",
        run_as=USER,
        volumes=[f"{tmp_path}/theirs:/rigbench/data/set"],
    )
    assert trial["status"] == "ok"
    assert owners(trial["request"].out) == owners(tmp_path / "data") == {USER.uid}
    assert owners(tmp_path / "theirs") == {0}


def test_an_images_own_user_can_write_again_where_it_wrote_before(run, engine, tmp_path):
    image = engine.derive("USER 1234")
    os.chown(tmp_path / "data", USER.uid, USER.gid)
    command = (
        "umask 077; mkdir -p $RIGBENCH_DATA/cache; id -u >> $RIGBENCH_DATA/cache/ids && "
        "touch $RIGBENCH_OUT/o && python3 -c 'import rigbench; rigbench.metric(\"x\", 1)'"
    )
    for _ in range(2):
        trial = run(command, image=image, run_as=USER)
        assert (trial["status"], trial["reported"]) == ("ok", {"x": 1})
    assert (tmp_path / "data/cache/ids").read_text() == "1234\n1234\n"
    assert owners(tmp_path / "data") == {USER.uid}


def test_a_killed_agents_workload_ends_and_its_container_is_found(request_for, engine):
    request = request_for("touch $RIGBENCH_OUT/began; sleep 300", owner="run-1", run_as=USER)
    program = (
        "import pickle, sys; from rigbench.runtimes.docker import DockerRuntime, Launch\n"
        "request = pickle.load(sys.stdin.buffer)\n"
        "launcher = DockerRuntime().launch(Launch(request, request.processes[0], {}))\n"
        "launcher.start(); launcher.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as runner:
        pickle.dump(request, runner.stdin)
        runner.stdin.flush()
        while not (request.out / "began").exists():
            assert runner.poll() is None
            time.sleep(0.02)
        runner.kill()
    (container,) = engine.containers()
    container.wait(timeout=60)
    (pipes,) = (m["Source"] for m in container.attrs["Mounts"] if m["Destination"] == MOUNT)

    remove_orphans("run-2")
    assert engine.containers()
    remove_orphans("run-1")
    assert not engine.containers()
    assert owners(request.out) == {USER.uid}
    assert not Path(pipes).parent.exists()
