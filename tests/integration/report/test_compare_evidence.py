"""What is missing, damaged or failed on the new side fails the gate; on the base's it is said."""

import json
import shutil

import pytest

from rigbench.store.reader import read_run
from tests.support.gate import compare, everywhere, invoke, verdicts
from tests.support.runs import RunBuilder, noisy

LIMIT = ("--fail-above", "5")
WATTS = {"cpu": 50, "gpu": 200}


def measured(run, n=10, **more):
    return run.series("w", noisy(10, n=n), **{"watts": WATTS, **more})


def last_trial(**more):
    def build(run):
        measured(run, 9)
        run.trial("w", 10, repetition=10, **{"watts": WATTS, **more})

    return build


def after(harm):
    return lambda run: harm(run, measured(run))


def retried(run):
    measured(run, status="failed", error="segmentation fault")
    measured(run, attempt=2)


def failed_elsewhere(run):
    measured(run)
    run.host("b", cpu="other").series("w", noisy(1), host="b", status="failed", error="no driver")
    run.record["hosts"]["b"]["status"] = "failed"
    run.save()


def no_outcome(run, _):
    run.record["hosts"].clear()
    run.save()


HARMS = {
    "damaged trial": (after(lambda _, t: (t[3] / "trial.json").write_text("{")), "is damaged"),
    "deleted record": (after(lambda _, t: (t[3] / "trial.json").unlink()), "is damaged"),
    "deleted trial": (after(lambda _, t: shutil.rmtree(t[3])), "planned"),
    "deleted last trial": (after(lambda _, t: shutil.rmtree(t[-1])), "planned"),
    "damaged host": (
        after(lambda r, _: (r.folder / "hosts/a/host.json").write_text("")),
        "host.json",
    ),
    "deleted host": (after(lambda r, _: (r.folder / "hosts/a/host.json").unlink()), "host.json"),
    "cancelled": (last_trial(status="cancelled"), "trial"),
    "timeout": (last_trial(status="timeout"), "failed"),
    "null energy": (last_trial(metrics={"energy_j": None}), "is null in 1 of the"),
    "fewer parts in one trial": (last_trial(watts={"cpu": 50}), "covers fewer parts"),
    "retried": (retried, "run again"),
    "no energy": (lambda run: measured(run, watts=None), "RAPL"),
    "no GPU energy": (lambda run: measured(run, watts={"cpu": 50}), "energy_j"),
}
ONLY_NEW = {
    "failed on an added host": (failed_elsewhere, "no driver"),
    "first attempt deleted": (last_trial(attempt=2), "first attempt is gone"),
    "no outcome": (after(no_outcome), "how this host ended"),
    "no GPU meter": (lambda run: measured(run, devices=[]), "covers 0 GPU meters"),
    "held up": (lambda run: measured(run, flags=["held_up"]), "were held up"),
    "elsewhere": (lambda run: measured(run, flags=["work_outside"]), "ran outside"),
    "a new case failed": (
        after(lambda run, _: run.trial("x", 1, status="failed", error="no module")),
        "no module",
    ),
}


@pytest.mark.parametrize("harm", [*HARMS, *ONLY_NEW])
def test_on_the_new_side_it_is_broken_in_every_form(base, new, tmp_path, harm):
    build, said = {**HARMS, **ONLY_NEW}[harm]
    measured(base)
    build(new)
    code, texts = everywhere(tmp_path, base, new, *LIMIT)
    assert (code, [said in text for text in texts]) == (1, [True] * 4)
    failing = [
        check
        for check in json.loads(invoke(base, new, *LIMIT, "--json=-").stdout)["checks"]
        if check["fails"]
    ]
    assert all(check["verdict"] == "broken" and check["fix"] for check in failing)


@pytest.mark.parametrize("harm", HARMS)
def test_on_the_base_side_it_is_said_in_every_form(base, new, tmp_path, harm):
    build, said = HARMS[harm]
    build(base)
    measured(new)
    code, texts = everywhere(tmp_path, base, new, *LIMIT)
    assert (code, [said in text for text in texts]) == (0, [True] * 4)
    assert texts[0].startswith("Passed, with")


def never_closed(run, _):
    run.record["finished"] = None
    run.save()


@pytest.mark.parametrize(
    ("build", "said"),
    [
        (after(never_closed), "never closed"),
        (last_trial(missing={"loss": "it was nan"}), "lacks reported.loss (not judged)"),
        (last_trial(flags=["held_up"], flag_details={"held_up": "It was held up."}), "was held up"),
        (
            after(lambda run, _: run.trial("w", 1, repetition=0, profiled=True, status="failed")),
            "profiled",
        ),
        (lambda run: measured(run, reported={"device": "cpu"}), "from cuda to cpu"),
        (
            after(lambda run, _: run.host("b", cpu="other").series("w", noisy(1), host="b")),
            "lacks b",
        ),
    ],
)
def test_what_cannot_change_the_verdict_is_said(base, new, tmp_path, build, said):
    measured(base, reported={"device": "cuda", "loss": 1})
    build(new)
    code, texts = everywhere(tmp_path, base, new, *LIMIT)
    assert (code, [said in text for text in texts]) == (0, [True] * 4)


