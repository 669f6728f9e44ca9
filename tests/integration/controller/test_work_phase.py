"""The work phase decides when a case is precise, and one that never occurs is said."""

import json

import pytest

import rigbench
from rigbench.agent.job import summarise
from rigbench.agent.schedule import Schedule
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


def test_a_run_reduces_its_series_and_says_that_a_work_phase_never_occurred(lab):
    serve = """
        echo begin serve > $RIGBENCH_EVENTS
        for ms in 900 10 30 20; do
            echo "metric ms $ms" > $RIGBENCH_EVENTS; echo "$ms ms, 8 samples"
        done
        echo end serve > $RIGBENCH_EVENTS
        echo 1 loss; echo nan loss; echo 3 loss
    """
    metrics = {
        "ms": {"reduce": "max", "skip": 1, "max": 50},
        "ms.p50": {"max": 25},
        "loss": {"pattern": r"(\S+) loss", "reduce": "mean"},
        "samples": {"pattern": r"(\d+) samples", "reduce": "sum"},
    }
    workload = {"name": "w", "matrix": {"p": ["serve", "sreve"]}, "work_phase": "{{ p }}"}
    lab.spec({**workload, "command": serve, "metrics": metrics})
    assert "work phase sreve never ran" in " ".join(lab.rigbench("run", "spec.yml").split())
    rows = {row["params.p"]: row for row in rigbench.load(lab.latest).trials}
    assert ["work_phase_missing" in rows[p]["flags"] for p in ("serve", "sreve")] == [False, True]
    row = rows["serve"]
    assert (row["reported.ms"], row["serve/reported.ms"], row["reported.ms.p50"]) == (30, 30, 20)
    assert (row["samples_per_second"], row["reported.loss"]) == (32 / row["wall_s"], None)
