"""Waiting for slow meters to answer once, which may take a login or a search."""

from __future__ import annotations

import time
from collections.abc import Iterable

from rigbench.meters.base import Meter
from rigbench.meters.slow import SlowPowerMeter
from rigbench.model.reading import Value

PATIENCE_S = 10.0  # Each source gives up on a silent device before this.
RUNS_PATIENCE_S = 2.0  # All that a silent BMC may cost a run. A longer login goes on meanwhile.


def first_readings(
    meters: Iterable[Meter], patience_s: float = PATIENCE_S
) -> list[tuple[Meter, Value]]:
    """The watts of each slow one, or why there are none. All are asked at once."""
    slow = [meter for meter in meters if isinstance(meter, SlowPowerMeter)]
    for meter in slow:
        meter.first_reading(0)
    deadline = time.monotonic() + patience_s
    return [(meter, meter.first_reading(max(deadline - time.monotonic(), 0))) for meter in slow]
