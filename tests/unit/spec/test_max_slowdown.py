"""`max_slowdown`, and the study that takes it from the command line."""

import pytest

from rigbench.spec.experiment import load
from rigbench.spec.studies import find_spec


@pytest.mark.parametrize(
    ("written", "share"),
    [("5%", 0.05), ("2,5 %", 0.025), ("0.05", 0.05), ("0%", 0), ("150%", 1.5), ("none", None)],
)
def test_it_is_a_share_and_is_stored_only_if_given(write, one_workload, written, share):
    resolved = load(write(one_workload("", f"max_slowdown: {written}"))).resolved
    assert resolved.get("max_slowdown") == share
    assert ("max_slowdown" in resolved) == (share is not None)


@pytest.mark.parametrize("written", ["5", "-5%", "5 s", "nan"])
def test_anything_else_is_refused_with_its_line(refusal, one_workload, written):
    said = refusal(one_workload("name: w", f"max_slowdown: {written}"))
    assert said.startswith("spec.yml:4:") and "expected" in said


def test_the_power_sweep_takes_it_and_keeps_its_released_cases():
    study = load(find_spec("power_sweep"), overrides={"max_slowdown": "5%"})
    assert study.resolved["max_slowdown"] == 0.05
    digests = {case["case"].rpartition("-")[2] for case in study.plan({}, "a")["cases"]}
    limits = "2d4b2550cdffca b5265ad8713a3b 48eed893baf2d6 417bce90874b9a 541a5089eaec30"
    assert digests >= {*limits.split(), "ac39356dbe2106", "3815c3a05bc0a9"}
