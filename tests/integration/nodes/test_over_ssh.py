"""Jobs through the real commands, on two hosts that share neither a network stack nor a clock."""

import contextlib
import csv
import os
import shutil
import signal
import subprocess
import sys

import pytest
from pytest import approx

from tests.support.docs import follow, repeated
from tests.support.marks import exhaustive
from tests.support.netns import Network
from tests.support.rapl import SimulatedRapl, server
from tests.support.waiting import is_alive, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.cluster]

WATTS = {"a": 90, "b": 190}  # With their DRAM, 300 W in all.
HELD = """cd {{ host.marks }}; echo $$ > new-$$; mv new-$$ $RIGBENCH_NODE_RANK
until [ -e gate ]; do sleep 0.1; done"""
# What the recipe's script also reports here, to show where and how its ranks ran.
EVIDENCE = """
import time
metric("weights", model.module.weight.sum().item())
metric("clock", time.monotonic())
"""


@pytest.fixture
def network(lab):
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(contextlib.closing(Network(lab)))

        def add_hosts(metered=False, **options):
            for name, watts in WATTS.items():
                rapl = SimulatedRapl(
                    lab.folder / f"sys-{name}", server(1, watts) if metered else []
                )
                env = stack.enter_context(rapl).env if metered else rapl.env
                network.add_host(name, env=env, **options)

        network.add_hosts = add_hosts
        yield network


