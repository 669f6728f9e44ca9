"""What a report says of series, intervals, weak evidence, flags and failures."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.analysis.quantities import quantity
from rigbench.analysis.statistics import summarize
from rigbench.report.numbers import Scale
from rigbench.report.writing import write_all
from rigbench.store.values import Key
from tests.support.runs import RunBuilder, noisy

LATENCIES = [10] * 98 + [900, 1]
TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 1\n{}\n'


def said(run):
    return " ".join(write_all(run.folder).split())


def page(run):
    write_all(run.folder)
    return (run.folder / "report.md").read_text()


def test_a_series_is_headed_by_what_it_shows(run):
    run.series("w", [1, 1], reported={"latency": LATENCIES, "other": LATENCIES})
    how = {"latency": {"reduce": "max", "skip": 2}}
    run.series("v", [1, 1], reported={"latency": LATENCIES}, reductions=how)
    for case in run.record["cases"]:
        case["metrics"] = {"latency": {"unit": "ms", "better": "lower"}}
    run.save()
    text = page(run)
    assert "| last latency (ms) | max latency (ms) | p50 latency (ms) | p95 latency (ms) |" in text
    assert "| w | 1 | – | 10 | 10 | 18.90 |" in text
    assert "| v | – | 900 | 10 | 10 |" in text
    assert "latency leaves out 2 values at the start of each trial." in text
    assert "| other, last | workload | 2 | 1 |" in text
    assert "| other.p50 | workload | 2 | 10 |" in text


@pytest.mark.parametrize(("reduce", "shown"), [("last", True), ("min", False), ("sum", False)])
def test_the_terminal_has_no_percentiles_of_a_sum_or_a_least_value(run, reduce, shown):
    how = {"level": {"reduce": reduce, "skip": 0}}
    run.series("w", [1, 1], reported={"level": LATENCIES}, reductions=how)
    run.record["cases"][0]["metrics"] = {"level": {"unit": None, "better": None}}
    run.save()
    assert ("p95 level" in said(run), "p95 level" in page(run)) == (shown, True)


def test_a_series_with_no_value_that_counts_says_why(run):
    how = {"latency": {"reduce": "mean", "skip": 5}}
    run.series("w", [1, 1], reported={"latency": [1, 2]}, reductions=how)
    assert re.search("Not measured .*- latency: [^-]*`skip: 5` leaves none", said(run))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.floats(1e-4, 1e4), min_size=2, max_size=4), st.sampled_from(["s", "J", ""]))
def test_no_positive_amount_is_shown_as_reaching_zero(values, unit):
    scale, summary = Scale.fitting(unit, values), summarize(values)
    for text in (scale.plus_minus(summary), scale.interval(summary)):
        numbers = [float(n) for n in re.findall(r"-?[\d.]+(?:e-?\d+)?", text.replace(",", ""))]
        assert all(number > 0 for number in numbers)
        assert "±" not in text or numbers[0] > numbers[1]


def test_net_energy_carries_the_idle_error_or_says_why_not(run):
    idle = {"power_w": 20.0, "standard_error_w": 1.0, "readings": 8, "missing": {}}
    run.series("own", [10] * 9, watts={"cpu": 50}, idle=idle)
    run.series("old", [10] * 9, watts={"cpu": 50})
    run.series("tuned", [10] * 9, watts={"cpu": 50}, tuning={"governor": "powersave"})
    text = page(run)
    assert "| 300 ± 24 |" in text
    assert "Net energy has no interval where the error of the idle reading is not known." in text
    assert "Energy net of idle in 9 trials (tuned): idle power was not measured under" in text
    _, old, tuned = json.loads((run.folder / "summary.json").read_text())
    assert old["metrics"]["net_energy_j"]["ci95"] is None
    assert "tuning" in tuned["missing"]["net_energy_j"]


@pytest.mark.parametrize("slow", [[5, 12.6], [0.6, 1.4]])
def test_too_few_trials_are_not_called_no_difference(run, slow):
    run.series("w", [0.9, 1.1], params={"engine": "a"})
    run.series("w", slow, params={"engine": "b"})
    text = said(run)
    assert "Findings - Too few trials to tell engine=b from engine=a for w" in text
    assert "no significant" not in text
    assert "| too few trials |" in page(run)


def test_an_undecided_pair_is_told_beside_a_clear_one(run):
    for name, walls in (("a", noisy(1)), ("b", noisy(2)), ("c", [5, 12.6])):
        run.series("w", walls, params={"engine": name})
    text = said(run)
    assert "engine=b takes 2.0" in text or "engine=b takes 1.9" in text
    assert "Too few trials to tell engine=c from engine=a" in text


@pytest.mark.parametrize(
    ("name", "unit", "better"),
    [
        ("wall_energy_j", "J", "lower"),
        ("wall_power_w", "W", "lower"),
        ("stall_s", "s", "lower"),
        ("stall_ms", "ms", "lower"),
        ("swap_bytes", "bytes", "lower"),
        ("inlet_c", "°C", "lower"),
        ("free_memory_bytes", "bytes", None),
        ("power_limit_w", "W", None),
        ("sysstat_cpu_percent", "%", None),
        ("pcm_memory_read_bytes_per_second", "bytes/s", None),
        ("frames_per_s", "", "higher"),
        ("tokens_per_j", "", None),
        ("flops_per_w", "", None),
        ("pcm_instructions_per_cycle", "", None),
    ],
)
def test_a_monitors_metric_takes_its_meaning_from_its_ending(name, unit, better):
    found = quantity(Key(name))
    assert (found.unit, found.better) == (unit, better)


def test_a_warning_leads_with_what_happened_and_tells_each_cause_once(run):
    details = {
        "short_phase": "the phase was too short",
        "short_window": "the trial was too short",
        "brand_new": "something else happened; do this",
        "gpu_lost": "GPU 0 fell off the bus",
    }
    missing = {"gpu_energy_j": details["gpu_lost"]}
    run.series("w", [1, 1], flags=list(details), flag_details=details, missing=missing)
    text = said(run)
    assert "- The trial was too short. (In 2 trials of w; flag short_window.)" in text
    assert "- Something else happened; do this." in text
    assert text.count("too short") == 1
    assert text.count("fell off") == 2  # Why the energy is null, and a fault of the host's GPU.


def test_a_run_of_failures_shows_each_error_once_and_no_table(run):
    for batch, error in enumerate(["ImportError: no torch"] * 3 + ["MemoryError"]):
        stderr = f"starting {'x' * batch}\n" + TRACEBACK.format(error)
        failed = {"status": "failed", "exit_code": 1, "stderr": stderr}
        run.series("w", [1, 1], params={"batch": batch}, **failed)
    text = said(run)
    assert "3 cases of w: 6 of 6 trials failed" in text
    assert (text.count("ImportError"), text.count("MemoryError")) == (1, 1)
    assert ("nothing to conclude" in text, "Case" in text) == (True, False)
    assert "| Case |" not in page(run)


def test_errors_that_differ_only_in_a_number_share_their_traceback(run):
    for batch in (4, 8):
        stderr = TRACEBACK.format(f"ValueError: batch {batch}")
        run.trial("w", 1, params={"batch": batch}, status="failed", stderr=stderr)
    text = said(run)
    assert [text.count(s) for s in ("Traceback", "Error: batch 4", "Error: batch 8")] == [1, 1, 1]


def test_a_parameter_that_was_set_stays_in_the_rows_names(run):
    run.record["options"] = {"set": {"batch": "4"}}
    run.series("w", [1, 1], params={"batch": 4, "model": "m"})
    assert " w batch=4 2 " in said(run)


def test_an_open_escape_sequence_takes_none_of_the_pages_markup(run):
    run.series("first\x1b]0;title", [1, 1])
    run.series("second\x07", [2, 2])
    write_all(run.folder)
    page = (run.folder / "report.html").read_text()
    assert '<td class="t">first]0;title<td' in page and '<td class="t">second<td' in page


def test_cases_whose_work_was_not_timed_are_not_compared_by_another_span(tmp_path):
    run = RunBuilder(tmp_path)
    untimed = {"work_phase": "train", "missing": {"train/wall_s": "no line matched"}}
    for batch in (16, 64):
        run.series("w", noisy(batch), params={"batch": batch}, flags=["phase_not_timed"], **untimed)
    write_all(run.folder)
    page = (run.folder / "report.md").read_text()
    assert "## Comparisons" not in page and "- The whole process of w batch=16 takes" in page
    assert "the work phase train was not timed" in page
