"""Reading what people type, and wording counts for them."""

import json
from collections.abc import Iterable

SHORT_COMMIT = 12  # How many of its digits people are shown.


def decode(data: bytes) -> str:
    """UTF-8, 16 or 32, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data))


def to_float(text: str) -> float:
    """With a decimal point or a decimal comma. Raises ValueError."""
    return float(text.replace(",", "."))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Iterable[str], most: int = 6) -> str:
    """As in "a, b and c". A name with a control character is quoted, which escapes it."""
    shown = [name if name.isprintable() else repr(name) for name in names]
    if len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
