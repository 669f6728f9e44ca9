"""The meters that an inventory names, and what is recorded of a slow one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from typing import NotRequired

VARIABLE = "rigbench_meters"
# A metric of a slow meter's device: the time between changes of its reading, as measured.
REFRESH_PERIOD = "refresh_period_s"
AVERAGING = "averaging_s"  # Another, where the meter or the inventory declares it.
ASSUMED_PERIOD_S = 1.0  # Where it is neither measured nor declared.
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


def password_variables(meters: Iterable[NamedMeter], env: Mapping[str, str]) -> list[str]:
    """On the controller's own machine we inherit a variable that the inventory looked up."""
    passwords = {meter.get("password") for meter in meters}
    found = (name for name, value in env.items() if len(value) > 3 and value in passwords)
    return [name for name in found if not name.endswith(("USER", "LOGNAME"))]  # As with "admin".


def may_hold_secret(meters: Iterable[NamedMeter]) -> bool:
    return any(meter.keys() & {"password", "command"} for meter in meters)
