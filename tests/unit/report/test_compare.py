"""`rigbench compare`, as a pipeline sees it."""

import json
from xml.etree import ElementTree

import pytest

from tests.support.gate import compare, invoke
from tests.support.runs import NO_RAPL, noisy, phase


@pytest.mark.parametrize(
    ("centre", "status", "verdict"),
    [(10, 0, "unchanged"), (10.3, 0, "worse"), (11, 1, "regressed"), (8, 0, "improved")],
)
def test_only_a_significant_slowdown_above_the_limit_fails(base, new, centre, status, verdict):
    base.series("w", noisy(10, noise=0.005))
    new.series("w", noisy(centre, noise=0.005, seed=1))
    code, checks = compare(base, new, "--fail-above", "5")
    assert (code, checks["w", "wall_s"]["verdict"]) == (status, verdict)
    assert checks["w", "wall_s"]["change_percent"] == pytest.approx(centre * 10 - 100, abs=0.6)


def test_a_large_change_lost_in_noise_passes_and_says_so(base, new):
    base.series("w", [8, 10, 12])
    new.series("w", [9, 12, 15])
    result = invoke(base, new, "--fail-above", "5")
    assert result.exit_code == 0
    assert result.output.startswith("Passed, with 1 inconclusive check")


def test_without_a_limit_a_slowdown_is_only_reported(base, new):
    base.series("w", noisy(10))
    new.series("w", noisy(20))
    result = invoke(base, new)
    assert (result.exit_code, result.output[:23]) == (0, "Compared, with no limit")


def test_energy_regresses_on_its_own(base, new):
    base.series("w", noisy(10), watts={"cpu": 50})
    new.series("w", noisy(10), watts={"cpu": 60})
    code, checks = compare(base, new, "--fail-above", "5")
    assert code == 1
    assert [check["verdict"] for check in checks.values()] == ["unchanged", "regressed"]


def test_a_lost_gpu_is_no_saving(base, new):
    base.series("w", noisy(10), watts={"cpu": 50, "gpu": 200})
    new.series("w", noisy(10), watts={"cpu": 50})
    energy = compare(base, new, "--fail-above", "5")[1]["w", "energy_j"]
    assert (energy["change_percent"], energy["shared_energy_parts"]) == (0, ["cpu"])
    code, checks = compare(base, new, "--metric", "energy_j=5")
    assert code == 1
    assert "covers CPU + GPU, the new CPU" in checks["w", "energy_j"]["message"]


def test_energy_that_fails_in_the_new_trials_fails_the_gate(base, new):
    base.series("w", noisy(10), watts={"gpu": 200})
    new.series("w", noisy(10), watts={"gpu": 200}, metrics={"energy_j": None})
    code, checks = compare(base, new, "--fail-above", "5")
    assert (code, checks["w", "energy_j"]["verdict"]) == (1, "broken")


def test_named_metrics_have_their_own_limits_and_directions(base, new):
    for run, train, memory, rate in ((base, 8, 1000, 100), (new, 8.32, 1020, 80)):
        run.series(
            "w",
            noisy(10),
            metrics={"gpu_peak_memory_bytes": memory},
            phases=[phase("train", 1, train, samples_per_second=rate)],
        )
    metrics = ["train/wall_s=3", "gpu_peak_memory_bytes=2", "samples_per_second"]
    code, checks = compare(base, new, "--fail-above", "10", *(f"--metric={m}" for m in metrics))
    assert code == 1
    assert {m: (c["verdict"], c["change_percent"]) for (_, m), c in checks.items()} == {
        "train/wall_s": ("regressed", 4),
        "gpu_peak_memory_bytes": ("worse", 2),
        "samples_per_second": ("regressed", -20),
    }


def test_a_direction_is_never_guessed(base, new):
    base.series("w", noisy(10), reported={"reward": -10})
    new.series("w", noisy(10), reported={"reward": -12})
    refused = invoke(base, new, "--metric", "reward=5")
    assert (refused.exit_code, "which way is worse" in refused.output) == (2, True)
    assert compare(base, new, "--metric", "reward=-5")[0] == 1
    assert compare(base, new, "--metric", "reward=+5")[0] == 0
    new.record["cases"][0]["metrics"] = {"reward": {"unit": None, "better": "higher"}}
    new.save()
    assert compare(base, new, "--metric", "reward=5")[1]["w", "reward"]["change_percent"] == -20


def test_a_diverged_loss_fails_its_check_and_costs_no_timing(base, new):
    base.series("w", noisy(10), reported={"loss": 2.0})
    new.series("w", noisy(10), reported={"loss": 2.0})
    new.trial("w", 10, repetition=11, reported={"loss": 1e200})
    code, checks = compare(base, new, "--metric", "loss=5", "--metric", "wall_s=5")
    assert (code, checks["w", "loss"]["verdict"]) == (1, "broken")
    assert checks["w", "wall_s"]["new"]["n"] == 11


def test_a_rise_from_zero_is_a_regression(base, new):
    base.series("w", noisy(10), metrics={"gpu_peak_memory_bytes": 0})
    new.series("w", noisy(10), metrics={"gpu_peak_memory_bytes": 5e8})
    assert compare(base, new, "--metric", "gpu_peak_memory_bytes=5")[0] == 1


