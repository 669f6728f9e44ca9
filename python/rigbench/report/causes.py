"""What is amiss with a series: its flags, its gaps and its work phase, each cause once."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rigbench.analysis.quantities import (
    ENERGY,
    MEASURED,
    PART_NAMES,
    RATES,
    WALL,
    quantity,
    split_statistic,
)
from rigbench.analysis.series import Series
from rigbench.logs.trial import UNRECOGNISED
from rigbench.model.records import Trial
from rigbench.report.numbers import capital, count, listed, sentence
from rigbench.store.values import OVER_ENERGY_PARTS, WORK, Key, why_null

FIGURES = re.compile(r"\d+\.\d+")
# The first flag of a pair says nothing new on a trial that has the second.
_FOLLOWS_FROM = {"short_phase": "short_window"}
_PART_ENERGIES = frozenset(f"{part}_energy_j" for part in PART_NAMES)
_SAME_MOMENT_S = 0.001
_PLAIN_WORD = re.compile(r"[a-z]+(?=[ ,']|$)")


def flags(series: Series) -> Iterator[tuple[str, str]]:
    """Each flag of each trial with its detail, unless the same cause is told in another way."""
    for trial in (stored.record for stored in series.counted if stored.record["flags"]):
        details = set(trial["missing"].values())
        told = {"work_phase_missing"}  # By `work_trouble`, as is a work phase left open.
        told |= {"phase_unfinished"} if _ran_to_exit(trial, series.span) else set()
        told |= {flag for flag, cause in _FOLLOWS_FROM.items() if cause in trial["flags"]}
        for flag in trial["flags"]:
            detail = trial["flag_details"].get(flag) or "a trial was flagged, with no detail"
            if flag not in told and detail not in details:
                details.add(detail)
                yield flag, detail


def flag_text(flag: str, details: list[str], where: str) -> str:
    """What happened comes first; the code is for looking it up."""
    lead = "An example from" if len(set(details)) > 1 else "In"
    return f"{opening(details[0])} ({f'{lead} {where}; flag' if where else 'Flag'} {flag}.)"


def opening(text: str) -> str:
    """As a sentence; a name or a path at its start keeps its case."""
    return sentence(text.capitalize()[0] + text[1:] if _PLAIN_WORD.match(text) else text)


def gaps(series: Series) -> Iterator[tuple[int, Key, str]]:
    """What the trials that count did not measure: the trial's position, the key and the reason."""
    for at, (stored, values) in enumerate(zip(series.trials, series.all_values)):
        if not stored.counted:
            continue
        trial = stored.record
        found = {Key(name): reason for name, reason in _own_causes(trial["missing"])}
        for phase in trial["phases"]:
            for name, reason in _own_causes(phase["missing"]):
                if name not in trial["missing"]:
                    found[Key(name, phase["name"])] = reason
        # A series may have no value that counts, and a count may give no rate.
        for key in (key for key, value in values.items() if value is None):
            name = split_statistic(key.name)[0]
            known = Key(name) in found or Key(name, key.phase) in found
            if (key.reported or key.name in RATES) and not known:
                found[Key(key.name, key.phase)] = why_null(trial, series.site.run, key) or ""
        yield from ((at, key, reason) for key, reason in found.items())


def _own_causes(missing: dict[str, str]) -> Iterator[tuple[str, str]]:
    """A total that is missing because its parts are needs no word of its own."""
    part_missing = not _PART_ENERGIES.isdisjoint(missing)
    for name, reason in missing.items():
        follows = part_missing if name == ENERGY.name else ENERGY.name in missing
        # Most output is no known log, and the summary need not say so each time.
        if reason != UNRECOGNISED and not (name in OVER_ENERGY_PARTS and follows):
            yield name, reason


def metrics_text(keys: list[Key]) -> str:
    labels = list(dict.fromkeys(quantity(key).label for key in keys))
    of_gpu = [label for label in labels if label.startswith("GPU ")]
    if len(of_gpu) > 3:
        rest = "GPU energy and every other GPU figure" if "GPU energy" in of_gpu else "GPU figures"
        labels = [*(label for label in labels if label not in of_gpu), rest]
    phases = list(dict.fromkeys(key.phase for key in keys))
    text = capital(listed(labels)) if keys[0].name in MEASURED else listed(labels)
    return text + ("" if "" in phases else f" of the phase {listed(phases, 3)}")


def work_trouble(series: Series) -> list[str]:
    """What keeps its work phase from standing for its work."""
    phase, trials = series.work_phase, [trial.record for trial in series.counted]
    if not phase:
        outer = series.outer_phases
        if len(outer) < 2 or any(trial.get("work_phase") for trial in trials):
            return []
        return [
            f"None of the phases {listed(sorted(outer))} stands out as the work, so the whole "
            "process is judged. Name one with `work_phase:` in the spec."
        ]
    if not series.span:
        others = f"The phases that ran are {listed(series.phases)}" if series.phases else ""
        return [
            f"The work phase {phase} never ran, so the whole process is judged. "
            f"{others or 'No phase ran'}; correct `work_phase:`, or mark that phase."
        ]
    found = []
    if absent := len(trials) - len(series.values(Key(WALL.name, phase))):
        found.append(
            f"The work phase {phase} was not timed in {absent} of {count(len(trials), 'trial')}, "
            "so its figures leave those out. Check that every trial does the work."
        )
    if unfinished := sum(_ran_to_exit(trial, phase) for trial in trials):
        found.append(
            f"The work phase {phase} never ended in {unfinished} of {count(len(trials), 'trial')}, "
            "where it counts until the process exited. End the phase when the work is done."
        )
    found += [
        f"The {item} were not counted in the work phase {phase}, so their rate and energy are of "
        "the whole process. Report them inside that phase."
        for item in WORK
        if series.counts(item, "") and not series.counts(item, phase)
    ]
    return found


def _ran_to_exit(trial: Trial, name: str) -> bool:
    """A phase that never ended is closed with its trial; one whose process died ends sooner."""
    if "phase_unfinished" not in trial["flags"]:
        return False
    end = (trial["metrics"].get(WALL.name) or 0.0) - _SAME_MOMENT_S
    phases = (phase for phase in trial["phases"] if phase["name"] == name)
    return any(p["start_s"] + (p["metrics"].get(WALL.name) or 0.0) >= end for p in phases)
