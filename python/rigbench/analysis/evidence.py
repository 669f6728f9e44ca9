"""Whether the gate's evidence is complete: the runs, their trials, and each metric's values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from rigbench.analysis.cases import cases_of
from rigbench.analysis.checks import Gap
from rigbench.analysis.load_gaps import load_gap
from rigbench.analysis.pairing import Pair, Pairing
from rigbench.analysis.quantities import (
    ENERGY,
    WALL,
    WHOLE_MACHINE,
    is_energy,
    parts_text,
    split_statistic,
    sums_parts,
)
from rigbench.analysis.series import Series, same_versions
from rigbench.model.coverage import counted_devices
from rigbench.model.metrics import metric
from rigbench.store import layout
from rigbench.store.reductions import LAST
from rigbench.store.stored_run import StoredRun, StoredTrial
from rigbench.store.values import Key

WENT_WRONG = ("failed", "timeout")
RESUME = "Finish the run with `rigbench run --resume`."
AGAIN = "Fix the cause, and measure again."
TIME_ONLY = "Measure again, or judge time alone with --metric wall_s."
_UNFINISHED = "phase_unfinished"
_HELD_UP = "held_up"
_OUTSIDE = "work_outside"
_OF_PROCESS_TREE = ("cpu_s", "peak_memory_bytes")


def run_gaps(pairing: Pairing) -> Iterator[tuple[str, Gap]]:
    """Each with the host that it concerns, if one."""
    run = pairing.runs[-1]
    if not pairing.interleaved and _is_same_run(*pairing.runs):
        yield "", Gap("both sides are the same run", "Give two runs that were measured apart.")
    gap = Gap("the new run has no host of this name or hardware", "Measure there too.")
    yield from ((host.name, gap) for host in pairing.lost_hosts)
    yield from _unfinished_hosts(run)
    for name, sentence in new_damage(pairing).items():
        fix = "Restore it from a copy, or measure again."
        path = run.folder / name
        hosts = (h for h in run.host_names if layout.host_folder(run.folder, h) in path.parents)
        yield next(hosts, ""), Gap(sentence, fix)


def new_damage(pairing: Pairing) -> dict[str, str]:
    """The damaged files that the new side may need. A trial's folder begins with its case."""
    run = pairing.runs[-1]
    judged = {pair.new.case["case"] for pair in pairing.pairs if pair.new}
    others = cases_of(run).keys() - judged if pairing.interleaved else set()
    marks = [f"/{layout.TRIALS}/{case}-" for case in others]
    return {
        name: sentence
        for name, sentence in run.damage.items()
        if not any(mark in name for mark in marks) and not is_of_node(name)
    }


def is_of_node(damaged: str) -> bool:
    """Whether a path is that of a node's own record, on which no verdict rests."""
    return PurePosixPath(damaged).match(f"{layout.TRIALS}/*/{layout.NODES}/*/{layout.TRIAL}")


def _is_same_run(base: StoredRun, new: StoredRun) -> bool:
    """By its records, so also a copy, and a copy made before the run was resumed or amended."""
    if any(base.record.get(key) != new.record.get(key) for key in ("id", "started")):
        return False
    few, many = sorted(
        (
            {(t.record["host"], t.folder.name): t.record for t in (*run.trials, *run.replaced)}
            for run in (base, new)
        ),
        key=len,
    )
    return bool(few) and all(many.get(place) == record for place, record in few.items())


def completed_with_failures(run: StoredRun) -> set[str]:
    """The hosts on which a trial failed, and every case that began ran to its end."""
    final = [trial.record for trial in run.trials if not trial.superseded]
    failing = {trial["host"] for trial in final if trial["status"] in WENT_WRONG}
    done = Counter((trial["host"], trial["case"]) for trial in final if not trial.get("profiled"))
    short = {host for (host, _), n in done.items() if n < _least_repetitions(run)}
    members = run.placement.members
    return {n for host in failing for n in members(host)}.difference(*map(members, short))