def test_a_reported_value_cannot_stand_in_for_a_measurement(base, new):
    for run in (base, new):
        run.series("w", noisy(10), reported={"energy_j": 5})
    code, checks = compare(base, new, "--metric", "energy_j=5")
    assert (code, NO_RAPL in checks["w", "energy_j"]["message"]) == (1, True)
    assert compare(base, new, "--metric", "reported.energy_j=5")[0] == 0


def test_a_phase_that_only_some_cases_have_is_judged_in_those(base, new):
    for run in (base, new):
        run.series("t", noisy(10), phases=[phase("train", 1, 5)])
        run.series("i", noisy(10))
    code, checks = compare(base, new, "--metric", "train/wall_s=5")
    assert (code, [check["verdict"] for check in checks.values()]) == (0, ["unchanged", "skipped"])
    code, checks = compare(base, new, "--metric", "trian/wall_s=5")
    assert code == 1
    assert "did you mean train/wall_s?" in checks[None, "trian/wall_s"]["message"]


def one_trial_fails(run):
    run.series("w", noisy(10))
    run.trial("w", 1, repetition=11, status="failed", error="out of memory")


def host_breaks_off(status):
    def build(run):
        run.series("w", noisy(10))
        run.record["hosts"]["a"] = {"status": status, "message": "connection lost"}
        run.save()

    return build


@pytest.mark.parametrize(
    ("build", "said"),
    [
        (one_trial_fails, "1 of its new trials failed: out of memory"),
        (lambda run: run.series("other", noisy(10)), "vanished"),
        (lambda run: run.trial("w", 1, status="skipped", error="no GPU"), "skipped: no GPU"),
        (lambda run: run.series("w", [10, 10]), "too few trials: 10 base and 2 new"),
        (lambda run: run.host("b", cpu="other").series("w", noisy(10), host="b"), "no host of"),
        (lambda run: None, "no host of"),
        (host_breaks_off("unreachable"), "did not finish: connection lost"),
        (host_breaks_off("failed"), "did not finish: connection lost"),
    ],
)
def test_missing_evidence_fails_and_says_why(base, new, build, said):
    base.series("w", noisy(10))
    build(new)
    result = invoke(base, new, "--fail-above", "5")
    assert result.exit_code == 1
    assert said in " ".join(result.output.split())


def test_two_empty_runs_do_not_pass(base, new):
    assert compare(base, new, "--fail-above", "5")[0] == 1


def test_new_cases_and_cases_skipped_on_both_sides_do_not_fail(base, new):
    for run in (base, new):
        run.series("w", noisy(10))
        run.trial("big", 1, status="skipped", error="no GPU")
    new.series("added", noisy(10))
    code, checks = compare(base, new, "--fail-above", "5")
    assert (code, checks["big", None]["verdict"], checks["added", None]["verdict"]) == (
        0,
        "skipped",
        "skipped",
    )


def test_hosts_match_by_name_then_by_hardware_and_their_changes_are_listed(base, new):
    base.host("x", cpu="Xeon", packages={"w": {"torch": "2.12"}}).host("y", cpu="EPYC")
    new.host("q", cpu="EPYC").host(
        "x", cpu="Xeon", kernel="6.12", packages={"w": {"torch": "2.13"}}
    )
    for run, slow in ((base, "y"), (new, "q")):
        run.series("w", noisy(10), host="x")
        run.series("w", noisy(50), host=slow)
    record = json.loads(invoke(base, new, "--fail-above", "5", "--json", "-").stdout)
    assert [(c["host"], c["verdict"]) for c in record["checks"]] == [
        ("x", "unchanged"),
        ("q (was y)", "unchanged"),
    ]
    assert record["changes"] == [
        {"host": "x", "what": "kernel", "base": "6.1.0", "new": "6.12"},
        {"host": "x", "what": "package torch", "base": "2.12", "new": "2.13"},
    ]


@pytest.mark.parametrize("workloads", [("w", "w"), ("old", "w")])
def test_two_revisions_in_one_run_are_paired_case_by_case(run, workloads):
    for batch, slowdown in ((1, 1), (2, 1.2)):
        for workload, rev, centre in zip(workloads, ("base", "new"), (10, 10 * slowdown)):
            run.series(workload, noisy(centre * batch), params={"batch": batch, "rev": rev})
    code, checks = compare(run, "--between", "rev=base,new", "--fail-above", "5")
    assert code == 1
    assert {case: (c["verdict"], c["paired"]) for (case, _), c in checks.items()} == {
        "w batch=1": ("unchanged", True),
        "w batch=2": ("regressed", True),
    }


def test_two_workloads_can_be_the_two_sides(run):
    run.series("old", noisy(10))
    run.series("rewritten", noisy(12))
    assert compare(run, "--between", "workload=old,rewritten", "--fail-above", "5")[0] == 1


