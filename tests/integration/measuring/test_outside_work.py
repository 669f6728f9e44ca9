"""Work that a daemon or another host does, and ranks that share a node. All are stand-ins."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench import benchmark, measure
from rigbench.runtimes.outside_work import OutsideWork
from rigbench.runtimes.ranks import shared_node_flags
from tests.support.trials import python


def written(command, folder):
    return OutsideWork(command, folder).flags().get("work_outside", "")


@pytest.mark.parametrize(
    ("command", "client"),
    [
        (["/usr/bin/srun", "-N2", "train"], "srun"),
        (["sudo", "-u", "lab", "env", "A=1", "timeout", "-s", "INT", "1h", "ssh", "h"], "ssh"),
        (["bash", "-ec", "cd work && docker --context lab run image"], "docker"),
        ("echo 'it # is'; A=1 kubectl exec pod -- train | tee log", "kubectl"),
        ("for n in 1 2; do\n  sbatch \\\n job.sh\ndone", "sbatch"),
        ("# don't\nif true; then :; fi\nexec systemd-run --wait train", "systemd-run"),
        ("ssh -p 22 login srun -N 2 train", "ssh"),
        (["./submit"], "sbatch"),
        ("sh submit", "sbatch"),
    ],
)
def test_a_client_is_read_from_the_command(tmp_path, command, client):
    (tmp_path / "submit").write_text("#!/usr/bin/env bash\nset -e\nsbatch job.sh\n")
    assert f"through {client}," in written(command, tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        ["echo", "srun", "train"],
        ["python", "-c", "ssh"],
        "timeout 5 grep ssh file; env TOOL=srun train; sudo -u docker run",
        "echo 'a; ssh h' # ; srun train",
        "docker ps; kubectl get pods; ssh -V; srun --version",
        "systemd-run --scope train; ssh -fNL 1:h:1 h; ssh h -N",
        "command -v srun && srun train || ssh h",
        'if [ -n "$JOB" ]; then\n for n in 1; do :; done\n srun train\nelse\n train\nfi',
        "far() {\n ssh h\n}\ntrain",
        "cat <<END\nssh h\nEND",
        "mpirun -n 2 train",
        "echo 'open",
    ],
)
def test_a_mere_word_or_a_branch_is_no_client(tmp_path, command):
    assert not written(command, tmp_path)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"'\"\\;&|(){}#\n \0=/", "sh", "-c", "env", "if", "ssh", ""])))
def test_any_command_can_be_read(tmp_path_factory, words):
    for command in (words, "".join(words), " ".join(words)):
        assert isinstance(written(command, tmp_path_factory.getbasetemp()), str)


@pytest.fixture
def stand_in(tmp_path):
    def make(name, body):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
        return str(tmp_path / name)

    return make


@pytest.mark.parametrize(
    ("name", "body", "is_outside"),
    [
        ("srun", "sleep 0.4", True),
        ("podman", "sleep 0.4", True),
        ("mpiexec.hydra", "sleep 0.7", True),
        ("mpirun", "OMPI_COMM_WORLD_LOCAL_RANK=0 sleep 0.7", False),
        ("mpirun", 'shift; "$@"; true', False),
    ],
)
def test_a_client_is_seen_in_the_tree(run, stand_in, name, body, is_outside):
    words = [stand_in(name, body), "run", "sleep", "0.70"]
    trial = run(python(f"import subprocess; subprocess.run({words!r})"), interval_s=0.02)
    assert (trial["status"], "work_outside" in trial["flags"]) == ("ok", is_outside)


def test_a_block_sees_a_client_too(stand_in):
    with measure(interval=0.02) as m:
        subprocess.run([stand_in("ssh", "sleep 0.3"), "far", "train"])
    assert "through ssh," in m.record["flag_details"]["work_outside"]


@pytest.mark.parametrize(
    ("variables", "is_shared"),
    [
        ("LOCAL_WORLD_SIZE=4 LOCAL_RANK=0", True),
        ("LOCAL_WORLD_SIZE=1 LOCAL_RANK=0 WORLD_SIZE=8 RANK=3 MASTER_ADDR=first", False),
        ("LOCAL_RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1", True),
        ("LOCAL_RANK=1", True),
        ("LOCAL_RANK=-1 LOCAL_SIZE=many", False),
        ("LOCAL_SIZE=2", True),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=2", True),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=1 OMPI_COMM_WORLD_SIZE=8", False),
        ("MPI_LOCALNRANKS=2", True),
        ("HOROVOD_LOCAL_SIZE=2", True),
        ("SLURM_STEP_TASKS_PER_NODE=2(x3),1 SLURM_NODEID=2 SLURM_LOCALID=0", True),
        ("SLURM_STEP_TASKS_PER_NODE=2(x3),1 SLURM_NODEID=3 SLURM_LOCALID=0", False),
        ("SLURM_STEP_TASKS_PER_NODE=1(x4) SLURM_NODEID=1", False),
        ("SLURM_TASKS_PER_NODE=4 SLURM_NTASKS_PER_NODE=4 SLURM_LOCALID=0", False),
    ],
)
def test_local_ranks_are_read_from_the_launchers_variables(variables, is_shared):
    env = dict(each.split("=") for each in variables.split())
    assert bool(shared_node_flags(env)) == is_shared


def test_each_way_of_measuring_one_rank_is_flagged(run, monkeypatch):
    assert "shared_node" not in run(["true"], env={"LOCAL_WORLD_SIZE": "4"})["flags"]
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    results = []
    with measure(writers=results.append):
        pass
    benchmark(writers=results.append)(os.getpid)()
    for record in (run(["true"]), *(each.record for each in results)):
        assert "LOCAL_WORLD_SIZE=4" in record["flag_details"]["shared_node"]
