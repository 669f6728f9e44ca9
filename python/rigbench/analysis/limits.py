"""What a gate is asked to watch: `--metric [PHASE/]NAME[=PERCENT]`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rigbench.analysis.quantities import RATES, WALL, is_of_machine, split_statistic, sums_parts
from rigbench.analysis.series import Series
from rigbench.errors import InputError
from rigbench.model.metrics import PER_COUNT, Better
from rigbench.store.reductions import Span
from rigbench.store.values import Key
from rigbench.text import to_float

_PERCENT = re.compile(r"([+-]?)(\d{1,9}(?:[.,]\d*)?|[.,]\d+)\s*%?")
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_BY_SIGN: dict[str, Better] = {"+": "lower", "-": "higher"}


@dataclass(frozen=True)
class Limit:
    metric: str
    share: float | None  # How much worse it may get; None only reports.
    named: bool = True  # A metric that the user named has to be there.
    better: Better | None = None  # From a sign on the percentage.

    def key_in(self, *sides: Series) -> Key | None:
        """One key for both sides, so that they mean the same; the base's goes first.

        A measurement goes before a reported value of the same name, measured or not. A derived
        rate does not: it never takes its name from a reported one.
        """
        phase, _, name = self.metric.rpartition("/")
        said = Key(name.removeprefix("reported."), phase, True)
        if name in RATES and (reported := self._reported_in(sides, said)):
            return reported
        keys = (key for side in sides for values in side.all_values for key in values)
        for key in dict.fromkeys(keys):
            if not key.reported and str(key) == self.metric:
                return key
        if reported := self._reported_in(sides, said):
            return reported
        # What cannot be derived has no key. It is null, unless the case counts no such item.
        items = [Key(item, phase, True) for item, each in PER_COUNT.items() if name.endswith(each)]
        needed = items[0] if items else Key(WALL.name, phase)
        is_derived = sums_parts(Key(name))
        if is_of_machine(Key(name)):
            is_derived = any(side.has_node_meter for side in sides)
        applies = is_derived and any(side.values(needed) for side in sides)
        return Key(name, phase) if applies else None

    def _reported_in(self, sides: tuple[Series, ...], said: Key) -> Key | None:
        series_name = split_statistic(said.name)[0]
        for side in sides:
            for key in dict.fromkeys(key for values in side.all_values for key in values):
                if key.reported and self.metric in (str(key), str(key._replace(reported=False))):
                    return key
            # A value that was NaN in every trial must not give way to an earlier one in a phase.
            for trial in (stored.record for stored in side.counted):
                phases = [one for one in trial["phases"] if one["name"] == said.phase]
                spans: list[Span] = [*phases, trial] if phases or not said.phase else []
                if any(series_name in span["missing"].keys() - span["metrics"] for span in spans):
                    return said
            if found := side.reported(self.metric.removeprefix("reported.")):
                return found
        return None


def parse_limits(metrics: list[str], fail_above: str | None) -> list[Limit]:
    default = None
    if fail_above is not None:
        sign, default = percentage(fail_above, "--fail-above")
        if sign == "-":
            raise InputError(f"--fail-above {fail_above}: give a percentage of 0 or more")
    if not metrics:
        return [Limit(name, default, named=False) for name in ("wall_s", "energy_j")]
    asked: dict[str, list[Limit]] = {}
    for text in metrics:
        name, equals, own = (part.strip() for part in text.rpartition("="))
        if not equals:
            name, sign, share = own, "", default
        else:
            sign, share = percentage(own, f"--metric {name}")
        if not name:
            raise InputError(f"--metric {text}: name a metric, as in train/wall_s=3")
        asked.setdefault(name, []).append(Limit(name, share, better=_BY_SIGN.get(sign)))
    return [limit for same in asked.values() for limit in _strictest(same)]


def _strictest(same: list[Limit]) -> Iterator[Limit]:
    """Of a metric that is named twice, no limit is dropped. Two signs watch both ways."""
    ways: list[Better | None] = [one.better for one in same if one.better]
    for better in dict.fromkeys(ways or [None]):
        shares = [one.share for one in same if one.better in (better, None)]
        share = min((share for share in shares if share is not None), default=None)
        yield Limit(same[0].metric, share, better=better)


def percentage(text: str, option: str) -> tuple[str, float]:
    match = _PERCENT.fullmatch(text.strip())
    if not match or _MAY_BE_THOUSANDS.fullmatch(match[2]):
        raise InputError(f"{option}: {text!r} is not a percentage; write one such as 5 or 2.5")
    return match[1], to_float(match[2]) / 100