def _unfinished_hosts(run: StoredRun) -> Iterator[tuple[str, Gap]]:
    """A run that broke off may have stopped just short of its worst trials."""
    explained = completed_with_failures(run)
    for host in run.inventory_names:
        outcome = run.record["hosts"].get(host)
        if not outcome:
            yield host, Gap("the run does not say how this host ended", RESUME)
        elif (status := outcome["status"]) != "ok" and not (
            status == "failed" and host in explained
        ):
            # A message has its own advice, and may end in a command to copy.
            fix = "" if outcome["message"] else RESUME
            yield host, Gap(f"its run did not finish: {outcome['message'] or status}", fix)


def _least_repetitions(run: StoredRun) -> int:
    planned = run.record["spec"].get("repetitions")
    planned = planned.get("min") if isinstance(planned, dict) else planned
    return planned if isinstance(planned, int) else 0


def case_gap(pair: Pair) -> Gap | None:
    """What keeps a case from being compared at all."""
    base, new = pair.base, pair.new
    if new and (failed := failures(new)):
        return Gap(f"{len(failed)} of its new trials failed: {_error(failed)}", AGAIN)
    if base is None:
        if new and not new.with_status("ok", "skipped"):
            return Gap("it is new, and has no finished trial", RESUME)
        return Gap("it is new, so there is nothing to compare it with", verdict="skipped")
    if not base.counted and not failures(base) and (skips := base.with_status("skipped")):
        return Gap(f"the base skipped it: {_error(skips)}", verdict="skipped")
    if new is None:
        return Gap("it vanished: the new side has no such case", "Restore it, or take a new base.")
    if not new.counted:
        skips = new.with_status("skipped")
        why = f"it was skipped: {_error(skips)}" if skips else "no new trial ended well"
        return Gap(f"it vanished: {why}", AGAIN)
    if not base.counted:
        return Gap("no trial of the base ended well", "Measure the base again.")
    if base.host.run is new.host.run and not same_versions((base, new)):
        side, series = ("new side", new) if new.earlier else ("base", base)
        reason = f"the run was amended, and only the {side} ran {' and '.join(series.earlier)}"
        return Gap(reason, "Run it again with --amend --only WORKLOAD, or start a new run.")
    if base.host.run is not new.host.run and (base.nodes or 1) != (new.nodes or 1):
        reason = f"its number of nodes went from {base.nodes or 1} to {new.nodes or 1}"
        return Gap(reason, "Take a new base.")
    return load_gap(base, new)


def trial_gaps(pair: Pair, host_finished: bool) -> Iterator[Gap]:
    """What is wrong with the new trials, although the rest of them can be compared."""
    new = pair.new
    if not new:
        return
    if crashed := retried(new):
        reason = f"{len(crashed)} of its new trials had to be run again: {_error(crashed)}"
        yield Gap(reason, "A retry hides a crash: fix the cause, and start a new run.")
    elif lost := _lost_attempts(new):
        yield Gap(f"{lost} of its new trials ran again, and the first attempt is gone", AGAIN)
    if not host_finished or not new.counted or failures(new):
        return  # Another check reports that, and it explains what is missing.
    if stopped := [t for t in new.with_status("cancelled", "skipped") if not t.profiled]:
        yield Gap(f"{len(stopped)} of its new trials did not run: {_error(stopped)}", RESUME)
    if absent := absent_trials(new, pair.base):
        yield Gap(f"the new side lacks {absent} of its planned trials", RESUME)


def failures(series: Series) -> list[StoredTrial]:
    return [trial for trial in series.with_status(*WENT_WRONG) if not trial.profiled]


def retried(series: Series) -> list[StoredTrial]:
    earlier = (trial for trial in series.trials if trial.superseded and not trial.profiled)
    return [trial for trial in earlier if trial.record["status"] in WENT_WRONG]


