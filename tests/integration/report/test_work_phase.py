"""The work decides, and every figure says which span it covers."""

import json
import re

import pytest

from rigbench.report.measured import summary
from rigbench.report.writing import write_all
from rigbench.store.reader import read_run
from tests.support.runs import noisy, phase

WATTS = {"cpu": 50}


def engine(run, start, work, *, name="infer", n=5, said=None, before=(), **common):
    """Start-up, and then a phase that reports `said`; its time varies a little."""
    said = {"samples": 100} if said is None else said
    watts = common.pop("watts", WATTS)
    reported = {**said, **common.pop("reported", {})}
    for at, seconds in enumerate(noisy(work, n, 0.001), 1):
        phases = [*before, *([phase(name, start, seconds, watts, **said)] if name else [])]
        more = {"repetition": at, "watts": watts, "phases": phases, "reported": reported}
        run.trial("w", start + seconds + 0.01, **more, **common)


def said(run):
    return " ".join(write_all(run.folder).split())


def records(run):
    return json.loads((run.folder / "summary.json").read_text())


def page(run):
    return (run.folder / "report.md").read_text()


def test_a_slow_start_does_not_decide(run):
    engine(run, 1.5, 0.5, params={"engine": "fast"})
    engine(run, 0.1, 1.0, params={"engine": "slow"})
    printed = write_all(run.folder)
    assert max(map(len, printed.splitlines()[:-1])) <= 100
    assert re.search(r"Time \(s\) +Energy \(J\) +Samples/s +J/sample", printed)
    assert re.search(
        r"fast +5 +0\.\d+ ± \S+ +2[45]\.\d+ ± \S+ +(199|200)\S+ ± \S+ +0\.2[45]", printed
    )
    assert (
        "In the infer phase, engine=slow takes 2.00× as long as engine=fast for w, and uses 2.00× "
        "the energy. Its whole process takes 0.552× as long and uses 0.552× the energy; start-up "
        "is 0.100 s against 1.50 s."
    ) in " ".join(printed.split())

    fast, slow = records(run)
    assert (fast["work_phase"], fast["start_up_s"]["mean"]) == ("infer", 1.5)
    assert {c["metric"]: (round(c["ratio"], 2), c["decides"]) for c in slow["comparisons"]} == {
        "infer/wall_s": (2, True),
        "infer/energy_j": (2, True),
        "wall_s": (0.55, False),
        "energy_j": (0.55, False),
    }
    assert "Each case is judged by its work: the infer phase for w." in page(run)


def test_equal_work_with_a_slower_start_is_told_as_that(run):
    for label, start in (("a", 1), ("b", 4)):
        engine(run, start, 1, params={"engine": label})
    text = said(run)
    assert "no significant difference by engine in the infer phase; one of up to 0." in text
    assert "But the whole process of engine=b takes 2.49× as long as that of engine=a" in text


def test_the_whole_process_is_not_quoted_in_place_of_the_work(run):
    for label, start, rate in (("a", 1, 10), ("b", 4, 20)):
        engine(run, start, 1, reported={"tokens_per_second": rate}, params={"engine": label})
    assert "engine=b has 2.00× the reported throughput of engine=a for w. Report:" in said(run)


def test_work_phases_compare_whatever_their_names(run):
    engine(run, 3, 1, name="generate", params={"engine": "a"})
    engine(run, 0, 2, name="decode", params={"engine": "b"})
    assert "In the decode and generate phases, engine=b takes 2.00× as long" in said(run)
    whole, *_, first, _ = records(run)[1]["comparisons"]
    assert (whole["metric"], whole["decides"]) == ("wall_s", False)
    assert (first["metric"], first["against_metric"]) == ("decode/wall_s", "generate/wall_s")


def test_a_phase_is_never_compared_with_a_whole_process(run):
    engine(run, 3, 1, params={"engine": "a"})
    engine(run, 0, 2, name=None, params={"engine": "b"})
    text = said(run)
    assert "In the whole process, engine=a takes 2.00× as long as engine=b" in text
    assert "engine=b has no work phase, so start-up counts." in text


def test_unequal_work_goes_by_each_sample_of_the_phase(run):
    for batch in (1, 4):
        engine(run, 10, batch, said={"samples": 10 * batch}, params={"batch": batch})
    assert "no significant difference by batch in the infer phase" in said(run)
    deciding = [c["metric"] for c in records(run)[1]["comparisons"] if c["decides"]]
    assert deciding == ["infer/samples_per_second", "infer/energy_per_sample_j"]
    efficiency = page(run).partition("### Efficiency")[2].partition("###")[0]
    rows = re.findall(r"batch=(\d) \| ([a-z ]+) \| ([\d.]+)", efficiency)
    assert [(batch, span, round(float(joules))) for batch, span, joules in rows] == [
        ("1", "infer", 5),
        ("1", "whole process", 55),
        ("4", "infer", 5),
        ("4", "whole process", 18),
    ]


def test_what_another_phase_counted_or_reported_is_not_the_works(run):
    for label, work, evaluated in (("a", 1, 10), ("b", 2, 900)):
        other = {"samples": evaluated, "samples_per_second": evaluated}
        common = {"before": [phase("eval", 0, 1, WATTS, **other)], "work_phase": "infer"}
        whole = {**other, "samples": 100 + evaluated}
        engine(run, 1, work, params={"engine": label}, reported=whole, **common)
    text = said(run)
    assert "In the infer phase, engine=b takes 2.00× as long as engine=a" in text
    assert ("Reported samples/s" in text, "different numbers" in text) == (False, False)


