"""What `--amend` keeps and runs again, with real trials. No case may pool two definitions."""

import csv
import json
import random
import shutil
import subprocess

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.controller import runs
from rigbench.controller.locking import locked
from rigbench.controller.reporting import write_report
from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError
from rigbench.store.reader import read_run
from tests.integration.agent.test_upgrade import RELEASE, leave_on_host
from tests.support import gate
from tests.support.in_process import HELD, HOST

TYPO = '[ "$1" = 2 ] && exit 1\n'


def write(rig, script=None, *others, repetitions=2, top=None, **keys):
    """The workload w prints its script's version."""
    if script is not None:
        (rig.folder / "job.sh").write_text(script)
    own = {"name": "w", "command": "sh job.sh {{ n }}", "files": ["job.sh"], "matrix": {"n": [1]}}
    spec = {"name": "x", "repetitions": repetitions, "warmup": 0, "idle": 0, **(top or {})}
    (rig.folder / "spec.yml").write_text(json.dumps({**spec, "workloads": [own | keys, *others]}))


def begin(rig, *arguments, **keys):
    write(rig, *arguments, **keys)
    rig.open()
    return rig.perform("finished")["status"]


def amend(rig, **options):
    return rig.open(str(rig.run.path), amend=True, **options).notes()


def counted(rig):
    """What the trials that count printed, by their workload and n."""
    found = {}
    for trial in read_run(rig.run.path).trials:
        if trial.counted:
            name = f"{trial.record['workload']}{trial.record['params'].get('n', '')}"
            found.setdefault(name, []).append((trial.folder / "stdout.log").read_text().strip())
    return found


