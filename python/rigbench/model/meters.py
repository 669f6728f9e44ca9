"""The meters that an inventory names, and what is recorded of a slow one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from typing import NotRequired

VARIABLE = "rigbench_meters"
# A metric of a slow meter's device: the time between changes of its reading, as measured.
REFRESH_PERIOD = "refresh_period_s"
AVERAGING = "averaging_s"  # Another, where the meter or the inventory declares it.
PERIOD_ASSUMED = "meter_period_assumed"  # The flag, where that could not be measured.


class NamedMeter(TypedDict):
    """One checked entry of `rigbench_meters`. It may hold a password, so it is never stored."""

    type: Literal["ipmi", "redfish", "command"]
    host: NotRequired[str]
    port: NotRequired[int]
    url: NotRequired[str]
    user: NotRequired[str]
    password: NotRequired[str]
    resource: NotRequired[str]
    validate_certs: NotRequired[bool]
    ca_file: NotRequired[str]
    command: NotRequired[str]
    refresh_s: NotRequired[float]
    averaging_s: NotRequired[float]


def passwords(meters: Iterable[NamedMeter]) -> list[str]:
    return [meter["password"] for meter in meters if "password" in meter]


def may_hold_secret(meters: Iterable[NamedMeter]) -> bool:
    return any(meter.keys() & {"password", "command"} for meter in meters)
