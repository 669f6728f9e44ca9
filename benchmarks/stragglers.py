"""How often a report names a slow host, and how often a healthy one, in simulated fleets.

Run it from the repository's root: python -m benchmarks.stragglers [RUNS [FIRST_SEED]]
"""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import cache

from tests.support.fleets import Simulation

GPU_CASES = tuple(range(0, 30, 3))
FLEETS = {
    "20 hosts, 30 cases, 3 trials": Simulation(),
    "2 hosts": Simulation(hosts=2),
    "3 hosts": Simulation(hosts=3),
    "100 hosts": Simulation(hosts=100),
    "1 case, 15% slower": Simulation(cases=1, slower=0.15),
    "2 cases, 10% slower": Simulation(cases=2, slower=0.1),
    "5 cases, 10% slower": Simulation(cases=5, slower=0.1),
    "5 cases": Simulation(cases=5),
    "2 hosts, 1 case, 20% slower": Simulation(hosts=2, cases=1, slower=0.2),
    "3 hosts, 3 cases, 10% slower": Simulation(hosts=3, cases=3, slower=0.1),
    "1 trial": Simulation(trials=1),
    "1 trial, 2 hosts": Simulation(trials=1, hosts=2),
    "1 trial, 5 cases, 20% slower": Simulation(trials=1, cases=5, slower=0.2),
    "2% of trials are outliers": Simulation(outliers=0.02),
    "Outliers, 2 trials": Simulation(outliers=0.02, trials=2),
    "Outliers, 1 trial": Simulation(outliers=0.02, trials=1),
    "Outliers, 3 cases, 15% slower": Simulation(outliers=0.02, cases=3, slower=0.15),
    "Exponential noise": Simulation(skewed=True),
    "Noise from 1% to 16% by case": Simulation(unequal=4),
    "Healthy hosts differ by 1%": Simulation(steady=0.01),
    "The same, with 0.5% noise": Simulation(steady=0.01, noise=0.005),
    "Healthy hosts differ by 3% in each case": Simulation(by_case=0.03),
    "5 slow hosts": Simulation(slow_hosts=5),
    "30% of the series are missing": Simulation(missing=0.3),
    "4 models of hardware": Simulation(models=4),
    "20% slower in 1 case of 30": Simulation(slower=0.2, slow_cases=(0,)),
    "50% slower in 1 case, outliers": Simulation(slower=0.5, slow_cases=(0,), outliers=0.02),
    "8% slower in the 10 GPU cases": Simulation(slower=0.08, slow_cases=GPU_CASES),
    "20% slower in those, 1 trial": Simulation(slower=0.2, slow_cases=GPU_CASES, trials=1),
}


def main(runs: int = 100, first_seed: int = 2000) -> None:
    seeds, rates = range(first_seed, first_seed + runs), cache(Simulation.rates)
    print("| Fleet | Slow host named | A healthy one beside it | A host named with none slow |")
    print("|---|---:|---:|---:|")
    for name, fleet in FLEETS.items():
        found, beside = rates(replace(fleet, slow_hosts=fleet.slow_hosts or 1), seeds)
        _, false = rates(replace(fleet, slow_hosts=0, slower=0, slow_cases=()), seeds)
        print(f"| {name} | {found:.0%} | {beside:.0%} | {false:.0%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
