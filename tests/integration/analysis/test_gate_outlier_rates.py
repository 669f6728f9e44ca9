"""How often the gate is wrong where one trial in ten is 1.5 times slow, by seeded simulation."""

import random
from pathlib import Path

import pytest

from rigbench.analysis.checks import Check, decide
from rigbench.analysis.contrast import contrast
from rigbench.analysis.quantities import WALL
from rigbench.analysis.series import HostInRun, Series
from rigbench.analysis.statistics import holm, significant
from rigbench.store.stored_run import StoredRun

CASES, NOISE = 20, 0.02
HOST = HostInRun(StoredRun(Path(), {}), "a", "a")
MODES = pytest.mark.parametrize("interleaved", [False, True])


def series(values):
    made = Series(HOST, {"metrics": {}}, "w")
    made.by_repetition = {WALL: dict(enumerate(values))}
    return made


def gates(rounds, interleaved, n, slowdown, *, every=False, checks=1, slow=0.1, limit=0.05):
    """Simulated gates, in which the first case or `every` one is slower.

    A case's checks share its trials' noise and outliers, and add 0.5% of their own.
    """
    generator = random.Random(11)

    def side(centre):
        factors = (1.5 if generator.random() < slow else 1 for _ in range(n))
        trials = [generator.gauss(centre, NOISE * centre) * factor for factor in factors]
        own = 0.005 * (checks > 1)
        return [series([t * generator.gauss(1, own) for t in trials]) for _ in range(checks)]

    for _ in range(rounds):
        gate = []
        for case in range(CASES):
            for sides in zip(side(1), side(1 + slowdown * (every or case == 0))):
                check = Check(str(case), "a", "wall_s", "unchanged", limit=limit, better="lower")
                check.contrast = contrast(*sides, WALL, interleaved=interleaved)
                gate.append(check)
        decide(gate)
        yield gate


def failure_rate(rounds, interleaved, n, slowdown, **more):
    """Of a slowdown, how often the first case is caught."""
    failures = 0
    for gate in gates(rounds, interleaved, n, slowdown, **more):
        regressed = {check.case for check in gate if check.verdict == "regressed"}
        failures += "0" in regressed if slowdown else bool(regressed)
    return failures / rounds


@MODES
@pytest.mark.parametrize("n", [3, 5, 10])
def test_unchanged_code_passes(interleaved, n):
    assert failure_rate(100, interleaved, n, 0) <= 0.05


@MODES
@pytest.mark.parametrize("every", [False, True])
@pytest.mark.parametrize(("n", "slowdown", "least"), [(10, 0.25, 0.9), (5, 1.0, 0.9)])
def test_a_slowdown_is_caught(interleaved, every, n, slowdown, least):
    assert failure_rate(100, interleaved, n, slowdown, every=every) >= least


@MODES
def test_four_checks_a_case_cost_no_more_than_one(interleaved):
    assert failure_rate(60, interleaved, 5, 1.0, checks=4) >= 0.9


@MODES
@pytest.mark.parametrize("n", [3, 5, 10])
def test_under_normal_noise_the_verdicts_are_those_of_the_means(interleaved, n):
    for gate in gates(10, interleaved, n, 0.1, slow=0):
        corrected = holm([check.contrast.difference.p for check in gate])
        assert [check.judged.significant for check in gate] == list(map(significant, corrected))


if __name__ == "__main__":
    rows = [(n, 0, {}) for n in (3, 5, 10)] + [(10, 0, {"limit": 0})]
    rows += [(n, by, {"every": every}) for n, by in ((10, 0.25), (5, 1.0)) for every in (0, 1)]
    rows += [(5, 0, {"checks": 4}), (5, 1.0, {"checks": 4})]
    rows += [(n, 0, {"slow": 0.5}) for n in (5, 10)]
    for n, slowdown, more in rows:
        rates = [f"{failure_rate(500, how, n, slowdown, **more):.1%}" for how in (False, True)]
        print(f"n = {n}, {slowdown:.0%} slower, {more}: two runs and interleaved fail", *rates)
