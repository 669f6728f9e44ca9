"""Numbers as programs print them, in any locale."""

from __future__ import annotations

import math
import re

from rigbench.logs.lines import UnreadableLog
from rigbench.text import to_float

# Apostrophes, and no-break or thin spaces; U+FFFD is such a space from another encoding.
_GROUPING = "'\u2019\u00a0\u202f\u2009\ufffd"
_DIGITS = rf"\d{{1,40}}(?:[.,]\d{{1,40}}|[{_GROUPING}]\d{{3}}(?!\d)){{0,8}}"
# A number that is known to be complete, such as one followed by its unit.
ANY_NUMBER = rf"[-+]?(?:(?:{_DIGITS}|\.\d{{1,40}})(?:[eE][-+]?\d{{1,3}})?|(?i:nan|inf)\b)"
_NOT_CUT_OFF = rf"(?![-+\d.,eE{_GROUPING}]{{0,80}}\Z|\d{{1,3}}(?: \d{{1,3}}){{1,4}},?\d*\Z)"
# 1 234,56. Safe only after a label, since the first digits could end a time or another column.
SPACED = r"\d{1,3}(?: \d{3}){1,4},\d{1,40}"
# A number that runs into the end of an unfinished line may have lost digits, and does not match.
NUMBER = rf"{_NOT_CUT_OFF}(?:{SPACED}|{ANY_NUMBER})"
COUNT = _NOT_CUT_OFF + rf"(?:\d{{1,3}}(?:[.,{_GROUPING}]\d{{3}}){{1,4}}(?![.,]?\d)|\d{{1,18}})"

_THOUSANDS_OR_DECIMALS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# Not a time, a version, a shape such as (3,4) or a rank such as [1,0].
_CLEARLY_DECIMAL = r"(?<![\w.,:(\[])(?:0([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,}))(?![.,]?\d|[)\]])"


def with_decimals(count: int) -> str:
    """NUMBER for a value always printed with `count` decimals, which prove it complete."""
    return rf"(?:{NUMBER}|\d{{1,18}}[.,]\d{{{count}}}\Z)"


def to_count(text: str) -> int:
    return int(re.sub(r"\D", "", text))


def to_number(text: str, context: str = "") -> float:
    """The value of `text`. Other numbers in `context` tell whether 1,234 is over a thousand.

    Raises ValueError if it is no number, and UnreadableLog if it could be two.
    """
    if "," not in text and text.isascii() and "'" not in text and text.count(".") < 2:
        if "," not in context or not re.fullmatch(_THOUSANDS_OR_DECIMALS, text):
            return float(text)
        return float(text.replace(".", "") if _decimal_marks(context) == {","} else text)
    digits = re.sub(f"[ {_GROUPING}]", "", text)
    marks = re.findall("[.,]", digits)
    if not marks:
        return float(digits)
    decimal = marks[-1]
    if marks.count(decimal) > 1:
        decimal = "," if decimal == "." else "."
    elif re.fullmatch(_THOUSANDS_OR_DECIMALS, digits):
        shown = _decimal_marks(context)
        if len(shown) != 1:
            raise UnreadableLog(
                f"{text} could be {digits.replace(',', '')} or {to_float(digits):.3f}; "
                "print it without thousands separators and with a decimal point"
            )
        decimal = shown.pop()
    grouping = "," if decimal == "." else "."
    whole = rf"\d+|\d{{1,3}}(?:[{grouping}]\d{{2,3}})*[{grouping}]\d{{3}}"  # India groups by two.
    if not re.fullmatch(rf"[-+]?(?:{whole})(?:[{decimal}]\d+)?(?:[eE][-+]?\d+)?", digits):
        raise UnreadableLog(f"{text[:40]!r} is not a number")
    return to_float(digits.replace(grouping, ""))


def to_decimal(text: str) -> float:
    """For a value that is always printed with decimals, so that its last mark is the point."""
    try:
        return float(text)
    except ValueError:
        return to_number(text, context="0,0" if text.rfind(",") > text.rfind(".") else "0.0")


def to_reading(cell: str) -> float | None:
    """A table's cell; None for `[N/A]`, `-`, `nan` and other marks of a missing reading."""
    try:
        value = to_decimal(cell.strip())
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def from_ms(milliseconds: float) -> float:
    """Seconds, without the stray digits that a division leaves."""
    return round(milliseconds / 1000, 12)


def _decimal_marks(context: str) -> set[str]:
    return {first or second for first, second in re.findall(_CLEARLY_DECIMAL, context)}


class Mean:
    """The sum and the mean of readings, each None until there is a reading."""

    def __init__(self) -> None:
        self.count = 0
        self._sum = 0.0

    def add(self, value: float | None) -> None:
        if value is not None:
            self.count += 1
            self._sum += value

    def add_all(self, values: list[float]) -> None:
        self.count += len(values)
        self._sum += sum(values)

    def total(self) -> float | None:
        return self._sum if self.count else None

    def mean(self) -> float | None:
        return self._sum / self.count if self.count else None
