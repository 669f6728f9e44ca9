"""Numbers, durations, sizes and words as people type them. Each reader raises ValueError."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from rigbench.spec.nodes import quote, suggest
from rigbench.spec.parameters import FALSE_WORDS, TRUE_WORDS, as_number

_AMOUNT = r"[-+]?[0-9.,_]{1,40}(?:e[-+]?[0-9]{1,2})?"
_SECONDS = {
    word: seconds
    for seconds, words in (
        (0.001, "ms msec millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for word in words.split()
}
_BYTES = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_SMALLEST_BARE_SIZE = 1_000_000  # `gpu_memory: 8` or `8192` surely does not mean bytes.
_LONGEST_S = 365 * 86400


def number(text: str) -> float:
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", text):
        raise ValueError(
            f"{quote(text)} is ambiguous; write {text.replace(',', '')} or {text.replace(',', '.')}"
        )
    value = as_number(text, decimal_comma=True)
    if value is None:
        raise ValueError(f"expected a number, not {quote(text)}")
    return value


def not_negative(text: str) -> float:
    if (value := number(text)) < 0:
        raise ValueError(f"expected 0 or more, not {quote(text)}")
    return value


def whole(text: str, least: int, most: int, other: str = "") -> int:
    value = as_number(text)
    if value is None or value != int(value) or not least <= value <= most:
        expected = f"{other}a whole number from {least} to {most}"
        raise ValueError(f"expected {expected}, not {quote(text)}")
    return int(value)


def boolean(text: str) -> bool:
    if text.lower() not in (*TRUE_WORDS, *FALSE_WORDS, "1", "0"):
        raise ValueError(f"expected true or false, not {quote(text)}")
    return text.lower() in (*TRUE_WORDS, "1")


def seconds(text: str) -> float:
    lowered = text.lower()
    part = rf"({_AMOUNT})\s*([a-z]+)\s*"
    if clock := re.fullmatch(r"([0-9]{1,5}):([0-5][0-9]):([0-5][0-9])", text):
        amounts = [3600.0 * int(clock[1]), 60 * int(clock[2]), int(clock[3])]
    elif re.fullmatch(_AMOUNT, lowered):
        amounts = [number(text)]
    elif re.fullmatch(f"(?:{part}){{1,4}}", lowered) and all(
        unit in _SECONDS for _, unit in re.findall(part, lowered)
    ):
        amounts = [number(amount) * _SECONDS[unit] for amount, unit in re.findall(part, lowered)]
    else:
        raise ValueError(f"expected seconds, or a time such as 90s, 2m or 1.5h, not {quote(text)}")
    if min(amounts) < 0 or sum(amounts) > _LONGEST_S:
        raise ValueError(f"expected a time from 0 to 365d, not {quote(text)}")
    return round(float(sum(amounts)), 9)


def positive_seconds(text: str) -> float:
    if (value := seconds(text)) < 0.001:
        raise ValueError(f"expected 1ms or more, not {quote(text)}")
    return value


def size(text: str) -> int:
    amount, unit = _with_unit(text, {"": 1, **_BYTES}, "a size such as 8GiB or 512MB")
    if not unit and 0 < amount < _SMALLEST_BARE_SIZE:
        raise ValueError(f"give {quote(text)} a unit, as in {text}GiB or {text}MiB")
    return round(amount)


def celsius(text: str) -> float:
    units = dict.fromkeys(("", "c", "°c", "ºc", "℃"), 1)
    amount, _ = _with_unit(text, units, "a temperature such as 50C")
    if not 0 < amount < 150:
        raise ValueError(f"expected a temperature between 0C and 150C, not {quote(text)}")
    return amount


def share(text: str) -> float:
    amount, unit = _with_unit(text, {"": 1, "%": 1}, "a share such as 2% or 0.02")
    value = amount / 100 if unit else amount
    if not 0 < value < 1:
        raise ValueError(f"expected a share below 100%, such as 2% or 0.02, not {quote(text)}")
    return value


def slowdown(text: str) -> float:
    """A bare 5 could mean 5% or five times, so from 1 up it needs the sign."""
    expected = "a share such as 5% or 0.05"
    amount, unit = _with_unit(text, {"": 1, "%": 1}, expected)
    if not unit and amount >= 1:
        raise ValueError(f"expected {expected}, not {quote(text)}")
    return amount / 100 if unit else amount


def power_limit(text: str) -> float | str:
    expected = "watts such as 250W, or a share of the default limit such as 70%"
    amount, unit = _with_unit(text, dict.fromkeys(("", "w", "watts", "%"), 1), expected)
    if amount <= 1:
        raise ValueError(f"expected {expected}, not {quote(text)}")
    return f"{amount:g}%" if unit == "%" else float(amount)


def megahertz(text: str) -> int:
    expected = "a clock such as 1400MHz"
    amount, _ = _with_unit(text, {"": 1, "mhz": 1, "ghz": 1000}, expected)
    if not 10 <= amount <= 100_000:
        raise ValueError(f"expected {expected}, not {quote(text)}")
    return round(amount)


def pick(text: str, meanings: Mapping[str, str], all_in: str = "") -> str:
    if text.lower() not in meanings:
        raise ValueError(f"unknown value {quote(text)}; {suggest(text, meanings.values(), all_in)}")
    return meanings[text.lower()]


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}, not {quote(text)}")
        return text

    return parse


def _with_unit(text: str, units: dict[str, int], expected: str) -> tuple[float, str]:
    found = re.fullmatch(rf"({_AMOUNT})\s*(\D*)", text.lower())
    if not found or found[2] not in units:
        raise ValueError(f"expected {expected}, not {quote(text)}")
    return not_negative(found[1]) * units[found[2]], found[2]