@pytest.mark.parametrize("how", ["itself", "link", "copy", "earlier copy"])
def test_a_run_is_no_evidence_against_itself(base, tmp_path, how):
    trials = measured(base)
    other = base.folder if how == "itself" else tmp_path / "other"
    if how == "link":
        other.symlink_to(base.folder)
    elif "copy" in how:
        shutil.copytree(base.folder, other)
    if how == "earlier copy":
        shutil.rmtree(other / trials[-1].relative_to(base.folder))
    result = invoke(other, base, *LIMIT)
    assert (result.exit_code, "the same run" in result.output) == (1, True)


def test_both_sides_are_held_to_the_plan(run):
    for rev in ("base", "new"):
        measured(run, 9, params={"rev": rev})
    (run.folder / "hosts/a/plan.json").write_text("{}")
    result = invoke(run, "--between", "rev=base,new", *LIMIT)
    assert (result.exit_code, "lacks 1 of its planned" in result.output) == (1, True)


@pytest.mark.parametrize(("harmed", "code"), [("base", 0), ("other", 0), ("new", 1)])
def test_within_a_run_damage_counts_against_its_own_side(run, harmed, code):
    trials = {rev: measured(run, params={"rev": rev}) for rev in ("base", "new", "other")}
    folder = trials[harmed][0].rename(trials[harmed][0].with_name(f"w rev={harmed}-r001"))
    (folder / "trial.json").write_text("")
    result = invoke(run, "--between", "rev=base,new", *LIMIT)
    assert (result.exit_code, result.output.count("is damaged")) == (code, 1)


def test_a_base_that_was_given_up_is_not_a_base_that_skipped(base, new):
    for run in (base, new):
        run.series("steady", noisy(10))
    base.series("w", [1, 1, 1], status="failed")
    base.trial("w", 1, repetition=4, status="skipped", error="given up")
    new.series("w", noisy(10))
    assert verdicts(base, new, *LIMIT) == (1, {None: "broken"})


@pytest.mark.parametrize(
    "metrics",
    [
        ["wall_s=5", "wall_s"],
        ["wall_s", "wall_s=5"],
        ["wall_s=5", "wall_s=500"],
        ["loss=5", "reported.loss"],
        ["reward=-5", "reward"],
        ["reward=-5", "reward=+5"],
    ],
)
def test_naming_a_metric_again_drops_no_limit(base, new, metrics):
    base.series("w", noisy(10), reported={"loss": 1, "reward": 2})
    new.series("w", noisy(20), reported={"loss": 2, "reward": 1})
    assert invoke(base, new, *(f"--metric={metric}" for metric in metrics)).exit_code == 1


def test_energy_per_sample_is_asked_only_of_cases_that_count_samples(base, new):
    for run in (base, new):
        measured(run, reported={"samples": 10})
        run.series("other", noisy(10), watts=WATTS)
    assert invoke(base, new, "--metric", "energy_per_sample_j=5").exit_code == 0
    for run in (base, new):
        run.series("unmetered", noisy(10), reported={"samples": 10})
    assert invoke(base, new, "--metric", "energy_per_sample_j=5").exit_code == 1


def test_one_cause_and_its_fix_are_said_once(base, new):
    for name in ("w", "x"):
        base.series(name, noisy(10), watts=WATTS)
        new.series(name, noisy(10), flags=["cpu_busy"], flag_details={"cpu_busy": "It was busy."})
    text = " ".join(invoke(base, new, *LIMIT).output.split())
    assert [text.count(words) for words in ("RAPL", "--metric wall_s", "It was busy")] == [1, 1, 1]


def test_fail_inconclusive_fails_only_what_is_over_the_limit(base, new, tmp_path):
    base.series("w", [8, 10, 12])
    new.series("w", [9, 12, 15])
    code, texts = everywhere(tmp_path, base, new, *LIMIT, "--fail-inconclusive")
    assert (code, texts[0][:35]) == (1, "Failed, with 1 inconclusive check: ")
    assert compare(base, new, "--fail-above", "25", "--fail-inconclusive")[0] == 0
    assert invoke(base, new, "--fail-inconclusive").exit_code == 2


@pytest.mark.parametrize(
    ("spec", "image", "same"),
    [
        ({}, {"name": "torch:latest", "digest": "sha256:1"}, True),
        ({"pip": []}, {"name": "torch:latest", "digest": "sha256:1"}, True),
        ({"pip": ["torch==2.13"]}, {"name": "torch:latest", "digest": "sha256:1"}, False),
        ({}, {"name": "torch:latest", "digest": "sha256:2"}, False),
    ],
)
def test_packages_and_images_are_part_of_a_runs_work(base, tmp_path, spec, image, same):
    base.trial("w", 1, image={"name": "torch:latest", "digest": "sha256:1"})
    other = RunBuilder(tmp_path / "other", **spec)
    other.trial("w", 1, image=image)
    assert (read_run(base.folder).work == read_run(other.folder).work) == same


def test_the_same_image_under_another_runtime_is_a_change(tmp_path):
    runs = [RunBuilder(tmp_path / name) for name in ("docker", "apptainer")]
    for run, more in zip(runs, ({}, {"runtime": "Apptainer 1.4.5"})):
        run.series("w", [1, 2, 3], image={"name": "torch", "digest": "sha256:1", **more})
    assert "container runtime of w Docker Apptainer 1.4.5" in " ".join(invoke(*runs).output.split())
