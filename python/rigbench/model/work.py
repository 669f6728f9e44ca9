"""Which phase of a case is its work, as opposed to its start-up and shutdown."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from rigbench.model.flags import add_flag
from rigbench.model.metrics import PER_COUNT
from rigbench.model.reason import Reason, reason_of
from rigbench.model.records import Measurement, Phase, Trial

WHOLE_PROCESS = "none"  # As the value of `work_phase`.
NOT_TIMED = "phase_not_timed"  # The flag for a phase under `phases:` that has no record.
NOT_TIMED_KEY = "/wall_s"  # After its name, where the trial's `missing` says why.
_MOST_NAMED = 5


def work_phase(trials: Sequence[Trial]) -> str | None:
    """The phase that the spec names, even if it never ran; else the only candidate."""
    for trial in trials:
        if named := trial.get("work_phase"):
            return None if named == WHOLE_PROCESS else named
    phases = [phase for trial in trials for phase in trial["phases"]]
    untimed = {name for trial in trials for name in untimed_phases(trial)}
    counting = {phase["name"] for phase in phases if _counts(phase)}
    return only_candidate({phase["name"] for phase in phases} | untimed, counting)


def only_candidate(names: Collection[str], counting: Collection[str]) -> str | None:
    """The one outer phase that counts samples or tokens; else the only outer phase."""
    outer = set(outer_phases(names))
    return next((found.pop() for found in (outer & set(counting), outer) if len(found) == 1), None)


def untimed_phases(trial: Measurement) -> dict[str, Reason]:
    """The phases under `phases:` that gave no figure, and why."""
    if NOT_TIMED not in trial["flags"]:
        return {}
    keys = (key for key in trial["missing"] if key.endswith(NOT_TIMED_KEY))
    return {key.removesuffix(NOT_TIMED_KEY): why for key in keys if (why := reason_of(trial, key))}


def outer_phases(names: Collection[str]) -> list[str]:
    """Those that are not nested in another of them."""
    return [name for name in names if not any(name.startswith(f"{n}/") for n in names)]


def name_work_phase(trial: Trial, named: str) -> None:
    """Record the spec's choice, with a flag if a trial that succeeded never entered that phase."""
    trial["work_phase"] = named
    names = list(dict.fromkeys(phase["name"] for phase in trial["phases"]))
    if trial["status"] != "ok" or named in (WHOLE_PROCESS, *names, *untimed_phases(trial)):
        return
    nearest = sorted(names, key=lambda name: not name.endswith(f"/{named}"))[:_MOST_NAMED]
    others = f"its phases include {', '.join(map(repr, nearest))}" if names else "it marked none"
    add_flag(
        trial,
        "work_phase_missing",
        f"the work was not measured, since the workload never entered the phase {named!r} "
        f"({others}); correct `work_phase:`, or mark that phase",
    )


def _counts(phase: Phase) -> bool:
    return any(name in phase["reported"] or name in phase["missing"] for name in PER_COUNT)
