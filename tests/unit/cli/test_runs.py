"""`rigbench runs`"""

import json
import shutil

import pytest
from click.testing import CliRunner

from rigbench.cli.main import main
from tests.support.lab import ROOT
from tests.support.runs import RunBuilder

GIT = {"commit": "ab" * 20, "branch": "main", "dirty": True}


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for experiment, day, more in (
        ("fcn", 1, {"labels": {"pr": "12", "note": "a\x1b[2Jb\nc"}, "git": GIT}),
        ("gpt", 2, {"labels": {"pr": "123"}}),
        ("fcn", 3, {"hosts": {"a": {"status": "ok"}, "b": {"status": "failed"}}}),
    ):
        run = RunBuilder(f"results/{experiment}/2026010{day}T000000Z", experiment).host()
        run.record |= {"started": f"2026-01-0{day}T00:00:00Z", **more}
        run.save()
    (tmp_path / "results/fcn/latest").symlink_to(run.folder.name)


def runs(*arguments):
    return CliRunner().invoke(main, ["runs", *arguments])


def days(*arguments):
    return [int(run["started"][8:10]) for run in json.loads(runs("--json", *arguments).stdout)]


def test_the_table_has_a_line_for_each_run_with_its_commit_and_labels():
    lines = [" ".join(line.split()) for line in runs().stdout.splitlines()[2:]]
    assert lines == [
        "results/fcn/20260103T000000Z 2026-01-03 00:00 failed a, b 0",
        "results/gpt/20260102T000000Z 2026-01-02 00:00 ok a 0 pr=123",
        "results/fcn/20260101T000000Z 2026-01-01 00:00 ok a 0 abababababab main (dirty) "
        "pr=12 note=ab c",
    ]


def test_runs_are_chosen_by_experiment_folder_and_label():
    assert days("fcn") == days("results/fcn") == [3, 1]
    assert days("-o", "results/fcn") == [3, 1] and days("results/fcn/latest") == [3]
    assert days("results", "-o", "elsewhere") == [3, 2, 1]
    assert days("--label", "pr=12") == [1]
    assert days("gpt", "--label", "pr=12") == days("-o", "elsewhere") == []


def test_an_unknown_experiment_is_refused_with_the_known_ones():
    result = runs("fnc")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "no run of 'fnc' in results; it has fcn, gpt" in result.stderr


def test_a_damaged_run_is_named_and_hides_no_other(tmp_path):
    (tmp_path / "results/gpt/20260102T000000Z/run.json").write_text("{")
    assert "20260102T000000Z/run.json is damaged" in runs().stderr
    assert days() == [3, 1]


def test_a_run_of_the_first_release_is_listed_under_any_name():
    shutil.copytree(ROOT / "tests/unit/store/format1-energy", "results/old/baseline")
    (listed,) = json.loads(runs("old", "--json").stdout)
    assert (listed["status"], listed["cases"], listed["git"], listed["labels"]) == (
        "ok",
        2,
        None,
        {},
    )