def absent_trials(series: Series, other: Series | None) -> int:
    run = series.host.run
    ran = _repetitions(series)
    planned = _least_repetitions(run)
    if not (layout.host_folder(run.folder, series.leader) / layout.PLAN).exists():
        # Records that were put together without a plan are held only to the other side.
        planned = min(planned, max(_repetitions(other), default=0) if other else 0)
    return max(planned, *ran, 0) - len(ran - {0})


def _repetitions(series: Series) -> set[int]:
    return {trial.record["repetition"] for trial in series.trials if not trial.profiled}


def _lost_attempts(series: Series) -> int:
    stored = Counter(trial.record["repetition"] for trial in series.trials)
    return sum(t.record["attempt"] > stored[t.record["repetition"]] for t in series.counted)


def _error(trials: list[StoredTrial]) -> str:
    return trials[-1].record["error"] or trials[-1].record["status"]


def meaning_gap(base: Series, new: Series, key: Key, new_key: Key) -> Gap | None:
    """Why a metric's numbers, where both sides have them, cannot be compared."""
    units = base.metric(key).unit, new.metric(new_key).unit
    if all(units) and units[0] != units[1]:
        return Gap(f"its unit went from {units[0]} to {units[1]}", "Take a new base.")
    if key.reported and (was := _reduction(base, key)) != (now := _reduction(new, new_key)):
        return Gap(f"the value that counts went from `{was}` to `{now}`", "Take a new base.")
    # Some workloads never end a phase, and that is then no sign of work cut short.
    always_open = len(_flagged(base, _UNFINISHED)) == len(base.counted)
    if new_key.phase and (cut := _flagged(new, _UNFINISHED)) and not always_open:
        reason = f"a phase was left unfinished in {len(cut)} of the new trials"
        return Gap(reason, "See why the workload stopped in it.")
    if key.reported:
        return None
    # A phase can be too short for a meter to move, but a process cannot.
    least = min(new.values(new_key))
    is_total = key.name in (WALL.name, ENERGY.name, WHOLE_MACHINE.name)
    if is_total and (least < 0 or not (least or new_key.phase)):
        return Gap(f"it is {least:g} in a new trial, which no real run gives", AGAIN)
    for name, side in (("new", new), ("base", base)):
        if 2 * len(held := _flagged(side, _HELD_UP)) >= len(side.counted):
            return Gap(f"{len(held)} of the {name} trials were held up", "Measure again.")
    moved = not _flagged(base, _OUTSIDE) and is_energy(key)
    if _flagged(new, _OUTSIDE) and (moved or key.name in _OF_PROCESS_TREE):
        reason = "the new trials' work ran outside the processes that were measured"
        return Gap(reason, "Measure the work where it runs.")
    parts = new.energy_parts if sums_parts(key) else [metric(key.name).part]
    for part in parts if is_energy(key) and base.host.run is not new.host.run else ():
        if (after := _devices(new, part)) < (before := _devices(base, part)):
            meters = f"{after} {parts_text([part])} meters"
            return Gap(f"its energy covers {meters}, the base's {before}", TIME_ONLY)
    return None


def null_reason(series: Series, key: Key) -> str:
    if reason := series.why_null(key):
        return str(reason)
    if sums_parts(key) and len({tuple(t.record["energy_parts"]) for t in series.counted}) > 1:
        return "their energy covers fewer parts than that of the others"
    if is_energy(key) and series.of_other_coverage(key):
        return f"their energy does not cover the {series.covers(key)}, as that of the others does"
    return "it is too large to compute with"


def _flagged(series: Series, flag: str) -> list[StoredTrial]:
    return [trial for trial in series.counted if flag in trial.record["flags"]]


def _reduction(series: Series, key: Key) -> str:
    name, statistic = split_statistic(key.name)
    chosen = series.counted[0].record.get("reductions", {}).get(name, LAST)
    skip = f"skip: {chosen['skip']}"
    return skip if statistic else f"reduce: {chosen['reduce']}, {skip}"


def _devices(series: Series, kind: str) -> int:
    return min(len(counted_devices(trial.record, kind)) for trial in series.counted)
