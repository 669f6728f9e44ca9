"""Making the records of trials."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from rigbench.model.metrics import METRICS
from rigbench.model.reason import Code
from rigbench.model.records import Measurement, Trial, TrialIdentity, TrialStatus
from rigbench.store.files import utc_now
from rigbench.store.layout import FORMAT

if TYPE_CHECKING:
    from typing import Unpack

MOST_VALUES = 1_000_000  # In a reported series. One of this length may have lost values.
MOST_VALUES_IN_ALL = 4_000_000  # In a trial and its phases: about half of what a record may hold.
CUT_LENGTH = 10_000  # About what is left of a series that is cut.


def unmeasured(status: TrialStatus, error: str | None) -> Measurement:
    """A trial in which nothing was measured."""
    code: Code = "cancelled" if status == "cancelled" else "not_measured"
    return {
        "started": utc_now(),
        "status": status,
        "exit_code": None,
        "error": error,
        "metrics": dict.fromkeys(METRICS),
        "energy_parts": [],
        "missing": dict.fromkeys(METRICS, error or "this step is not measured"),
        "missing_codes": dict.fromkeys(METRICS, code),
        "reported": {},
        "phases": [],
        "devices": [],
        "flags": [],
        "flag_details": {},
    }


def trial_record(measurement: Measurement, **identity: Unpack[TrialIdentity]) -> Trial:
    cut = _cut_series(measurement)
    return cast(Trial, {"format": FORMAT, **identity, **measurement, "cut_series": cut})


def _cut_series(measurement: Measurement) -> list[str]:
    """Shorten the longest series until the record is small enough to be read, and name them."""
    lists: dict[str, list[list[Any]]] = {}
    of_phases = [phase["reported"] for phase in measurement["phases"]]
    for reported in (measurement["reported"], *of_phases):
        for name, value in reported.items():
            if isinstance(value, list):
                lists.setdefault(name, []).append(value)
    sizes = {name: sum(map(len, found)) for name, found in lists.items()}
    excess = sum(sizes.values()) - MOST_VALUES_IN_ALL
    cut = []
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        if excess > 0 or max(map(len, lists[name])) >= MOST_VALUES:
            for series in lists[name]:
                del series[CUT_LENGTH // len(lists[name]) : -1]
            excess -= sizes[name] - sum(map(len, lists[name]))
            cut.append(name)
    return cut
