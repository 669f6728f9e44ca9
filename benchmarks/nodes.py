"""How well a job's nodes share one window, and how true their total is.

The nodes are agents on loopback with simulated RAPL. They have one clock, so the peer is what a
script would do: start each node's command over a new SSH connection, and time it there.
Run from the project's root: python -m benchmarks.nodes
"""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from benchmarks.table import Row, print_table
from tests.support.nodes import Nodes
from tests.support.rapl import SimulatedRapl, server
from tests.support.sshd import Sshd

TRIALS = 20
CPU_W, DRAM_W = 100, 10


def start_over_ssh_s(folder: Path, count: int) -> list[float]:
    """How far apart the commands began, in each trial."""
    sshd = Sshd(folder / "sshd")
    sshd.start()
    options = ["-F", "none", f"-oUserKnownHostsFile={sshd.known_hosts}", "-i", sshd.key]
    apart_s = []
    try:
        for _ in range(TRIALS):
            logins = [["ssh", *options, "-p", str(sshd.port), at] for at in sshd.addresses[:count]]
            started = [
                subprocess.Popen([*to, "date +%s.%N"], stdout=subprocess.PIPE) for to in logins
            ]
            moments = [float(each.communicate()[0]) for each in started]
            apart_s.append(max(moments) - min(moments))
    finally:
        sshd.stop()
    return apart_s


def job(count: int, folder: Path) -> Iterator[Row]:
    with ExitStack() as stack:
        nodes = stack.enter_context(closing(Nodes(folder, [f"n{n}" for n in range(count)])))
        for name, env in nodes.env.items():
            rapl = SimulatedRapl(folder / f"sys-{name}", server(1, CPU_W, DRAM_W))
            env.update(stack.enter_context(rapl).env)
        nodes.write({"nodes": count, "command": ["sleep", "2"]}, repetitions=TRIALS)
        nodes.finish()
        trials = [trial["metrics"] for trial in nodes.trials()]

    def described(seconds: list[float]) -> str:
        return f"{statistics.median(seconds) * 1000:.1f} ms, at most {max(seconds) * 1000:.1f}"

    edges_s = [trial["window_error_s"] for trial in trials]
    peer = described(start_over_ssh_s(folder, count))
    yield f"Edges, {count} nodes", described(edges_s), peer, "10 ms", max(edges_s) < 0.01
    watts = count * (CPU_W + DRAM_W)
    worst = max((trial["energy_j"] / (watts * trial["wall_s"]) - 1 for trial in trials), key=abs)
    yield f"Energy, {count} nodes", f"{worst:+.2%} at worst", "", "1%", abs(worst) < 0.01


if __name__ == "__main__":
    sys.exit(not print_table([partial(job, 2), partial(job, 4)], "Started over SSH"))
