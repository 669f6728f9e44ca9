"""How often `rigbench accept` errs, in seeded simulations: python -m benchmarks.acceptance"""

from __future__ import annotations

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from rigbench.analysis.acceptance.verdicts import judge
from rigbench.store.reader import read_run
from tests.support.fleet import TFLOPS, Fleet

FLEETS = 300
WITHIN = 0.05
MOST_FALSE_REJECTIONS = 0.02  # Of sound fleets.
SPREAD = 0.005  # Between sound GPUs.


class Scenario(NamedTuple):
    hosts: int
    gpus: int
    trials: int
    noise: float  # The standard deviation of a trial.
    stalls: float = 0.0  # The chance that a trial is 20% slow, with no flag to say so.


SCENARIOS = [
    *(Scenario(8, 8, 5, noise) for noise in (0.003, 0.01, 0.02, 0.05)),
    Scenario(8, 8, 5, 0.01, stalls=0.03),
    Scenario(32, 8, 5, 0.01),
    Scenario(8, 1, 5, 0.01),
    Scenario(4, 1, 5, 0.003),
    Scenario(4, 1, 3, 0.01),
    Scenario(2, 1, 5, 0.01),
    Scenario(4, 1, 2, 0.01),
    Scenario(8, 1, 1, 0.01),
]


def outcomes(scenario: Scenario, folder: Path) -> list[str]:
    """The worst verdict of a sound fleet, and that of a host with a GPU 6% or 10% slow."""
    names = [f"host{number:02}" for number in range(scenario.hosts)]
    run = read_run(Fleet(folder, scenario.trials).add(*names, gpus=scenario.gpus).folder)
    generator = random.Random(str(scenario))

    def verdicts(slowness: float) -> list[str]:
        gpus = ((name, f"gpu{at}") for name in names for at in range(scenario.gpus))
        speeds = {gpu: generator.gauss(1, SPREAD) for gpu in gpus}
        if slowness:
            speeds[names[0], "gpu0"] = 1 - slowness
        for trial in (stored.record for stored in run.trials):
            stall = 0.8 if generator.random() < scenario.stalls else 1
            for phase in trial["phases"]:
                speed = speeds[trial["host"], phase["name"]] * generator.gauss(1, scenario.noise)
                phase["reported"]["tflops"] = TFLOPS * speed * stall
        return [machine.verdict for machine in judge(run, WITHIN).machines]

    sound = [verdicts(0) for _ in range(FLEETS)]
    wrong = sum("rejected" in fleet for fleet in sound) / FLEETS
    unsure = sum(fleet.count("inconclusive") for fleet in sound) / FLEETS / scenario.hosts
    cells = [f"{wrong:.1%}", f"{unsure:.1%}"]
    for slowness in (0.06, 0.1):
        found = Counter(verdicts(slowness)[0] for _ in range(FLEETS))
        cells.append(" / ".join(f"{found[one] / FLEETS:.0%}" for one in ("rejected", "accepted")))
    return [*cells, "yes" if wrong <= MOST_FALSE_REJECTIONS else "NO"]


def main() -> int:
    print(
        "| Hosts × GPUs | Trials | Noise | Sound fleets with a rejection | "
        "Sound hosts inconclusive | 6% slow: rejected / accepted | 10% slow | Met |\n"
        + "|---" * 8
        + "|"
    )
    met = True
    for one in SCENARIOS:
        with tempfile.TemporaryDirectory() as folder:
            cells = outcomes(one, Path(folder, "run"))
        noise = f"{one.noise * 100:g}%" + (", and stalls" if one.stalls else "")
        row = [f"{one.hosts} × {one.gpus}", str(one.trials), noise, *cells]
        print(f"| {' | '.join(row)} |", flush=True)
        met &= cells[-1] == "yes"
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
