"""What a gate is asked to watch: `--metric [PHASE/]NAME[=PERCENT]`."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rigbench.analysis.quantities import Better
from rigbench.analysis.series import Series
from rigbench.errors import InputError
from rigbench.results.values import Key

_PERCENT = re.compile(r"([+-]?)(\d{1,9}(?:[.,]\d*)?|[.,]\d+)\s*%?")
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_BY_SIGN: dict[str, Better] = {"+": "lower", "-": "higher"}


@dataclass(frozen=True)
class Limit:
    metric: str
    share: float | None  # How much worse it may get; None only reports.
    named: bool = True  # A metric that the user named has to be there.
    better: Better | None = None  # From a sign on the percentage.

    def key_in(self, series: Series) -> Key | None:
        """A measurement goes before a reported value of the same name, measured or not."""
        keys = dict.fromkeys(key for values in series.all_values for key in values)
        for key in sorted(keys, key=lambda key: key.reported):
            if self.metric in (str(key), str(key._replace(reported=False))):
                return key
        return series.reported(self.metric.removeprefix("reported."))


def parse_limits(metrics: list[str], fail_above: str | None) -> list[Limit]:
    default = None
    if fail_above is not None:
        sign, default = _percentage(fail_above, "--fail-above")
        if sign == "-":
            raise InputError(f"--fail-above {fail_above}: give a percentage of 0 or more")
    if not metrics:
        return [Limit(name, default, named=False) for name in ("wall_s", "energy_j")]
    limits = {}
    for text in metrics:
        name, equals, own = (part.strip() for part in text.rpartition("="))
        if not equals:
            name, sign, share = own, "", default
        else:
            sign, share = _percentage(own, f"--metric {name}")
        if not name:
            raise InputError(f"--metric {text}: name a metric, as in train/wall_s=3")
        limits[name] = Limit(name, share, better=_BY_SIGN.get(sign))
    return list(limits.values())


def _percentage(text: str, option: str) -> tuple[str, float]:
    match = _PERCENT.fullmatch(text.strip())
    if not match or _MAY_BE_THOUSANDS.fullmatch(match[2]):
        raise InputError(f"{option}: {text!r} is not a percentage; write one such as 5 or 2.5")
    return match[1], float(match[2].replace(",", ".")) / 100