def test_a_typo_is_fixed_and_a_case_added_in_one_run(rig):
    assert begin(rig, TYPO + "echo old", matrix={"n": [1, 2]}) == "failed"
    copy = shutil.copytree(rig.run.path, rig.folder / "copy")
    write(rig, "echo new", matrix={"n": [1, 2, 3]})
    with pytest.raises(InputError, match="Add --amend"):
        rig.open(str(rig.run.path))
    assert amend(rig) == [
        "Keeps 1 case (finished, with an earlier version of job.sh): w n=1.",
        "Runs again 1 case (failed with an earlier version of job.sh): w n=2.",
        "Adds 1 case: w n=3.",
    ]
    assert rig.perform("finished")["status"] == "ok"
    expected = {"w1": ["old"] * 2, "w2": ["new"] * 2, "w3": ["new"] * 2}
    assert counted(rig) == expected

    rig.open(str(rig.run.path))
    assert rig.perform("finished", retry_failed=True)["status"] == "ok"
    assert counted(rig) == expected

    texts = [write_report(rig.run), *(p.read_text() for p in rig.run.path.glob("report.*"))]
    for text in (" ".join(text.split()) for text in texts):
        assert "so they ran an earlier version of job.sh: w n=1." in text
        assert "w n=1 †" in text and "w n=2 †" not in text and "Failures" not in text[:20_000]
    with (rig.run.path / "trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len({row["id"] for row in rows}) == 8
    assert [(r["status"], r["counted"]) for r in rows if r["replaced"] == "True"] == [
        ("failed", "False")
    ] * 2
    # The last release looks only there, and so counts the same trials.
    assert len(list(rig.run.path.glob("hosts/*/trials/*"))) == 6
    summary = json.loads((rig.run.path / "summary.json").read_text())
    assert [one["earlier"] for one in summary] == [["an earlier version of job.sh"], [], []]
    assert [c["same_versions"] for c in summary[2]["comparisons"]] == [False, True]

    assert "both sides are the same run" in gate.invoke(copy, rig.run.path).output
    code, checks = gate.compare(rig.run.path, "--between", "n=1,3")
    assert (code, [check["verdict"] for check in checks.values()]) == (1, ["broken"])
    _, checks = gate.compare(rig.run.path, "--between", "n=2,3")
    assert not any("run again" in str(one) or "amend" in str(one) for one in checks.values())

    write(rig, TYPO + "echo old", matrix={"n": [1, 2, 3]})
    amend(rig)
    history = rig.run.record()["history"][HOST]
    assert ["earlier" in one for one in history.values()] == [False, True, True]


def test_which_changes_run_a_finished_case_again(rig):
    (rig.folder / "other").mkdir()
    (rig.folder / "other/job.sh").write_text("echo other")
    assert begin(rig, "echo old", repetitions=1) == "ok"

    def verdict(**change):
        write(rig, **{"repetitions": 1, **change})
        return rig.dry_run(str(rig.run.path), amend=True).notes()[0].removesuffix(": w.")

    harmless = [
        {"timeout": "1h"},
        {"artifacts": ["x"]},
        {"requires": {"gpu_memory": 0}},
        {"metrics": {"loss": {"unit": "nat", "better": "lower"}}},
        {"top": {"vars": {"unused": 1}, "description": "new", "idle": 1, "seed": 3}},
    ]
    assert {verdict(**change) for change in harmless} == {"Keeps 1 case (finished)"}
    assert "with an earlier sampling interval (0.1 s)" in verdict(top={"interval": 1})
    assert verdict(repetitions=2).startswith("Goes on with")
    for key, value in {
        "command": "sh job.sh",
        "env": {"A": "1"},
        "setup": "true",
        "warmup": 1,
        "governor": "powersave",
        "samples": 10,
        "cpus": "0",
        "metrics": {"loss": "loss (.*)"},
        "files": ["job.sh", "other"],
    }.items():
        assert verdict(**{key: value}) == f"Runs again 1 case ({key} changed)"
    assert "amendments" not in rig.run.record()


def test_a_file_that_a_wildcard_newly_matches_is_no_change_of_keys(rig):
    begin(rig, "echo old", repetitions=1, files=["*.sh"])
    (rig.folder / "more.sh").touch()
    assert amend(rig) == ["Keeps 1 case (finished, with an earlier version of more.sh): w."]


@pytest.mark.parametrize("how", ["more repetitions", "a later amendment", "a lost trial"])
def test_a_kept_case_never_adds_a_trial_of_the_new_file(rig, how):
    begin(rig, "echo old")
    write(rig, "echo new")
    if how != "more repetitions":
        amend(rig)
    if how == "a lost trial":
        next(rig.run.path.glob("hosts/*/trials/*/trial.json")).write_text("{")
        rig.open(str(rig.run.path))
    else:
        amend(rig, repetitions=3)
    assert rig.perform("finished")["status"] == "ok"
    assert counted(rig) == {"w1": ["new"] * (2 if how == "a lost trial" else 3)}
    assert not read_run(rig.run.path).damage


def test_a_branch_is_read_anew_only_when_amending(rig):
    code = rig.folder / "code"

    def commit(script):
        (code / "job.sh").write_text(script)
        git = ["git", "-C", code, "-c", "user.name=t", "-c", "user.email=t@example.com"]
        for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "."]):
            subprocess.run([*git, *words], check=True, capture_output=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    code.mkdir()
    first = commit(TYPO + "echo old")
    keys = {"files": [], "source": {"git": "code", "rev": "main"}, "matrix": {"n": [1, 2]}}
    assert begin(rig, repetitions=1, **keys) == "failed"
    second = commit("echo new")
    rig.open(str(rig.run.path))
    assert rig.perform("finished", retry_failed=True)["status"] == "failed"
    assert (
        amend(rig)[0] == f"Keeps 1 case (finished, with an earlier commit ({first[:12]})): w n=1."
    )
    commit("echo later")
    rig.open(str(rig.run.path))
    assert rig.perform("finished")["status"] == "ok"
    assert counted(rig) == {"w1": ["old"], "w2": ["new"]}
    assert [t.record["source"]["commit"] for t in read_run(rig.run.path).trials] == [first, second]
    write(rig, repetitions=1, **keys | {"source": {"git": "code", "rev": "main~1"}})
    assert all(note.startswith("Keeps") for note in amend(rig))
    write(rig, repetitions=1, **keys)
    assert amend(rig) == ["Runs again 2 cases (source changed): w n=1 and w n=2."]


def test_a_failed_case_runs_again_only_if_something_changed(rig):
    assert begin(rig, "sleep 0.2; echo done", repetitions=1, timeout="10ms") == "failed"
    assert "--retry-failed tries again" in amend(rig)[0]
    assert "amendments" not in rig.run.record()
    write(rig, repetitions=1, timeout="1m")
    assert amend(rig) == ["Runs again 1 case (failed, and timeout changed): w."]
    assert (rig.perform("finished")["status"], counted(rig)) == ("ok", {"w1": ["done"]})


def test_a_case_that_was_skipped_unseen_runs_once_it_requires_less(rig):
    write(rig, "echo ran", repetitions=1, requires={"gpus": 99})
    rig.open()
    rig.perform("started", detach=True)
    rig.wait_for_agents_end()
    write(rig, repetitions=1)
    amend(rig)
    assert (rig.perform("finished")["status"], counted(rig)) == ("ok", {"w1": ["ran"]})


def test_a_removed_case_fails_nothing_and_returns_with_its_trials(rig):
    assert begin(rig, TYPO + "echo $$", repetitions=1, matrix={"n": [1, 2, 3]}) == "failed"
    before = counted(rig)
    assert amend(rig, set={"n": "1"})[1].startswith("Removes 2 cases")
    assert rig.run.record()["hosts"][HOST]["status"] == "ok"
    assert (list(counted(rig)), len(read_run(rig.run.path).replaced)) == (["w1"], 2)
    assert amend(rig, set={"n": "1,3"}) == [
        "Keeps 2 cases (finished): w n=1 and w n=3.",
        "These options override the spec: --set n=1,3",
    ]
    assert (rig.perform("finished")["status"], counted(rig)) == ("ok", before)


def like_w(name, **keys):
    return {"name": name, "command": "sh job.sh", "files": ["job.sh"], **keys}


def status(rig):
    return rig.run.record()["hosts"][HOST]["status"]


def test_only_runs_just_that_workload_again_and_the_others_keep_their_trials(rig):
    others = like_w("good"), like_w("bad", command="sh job.sh 2")
    assert begin(rig, TYPO + "echo old", *others, repetitions=1) == "failed"
    write(rig, "echo new", *others, like_w("added"), repetitions=1)
    assert amend(rig, only=["w"]) == [
        "Keeps 1 case (finished, with an earlier version of job.sh): good.",
        "Runs again 1 case (chosen, and had an earlier version of job.sh): w.",
        "Leaves 1 case for the next --resume (failed with an earlier version of job.sh): bad.",
        "Leaves 1 case for the next --resume (new): added.",
    ]
    for _ in range(2):  # The same command again, as after Ctrl-C, loses nothing.
        rig.perform("finished")
        rig.perform("collected")
        assert (counted(rig), status(rig)) == ({"w1": ["new"], "good": ["old"]}, "pending")
        assert len(read_run(rig.run.path).replaced) == 1
        amend(rig, only=["w"])
    assert "has trials left for the next --resume" in write_report(rig.run)
    assert "only" not in rig.run.record()["options"]
    rig.open(str(rig.run.path))
    assert rig.perform("finished")["status"] == "ok"
    assert counted(rig) == {"w1": ["new"], "good": ["old"], "bad": ["new"], "added": ["new"]}

    amend(rig, only=["w"], repetitions=2)
    rig.perform("finished")
    assert counted(rig) == {"w1": ["new"] * 2, "good": ["old"], "bad": ["new"], "added": ["new"]}
    amend(rig, only=["good"], repetitions=1)
    rig.perform("finished")
    assert (counted(rig)["good"], status(rig)) == (["new"], "ok")


def test_only_and_task_add_to_a_run_that_began_with_them(rig):
    write(rig, "echo old", like_w("i", task="infer"), like_w("never"), repetitions=1)
    rig.open(only=["w"], task="train")
    rig.perform("finished")
    (rig.folder / "job.sh").write_text("echo new")
    assert amend(rig, only=["w"], task="train")[0].startswith("Keeps 1 case")
    with pytest.raises(InputError, match="has no workload"):
        amend(rig, only=["typo"])
    amend(rig, only=["i"], task="infer")
    rig.perform("finished")
    assert (counted(rig), status(rig)) == ({"w1": ["old"], "i": ["new"]}, "ok")
    assert not rig.open(str(rig.run.path)).notes()


def test_a_set_stays_until_the_spec_has_no_place_for_it(rig):
    write(rig, "", top={"vars": {"a": 0, "b": 0}})
    rig.open(set={"a": "1"})
    amend(rig, set={"b": "2"})
    assert rig.open(str(rig.run.path), set={"b": "2"}).options["set"] == {"a": "1", "b": "2"}
    write(rig, top={"vars": {"b": 0}})
    amend(rig)
    assert rig.run.record()["options"]["set"] == {"b": "2"}


def test_a_case_runs_again_with_the_one_that_it_needs(rig):
    reader = {"name": "r", "needs": ["w"], "command": "cat {{ needs.w }}/model"}
    begin(rig, "", reader, repetitions=1, command="echo old > $RIGBENCH_OUT/model")
    write(rig, "", reader, repetitions=1, command="echo new > $RIGBENCH_OUT/model")
    assert "Runs again 1 case (command of w changed): r." in amend(rig)
    assert (rig.perform("finished")["status"], counted(rig)["r"]) == ("ok", ["new"])


def test_needed_output_is_never_that_of_an_earlier_file(rig):
    reader = {"name": "r", "needs": ["w"], "command": "cat {{ needs.w }}/typo"}
    assert begin(rig, "echo old | tee $RIGBENCH_OUT/model", reader, repetitions=1) == "failed"
    reader["command"] = "cat {{ needs.w }}/model"
    write(rig, "echo new | tee $RIGBENCH_OUT/model", reader, repetitions=1)
    assert "Runs w once more, unmeasured, for the output that others need." in amend(rig)
    assert rig.perform("finished")["status"] == "ok"
    assert counted(rig) == {"w1": ["old"], "r": ["new"]}


@pytest.mark.parametrize("rig", ["child"], indirect=True)
def test_a_running_agent_is_stopped_and_its_working_directory_not_used(rig):
    write(rig, "", repetitions=3, command=f"touch left; echo old; {HELD}")
    rig.open()
    rig.detach_until_held()
    write(rig, "", repetitions=3, command="test ! -e left && echo new")
    assert "is stopped and collected" in amend(rig)[-1]
    assert rig.perform("collected")["status"] == "running"
    assert counted(rig) == {}
    assert rig.perform("finished")["status"] == "ok"
    assert counted(rig) == {"w1": ["new"] * 3}
    assert [t.record["status"] for t in read_run(rig.run.path).replaced] == ["ok", "cancelled"]


def test_a_case_that_finished_in_the_journal_is_kept(rig):
    write(rig, f"sleep 0.05\n{TYPO}echo old", matrix={"n": [1, 2]})
    rig.open()
    assert rig.perform("started", detach=True)["status"] == "running"
    rig.wait_for_agents_end()
    write(rig, "echo new", matrix={"n": [1, 2]})
    amend(rig)
    assert rig.perform("collected")["status"] == "pending"
    assert rig.notes == [f"{HOST}: runs again what it had not finished: w n=2."]
    assert rig.perform("finished")["status"] == "ok"
    assert counted(rig) == {"w1": ["old"] * 2, "w2": ["new"] * 2}


@pytest.mark.parametrize("seed", range(2))
def test_whatever_is_amended_a_case_counts_one_definition_and_is_marked_truly(rig, seed):
    dice = random.Random(seed)
    state = {"script": 0, "key": 0, "n": [1, 2], "repetitions": 1}
    ran = set()
    for step in range(12):
        choices = {
            "script": [0, 1, 2],
            "key": [0, 1],
            "n": [[1], [2], [1, 2]],
            "repetitions": [1, 2],
        }
        changed = dice.choice(list(choices))
        state[changed] = dice.choice(choices[changed])
        script = (TYPO if state["script"] == 2 else "") + f"echo {state['script']} $2"
        keys = {"command": f"sh job.sh {{{{ n }}}} {state['key']}", "matrix": {"n": state["n"]}}
        write(rig, script, repetitions=state["repetitions"], **keys)
        amend(rig) if step else rig.open()
        if goal := dice.choice([None, "collected", "started", "finished", "finished"]):
            rig.perform(goal, detach=goal == "started", retry_failed=dice.random() < 0.3)

        run = read_run(rig.run.path)
        stored = {trial.record["id"] for trial in (*run.trials, *run.replaced)}
        assert stored >= ran
        ran = stored
        for series in Analysis([run]).measured:
            [said] = {(trial.folder / "stdout.log").read_text() for trial in series.counted}
            script, key = map(int, said.split())
            assert (key, bool(series.earlier)) == (state["key"], script != state["script"])
            assert series.params["n"] in state["n"]
        if goal == "finished":
            tried = {(t.record["params"]["n"], t.record["repetition"]) for t in run.trials}
            assert tried >= {(n, state["repetitions"]) for n in state["n"]}


@pytest.mark.parametrize("dies_in", ["write_record", "tidy"])
def test_an_amendment_that_is_killed_holds_whole_or_not_at_all(rig, monkeypatch, dies_in):
    begin(rig, "", repetitions=1, command="echo old")
    write(rig, repetitions=1, command="echo new")

    def die(run, record):
        if "amendments" in record:
            raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(runs.RunFolder, dies_in, die)
        amend(rig)
    if dies_in == "write_record":
        assert counted(rig) == {"w1": ["old"]}
        write(rig, repetitions=1, command="echo old")
    else:
        assert counted(rig) == {}
    rig.open(str(rig.run.path))
    assert rig.perform("finished")["status"] == "ok"
    assert counted(rig) == {"w1": ["old" if dies_in == "write_record" else "new"]}


def test_a_run_that_another_controller_follows_or_of_another_name_is_refused(rig, monkeypatch):
    monkeypatch.setattr(runs, "KILLED_HOLDER_S", 0)
    write(rig, "")
    rig.open()
    write(rig, command="true")
    with locked(rig.run.host_folder(HOST)), pytest.raises(InputError, match="another rigbench"):
        amend(rig)
    write(rig, top={"name": "y"})
    with pytest.raises(InputError, match="give it `name: x`"):
        amend(rig)
    assert "amendments" not in rig.run.record()


def test_a_run_of_the_last_release_is_amended(rig):
    shutil.copytree(RELEASE, rig.folder, dirs_exist_ok=True)
    rig.run = RunFolder(rig.folder / "run")
    (rig.marks / "runs").write_text("1\n2\n")
    assert amend(rig)[0].startswith("Goes on with 1 case")
    leave_on_host(rig, "running")
    spec = rig.folder / "spec.yml"
    spec.write_text(spec.read_text().replace("GREETING: hi", "GREETING: ho"))
    assert amend(rig)[0].startswith("Runs again 1 case (env changed)")
    assert rig.perform("finished")["status"] == "ok"
    run = read_run(rig.run.path)
    assert ([t.record["amendment"] for t in run.trials], len(run.replaced)) == ([1] * 3, 2)