def rows(lab):
    with open(lab.latest / "trials.csv", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("sizes", [[2], exhaustive([1, 2])], ids=str)
def test_the_torchrun_recipe_trains_over_two_hosts_whose_clocks_differ(lab, network, sizes):
    environment = lab.folder / "torch"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    install = [environment / "bin/pip", "install", "-q", "--no-compile", "torch==2.13.0"]
    subprocess.run(install, check=True, capture_output=True)
    network.add_hosts(metered=True)
    ours = {
        "repetitions: 5": f"{repeated(1)}\ntimeout: 4m",
        "pip: [torch]": f"python: {environment}\n    env: {{OMP_NUM_THREADS: 1}}",
        "[1, 2]": str(sizes),
        "dist.destroy_process_group()": f"{EVIDENCE}dist.destroy_process_group()",
    }
    with follow("torchrun", lab, ours) as recipe:
        output = recipe.run("rigbench run")
    if 1 in sizes:
        recipe.shows(output, "Speed-up", "Efficiency", "Energy ratio")
    job, a, b = (row for row in rows(lab) if row["group"])
    assert [(row["host"], row["counted"].lower(), row["rank"]) for row in (job, a, b)] == [
        ("a+b", "true", ""),
        ("a", "false", "0"),
        ("b", "false", "1"),
    ]
    assert float(b["reported.clock"]) - float(a["reported.clock"]) == approx(100_000, abs=10)
    # The ranks had different data, so their weights agree only if they trained together.
    assert a["reported.weights"] == b["reported.weights"] and float(job["reported.loss"]) < 1e-3
    counted = [row for row in rows(lab) if row["counted"].lower() == "true"]
    samples = {row["host"]: float(row["train/reported.samples"]) for row in counted}
    assert samples == dict.fromkeys(("a", "b", "a+b") if 1 in sizes else ["a+b"], 200 * 8192)
    for span in ("", "train/"):
        truth_j = 300 * float(job[f"{span}wall_s"])
        assert float(job[f"{span}energy_j"]) == approx(truth_j, rel=0.01)
    assert float(job["window_error_s"]) < 0.01 * float(job["wall_s"])


def test_mpirun_starts_its_ranks_from_the_first_node_and_leaves_none_after_a_timeout(lab, network):
    if not shutil.which("mpirun"):
        pytest.skip("needs mpirun (openmpi-bin)")
    (home := lab.folder / "home").mkdir()
    network.add_hosts(metered=True, rigbench_home=str(home), rigbench_root_home=str(home))
    for sshd in network.sshds.values():  # Each has a disk of its own at that path.
        sshd.mount("-t", "tmpfs", "-o", "mode=755", "none", home)
    b = network.sshds["b"]
    ssh = f"ssh -F none -p {b.port} -i {b.key} -o UserKnownHostsFile={b.known_hosts}"
    mpirun = f"""mpirun --allow-run-as-root --mca plm_rsh_agent '{ssh}' \
      --hostfile "$RIGBENCH_HOSTFILE" --map-by ppr:1:node --bind-to none sh"""
    lab.write("rank.sh", "echo $OMPI_COMM_WORLD_RANK $(hostname); sleep 2")
    stay = f"echo $$ $PPID > {lab.marks}/$OMPI_COMM_WORLD_RANK; trap '' TERM; sleep 300"
    lab.write("stay.sh", stay)
    keys = {"nodes": 2, "launch": "first", "files": ["rank.sh", "stay.sh"]}
    lab.spec(
        {"name": "ends", "command": f"{mpirun} rank.sh", "samples": 10, **keys},
        {"name": "stays", "command": f"{mpirun} stay.sh", "timeout": 15, **keys},
    )
    assert "Jobs of 2 nodes run on a+b." in lab.playbook(expect=2)
    ends, stays = sorted(lab.trials(), key=lambda trial: trial["workload"])
    output = (lab.latest / "hosts/a/trials" / ends["id"] / "stdout.log").read_text()
    assert (ends["status"], sorted(output.splitlines())) == ("ok", ["0 a", "1 b"])
    assert ends["metrics"]["energy_j"] == approx(300 * ends["metrics"]["wall_s"], rel=0.01)
    assert ends["metrics"]["cpu_s"] is None and "work_outside" not in ends["flags"]
    assert stays["status"] == "timeout"
    assert not any(is_alive(pid) for rank in "01" for pid in lab.mark_lines(rank)[0].split())


def test_a_blocked_port_is_an_error_before_any_trial(lab, network):
    network.add_hosts(rigbench_port=7001, rigbench_node_timeout=8)
    network.run("b", "ip rule add ipproto tcp dport 7001 blackhole")
    ran = f"touch {lab.marks}/ran"
    lab.spec({"name": "job", "nodes": 2, "command": ran}, {"name": "alone", "command": ran})
    output = " ".join(lab.rigbench("run", "spec.yml", expect=1).split())
    assert "b could not reach a at 10.77.0.1 port 7001" in output and "rigbench_port" in output
    assert not lab.trials() and not (lab.marks / "ran").exists()


def test_ctrl_c_and_a_cut_cable_end_every_rank_and_a_resume_finishes_the_run(lab, network):
    network.add_hosts(unprivileged=True, rigbench_node_timeout=10)
    lab.spec({"name": "w", "nodes": 2, "command": HELD}, repetitions=2)

    def ranks():
        pids = [int(lab.wait_for_mark(rank)) for rank in "01"]
        for rank in "01":
            (lab.marks / rank).unlink()
        return pids

    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    pids = ranks()
    assert network.run("a", "ss -Hltn").split()[3::5] == [f"10.77.0.1:{network.sshds['a'].port}"]
    os.killpg(run.pid, signal.SIGINT)
    lab.finish(run, expect=130)
    assert lab.outcomes() == {"a": "cancelled", "b": "cancelled"}
    assert not any(map(is_alive, pids)) and not lab.agents()

    lab.env["ANSIBLE_FORKS"] = "1"  # From here on, one host is served after the other.
    lab.rigbench("run", "--resume", "latest", "--detach")
    pids = ranks()
    network.run(None, "ip link set to2 down")
    wait_until(lambda: not lab.agents(), "both agents have given up")
    assert not any(map(is_alive, pids))
    network.run(None, "ip link set to2 up")
    assert "the node b was lost" in " ".join(lab.rigbench("status", expect=1).split())

    (lab.marks / "gate").touch()
    lab.rigbench("run", "--resume", "latest")
    counted = [row for row in rows(lab) if row["counted"].lower() == "true"]
    assert [(row["host"], row["repetition"]) for row in counted] == [("a+b", "1"), ("a+b", "2")]
