"""How often the gate is wrong about servers under load, by seeded simulation."""

import random
from pathlib import Path

import pytest

from rigbench.analysis.gate import judge
from rigbench.analysis.limits import parse_limits
from rigbench.analysis.pairing import across_runs
from rigbench.store.stored_run import StoredRun, StoredTrial
from tests.support.load_trials import Server, load, window
from tests.support.marks import exhaustive
from tests.support.runs import measurements

CASES, TRIALS = 4, 5
LOADS = {"concurrency: 8": load(8), "rate: 2": load(rate=2)}
USUAL, RARE, FLAKY = Server(), Server(failing=0.001), Server(failing=0.02)
# The base's server, the new side's in its first case, and the limit.
UNCHANGED = {
    "Unchanged": (USUAL, USUAL, "5"),
    "Unchanged, --fail-above 0": (USUAL, USUAL, "0"),
    "Unchanged, 0.1% of requests fail": (RARE, RARE, "5"),
    "Unchanged, 2% of requests fail": (FLAKY, FLAKY, "5"),
}
WORSE = {
    "25% slower": (USUAL, Server(slowness=1.25), "5"),
    "First token 25% slower": (USUAL, Server(ttft=0.25), "5"),
    "25% more power": (USUAL, Server(watts=125), "5"),
    "2% of requests fail, from none": (USUAL, FLAKY, "5"),
    "8% of requests fail, from 2%": (FLAKY, Server(failing=0.08), "5"),
}


def simulated_run(generator, asked, first, others):
    hosts = {"a": {"status": "ok", "message": None}}
    record = {"experiment": "e", "spec": {}, "options": {}, "cases": [], "hosts": hosts}
    run = StoredRun(Path("run"), record)
    for case in range(CASES):
        for repetition in range(1, TRIALS + 1):
            trial = window(asked, others if case else first, generator)
            trial["metrics"] |= measurements(asked["duration_s"], trial.pop("watts"))
            trial |= {"case": str(case), "workload": str(case), "params": {}, "host": "a"}
            trial |= {"status": "ok", "repetition": repetition, "attempt": 1, "phases": []}
            trial |= {"missing": trial.pop("reasons"), "devices": [], "energy_parts": ["cpu"]}
            run.trials.append(StoredTrial(trial, Path()))
    return run


def failure_rate(simulations, asked, base, new, limit):
    generator = random.Random(7)
    failures = 0
    for _ in range(simulations):
        runs = (simulated_run(generator, asked, first, base) for first in (base, new))
        failures += not judge(across_runs(*runs), parse_limits([], limit)).passed
    return failures / simulations


@pytest.mark.parametrize("asked", LOADS.values(), ids=LOADS)
@pytest.mark.parametrize("simulations", [20, exhaustive(200)])
def test_an_unchanged_server_passes_and_a_slower_one_is_caught(asked, simulations):
    assert failure_rate(simulations, asked, *UNCHANGED["Unchanged"]) <= 0.05
    assert failure_rate(simulations, asked, *WORSE["25% slower"]) >= 0.95


if __name__ == "__main__":
    for name, sides in (UNCHANGED | WORSE).items():
        rates = (f"{how} {failure_rate(500, asked, *sides):.1%}" for how, asked in LOADS.items())
        print(f"{name}: fails with {', '.join(rates)}")
