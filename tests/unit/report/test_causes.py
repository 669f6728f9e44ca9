"""A report goes by the stored codes, whatever the words are."""

import json

import pytest

from rigbench.model.metrics import GPU_METRICS
from rigbench.model.reason import Reason, gaps
from rigbench.report import write_all

pytestmark = pytest.mark.usefixtures("small_page")


def said(run):
    return " ".join(write_all(run.folder).split())


def lacking(name, code, text):
    return {"metrics": {name: None}, "watts": {"dram": 5}, **gaps({name: Reason(code, text)})}


@pytest.mark.parametrize(
    ("codes", "shown"),
    [({"parser": "unrecognised_log"}, False), ({"parser": "incomplete_log"}, True), ({}, False)],
)
def test_output_in_no_known_format_is_not_worth_a_line(run, codes, shown):
    run.series("w", [1, 1], missing={"parser": "any words"}, missing_codes=codes)
    assert ("parser: any words" in said(run)) == shown


def test_one_cause_with_other_figures_is_said_once(run):
    for at, text in enumerate(["it read 9000 W", "it read 12000 W"], 1):
        run.trial("w", 1, repetition=at, **lacking("cpu_energy_j", "impossible_reading", text))
    text = said(run)
    assert ("CPU energy: it read 9000 W." in text, "12000" in text) == (True, False)


def test_two_causes_with_one_code_stay_apart(run):
    for at, text in enumerate(["the counter stood still", "the file is gone"], 1):
        run.trial("w", 1, repetition=at, **lacking("cpu_energy_j", "unreadable", text))
    text = said(run)
    assert "stood still" in text and "is gone" in text


def test_a_parts_many_metrics_are_named_together(run):
    run.series("w", [1, 1], **gaps(dict.fromkeys(GPU_METRICS, Reason("no_device", "no GPU"))))
    assert "- GPU energy and every other GPU figure: no GPU." in said(run)


def test_a_reported_name_is_not_taken_for_a_part(run):
    run.series("w", [1, 1], **gaps({"my_energy_j": Reason("bad_value", "it was nan")}))
    assert "- my_energy_j: it was nan." in said(run)


def test_the_summary_keeps_each_code(run):
    run.series("w", [1, 1], **lacking("cpu_energy_j", "no_permission", "denied"))
    said(run)
    (record,) = json.loads((run.folder / "summary.json").read_text())
    assert (record["missing"], record["missing_codes"]) == (
        {"cpu_energy_j": "denied"},
        {"cpu_energy_j": "no_permission"},
    )


@pytest.mark.parametrize(
    ("outcome", "has_codes", "planned", "shown"),
    [
        ({"code": "trials_failed"}, True, 2, False),
        ({}, True, 2, True),
        ({}, False, 2, False),  # An older run, whose trials explain its outcome.
        ({}, False, 3, True),  # One that broke off.
    ],
)
def test_a_hosts_outcome_is_left_out_if_only_its_trials_failed(
    run, outcome, has_codes, planned, shown
):
    run.record["spec"]["repetitions"] = planned
    codes = {"energy_j": "no_parts"} if has_codes else {}
    run.series("w", [1, 1], status="failed", exit_code=1, missing_codes=codes)
    run.record["hosts"]["a"] = {"status": "failed", "message": "any words", **outcome}
    run.save()
    assert ("a: failed: any words." in said(run)) == shown