@pytest.mark.parametrize("text", ["2.5", "2,5", "2.5%", " 2,5 %"])
def test_percentages_are_read_as_people_write_them(base, text):
    base.series("w", noisy(10))
    assert compare(base, base, "--fail-above", text)[1]["w", "wall_s"]["limit_percent"] == 2.5


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "either two runs"),
        (["RUN", "--between", "rev=base,new"], "either two runs"),
        (["--between", "rev=base"], "two different values"),
        (["--between", "rev=base,head"], "never 'head'; it is base, new"),
        (["--between", "ver=base,new"], "no parameter 'ver'; use rev"),
        (["--between", "size=small,full"], "never compared"),
        (["RUN", "--fail-above", "nan"], "not a percentage"),
        (["RUN", "--fail-above", "1,000"], "not a percentage"),
        (["RUN", "--fail-above=-5"], "0 or more"),
        (["RUN", "--metric", "=5"], "name a metric"),
        (["RUN", "--metric", "wall_s=-5"], "lower is better"),
        (["RUN", "--json", "-", "--junit", "-"], "of their own"),
        (["nowhere"], "does not exist"),
    ],
)
def test_bad_arguments_exit_2(run, arguments, said):
    for rev in ("base", "new"):
        run.series("w", [1, 1, 1], params={"rev": rev})
    result = invoke(run, *(run if word == "RUN" else word for word in arguments))
    assert (result.exit_code, said in result.output) == (2, True)


def test_markdown_and_junit_carry_the_verdict_and_keep_names_as_text(base, new, tmp_path):
    name = "<b>a|b\x1b[31m\x07"
    for run, centre in ((base, 10), (new, 12)):
        run.series(name, noisy(centre))
        run.series("steady", noisy(10))
    files = tmp_path / "out/verdict.md", tmp_path / "out/verdict.xml"
    assert (
        invoke(base, new, "--fail-above", 5, "--markdown", files[0], "--junit", files[1]).exit_code
        == 1
    )
    assert files[0].read_text().startswith("# Failed, with 1 regression\n")
    assert "| &lt;b&gt;a\\|b | wall_s |" in files[0].read_text()
    suite = ElementTree.parse(files[1]).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase[failure]").get("name") == "<b>a|b: wall_s"


def test_a_named_metric_is_not_judged_on_the_trials_that_survived(base, new):
    base.series("w", noisy(10), reported={"loss": 2.0})
    new.series("w", noisy(10, n=9), reported={"loss": 2.0})
    new.trial("w", 10, repetition=10, missing={"loss": "it was nan"})
    code, checks = compare(base, new, "--metric", "loss=5")
    assert code == 1
    assert "null in 1 of the new trials: it was nan" in checks["w", "loss"]["message"]


@pytest.mark.parametrize("metric", ["train/mean_power_w", "reported.loss", "train/reported.loss"])
def test_a_metric_that_one_case_has_does_not_excuse_its_null_in_another(base, new, metric):
    for run in (base, new):
        good = phase("train", 1, 5, {"cpu": 50}, loss=2)
        run.series("w", noisy(10), watts={"cpu": 50}, reported={"loss": 2}, phases=[good])
        missing = {"loss": "it was nan", "energy_j": NO_RAPL}
        run.series("null", noisy(10), missing=missing, phases=[phase("train", 1, 5)])
    code, checks = compare(base, new, "--metric", f"{metric}=5")
    assert (code, checks["null", metric]["verdict"]) == (1, "broken")


@pytest.mark.parametrize(
    "name", ["time_to_accuracy", "tokens_per_j", "samples_per_ms", "errors_per_second", "neg_loss"]
)
def test_a_misleading_ending_gives_no_direction(base, new, name):
    for run in (base, new):
        run.series("w", [1, 1, 1], reported={name: 3})
    assert "which way is worse" in invoke(base, new, "--metric", f"{name}=5").output


@pytest.mark.parametrize(
    ("rounds", "retried", "status"), [(10, False, 0), (4, False, 1), (10, True, 1)]
)
def test_a_failure_of_the_base_does_not_hide_that_the_run_broke_off(run, rounds, retried, status):
    run.series("w", noisy(10, n=rounds), params={"rev": "new"})
    run.series("w", noisy(10, n=rounds - 1), params={"rev": "base"})
    last = {"params": {"rev": "base"}, "repetition": rounds}
    run.trial("w", 1, status="failed", **last)
    if retried:
        run.trial("w", 10, attempt=2, **last)
    run.record["hosts"]["a"]["status"] = "failed"
    run.save()
    result = invoke(run, "--between", "rev=base,new", "--fail-above", "5")
    assert result.exit_code == status
    assert ("left out 1 failed trial" in result.output) != retried


def test_a_change_of_unit_is_no_improvement(base, new):
    for run, value, unit in ((base, 20, "ms"), (new, 0.04, "s")):
        run.series("w", noisy(10), reported={"latency": value})
        run.record["cases"][0]["metrics"] = {"latency": {"unit": unit, "better": "lower"}}
        run.save()
    code, checks = compare(base, new, "--metric", "latency=5")
    assert (code, checks["w", "latency"]["message"]) == (1, "its unit went from ms to s.")
