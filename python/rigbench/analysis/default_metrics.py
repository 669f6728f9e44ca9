"""What the gate judges unless metrics are named: work phase and whole process, or a load."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rigbench.analysis.checks import Gap
from rigbench.analysis.loads import SLO_MET, judged_by, speed_keys
from rigbench.analysis.quantities import ENERGY, RATES, WALL, node_key
from rigbench.analysis.series import Series
from rigbench.analysis.spans import SAME_AMOUNT, same_amount
from rigbench.analysis.statistics import mean
from rigbench.model.metrics import PER_COUNT, of_node
from rigbench.model.work import untimed_phases
from rigbench.store.values import Key

Phases = tuple[str, str]  # The base's and the new side's; empty for the whole process.

_WHOLE: Phases = ("", "")
_WHOLE_ONLY = "or judge the whole process alone with --metric wall_s."


@dataclass(frozen=True)
class Amount:
    """How many samples or tokens the trials of each side did."""

    item: str
    base: list[float]
    new: list[float]

    @property
    def differs(self) -> bool:
        return not same_amount([mean(self.base), mean(self.new)])

    @property
    def is_fixed(self) -> bool:
        """A number that varies between trials is an outcome, as in a run of fixed duration."""
        return same_amount(self.base) and same_amount(self.new)

    @property
    def fell_short(self) -> bool:
        return same_amount(self.base) and min(self.new) < (1 - SAME_AMOUNT) * min(self.base)


def default_keys(base: Series, new: Series, total: str) -> Iterator[tuple[Key, Key]]:
    """`total` is wall_s or energy_j. Unequal work is judged by its rate or energy per item.

    Where the base has only a meter of the whole machine, that gives the energy.
    """
    by_node = total == ENERGY.name and base.has_node_meter and not base.energy_parts
    if base.load:
        keys = _load_keys(base, new, total)
        yield from ((key, key) for key in (map(node_key, keys) if by_node else keys))
        return
    total, per_item = (of_node(total), of_node) if by_node else (total, str)
    matched = matched_phases(base, new)
    spans = [_WHOLE, matched] if isinstance(matched, tuple) else [_WHOLE]
    unequal = [one for one in amounts(base, new) if one.differs]
    for span in spans:
        names = [] if any(one.is_fixed for one in unequal) else [total]
        for one in unequal:
            name = f"{one.item}_per_second" if total == WALL.name else per_item(PER_COUNT[one.item])
            if (one.is_fixed or span == spans[-1]) and base.values(Key(name, span[0])):
                names.append(name)
        for name in names or [total]:
            yield Key(name, span[0]), Key(name, span[1])


def _load_keys(base: Series, new: Series, total: str) -> list[Key]:
    if total == ENERGY.name:
        return [Key(judged_by((base, new)).energy)]
    return [*speed_keys((base, new)), *([SLO_MET] if base.values(SLO_MET) else [])]


def work_rate_keys(base: Series, new: Series, key: Key) -> tuple[Key, Key] | None:
    """A derived rate that is named with no phase is judged in the work phase too."""
    if key.name in RATES and key == Key(key.name):
        matched = matched_phases(base, new)
        if isinstance(matched, tuple) and base.values(Key(key.name, matched[0])):
            return Key(key.name, matched[0]), Key(key.name, matched[1])
    return None


def work_gaps(base: Series, new: Series) -> Iterator[Gap]:
    for name, side in (("new", new), ("base", base)):
        reasons = (why for trial in side.counted for why in untimed_phases(trial.record).values())
        if untimed := next(reasons, None):
            yield Gap(f"in a {name} trial, {untimed}", "Measure again.")
            return
    # The declared count is the one that is used, so a new disagreement may hide less work.
    before, after = (
        {trial.record["flag_details"].get("count_disagrees", "") for trial in side.counted}
        for side in (base, new)
    )
    if disagreements := after - before - {""}:
        yield Gap(min(disagreements), "Measure again.")
    if isinstance(matched := matched_phases(base, new), Gap):
        yield matched
        return
    for item, key, new_key in _count_keys(base, new):
        if (lacking := len(new.counted) - len(new.values(new_key))) and (
            len(base.values(key)) == len(base.counted)
            and _is_same_program(base, new)
            and len(new.values(Key(WALL.name, new_key.phase))) == len(new.counted)
        ):
            where = f" in the phase {new_key.phase}" if new_key.phase else ""
            reason = f"{lacking} of its new trials reported no {item}{where}, as the base does"
            yield Gap(reason, f"Report them, {_WHOLE_ONLY}")
    for one in amounts(base, new):
        if one.fell_short:
            counts = f"{min(one.new):,.0f} {one.item} against the base's {min(one.base):,.0f}"
            fix = f"Give both the same work, or judge --metric {one.item}_per_second."
            yield Gap(f"the new side did less work: {counts}", fix)


def matched_phases(base: Series, new: Series) -> Phases | Gap | None:
    """The phases to compare. Two of different names match only if a side lacks the other."""
    old, now = base.work_phase, new.work_phase
    same_program = _is_same_program(base, new)
    if now and now not in new.phases:
        return Gap(f"its work phase {now} never ran in the new trials", "Check `work_phase:`.")
    if old and now and (old == now or not same_program):
        return old, now
    if old and not _names_phase(new):
        if old in new.phases:
            return old, old
        if now and now not in base.phases:
            return old, now  # Renamed.
        if same_program:
            return Gap(f"its work phase {old} vanished", f"Restore it, {_WHOLE_ONLY}")
    if now and now in base.phases:
        return now, now
    if old and now:
        return old, now
    if old or now:
        side = "base" if old else "new side"
        reason = f"only the {side} has a work phase, {old or now}, so the whole process is judged"
        return Gap(reason, verdict="skipped")
    return None


def amounts(base: Series, new: Series) -> list[Amount]:
    found = (Amount(item, base.values(a), new.values(b)) for item, a, b in _count_keys(base, new))
    return [one for one in found if one.new]


def _count_keys(base: Series, new: Series) -> Iterator[tuple[str, Key, Key]]:
    """Where the base counts its work: in the work phase, else in the trial."""
    if base.load or new.load:
        return
    matched = matched_phases(base, new)
    for item in PER_COUNT:
        for old, now in [matched, _WHOLE] if isinstance(matched, tuple) else [_WHOLE]:
            if base.values(Key(item, old, True)):
                yield item, Key(item, old, True), Key(item, now, True)
                break


def _is_same_program(base: Series, new: Series) -> bool:
    return base.case["workload"] == new.case["workload"]


def _names_phase(series: Series) -> bool:
    return any(trial.record.get("work_phase") for trial in series.counted)
