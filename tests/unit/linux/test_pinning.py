import os
import random

import pytest

from rigbench.errors import RigbenchError
from rigbench.linux import cpu_lists, pinning, system
from rigbench.measuring.disturbance import Disturbance


def test_a_list_reads_back_from_its_text():
    chance = random.Random(1)
    for _ in range(200):
        numbers = sorted(chance.sample(range(40), chance.randrange(40)))
        assert cpu_lists.parse(cpu_lists.text(numbers)) == numbers
    assert cpu_lists.text([7, 0, 2, 4, 5, 6]) == "0,2,4-7"


@pytest.fixture
def two_sockets(tmp_path, monkeypatch):
    """Node 2 is only memory, and the cpuset forbids node 3 and CPU 7."""
    for node, cpus in enumerate(["0-3", "4-7", "", "8-11"]):
        (folder := tmp_path / f"devices/system/node/node{node}").mkdir(parents=True)
        (folder / "cpulist").write_text(f"{cpus}\n")
    (tmp_path / "self").mkdir()
    (tmp_path / "self/status").write_text("Mems_allowed:\t7\nMems_allowed_list:\t0-2\n")
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path))
    monkeypatch.setattr(system, "PROC", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(7)))


@pytest.mark.parametrize(
    ("cpus", "nodes", "pinned"),
    [([], [], []), ([5, 1], [], [1, 5]), ([], [0, 2], [0, 1, 2, 3]), ([], [1], [4, 5, 6])],
)
def test_nodes_give_their_cpus(two_sockets, cpus, nodes, pinned):
    assert pinning.usable_cpus(cpus, nodes) == pinned


@pytest.mark.parametrize(
    ("cpus", "nodes", "words"),
    [
        ([6, 7, 8], [], "lacks CPU 7-8, or its cpuset forbids it; choose from 0-6$"),
        ([8], [], "For 8 CPUs, write 0-7"),
        ([3, 4], [0], "CPU 4 is not on NUMA node 0; choose from 0-3"),
        ([], [0, 3], "NUMA node 3, or its cpuset forbids it; choose from 0-2"),
        ([], [2], "node 2 has no CPU"),
    ],
)
def test_what_the_kernel_would_drop_is_refused(two_sockets, cpus, nodes, words):
    with pytest.raises(RigbenchError, match=words):
        pinning.usable_cpus(cpus, nodes)


@pytest.mark.parametrize(("ticks_elsewhere", "flags"), [(0, ["cpu_busy"]), (500, [])])
def test_half_a_core_disturbs_a_large_host_only_inside_the_pin(
    tmp_path, monkeypatch, ticks_elsewhere, flags
):
    def write(ticks):
        rows = ["cpu  0", "cpu0 0", f"cpu1 {ticks}"]
        (tmp_path / "stat").write_text("".join(f"{row} 0 0 0 0 0 0 0 0 0\n" for row in rows))

    monkeypatch.setattr(system, "PROC", str(tmp_path))
    monkeypatch.setattr(os, "cpu_count", lambda: 256)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    write(0)
    disturbance = Disturbance(system.Cpus(tmp_path), [], lambda: {1})
    disturbance.note_pin()
    write(ticks_elsewhere)
    assert [name for name, _ in disturbance.flags(10.0, 5.0)] == flags
