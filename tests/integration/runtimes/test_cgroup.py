"""Both cgroup versions, as folders of known figures: a machine has only one of them for real."""

import shutil
import time

import pytest

from rigbench.runtimes.docker.cgroup import Cgroup

MIB = 2**20
ID = "ab12" * 16


class Tree:
    def __init__(self, root, version):
        self.version, self.proc = version, root / "proc"
        (self.proc / "self").mkdir(parents=True)
        (self.proc / "7").mkdir()
        if version == 1:
            group = f"docker/{ID}"
            self.cpu, self.memory = root / "cpu,cpuacct" / group, root / "memory" / group
            member = f"4:memory:/{group}\n3:cpu,cpuacct:/{group}\n0::/system.slice/docker.service\n"
            mounts = (
                f"1 0 0:1 / {root}/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
                f"2 0 0:2 / {root}/memory rw - cgroup cgroup rw,memory\n"
                f"3 0 0:3 / {root}/unified rw - cgroup2 cgroup2 rw\n"
            )
        else:
            group = f"system.slice/docker-{ID}.scope"
            self.cpu = self.memory = root / group
            member, mounts = f"0::/{group}\n", f"1 0 0:1 / {root} rw - cgroup2 cgroup2 rw\n"
        (self.proc / "7/cgroup").write_text(member)
        (self.proc / "self/mountinfo").write_text(mounts)
        self.cpu.mkdir(parents=True)
        self.memory.mkdir(parents=True, exist_ok=True)
        self.set(cpu_s=0.25, anonymous=1, mark=9)

    def set(self, cpu_s, anonymous, mark, shared=0, cache=0, oom_kills=0):
        """Sizes in MiB. The kernel's own structures take one more."""
        own, shm, files = anonymous * MIB, shared * MIB, (cache + shared) * MIB
        if self.version == 1:
            (self.cpu / "cpuacct.usage").write_text(f"{int(cpu_s * 1e9)}\n")
            texts = {
                "stat": f"rss 0\ntotal_cache {files}\ntotal_rss {own}\ntotal_shmem {shm}",
                "usage_in_bytes": own + files + MIB,
                "max_usage_in_bytes": mark * MIB,
                "oom_control": f"under_oom 0\noom_kill {oom_kills}",
            }
        else:
            (self.cpu / "cpu.stat").write_text(f"usage_usec {int(cpu_s * 1e6)}\nuser_usec 1\n")
            texts = {
                "stat": f"anon {own}\nfile {files}\nshmem {shm}",
                "current": own + files + MIB,
                "peak": mark * MIB,
                "events": f"oom 0\noom_kill {oom_kills}",
            }
        for name, text in texts.items():
            (self.memory / f"memory.{name}").write_text(f"{text}\n")

    def open(self, container_id=ID):
        (self.cpu / "cgroup.procs").write_text("7\n8\n")
        return Cgroup(7, container_id, self.proc)

    def sample(self, cgroup, processes="7\n8\n9\n"):
        (self.cpu / "cgroup.procs").write_text(processes)
        cgroup.usage()
        time.sleep(0.11)
        cgroup.usage()


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def tree(request, tmp_path):
    return Tree(tmp_path, request.param)


def test_usage_leaves_out_the_containers_start_and_the_page_cache(tree):
    cgroup = tree.open()
    tree.set(cpu_s=2.25, anonymous=100, shared=20, cache=500, mark=621)
    usage = cgroup.usage()
    assert (usage.cpu_s, usage.memory_bytes) == (2, 120 * MIB)


def test_a_peak_between_samples_comes_from_the_kernels_mark(tree):
    cgroup = tree.open()
    tree.set(cpu_s=1, anonymous=1, cache=500, mark=801)
    assert cgroup.totals().memory_bytes == 300 * MIB


def test_the_mark_is_not_used_once_cache_was_freed(tree):
    cgroup = tree.open()
    tree.set(cpu_s=1, anonymous=50, cache=400, mark=451)
    tree.sample(cgroup)
    tree.set(cpu_s=2, anonymous=1, cache=0, mark=951)
    assert cgroup.totals().memory_bytes == 50 * MIB


def test_the_mark_left_by_the_containers_start_is_not_the_workloads(tree):
    assert tree.open().totals().memory_bytes == MIB


def test_running_out_of_memory_is_flagged(tree):
    cgroup = tree.open()
    assert not cgroup.totals().flags
    tree.set(cpu_s=1, anonymous=1, mark=9, oom_kills=1)
    assert "out_of_memory" in cgroup.totals().flags


def test_a_cgroup_that_is_not_the_containers_gives_null(tree):
    totals = tree.open("cd34" * 16).totals()
    assert totals.cpu_s == totals.memory_bytes
    assert "no cgroup" in totals.cpu_s.text


def test_a_cgroup_that_vanishes_gives_null_not_its_last_sample(tree):
    cgroup = tree.open()
    cgroup.usage()
    for folder in {tree.cpu, tree.memory}:
        shutil.rmtree(folder)
    totals = cgroup.totals()
    assert (totals.cpu_s.code, totals.memory_bytes.code) == ("unreadable", "unreadable")


def test_v2_without_the_peak_file_or_the_memory_controller(tmp_path):
    tree = Tree(tmp_path, 2)
    (tree.memory / "memory.peak").unlink()
    cgroup = tree.open()
    tree.sample(cgroup, processes="7\n8\n")  # Only the waiting shells.
    totals = cgroup.totals()
    assert "too short to sample" in totals.memory_bytes.text
    cgroup = tree.open()
    tree.sample(cgroup)
    assert cgroup.totals().memory_bytes == MIB
    (tree.memory / "memory.stat").unlink()
    totals = tree.open().totals()
    assert totals.cpu_s == 0
    assert "memory controller is off" in totals.memory_bytes.text
