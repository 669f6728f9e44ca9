"""The gate's promise, by seeded simulation: 20 cases, 10 trials each, 2% noise."""

import random
from pathlib import Path

import pytest

from rigbench.analysis.gate import judge
from rigbench.analysis.limits import parse_limits
from rigbench.analysis.pairing import across_runs, within_run
from rigbench.store.stored_run import StoredRun, StoredTrial
from tests.support.marks import exhaustive

CASES, TRIALS, NOISE = 20, 10, 0.02


def simulated_run(generator, slowdowns, drift=0.0):
    """In memory. `slowdowns` has, for each revision, by how much its first case is slower."""
    hosts = {"a": {"status": "ok", "message": None}}
    record = {"experiment": "e", "spec": {}, "options": {}, "cases": [], "hosts": hosts}
    run = StoredRun(Path("run"), record)
    rounds = [1 + drift * generator.random() for _ in range(TRIALS)]
    for case in range(CASES):
        for rev, slowdown in slowdowns.items():
            identity = {"case": f"{case}{rev}", "workload": str(case), "params": {"rev": rev}}
            for repetition, host_speed in enumerate(rounds):
                centre = (1 + case) * host_speed * (1 + slowdown * (case == 0))
                # Energy has noise of its own, which doubles the chances of a false alarm.
                metrics = {
                    name: generator.gauss(centre, NOISE * centre) for name in ("wall_s", "energy_j")
                }
                record = {**identity, "task": "train", "host": "a", "status": "ok", "phases": []}
                record |= {"repetition": repetition, "metrics": metrics, "reported": {}}
                record |= {"attempt": 1, "missing": {}, "devices": []}
                record |= {"flags": [], "flag_details": {}}
                run.trials.append(StoredTrial({**record, "energy_parts": ["cpu"]}, Path()))
    return run


def failure_rate(simulations, how, slowdown, limit, drift=0.0):
    generator = random.Random(7)
    failures = 0
    for _ in range(simulations):
        if how == "two runs":
            pairing = across_runs(*(simulated_run(generator, {"": s}) for s in (0, slowdown)))
        else:
            run = simulated_run(generator, {"base": 0, "new": slowdown}, drift)
            pairing = within_run(run, "rev=base,new")
        gate = judge(pairing, parse_limits([], limit))
        assert sum(bool(check.contrast) for check in gate.checks) == 2 * CASES
        regressed = {check.case for check in gate.checks if check.verdict == "regressed"}
        failures += "0" in regressed if slowdown else not gate.passed
    return failures / simulations


MODES = pytest.mark.parametrize("how", ["two runs", "interleaved"])


@MODES
@pytest.mark.parametrize("simulations", [60, exhaustive(1_000)])
def test_unchanged_code_passes_and_a_ten_percent_slowdown_is_caught(how, simulations):
    assert failure_rate(simulations, how, 0, "5") <= 0.05
    assert failure_rate(simulations, how, 0.10, "5") >= 0.95


@MODES
@pytest.mark.slow
@pytest.mark.exhaustive
def test_false_alarms_stay_rare_even_with_a_limit_of_zero(how):
    assert failure_rate(1_000, how, 0, "0") <= 0.05


def test_interleaving_sees_through_a_host_whose_speed_wanders_by_a_third():
    assert failure_rate(40, "interleaved", 0.10, "5", drift=0.33) >= 0.95


if __name__ == "__main__":
    for how in ("two runs", "interleaved"):
        for slowdown, limit in ((0, "5"), (0, "0"), (0.10, "5")):
            rate = failure_rate(1_000, how, slowdown, limit)
            print(f"{how}, {slowdown:.0%} slower, --fail-above {limit}: fails {rate:.1%}")
