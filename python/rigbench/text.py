"""Reading what people type, and wording counts for them."""

import json


def decode(data: bytes) -> str:
    """UTF-8, 16 or 32, with or without a byte order mark."""
    return data.decode(json.detect_encoding(data))


def to_float(text: str) -> float:
    """With a decimal point or a decimal comma. Raises ValueError."""
    return float(text.replace(",", "."))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
