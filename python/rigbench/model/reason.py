"""Why there is no figure, or why something cannot be done."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypedDict

from rigbench.errors import RigbenchError

# Codes are stored, so none may be renamed. docs/results.md says what each means.
Code = Literal[
    "no_device",
    "no_driver",
    "not_installed",
    "no_permission",
    "shared_node",
    "unsupported",
    "unreadable",
    "device_lost",
    "impossible_reading",
    "too_short",
    "held_up",
    "buffered_output",
    "no_parts",
    "no_idle",
    "not_reported",
    "bad_value",
    "unrecognised_log",
    "ambiguous_log",
    "incomplete_log",
    "not_measured",
    "withheld",
    "cancelled",
    "unknown",
]


@dataclass(frozen=True)
class Reason:
    code: Code  # For programs, which must never look into the text.
    text: str
    fix: str | None = None  # A command: `rigbench …` for the controller, any other for the host.

    def __str__(self) -> str:
        return f"{self.text}; fix: `{self.fix}`" if self.fix else self.text


class Unavailable(RigbenchError):
    """A device or a program cannot be used here."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(str(reason))
        self.reason = reason


class _Codes(TypedDict, total=False):
    missing_codes: dict[str, Code]  # Older records have none.


class Gaps(_Codes):
    """The part of a stored record that says, by name, why something is null."""

    missing: dict[str, str]


def gaps(reasons: Mapping[str, Reason]) -> Gaps:
    return {
        "missing": {name: str(reason) for name, reason in reasons.items()},
        "missing_codes": {name: reason.code for name, reason in reasons.items()},
    }


def set_reason(record: Gaps, name: str, reason: Reason) -> None:
    record["missing"][name] = str(reason)
    record.setdefault("missing_codes", {})[name] = reason.code


def reason_of(record: Gaps, name: str) -> Reason | None:
    if name not in record["missing"]:
        return None
    return Reason(record.get("missing_codes", {}).get(name, "unknown"), record["missing"][name])
