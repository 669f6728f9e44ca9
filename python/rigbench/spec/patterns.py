"""Checking a regular expression that hosts will run over a workload's output."""

from __future__ import annotations

import re

from rigbench.spec.nodes import quote


def check_pattern(text: str, example: str) -> re.Pattern[str]:
    """Raises ValueError."""
    if not text:
        raise ValueError(f"the pattern is empty; give one such as {example}")
    if "\b" in text:
        raise ValueError("in double quotes \\b is a backspace; put the pattern in 'single quotes'")
    try:
        compiled = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{quote(text)} is not a regular expression: {error}") from None
    if re.search(r"[*+?]\+|[0-9,]\}\+|\(\?>", re.sub(r"\\.|\[(\\.|[^]\\])*\]", "x", text)):
        raise ValueError("hosts with Python 3.9 lack possessive quantifiers and atomic groups")
    return compiled
