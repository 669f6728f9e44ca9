"""The work phase decides when a case is precise."""

import json

import pytest

from rigbench.agent.schedule import Schedule, summarise
from tests.support.runs import RunBuilder, phase


def steady_work(number):
    halves = [phase("infer", 0, s, {"cpu": 9}, samples=1) for s in (1 / number, 2 - 1 / number)]
    return {"wall": 3.0 + number % 2, "phases": [phase("load", 0, 1.0 + number % 2), *halves]}


def steady_process(number):
    return {"wall": 5.0, "phases": [phase("infer", 0, 1.0 + number % 2, {"cpu": 9})]}


def unsteady_energy(number):
    return {"wall": 5.0, "phases": [phase("infer", 0, 1.0, {"cpu": 5 + number % 2})]}


@pytest.mark.parametrize(
    ("trial", "named", "expected"),
    [
        (steady_work, {}, 5),
        (steady_work, {"work_phase": "load"}, 8),
        (steady_work, {"work_phase": "none"}, 8),
        (steady_process, {}, 8),
        (steady_process, {"work_phase": "none"}, 5),
        (steady_process, {"work_phase": "absent"}, 8),
        (unsteady_energy, {}, 8),
    ],
)
def test_precision_is_that_of_the_work_also_after_a_resume(tmp_path, trial, named, expected):
    plan = {
        "repetitions": {"min": 5, "max": 8, "precision": 0.02},
        "cases": [{"case": "w", "selected": True, "profile": False}],
    }
    run, finished = RunBuilder(tmp_path), []
    while due := next(Schedule(plan, 0, finished, False).trials(), None):
        folder = run.trial("w", watts={"cpu": 9}, repetition=due[1], **trial(due[1]), **named)
        finished.append(summarise(json.loads((folder / "trial.json").read_text())))
    assert len(finished) == expected
