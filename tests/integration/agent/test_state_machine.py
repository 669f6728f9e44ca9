"""Whatever befalls a run, no finished trial is lost and none runs twice."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from rigbench.controller.transport import FetchFailed, Interrupted, Unreachable
from rigbench.measuring import facts
from rigbench.schedulers.detached import DetachedScheduler
from tests.support.in_process import HOST, LOCATION
from tests.support.waiting import is_alive

OK = {"status": "ok", "message": None}
ALL_OK = [(1, "ok"), (2, "ok"), (3, "ok")]
CANCELLED_AND_RESUMED = [(1, "ok"), (2, "cancelled"), (2, "ok"), (3, "ok")]

each_scheduler = pytest.mark.parametrize("rig", ["thread", "child", "detached"], indirect=True)


def assert_complete(rig, outcome, times_run=3, trials=ALL_OK):
    assert outcome == rig.run.record()["hosts"][HOST] == OK
    assert (rig.collected, rig.times_run) == (trials, times_run)
    assert not rig.journal.folder.exists()
    assert rig.run.record()["options"]["journals"] == {}


def fail_calls(rig, when, error, *, served=False):
    """With `served`, the host does what was asked and only its reply is lost."""
    deliver = rig.transport.deliver

    def faulty(request):
        if not when(request):
            return deliver(request)
        if served:
            deliver(request)
        raise error

    rig.transport.deliver = faulty
    return lambda: setattr(rig.transport, "deliver", deliver)


@each_scheduler
def test_a_followed_run_ships_its_files_once_and_ends_with_nothing_on_the_host(rig):
    (rig.folder / "data.txt").write_text("x")
    rig.plan('cat data.txt && echo $$ >> "$MARKS/runs"', files=["data.txt"])
    assert_complete(rig, rig.perform("finished"))
    assert [len(request.uploads) for request in rig.transport.requests if request.uploads] == [1]
    assert {"state": "done", "done": 3, "total": 3}.items() <= rig.progress[-1].items()

    rig.transport.requests.clear()
    assert [rig.perform(goal) for goal in ("finished", "collected", "cancelled")] == [OK] * 3
    assert rig.transport.requests == []


def test_the_host_deletes_a_trial_only_once_the_controller_has_it(rig):
    rig.plan()
    rig.detach_until_held()
    [first] = rig.journal.trial_folders()
    fetch = rig.transport.fetch
    rig.transport.fetch = lambda remote, file: file.write_bytes(b"damaged")
    assert "damaged" in rig.perform("collected")["message"]
    assert (rig.collected, first.exists()) == ([], True)

    rig.transport.fetch = fetch
    assert rig.perform("collected")["status"] == "running"
    assert (rig.collected, first.exists()) == ([(1, "ok")], True)
    rig.perform("collected")
    assert (rig.collected, first.exists()) == ([(1, "ok")], False)


@pytest.mark.parametrize("goal", ["collected", "finished"])
def test_a_detached_run_that_has_ended_is_collected_and_not_run_again(rig, goal):
    rig.plan()
    rig.detach_until_held()
    rig.let_go()
    rig.wait_for_agents_end()
    assert_complete(rig, rig.perform(goal))


def test_coming_back_to_a_live_agent_starts_no_second_one(rig):
    rig.plan()
    rig.detach_until_held()
    rig.scheduler.submit = pytest.fail
    fetch = rig.transport.fetch
    rig.transport.fetch = lambda *given: (rig.let_go(), fetch(*given))
    assert_complete(rig, rig.perform("finished"))


@each_scheduler
def test_cancel_keeps_what_finished_and_a_resume_runs_the_rest(rig):
    rig.plan()
    workload = rig.detach_until_held()
    assert rig.perform("cancelled")["status"] == "cancelled"
    assert (rig.collected, is_alive(workload)) == ([(1, "ok"), (2, "cancelled")], False)
    assert_complete(rig, rig.perform("finished"), 4, CANCELLED_AND_RESUMED)


def test_ctrl_c_while_waiting_cancels_the_agent(rig):
    rig.plan()
    workload = rig.detach_until_held()
    fail_calls(rig, lambda request: request.action == "wait", Interrupted)
    assert rig.perform("finished")["status"] == "cancelled"
    assert (rig.collected, is_alive(workload)) == ([(1, "ok"), (2, "cancelled")], False)


def test_ctrl_c_before_a_hosts_turn_does_not_contact_it(rig):
    rig.plan()
    assert rig.perform("finished", is_interrupted=lambda: True)["status"] == "cancelled"
    assert rig.transport.requests == []


@pytest.mark.parametrize("rig", ["detached"], indirect=True)
def test_a_second_controller_does_not_collect_but_can_cancel(rig):
    rig.plan()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(rig.perform, "finished")
        try:
            rig.wait_until_held()
            beside = [rig.perform(goal) for goal in ("collected", "finished", "cancelled")]
        finally:
            rig.let_go()
    assert [each["status"] for each in beside] == ["running", "failed", "cancelled"]
    assert "another rigbench" in beside[1]["message"]
    assert first.result()["status"] == "cancelled"
    assert rig.collected == [(1, "ok"), (2, "cancelled")]


@pytest.mark.parametrize("served", [False, True])
def test_every_other_call_is_lost(rig, served):
    rig.plan()
    rig.let_go()
    lost = Unreachable("reset by peer", "session")
    fail_calls(
        rig, lambda r: r.action == "wait" and len(rig.transport.requests) % 2, lost, served=served
    )
    assert_complete(rig, rig.perform("finished"))
    assert "trying again. reset by peer" in rig.notes[0]


def test_a_repeated_start_does_not_retry_failures_twice(rig):
    rig.plan('echo $$ >> "$MARKS/runs"; [ $(wc -l < "$MARKS/runs") -lt 3 ]')
    failed = {"status": "failed", "message": "1 of 3 trials failed", "code": "trials_failed"}
    assert rig.perform("finished") == rig.run.record()["hosts"][HOST] == failed

    rig.transport.requests.clear()
    lost = Unreachable("reset by peer", "session")
    fail_calls(rig, lambda _: len(rig.transport.requests) == 1, lost, served=True)
    rig.perform("finished", retry_failed=True)
    assert (rig.collected[2:], rig.times_run) == ([(3, "failed")] * 2, 4)


def test_a_host_that_stays_cut_off_finishes_alone(rig):
    rig.variables["rigbench_reconnect"] = 0
    rig.plan()
    reconnect = fail_calls(rig, bool, Unreachable("timed out", "session"), served=True)
    outcome = rig.perform("finished")
    assert outcome["status"] == "unreachable" and "goes on alone" in outcome["message"]
    assert "code" not in outcome
    rig.let_go()
    rig.wait_for_agents_end()
    reconnect()
    assert_complete(rig, rig.perform("finished"))


@pytest.mark.parametrize(("stage", "tries"), [("connect", 1), ("handshake", 3)])
def test_a_host_that_was_never_reached_is_not_waited_for(rig, stage, tries):
    rig.plan()
    fail_calls(rig, bool, Unreachable("no", stage))
    outcome = rig.perform("finished")
    assert outcome["status"] == "unreachable" and "When it answers" in outcome["message"]
    assert len(rig.transport.requests) == tries


def test_results_that_cannot_be_fetched_stay_on_the_host(rig):
    def refuse(*_):
        raise FetchFailed("Permission denied")

    rig.plan()
    rig.let_go()
    fetch, rig.transport.fetch = rig.transport.fetch, refuse
    assert "cannot be fetched: Permission denied" in rig.perform("finished")["message"]
    assert list(rig.journal.folder.glob("rigbench-*")) == []
    rig.wait_for_agents_end()
    rig.transport.fetch = fetch
    assert_complete(rig, rig.perform("finished"))


@each_scheduler
@pytest.mark.parametrize("looks_first", [False, True])
def test_a_killed_agent_costs_only_the_trial_that_it_was_in(rig, looks_first):
    rig.plan()
    workload = rig.detach_until_held()
    if isinstance(rig.scheduler, DetachedScheduler):
        os.kill(int(rig.journal.pid_file.read_text()), signal.SIGKILL)
    else:
        rig.scheduler.kill(rig.journal)
    rig.wait_for_agents_end()
    assert rig.journal.undo_file.exists()
    if looks_first:
        outcome = rig.perform("collected")
        assert outcome["status"] == "failed" and "stopped before its end" in outcome["message"]
        assert (rig.collected, rig.journal.undo_file.exists()) == ([(1, "ok")], False)
    assert_complete(rig, rig.perform("finished"), 4)
    assert not is_alive(workload)


def test_a_queued_agent_does_not_repeat_a_trial_that_was_collected_meanwhile(rig):
    rig.plan()
    rig.detach_until_held()
    rig.scheduler.kill(rig.journal)
    queue, submit = [], rig.scheduler.submit
    rig.scheduler.submit = lambda *given: queue.append(given)
    rig.scheduler.is_alive = lambda _: bool(queue)
    for goal in ("started", "collected", "collected"):
        assert rig.perform(goal)["status"] == "running"
    assert rig.journal.trial_folders() == []

    del rig.scheduler.is_alive
    submit(*queue.pop())
    assert_complete(rig, rig.perform("finished"), 4)


def test_another_home_is_refused_since_its_journal_would_be_empty(rig):
    rig.plan()
    rig.detach_until_held()
    outcome = rig.perform("finished", {**LOCATION, "rigbench_home": "other"})
    assert "rigbench_home was h and is now other" in outcome["message"]
    assert rig.run.record()["hosts"][HOST]["status"] == "running"


def test_an_unwritable_home_is_named_with_its_fix(rig):
    rig.plan()
    rig.transport.home.touch()
    message = rig.perform("finished")["message"]
    assert f"cannot write to {rig.transport.home}" in message and "set rigbench_home" in message


def test_a_bug_that_ends_the_agent_is_reported_without_secrets(rig, monkeypatch):
    def fail(_):
        raise ValueError(rig.variables["TOKEN"])

    rig.variables["TOKEN"] = "hf_s3cr3tT0ken"
    rig.plan(secrets=["TOKEN"])
    monkeypatch.setattr(facts, "gather", fail)
    message = rig.perform("finished")["message"]
    assert "a bug in rigbench" in message and "ValueError" in message and "s3cr3t" not in message
