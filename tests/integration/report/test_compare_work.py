"""The gate judges the work phase beside the whole process, and only equal work by its totals."""

import pytest

from tests.support.gate import compare, everywhere, invoke, verdicts
from tests.support.runs import noisy, phase

LIMIT = ("--fail-above", "5")
WATTS = {"cpu": 50}


def engine(run, start, work, name="infer", samples=100, workload="w", more=(), **common):
    """`samples` may be a function of the work's seconds."""

    def each(wall):
        seconds = wall * work / (start + work)
        done = samples(seconds) if callable(samples) else samples
        said = {"samples": done} if done else {}
        phases = [phase(other, 0, wall - seconds, WATTS) for other in more]
        phases += [phase(name, wall - seconds, seconds, WATTS, **said)] if name else []
        return {"phases": phases, "reported": said}

    run.series(workload, noisy(start + work, noise=0.005), watts=WATTS, each=each, **common)


@pytest.mark.parametrize(
    ("order", "work", "whole"),
    [("fast,slow", "regressed", "improved"), ("slow,fast", "improved", "regressed")],
)
def test_neither_a_quick_start_nor_quick_work_hides_the_other(run, order, work, whole):
    engine(run, 1.5, 0.5, params={"engine": "fast"})
    engine(run, 0.1, 1.0, params={"engine": "slow"})
    code, checks = compare(run, "--between", f"engine={order}", *LIMIT)
    assert code == 1
    assert {metric: (c["span"], c["verdict"]) for (_, metric), c in checks.items()} == {
        "wall_s": ("whole process", whole),
        "energy_j": ("whole process", whole),
        "infer/wall_s": ("phase infer", work),
        "infer/energy_j": ("phase infer", work),
    }


def test_the_checks_of_the_whole_process_come_first(base, new):
    engine(base, 1, 1)
    engine(new, 1, 1)
    assert list(verdicts(base, new, *LIMIT)[1])[:2] == ["wall_s", "energy_j"]


def test_a_derived_rate_with_no_phase_is_judged_in_the_work_too(base, new):
    engine(base, 1.5, 0.5)
    engine(new, 0.1, 1.0)
    rate = ("--metric", "samples_per_second=5")
    both = {"samples_per_second": "improved", "infer/samples_per_second": "regressed"}
    assert verdicts(base, new, *rate) == (1, both)
    assert verdicts(base, new, *rate, "--metric", "infer/samples_per_second=60")[0] == 0


@pytest.mark.parametrize(
    ("options", "samples"), [(("--metric", "wall_s=5"), 100), (LIMIT, None)], ids=["named", "two"]
)
def test_slower_work_that_is_not_judged_is_told(base, new, options, samples):
    engine(base, 1.5, 0.5, samples=samples, more=["load"])
    engine(new, 0.1, 1.0, samples=samples, more=["load"])
    result = invoke(base, new, *options)
    assert (result.exit_code, result.output.split(":")[0]) == (0, "Passed, with 1 warning")
    assert "--metric infer/wall_s" in " ".join(result.output.split())


def test_every_form_names_the_span(base, new, tmp_path):
    engine(base, 1.5, 0.5)
    engine(new, 0.1, 1.0)
    code, texts = everywhere(tmp_path, base, new, *LIMIT)
    assert code == 1
    assert all("phase infer" in text and "whole process" in text for text in texts)


def test_a_renamed_work_phase_is_still_judged(base, new):
    engine(base, 1.5, 0.5)
    engine(new, 0.1, 1.0, "predict")
    assert verdicts(base, new, *LIMIT)[1]["predict/wall_s"] == "regressed"
    assert "infer in the base, and predict" in invoke(base, new, *LIMIT).output


def test_a_second_phase_does_not_take_the_first_out_of_the_gate(base, new):
    engine(base, 1.5, 0.5, samples=None)
    engine(new, 0.1, 1.0, samples=None, more=["load"])
    assert verdicts(base, new, *LIMIT)[1]["infer/wall_s"] == "regressed"


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"name": None, "more": ()}, "work phase infer vanished"),
        ({"name": None}, "work phase infer vanished"),
        ({"work_phase": "decode"}, "work phase decode never ran"),
        ({"flags": ["phase_unfinished"]}, "left unfinished in 10"),
        ({"samples": None}, "reported no samples"),
        ({"samples": 50}, "less work: 50 samples against the base's 100"),
        ({"samples": lambda seconds: 100 if seconds > 0.5 else 90}, "less work: 90 samples"),
    ],
)
def test_work_that_was_not_done_is_no_improvement(base, new, tmp_path, changed, said):
    engine(base, 1, 1, more=["load"])
    engine(new, 1, 0.5, **{"more": ["load"], **changed})
    code, texts = everywhere(tmp_path, base, new, *LIMIT)
    assert (code, [said in text for text in texts]) == (1, [True] * 4)
    assert invoke(base, new, "--metric", "wall_s=5").exit_code == 0


def test_a_work_phase_that_one_new_trial_lacks_is_broken(base, new):
    for run in (base, new):
        engine(run, 1, 1)
    new.trial("w", 2, repetition=11, watts=WATTS)
    code, checks = compare(base, new, *LIMIT)
    assert code == 1
    assert "null in 1 of the new trials" in checks["w", "infer/wall_s"]["message"]


def test_a_phase_that_never_ends_on_either_side_is_judged(base, new):
    for run in (base, new):
        engine(run, 1, 1, flags=["phase_unfinished"])
    assert verdicts(base, new, *LIMIT)[0] == 0


