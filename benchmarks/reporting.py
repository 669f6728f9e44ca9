"""How long a report of 10,000 trials takes, and how large its page is.

Run from the project's root: python -m benchmarks.reporting

The trials are generated, with energies, phases and time series, in three shapes. The peer only
reads and parses every trial.json.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rigbench.store import layout
from tests.support.runs import RunBuilder, noisy, training, write_samples

TRIALS = 10_000
MOST_SECONDS = 30
MOST_MB = 10
MOST_GROWTH = 12  # For ten times the trials.
# Hosts and repetitions; the cases make up the rest.
SHAPES = ((1, 500), (10, 10), (1, 2))
WATTS = {"cpu": 80.0, "dram": 8.0, "gpu": 200.0}
PEER = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).glob("hosts/*/trials/*/trial.json"):
    json.loads(path.read_bytes())
"""


def generate(folder: Path, trials: int, hosts: int, repetitions: int) -> Path:
    run = RunBuilder(folder, electricity={"carbon_g_per_kwh": 400, "price_per_kwh": 0.3})
    with run.saved_once():
        for case in range(trials // hosts // repetitions):
            framework = ("pytorch", "tensorflow")[case % 2]
            for host in range(hosts):
                walls = noisy(10 + case % 7 + host, repetitions, seed=case)
                made = run.series(
                    framework,
                    walls,
                    host=f"gpu{host}",
                    params={"framework": framework, "batch": 8 + case // 2},
                    each=lambda wall: training(wall, WATTS),
                )
                for trial, wall in zip(made, walls):
                    write_samples(trial, wall, rows=100)
    return folder


def seconds(*arguments: str | Path) -> float:
    """Of a fresh Python, imports included."""
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def measure(trials: int, hosts: int, repetitions: int) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        run = generate(Path(scratch), trials, hosts, repetitions)
        peer = seconds("-c", PEER, run)
        ours = seconds("-m", "rigbench", "report", run)
        return ours, peer, (run / layout.REPORT_HTML).stat().st_size / 1e6


def main() -> int:
    print("| Hosts × cases × repetitions | Report (s) | Over parsing alone | Page (MB) ", end="")
    print("| Over a tenth of the trials | Target |\n|---|---:|---:|---:|---:|---|")
    missed = False
    for hosts, repetitions in SHAPES:
        tenth, _, _ = measure(TRIALS // 10, hosts, repetitions)
        ours, peer, size = measure(TRIALS, hosts, repetitions)
        met = ours < MOST_SECONDS and size < MOST_MB and ours / tenth < MOST_GROWTH
        missed |= not met
        print(
            f"| {hosts} × {TRIALS // hosts // repetitions:,} × {repetitions} | {ours:.1f} "
            f"| {ours / peer:.1f}× | {size:.1f} | {ours / tenth:.1f}× "
            f"| {'met' if met else 'MISSED'} |",
            flush=True,
        )
    print(f"\nTargets: under {MOST_SECONDS} s, under {MOST_MB} MB, growth under {MOST_GROWTH}×.")
    print(f"A run of one trial is reported in {measure(1, 1, 1)[0]:.2f} s.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
