"""`top -b`: procps old and new, in any language, and BusyBox."""

from __future__ import annotations

import re

from rigbench.logs.format import Figures, Format
from rigbench.logs.numbers import Mean, to_decimal

_PERCENT = r"\d{1,3}[.,]\d"
# The labels are translated, but idle always comes fourth.
_FOURTH = rf" *:(?: *{_PERCENT} ?%? ?[^\s,]{{1,12}},){{3}} *({_PERCENT}) ?%? ?[^\W\d]"
_WHOLE = (rf"C[pP][uU]\(s\){_FOURTH}", r"CPU(?: usage)?: .{0,80}? (\d{1,3}(?:[.,]\d+)?)% idle")
_CORE = rf"C[pP][uU]\d+{_FOURTH}"


class Reader(Format):
    ID = "top"
    MARKERS = ("Cpu(s)", "%CPU(s)", "Cpu0 ", "%CPU0 ", "% idle")

    def __init__(self) -> None:
        self._whole = Mean()
        self._cores = Mean()  # As after pressing 1.

    def feed(self, text: str) -> None:
        for pattern in (*_WHOLE, _CORE):
            busy = self._cores if pattern == _CORE else self._whole
            for idle in re.findall(pattern, text):
                if (percent := to_decimal(idle)) <= 100:
                    busy.add(100 - percent)
                    self.recognised = True

    def figures(self) -> Figures:
        return {"mean_cpu_percent": (self._whole if self._whole.count else self._cores).mean()}
