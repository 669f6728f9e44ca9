"""A watcher sees each line once, whoever collects the trials, and flags only what it overlaps."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rigbench.agent import steps, tail
from rigbench.agent.journal import Journal
from rigbench.cli import logs as logs_command
from rigbench.controller.host_run import HostRun
from rigbench.controller.locking import announcing_start
from rigbench.controller.output_view import OutputView
from rigbench.controller.transport import HostAccess
from rigbench.controller.watching import Watcher
from rigbench.store.reader import read_run
from tests.support.in_process import HELD, HOST, LOCATION
from tests.support.waiting import wait_until

TALKING = f"""n=$(($(cat "$MARKS/runs" 2>/dev/null | wc -l) + 1)); printf 'begin %s\\nhalf' $n
{HELD}
echo " whole $n"; printf 'no newline' >&2"""


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(tail, "_GATHER_S", 0.0)
    monkeypatch.setattr(tail, "_TICK_S", 0.02)


def watcher(rig, lines, *, follow=True):
    return Watcher(rig.run.host_folder(HOST), OutputView(HOST, False, lines.extend), follow)


def logs(rig, lines, *, follow, asked=None):
    scratch = Path(tempfile.mkdtemp(dir=rig.folder))
    access = HostAccess(rig.transport, HOST, rig.variables, scratch, rig.notes.append)
    shown = watcher(rig, lines, follow=follow)
    shown.began = asked or shown.began
    HostRun(rig.run, HOST, access, LOCATION, "shown", watcher=shown).show()
    return lines


def heading(step):
    return f"==> {HOST}: w, {step} <=="


def trial(n):
    return [heading(f"repetition {n}"), f"begin {n}", f"half whole {n}", "no newline"]


def flagged_after_the_first(rig):
    """With no idle reading or warm-up, the request that starts the agent may overlap the first."""
    records = (t.record for t in read_run(rig.run.path).trials if t.record["repetition"] > 1)
    return [each["repetition"] for each in records if "controller_contact" in each["flags"]]


@pytest.mark.parametrize("rig", ["thread", "detached"], indirect=True)
def test_a_glance_shows_the_running_trial_and_flags_only_that(rig):
    rig.plan(TALKING)
    rig.detach_until_held()
    assert logs(rig, [], follow=False) == [heading("repetition 2"), "begin 2", "half"]
    assert (len(rig.journal.trial_folders()), rig.collected) == (1, [])
    rig.let_go()
    rig.wait_for_agents_end()
    assert logs(rig, [], follow=False) == trial(3)
    rig.perform("collected")
    assert flagged_after_the_first(rig) == [2]
    rig.transport.requests.clear()
    assert logs(rig, [], follow=False) == logs(rig, [], follow=True) == trial(3)
    assert rig.transport.requests == []


def test_following_loses_and_doubles_nothing(rig):
    rig.plan(TALKING)
    rig.detach_until_held()
    lines = []
    with ThreadPoolExecutor() as pool:
        following = pool.submit(logs, rig, lines, follow=True)
        wait_until(lambda: "begin 2" in lines, "the running trial is shown")
        rig.let_go()
        assert following.result() == [*trial(2), *trial(3)]
    assert len(rig.journal.trial_folders()) == 3


@pytest.mark.parametrize(
    ("kept_bytes", "warm_up"),
    [(100, trial(2)[1:]), (10, ["[the host no longer has the rest of this output]"])],
)
def test_a_warm_up_that_ends_while_the_watcher_connects(rig, monkeypatch, kept_bytes, warm_up):
    monkeypatch.setattr(steps, "_KEPT_BYTES", kept_bytes)
    rig.plan(TALKING, warmup=2)
    rig.detach_until_held()
    asked = time.time()
    time.sleep(0.1)
    rig.let_go()
    rig.wait_for_agents_end()
    expected = [heading("warm-up 2"), *warm_up, heading("repetition 1"), "begin 3"]
    assert logs(rig, [], follow=True, asked=asked)[: len(expected)] == expected


def test_logs_waits_for_a_run_that_is_being_planned(rig, monkeypatch):
    rig.plan("echo last week")
    rig.perform("finished")
    said, asked = [], []
    monkeypatch.setattr(logs_command, "_say", said.append)
    monkeypatch.setattr(logs_command, "_ask_hosts", lambda run, *_, **__: asked.append(run.path))
    arguments = ["-f", "-o", str(rig.folder / "results")]
    with ThreadPoolExecutor() as pool:
        with announcing_start(rig.folder / "results"):
            command = pool.submit(logs_command.command.main, arguments, standalone_mode=False)
            wait_until(lambda: said or command.done(), "logs has looked for a run")
            rig.plan("echo today")
        command.result()
    assert asked == [rig.run.path]


@pytest.mark.parametrize("is_closed", [False, True])
def test_what_another_controller_took_between_two_polls_is_shown_from_its_copy(rig, is_closed):
    rig.plan(TALKING)
    rig.detach_until_held()
    deliver = rig.transport.deliver

    def collect_after(request):
        reply, rig.transport.deliver = deliver(request), deliver
        rig.let_go()
        rig.wait_for_agents_end()
        if is_closed:
            rig.perform("finished")
        else:
            for folder in rig.journal.trial_folders():
                folder.rename(copies / folder.name)
        return reply

    copies = rig.run.host_folder(HOST) / "trials"
    copies.mkdir(exist_ok=True)
    rig.transport.deliver = collect_after
    assert logs(rig, [], follow=True) == [*trial(2), *trial(3)]


def test_following_waits_for_an_agent_that_has_not_started(rig):
    rig.plan(TALKING)
    lines = []
    with ThreadPoolExecutor() as pool:
        following = pool.submit(logs, rig, lines, follow=True, asked=time.time() - 60)
        rig.detach_until_held()
        wait_until(lambda: "begin 2" in lines, "the running trial is shown")
        rig.let_go()
        assert following.result() == [*trial(1), *trial(2), *trial(3)]


def test_a_run_shows_its_unrecorded_steps_and_masks_a_secret_that_comes_in_parts(rig):
    rig.variables["TOKEN"] = "open sesame"
    command = 'printf "is open"; sleep 0.05; echo " sesame"'
    rig.plan(command, setup="echo set", before="echo ready", warmup=1, secrets=["TOKEN"])
    lines = []
    assert rig.perform("finished", watcher=watcher(rig, lines))["status"] == "ok"
    expected = [heading("setting up w"), "set"]
    for step in ("warm-up 1", "repetition 1", "repetition 2", "repetition 3"):
        expected += [heading("`before:`"), "ready", heading(step), "is ***"]
    assert lines == expected
    assert not rig.journal.folder.exists()


def test_following_ends_when_the_agent_is_killed(rig):
    rig.plan(TALKING)
    rig.detach_until_held()
    lines = []
    with ThreadPoolExecutor() as pool:
        following = pool.submit(logs, rig, lines, follow=True)
        wait_until(lambda: lines, "the running trial is shown")
        rig.scheduler.kill(rig.journal)
        assert following.result() == [heading("repetition 2"), "begin 2", "half"]


def test_no_answer_makes_python_start_again_while_idle_power_is_measured(tmp_path):
    journal = Journal(tmp_path)
    journal.note({"state": "running"})
    coming = iter([{"kind": "preparation"}, {"kind": "idle"}, {"kind": "preparation", "case": "c"}])

    def is_active():
        journal.steps.begin(next(coming))
        return True

    answer = tail.watch(journal, {"cursor": None, "since_s": 0, "follow": True}, 0, is_active)
    assert answer["pieces"][-1]["step"]["case"] == "c"


def status(rig):
    access = HostAccess(rig.transport, HOST, rig.variables, rig.folder, rig.notes.append)
    asked = HostRun(rig.run, HOST, access, LOCATION, "collected")
    assert asked.perform()["status"] == "running"
    return asked.current


def test_status_gives_the_step_and_its_time_by_the_hosts_clock(rig):
    rig.plan(params={"batch": 16})
    began = time.monotonic()
    rig.detach_until_held()
    time.sleep(0.1)
    current = status(rig)
    expected = {"kind": "trial", "workload": "w", "params": {"batch": 16}, "repetition": 2}
    assert expected.items() <= current.items()
    assert 0.1 <= current["elapsed_s"] <= time.monotonic() - began


@pytest.mark.parametrize("rig", ["detached"], indirect=True)
def test_an_agent_that_writes_no_steps_is_flagged_and_followed_all_the_same(rig):
    rig.plan(TALKING)
    rig.detach_until_held()
    rig.journal.steps.file.unlink()
    assert logs(rig, [], follow=True) == []
    assert "earlier release" in rig.notes[0]
    assert status(rig) is None
    rig.scheduler.cancel(rig.journal)
    rig.perform("collected")
    assert flagged_after_the_first(rig) == [2]
