"""Whether a machine ran every test, since one that is missing may be the one that it would fail."""

from __future__ import annotations

from rigbench.analysis.acceptance.machines import Machine, Test
from rigbench.analysis.acceptance.peers import Peers
from rigbench.analysis.cases import case_labels, chosen_params, grouped
from rigbench.analysis.evidence import absent_trials, failures, retried
from rigbench.store import layout
from rigbench.store.stored_run import StoredTrial
from rigbench.text import listed, plural

_MISSING = "missing_test"
_UNFINISHED = {
    "pending": "its run has not begun",
    "running": "its run has not finished; `rigbench status` collects it",
    "unreachable": "it was unreachable",
    "cancelled": "its run was cancelled",
    "failed": "its run failed",
}


def passed_cases(peers: Peers) -> dict[str, str]:
    """The label of each case that a fully equipped like host ran, here or in the baseline."""
    return {
        test.case: test.series.label
        for group in filter(None, (peers.baseline, peers))
        for machine in group.machines
        for test in machine.tests
        if test.series.counted and not group.short.intersection(test.machines)
    }


def judge_completeness(machine: Machine, passed: dict[str, str]) -> None:
    is_finished = _judge_outcome(machine)
    _judge_damage(machine)
    _judge_failures(machine)
    if not is_finished:
        return  # That explains all that is absent.
    for test in machine.tests:
        _judge_gaps(machine, test, passed)
    run, ran = machine.host.run, {test.case for test in machine.tests}
    planned = case_labels(run.record["cases"], chosen_params(run))
    for case, label in (passed | planned).items():
        if case not in ran:
            why = _why_not_run(machine, case) if case in planned else "only the baseline has it"
            machine.note("reason", _MISSING, f"{label} never ran here: {why}", case)
    if not any(test.series.counted for test in machine.tests) and machine.verdict != "rejected":
        machine.note("reason", _MISSING, "no trial ran here")


def _judge_outcome(machine: Machine) -> bool:
    """Whether its run came to its end."""
    outcome = machine.host.run.record["hosts"].get(machine.host.name)
    if outcome and (outcome["status"] == "ok" or outcome.get("code") == "trials_failed"):
        return True
    text = "the run does not say how it ended"
    if outcome:
        status = _UNFINISHED.get(outcome["status"], f"its status is {outcome['status']}")
        text = ": ".join(filter(None, (status, outcome["message"])))
    machine.note("reason", "unfinished", text)
    return False


def _judge_damage(machine: Machine) -> None:
    run = machine.host.run
    folder = layout.host_folder(run.folder, machine.host.name)
    for name, sentence in run.damage.items():
        if folder in (path := run.folder / name).parents or path in (folder, folder.parent):
            machine.note("reason", "damaged", sentence)
    if machine.tests and not machine.host.facts:
        machine.note("reason", "damaged", "its hardware is not on record, so it has no like hosts")


def _judge_failures(machine: Machine) -> None:
    failed = {test: found for test in machine.tests if (found := failures(test.series))}
    for why, tests in grouped(failed, lambda test: _why(failed[test])).items():
        trials = plural(sum(len(failed[test]) for test in tests), "trial")
        text = f"{listed(test.label for test in tests)} failed in {trials}: {why}"
        machine.note("reason", "failed", text, tests[0].case if len(tests) == 1 else None)
    for test in machine.tests:
        if again := retried(test.series):
            text = f"{test.label} failed {plural(len(again), 'time')} before a retry: {_why(again)}"
            machine.note("warning", "retried", text, test.case)


def _judge_gaps(machine: Machine, test: Test, passed: dict[str, str]) -> None:
    series, case = test.series, test.case
    if failures(series):
        return
    left_out = [t for t in series.with_status("skipped", "cancelled") if not t.profiled]
    is_skipped = left_out and not series.with_status("ok", "cancelled")
    if is_skipped and case in passed:
        text = f"{series.label} was skipped, although like hosts ran it: {_why(left_out)}"
        machine.note("reason", _MISSING, text, case)
    elif is_skipped:
        machine.note("not_judged", "skipped", f"{series.label}: skipped ({_why(left_out)})", case)
    elif left_out:
        text = f"{test.label}: {plural(len(left_out), 'trial')} did not run: {_why(left_out)}"
        machine.note("reason", _MISSING, text, case)
    elif absent := absent_trials(test.whole, None):
        machine.note("reason", _MISSING, f"{test.label} lacks {plural(absent, 'trial')}", case)


def _why_not_run(machine: Machine, case: str) -> str:
    if machine.node:
        return "Slurm gave it to another node; give each node a host of its own, with --nodelist"
    if machine.host.name in machine.host.run.placement.left_over.get(case, ()):
        return "it was left over when the hosts formed jobs; their number must divide by the job's"
    return "it has no trial; `rigbench run --resume` runs it"


def _why(trials: list[StoredTrial]) -> str:
    return trials[-1].record["error"] or trials[-1].record["status"]
