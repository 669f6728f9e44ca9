"""Lists of CPUs or NUMA nodes as the kernel and taskset write them: 0,2,4-7 or 0-6:2."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby

HIGHEST = 8191  # The kernel can be built for no more.
_RANGE = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5})(?::([1-9][0-9]{0,4}))?)?")


def parse(text: str) -> list[int]:
    """Sorted, and each once. Raises ValueError."""
    numbers: set[int] = set()
    parts = ("-".join(part.strip() for part in text.split("-"))).replace(",", " ").split()
    for part in parts:
        found = _RANGE.fullmatch(part)
        if not found or not int(found[1]) <= (last := int(found[2] or found[1])) <= HIGHEST:
            raise ValueError(part)
        numbers.update(range(int(found[1]), last + 1, int(found[3] or 1)))
    if text.strip() and not numbers:
        raise ValueError(text)
    return sorted(numbers)


def text(numbers: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    ranges = ([str(number) for _, number in run] for _, run in runs)
    return ",".join(each[0] if len(each) == 1 else f"{each[0]}-{each[-1]}" for each in ranges)
