"""A report goes by the stored codes, whatever the words are."""

import json

import pytest

from rigbench.model.metrics import GPU_METRICS
from rigbench.model.reason import Reason, gaps
from rigbench.report.writing import write_all

# As version 0.1 stored them, with no code.
UNRECOGNISED = "the output is in no known format; give `metrics:` patterns, or set `parser: none`"
AMBIGUOUS = "the output was not read: the format is not certain: it could be keras; set `parser:`"


def said(run):
    return " ".join(write_all(run.folder).split())


def lacking(name, code, text):
    return {"metrics": {name: None}, "watts": {"dram": 5}, **gaps({name: Reason(code, text)})}


@pytest.mark.parametrize(("code", "shown"), [("unrecognised_log", False), ("incomplete_log", True)])
def test_output_in_no_known_format_is_not_worth_a_line(run, code, shown):
    run.series("w", [1, 1], **gaps({"parser": Reason(code, "any words")}))
    assert ("parser: any words" in said(run)) == shown


@pytest.mark.parametrize(("text", "shown"), [(UNRECOGNISED, False), (AMBIGUOUS, True)])
def test_a_released_run_shows_its_other_parser_reasons(run, text, shown):
    run.series("w", [1, 1], missing={"parser": text}, missing_codes={})
    assert ("parser: the output" in said(run)) == shown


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
    ("outcome", "shown"),
    [
        ({"message": "any words", "code": "trials_failed"}, False),
        ({"message": "2 of 2 trials failed"}, False),  # As version 0.1 stored it.
        ({"message": "the governor was not restored"}, True),
    ],
)
def test_a_hosts_outcome_is_left_out_if_only_its_trials_failed(run, outcome, shown):
    run.record["spec"]["repetitions"] = 2
    run.series("w", [1, 1], status="failed", exit_code=1, missing_codes={})
    run.record["hosts"]["a"] = {"status": "failed", **outcome}
    run.save()
    assert (f"a: failed: {outcome['message']}." in said(run)) == shown