def test_where_the_base_had_no_phase_the_verdict_says_so(base, new, tmp_path):
    engine(base, 1, 1, name=None)
    engine(new, 1, 1)
    code, texts = everywhere(tmp_path, base, new, *LIMIT)
    assert (code, all("only the new side has a work phase" in text for text in texts)) == (0, True)


def test_two_programs_are_judged_by_their_own_work_phases_or_by_neither(run):
    engine(run, 1.5, 0.5, workload="a")
    engine(run, 0.1, 1.0, "predict", workload="b")
    engine(run, 0.1, 1.0, None, samples=None, workload="c")
    assert compare(run, "--between", "workload=a,b", *LIMIT)[0] == 1
    assert compare(run, "--between", "workload=a,c", *LIMIT)[0] == 0


@pytest.mark.parametrize(
    ("seconds", "code", "verdict"), [(1.5, 0, "improved"), (3, 1, "regressed")]
)
def test_more_work_is_judged_by_its_rate(base, new, seconds, code, verdict):
    engine(base, 1, 1)
    engine(new, 1, seconds, samples=200)
    status, found = verdicts(base, new, *LIMIT)
    assert (status, found["infer/samples_per_second"]) == (code, verdict)
    assert (found["infer/energy_per_sample_j"], "infer/wall_s" in found) == (verdict, False)


def test_a_run_of_fixed_duration_that_gets_less_done_fails(base, new):
    engine(base, 1, 1, samples=lambda seconds: round(1000 * seconds**4))
    engine(new, 1, 1, samples=lambda seconds: round(500 * seconds**4))
    code, found = verdicts(base, new, *LIMIT)
    assert (code, found["infer/wall_s"]) == (1, "unchanged")
    assert found["infer/samples_per_second"] == "regressed"


@pytest.mark.parametrize("metric", ["samples_per_second", "infer/samples_per_second"])
@pytest.mark.parametrize(
    ("rates", "verdict", "mean"),
    [
        ((None, None), "unchanged", 50),
        ((80, 40), "regressed", 80),
        ((80, None), "broken", None),
        ((None, 80), "broken", None),
    ],
)
def test_a_reported_rate_keeps_its_name_on_both_sides(base, new, metric, rates, verdict, mean):
    for run, rate in zip((base, new), rates):
        said = {"samples": 100, **({"samples_per_second": rate} if rate else {})}
        run.series("w", [2.0] * 10, reported=said, phases=[phase("infer", 0, 2, **said)])
    check = compare(base, new, "--metric", f"{metric}=5")[1]["w", metric]
    assert (check["verdict"], check.get("base", {}).get("mean")) == (verdict, mean)


def test_a_percentile_has_the_direction_of_its_series(base, new):
    for run, tail in ((base, 12), (new, 30)):
        run.series("w", noisy(10), reported={"lag": [tail] * 10 + [10] * 90})
        run.record["cases"][0]["metrics"] = {"lag": {"unit": "ms", "better": "lower"}}
        run.save()
    assert verdicts(base, new, *LIMIT, "--metric=lag.p95", "--metric=lag.p50") == (
        1,
        {"lag.p95": "regressed", "lag.p50": "unchanged"},
    )


def test_another_reduction_is_no_improvement(base, new):
    base.series("w", noisy(10), reported={"latency": [1, 9]})
    least = {"latency": {"reduce": "min", "skip": 0}}
    new.series("w", noisy(10), reported={"latency": [1, 9]}, reductions=least)
    assert verdicts(base, new, "--metric", "latency=5") == (1, {"latency": "broken"})


@pytest.mark.parametrize("metric", ["loss", "epoch/loss", "reported.loss"])
def test_a_loss_that_ends_in_nan_is_not_judged_by_an_earlier_epoch(base, new, metric):
    epochs = [phase("epoch", at, 1, loss=loss) for at, loss in enumerate((0.9, 0.5, 0.5))]
    base.series("w", noisy(10), phases=epochs, reported={"loss": [0.9, 0.5, 0.5]})
    missing = {"loss": "it was nan"}
    epochs[-1] = {**phase("epoch", 2, 1), "missing": missing}
    new.series("w", noisy(10), phases=epochs, missing=missing)
    assert verdicts(base, new, "--metric", f"{metric}=5") == (1, {metric: "broken"})


@pytest.mark.parametrize(("error", "verdict"), [(0.01, "regressed"), (3.0, "inconclusive")])
def test_net_energy_is_no_surer_than_the_idle_reading(base, new, error, verdict):
    for run, power in ((base, 40.0), (new, 38.0)):
        idle = {"power_w": power, "standard_error_w": error, "readings": 8, "missing": {}}
        run.series("w", noisy(10, noise=0.002), watts=WATTS, idle=idle)
    assert verdicts(base, new, "--metric", "net_energy_j=5")[1] == {"net_energy_j": verdict}


def test_an_idle_reading_of_unknown_error_is_pointed_out(base, new):
    base.series("w", noisy(10), watts=WATTS)
    new.series("w", noisy(12), watts=WATTS)
    result = invoke(base, new, "--metric", "net_energy_j=5")
    assert (result.exit_code, "error of the idle reading" in result.output) == (1, True)


def test_a_series_is_named_by_the_value_that_counts(base, new):
    for run in (base, new):
        run.series("w", noisy(10), reported={"latency": [10, 900, 1]})
    assert "latency (last)" in invoke(base, new, "--metric", "latency=5").output


def test_a_new_case_whose_trials_were_all_cancelled_is_broken(base, new):
    for run in (base, new):
        run.series("w", noisy(10))
    new.series("added", noisy(10), status="cancelled")
    code, checks = compare(base, new, *LIMIT)
    assert (code, checks["added", None]["verdict"]) == (1, "broken")
