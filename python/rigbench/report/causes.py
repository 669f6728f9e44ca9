"""What is wrong with a series: its flags, missing values and work phase, each cause once."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator

from rigbench.analysis.cases import grouped
from rigbench.analysis.loads import GOODPUT, SLO_MET, TTFT, mean_key, statistic_of
from rigbench.analysis.quantities import (
    ENERGY,
    NET_ENERGY,
    RATES,
    REST,
    WALL,
    WHOLE_MACHINE,
    split_statistic,
)
from rigbench.analysis.series import Series
from rigbench.model.metrics import (
    LATENCY_STATISTICS,
    PARTS,
    PER_COUNT,
    REGISTRY,
    Metric,
    metric,
    part_energy,
    part_label,
)
from rigbench.model.reason import Reason, reason_of
from rigbench.model.records import Trial
from rigbench.model.work import outer_phases
from rigbench.report import gpu_health
from rigbench.report.numbers import capital, count, sentence
from rigbench.store.reductions import Span
from rigbench.store.values import Key, missing_reason
from rigbench.text import listed

FIGURES = re.compile(r"\d+\.\d+")
# The first flag of a pair says nothing new on a trial that has the second.
_FOLLOWS_FROM = {"short_phase": "short_window"}
# Each of these codes is one cause, although its text quotes figures that differ between trials.
_ONE_CAUSE = ("too_short", "held_up", "impossible_reading")
_MOST_OF_A_PART = 3  # More of one part's metrics are not listed by name.
_FEW_REQUESTS = "too few requests"
_OF_LIMITS = (GOODPUT.name, SLO_MET.name)
_OF_USAGE = ("input_tokens_mean", "output_tokens_mean", "cached_tokens_mean", "tokens_per_chunk")
_SAME_MOMENT_S = 0.001
_PLAIN_WORD = re.compile(r"[a-z]+(?=[ ,']|$)")


def _flags(series: Series) -> Iterator[tuple[str, str]]:
    """Each flag of each trial with its detail, unless the same cause is told in another way."""
    for trial in (stored.record for stored in series.counted if stored.record["flags"]):
        details = set(trial["missing"].values())
        told = {"work_phase_missing"}  # By `work_trouble`, as is a work phase left open.
        told.update(gpu_health.FLAGS)
        told |= {"phase_unfinished"} if _ran_to_exit(trial, series.span) else set()
        told |= {flag for flag, cause in _FOLLOWS_FROM.items() if cause in trial["flags"]}
        for flag in trial["flags"]:
            detail = trial["flag_details"].get(flag) or "a trial was flagged, with no detail"
            if flag not in told and detail not in details:
                details.add(detail)
                yield flag, detail


def flag_warnings(
    series: list[Series], where: Callable[[list[Series]], str], errors: Collection[str] = ()
) -> list[str]:
    """One for each flag, unless one of these errors already quotes its detail."""
    hits = [(flag, detail, one) for one in series for flag, detail in _flags(one)]
    return [
        flag_text(flag, [detail for _, detail, _ in same], where([one for *_, one in same]))
        for flag, same in grouped(hits, lambda hit: hit[0]).items()
        if not any(same[0][1] in error for error in errors)
    ]


def flag_text(flag: str, details: list[str], where: str) -> str:
    """What happened comes first; the code is for looking it up."""
    lead = "An example from" if len(set(details)) > 1 else "In"
    return f"{opening(details[0])} ({f'{lead} {where}; flag' if where else 'Flag'} {flag}.)"


def opening(text: str) -> str:
    """As a sentence; a name or a path at its start keeps its case."""
    return sentence(text.capitalize()[0] + text[1:] if _PLAIN_WORD.match(text) else text)


def not_measured(
    series: list[Series],
    extent: Callable[[dict[Series, set[int]]], str] = lambda _: "",
    net_energy: bool = False,
) -> list[str]:
    """Each reason once, with its metrics. `extent` words which trials of each series had it."""
    lost: dict[str, tuple[str, dict[Key, None], dict[Series, set[int]]]] = {}
    for one in series:
        examples: dict[tuple[str, Key], Reason] = {}
        for trial, key, reason in _gaps(one, net_energy):
            example = examples.setdefault((reason.code, key), reason)
            # Any other code has several causes, and older records have none, so the text decides.
            text = str(example if reason.code in _ONE_CAUSE else reason)
            cause = FIGURES.sub("", text)
            if _lacks_requests(one.trials[trial].record, key):
                cause, text = _FEW_REQUESTS, f"{_FEW_REQUESTS}; for example, {reason}"
            _, keys, where = lost.setdefault(cause, (text, {}, {}))
            keys[key] = None
            where.setdefault(one, set()).add(trial)
    found = []
    for cause, (text, keys, where) in lost.items():
        what = _statistics_text(keys) if cause == _FEW_REQUESTS else _metrics_text(list(keys))
        found.append(f"{what}{extent(where)}: {sentence(text)}")
    return found


def _lacks_requests(trial: Trial, key: Key) -> bool:
    """Whether it is a statistic of a latency that more requests would give."""
    if "load" not in trial or not statistic_of(key):
        return False
    metrics = trial["metrics"]
    return metrics.get(mean_key(key).name) is not None or metrics.get(TTFT.name) is None


def _statistics_text(keys: Collection[Key]) -> str:
    lacking = set(map(statistic_of, keys))
    words = [word for name, word in LATENCY_STATISTICS.items() if name in lacking]
    return f"The {listed(words)} of latencies"


def _gaps(series: Series, net_energy: bool) -> Iterator[tuple[int, Key, Reason]]:
    """What the trials that count did not measure: the trial's position, the key and the reason."""
    for at, (stored, values) in enumerate(zip(series.trials, series.all_values)):
        if not stored.counted:
            continue
        trial = stored.record
        found = {(name, ""): reason for name, reason in _own_reasons(trial, trial)}
        for phase in trial["phases"]:
            for name, reason in _own_reasons(trial, phase):
                if name not in trial["missing"]:
                    found[name, phase["name"]] = reason
        # A series may have no value that counts, and a count may give no rate.
        nulls = [k for k, v in values.items() if v is None and (k.reported or k.name in RATES)]
        is_net_shown = net_energy and not series.load
        if is_net_shown and values.get(ENERGY) is not None and values.get(NET_ENERGY) is None:
            nulls.append(NET_ENERGY)
        for span in dict.fromkeys(["", series.span]):
            node, rest = (values.get(Key(key.name, span)) for key in (WHOLE_MACHINE, REST))
            nulls += [Key(REST.name, span)] if node is not None and rest is None else []
        for key in nulls:
            name = split_statistic(key.name)[0]
            known = (name, "") in found or (name, key.phase) in found
            if not known and (why := missing_reason(trial, series.host.run, key)):
                found[key.name, key.phase] = why
        for (name, span), reason in found.items():
            if "load" in trial and _needs_no_reason(trial, name):
                continue
            yield at, Key(name, span, name not in REGISTRY and name not in trial["metrics"]), reason