def test_samples_counted_outside_the_phase_give_a_rate_of_the_whole_process(run):
    engine(run, 1, 1, said={}, reported={"samples": 100})
    work, whole = said(run).split("The whole process")
    assert ("Samples/s" in work, "Samples/s J/sample" in whole) == (False, True)
    assert "the samples were not counted in the work phase infer" in whole


def test_declared_work_decides_over_a_rate_that_the_log_happens_to_give(run):
    for batch, logged in ((100, 900.0), (400, 300.0)):
        more = {"reported": {"samples_per_second": logged}, "declared": ["samples"]}
        engine(run, 1, 2, said={"samples": batch}, params={"batch": batch}, **more)
    assert "Samples/s" in said(run).split("The whole process")[0]
    deciding = {
        c["metric"]: c["ratio"] for r in records(run) for c in r["comparisons"] if c["decides"]
    }
    assert deciding == {
        "infer/samples_per_second": pytest.approx(4, rel=0.01),
        "infer/energy_per_sample_j": pytest.approx(0.25, rel=0.01),
    }


def test_samples_and_tokens_together_still_fit_the_terminal(run):
    counts = {"samples": 100, "tokens": 12_800, "tokens_per_second": 12_345.0}
    for model in ("a-long-name-of-a-model", "another-long-name-of-a-model"):
        engine(run, 1, 1, said=counts, params={"model": model})
    printed = write_all(run.folder)
    assert max(map(len, printed.splitlines()[:-1])) <= 100
    for title in ("Samples/s", "J/sample", "Reported tokens/s", "mJ/token"):
        assert title in printed
    assert "Tokens/s" not in printed


def test_a_named_phase_that_never_ran_is_said_once(run):
    flagged = {"flags": ["work_phase_missing"], "flag_details": {"work_phase_missing": "again"}}
    engine(run, 1, 1, work_phase="inference", **flagged)
    text = said(run)
    assert "w: the work phase inference never ran, so the whole process is judged." in text
    assert ("The phases that ran are infer;" in text, "gain" in text) == (True, False)


def test_a_work_phase_that_is_absent_or_unfinished_in_some_trials_is_said(run):
    engine(run, 1, 1, n=2)
    run.trial("w", 9, repetition=3)
    run.trial("w", 9, repetition=4, phases=[phase("infer", 1, 8)], flags=["phase_unfinished"])
    text = said(run)
    assert "the work phase infer was not timed in 1 of 4 trials" in text
    assert "the work phase infer never ended in 1 of 4 trials" in text
    assert "phase_unfinished" not in text


def test_phases_of_which_none_is_the_work_ask_for_a_name(run):
    engine(run, 1, 1, said={}, before=[phase("load", 0, 1)])
    assert "none of the phases infer and load stands out as the work" in said(run)


def test_a_straggler_is_slow_at_the_work_and_not_at_starting(run):
    for host, start, work in (("a", 1, 1), ("b", 9, 1), ("c", 0.1, 1.5)):
        engine(run, start, work, host=host)
    text = said(run)
    assert "c is a straggler: in the infer phase, w takes 1.50× as long" in text
    assert text.count("is a straggler") == 1


def test_scaling_goes_by_the_phase(run):
    for gpus in (1, 4):
        engine(run, 10, 8 / gpus, params={"gpus": gpus})
    assert "by the wall time of the infer phase" in said(run)
    scaling = records(run)[1]["scaling"]
    assert (scaling["metric"], round(scaling["speedup"], 1)) == ("infer/wall_s", 4)


def test_a_sweep_judges_a_phase_that_counts_nothing(run):
    for governor, start, work in (("powersave", 1, 5), ("performance", 9, 4)):
        engine(run, start, work, said={}, params={"governor": governor})
    text = said(run)
    assert "governor=performance uses the least energy in the infer phase (200 J)" in text
    assert "With governor=performance the whole process takes 13.0 s and 65" in text


def test_an_outlier_of_the_work_shows_under_a_long_start_up(run):
    for at, work in enumerate([1, 1.01, 3, 0.99, 1], 1):
        run.trial("w", 100 + work, repetition=at, phases=[phase("infer", 100, work)])
    assert "w: wall time of the infer phase has 1 outlier (3.00 s)" in said(run)


def test_one_command_is_summed_up_with_its_work_first(run):
    engine(run, 1.5, 0.5, n=1, said={"tokens": 100}, reported={"latency": [10, 10, 10, 1]})
    text = " ".join(summary("w", [read_run(run.folder).trials[0].record], "").split())
    work, whole = text.split("The whole process")
    assert re.search(r"infer phase .* tokens/s (199|200).* energy per token \(J\) 0.2[45]", work)
    assert "start-up (s) 1.500" in whole
    assert "last latency 1.000 p50 latency 10.00" in whole


def test_a_process_that_died_in_a_phase_is_told_in_the_flags_own_words(run):
    details = {"phase_unfinished": "a process died inside 'infer'"}
    engine(run, 1, 1, flags=list(details), flag_details=details)
    text = said(run)
    assert ("A process died inside 'infer'" in text, "never ended" in text) == (True, False)


def test_no_difference_of_unequal_work_says_what_was_compared(run):
    for batch in (1, 16):
        engine(run, 10, batch, said={"samples": 10 * batch}, params={"batch": batch})
    text = said(run)
    assert "by batch in the infer phase, in throughput or energy per sample;" in text
    assert "They did different numbers of samples." in text


def test_an_interval_in_brackets_is_explained(run):
    for at, seconds in enumerate((1, 9), 1):
        run.trial("w", seconds, repetition=at, watts=WATTS)
    assert "brackets hold its ends" in said(run)
