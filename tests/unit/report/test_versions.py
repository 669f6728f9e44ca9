"""Commits, labels and earlier files in a report, and cases whose parameters differ in name."""

import csv
import json

from rigbench.report.writing import write_all
from rigbench.store.reader import read_run
from tests.support.gate import everywhere
from tests.support.runs import RunBuilder, noisy

EARLIER = {"earlier": {"files:a.py": "1"}, "differences": ["an earlier version of a.py"]}
MIXED = "This is not like for like: only some of these trials ran an earlier version of a.py."


def reported(run):
    run.save()
    terminal = " ".join(write_all(run.folder).split())
    return terminal, (run.folder / "report.md").read_text()


def at(commit, rev="main"):
    return {"git": "/code/gpt", "rev": rev, "commit": commit * 40}


def test_commits_labels_and_the_python_are_shown(tmp_path):
    run = RunBuilder(tmp_path / "run")
    run.series("w", noisy(10), params={"rev": "v1"}, source=at("a", "v1"))
    run.series("w", noisy(10), params={"rev": "main"}, source=at("b"))
    run.record |= {"labels": {"pr": "12"}, "options": {"python": "/opt/my env"}}
    run.record["git"] = {"commit": "c" * 40, "branch": "dev", "dirty": True}
    terminal, page = reported(run)
    assert "; pr=12" in terminal and f"v1 {'a' * 12} w rev=v1" in terminal
    assert f"| /code/gpt | main | {'b' * 40} | w rev=main |" in page
    assert f"commit {'c' * 40} of dev, with changes that were not committed" in page
    assert "--python '/opt/my env'" in page
    with (run.folder / "trials.csv").open() as file:
        cells = {(r["params.rev"], r["commit"], r["labels.pr"]) for r in csv.DictReader(file)}
    assert cells == {("v1", "a" * 40, "12"), ("main", "b" * 40, "12")}
    _, texts = everywhere(tmp_path, run, "--between", "rev=v1,main")
    assert f"rev=main ({'b' * 12}) against rev=v1 ({'a' * 12})" in texts[0]


def test_a_moved_branch_is_other_work_and_the_gate_names_it(tmp_path):
    runs = [RunBuilder(tmp_path / commit) for commit in "ab"]
    for run, commit in zip(runs, "ab"):
        run.series("w", noisy(10), source=at(commit))
        run.record["cases"][0]["source"] = at(commit)
        run.save()
    assert read_run(runs[0].folder).work != read_run(runs[1].folder).work
    runs[1].record["history"] = {"a": {"w": EARLIER}}
    runs[1].save()
    status, texts = everywhere(tmp_path, *runs)
    assert status == 0 and f"commit of w at main {'a' * 12} {'b' * 12}" in texts[0]
    assert "the new side is from before its run was amended" in texts[0]


def test_a_host_that_ran_an_earlier_file_is_no_straggler(tmp_path):
    run = RunBuilder(tmp_path / "run")
    run.series("w", noisy(20), host="a")
    run.series("w", noisy(10), host="b")
    assert "straggler" in reported(run)[0]
    run.record["history"] = {"a": {"w": EARLIER}}
    terminal, page = reported(run)
    assert "straggler" not in terminal and MIXED in terminal and "a.py: w on a." in terminal
    assert "different versions †" in page and "A is better" not in page


def test_scaling_and_sweeps_over_different_versions_say_so(tmp_path):
    run = RunBuilder(tmp_path / "run")
    for gpus, limit in ((1, 100), (2, 200)):
        run.series("s", noisy(10 / gpus), params={"gpus": gpus})
        run.series("p", noisy(10 / gpus), params={"gpu_power_limit": limit}, watts={"gpu": limit})
    run.record["history"] = {"a": {"s gpus=1": EARLIER, "p gpu_power_limit=100": EARLIER}}
    findings = reported(run)[1].split("## ")[1].strip().splitlines()[2:]
    assert [line.endswith(MIXED) for line in findings] == [True, True]


def test_a_parameter_that_only_one_case_has_is_compared_with_its_absence(tmp_path):
    run = RunBuilder(tmp_path / "run")
    watts = {"gpu": 100}
    run.series("w", noisy(20), params={"batch": 16}, watts=watts)
    run.series("w", noisy(30), params={"batch": 64}, watts=watts)
    run.series("w", noisy(10), params={"batch": 16, "compile": True}, watts=watts)
    run.series("other", noisy(5), params={"batch": 16, "layers": 2}, watts=watts)
    terminal, page = reported(run)
    assert "compile unset takes 1.97× as long as compile=true for w batch=16" in terminal
    assert "null" not in page.partition("## Methods")[0]
    summary = json.loads((run.folder / "summary.json").read_text())
    against = [{(c["by"], c["against"]["case"]) for c in one["comparisons"]} for one in summary]
    assert against == [set(), {("batch", "w batch=16")}, {("compile", "w batch=16")}, set()]


def test_sides_that_an_amendment_started_apart_are_not_paired(tmp_path):
    run = RunBuilder(tmp_path / "run")
    drifting = [10, 14, 11, 16, 12, 15]
    run.series("w", drifting, params={"rev": "a"})
    run.series("w", [1.1 * s + 0.01 * i for i, s in enumerate(drifting)], params={"rev": "b"})
    arguments = ("--between", "rev=a,b", "--fail-above", "5")
    run.save()
    assert everywhere(tmp_path, run, *arguments)[0] == 1
    run.record["history"] = {"a": {"w rev=b": {"amendment": 1}}}
    run.save()
    status, texts = everywhere(tmp_path, run, *arguments)
    assert status == 0 and "did not take turns" in texts[0] and "interleaved" not in texts[0]