def _needs_no_reason(trial: Trial, name: str) -> bool:
    """Under load: it was not asked for, or it goes with the tokens that were not counted."""
    if name in _OF_LIMITS:
        return not trial["load"]["slo"]
    return name in _OF_USAGE and "tokens" in trial["missing"]


def _own_reasons(trial: Trial, record: Span) -> Iterator[tuple[str, Reason]]:
    """A total that is missing because its parts are needs no reason of its own."""
    missing = record["missing"]
    parts = (part_energy(part).name for part in trial["energy_parts"] or PARTS)
    part_missing = any(name in missing for name in parts)
    for name in missing:
        follows = part_missing if name == ENERGY.name else ENERGY.name in missing
        if not (reason := reason_of(record, name)) or (follows and metric(name).sums_parts):
            continue
        if reason.code != "unrecognised_log":  # As most output is, so it is not worth saying.
            yield name, reason


def _metrics_text(keys: list[Key]) -> str:
    metrics = (Metric(key.name, key.name) if key.reported else metric(key.name) for key in keys)
    shown = list(dict.fromkeys(metrics))
    first, rest = shown[0], []
    for part, same in grouped(shown, lambda one: one.part).items():
        if part and len(same) > _MOST_OF_A_PART:
            shown = [one for one in shown if one.part != part]
            name, energy = part_label(part), part_energy(part)
            with_energy = f"{energy.label} and every other {name} figure"
            rest.append(with_energy if energy in same else f"{name} figures")
    text = listed([*(one.label for one in shown), *rest])
    text = capital(text) if first.part or first.name in REGISTRY else text  # Else a user's name.
    phases = list(dict.fromkeys(key.phase for key in keys))
    return text + ("" if "" in phases else f" of the phase {listed(phases, 3)}")


def work_trouble(series: Series) -> list[str]:
    """Why its work phase may not represent its work."""
    phase, trials = series.work_phase, [trial.record for trial in series.counted]
    if not phase:
        outer = outer_phases(series.phases)
        if len(outer) < 2 or any(trial.get("work_phase") for trial in trials):
            return []
        return [
            f"None of the phases {listed(sorted(outer))} stands out as the work, so the whole "
            "process is judged. Name one with `work_phase:` in the spec."
        ]
    if series.is_work_untimed:
        return [
            f"The work phase {phase} was not timed, so the work has no figures; those shown are of "
            "the whole process."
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
        f"the whole process. Report them inside that phase, or declare them with `{item}:`."
        for item in PER_COUNT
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
