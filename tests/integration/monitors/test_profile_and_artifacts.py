import pstats
import sys
from pathlib import PurePosixPath

import pytest

from rigbench.runtimes.artifacts import matches

SCRIPT = """
import os, sys, time
def slow(): time.sleep(0.1)
def epoch():
    for _ in range(3): slow()
if not os.fork(): sys.exit()
os.wait()
epoch()
print(getattr(sys, "customized", None), __name__, sys.argv[1:])
"""


def test_a_profile_merges_every_python_of_a_shell_command(run, tmp_path):
    (tmp_path / "cwd/train.py").write_text(SCRIPT)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = 'yes'")
    command = f"for n in 1 2; do '{sys.executable}' train.py $n; done"
    trial = run(command, profile=True, env={"PYTHONPATH": str(tmp_path)})

    assert (
        trial["folder"] / "stdout.log"
    ).read_text() == "yes __main__ ['1']\nyes __main__ ['2']\n"
    functions = trial["profile"]["functions"]
    position = {function["name"]: index for index, function in enumerate(functions)}
    slow = functions[position["slow"]]
    assert (slow["location"], slow["calls"]) == ("train.py:3", 6)
    assert slow["own_s"] < 0.6 <= slow["total_s"]
    assert functions == sorted(functions, key=lambda function: -function["own_s"])
    edges = {(call["caller"], call["callee"], call["calls"]) for call in trial["profile"]["calls"]}
    assert (position["epoch"], position["slow"], 6) in edges
    stats = pstats.Stats(str(trial["folder"] / "profile.pstats")).get_stats_profile()
    assert stats.func_profiles["epoch"].ncalls == "2"


def test_a_command_without_python_says_why_it_has_no_profile(run):
    trial = run("true", profile=True)
    assert trial["status"] == "ok" and "profile" not in trial
    assert "no Python process" in trial["missing"]["profile"]


def kept(trial):
    folder = trial["folder"] / "artifacts"
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_artifacts_are_this_trials_files_only(run):
    run("echo old > stale.txt; sleep 0.05")
    trial = run(
        "mkdir -p 'é d/e'; echo 1 > 'é d/e/f'; echo 2 > new.txt; echo 3 > $RIGBENCH_OUT/out.txt; "
        "echo 4 > other.bin; ln -s other.bin link.txt; mkfifo pipe.txt; exit 1",
        artifacts=["*.txt", "é d", "model.pt"],
    )
    assert kept(trial) == {"é d/e/f": "1\n", "new.txt": "2\n", "out.txt": "3\n"}
    assert trial["missing"]["artifacts"] == (
        "link.txt is a link, and links are not followed; "
        "the trial wrote no file that matches model.pt"
    )


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("a.json", "*.json", True),
        ("d/a.json", "*.json", False),
        ("a.json", "**/*.json", True),
        ("d/e/a.json", "**/*.json", True),
        ("d/e/a", "d/", True),
        ("d/e/a", "./d/**", True),
        ("dd/a", "d", False),
        ("d", "d/a", False),
    ],
)
def test_patterns(name, pattern, expected):
    assert matches(PurePosixPath(name).parts, PurePosixPath(pattern).parts) is expected
