"""Waits before a trial, for a time and then for a temperature."""

from __future__ import annotations

import time
from collections.abc import Sequence

from rigbench.agent.interruption import Interruption
from rigbench.measuring import Bench
from rigbench.model.plan import Cooldown

_PERIOD_S = 1.0


def cool_down(
    cooldown: Cooldown, gpus: Sequence[str] | None, bench: Bench, interruption: Interruption
) -> str | None:
    """Returns a warning if the host is not known to be cool enough in the end."""
    interruption.sleep(cooldown["seconds"])
    limit, deadline = cooldown["below_c"], time.monotonic() + cooldown["max_s"]
    while limit is not None:
        impossible: list[str] = []
        temperature = bench.temperature_c(gpus, impossible)
        if temperature is None or temperature <= limit:
            why = impossible or (["none is readable here"] if temperature is None else [])
            return f"The cool-down could not wait for a temperature: {why[0]}." if why else None
        if time.monotonic() >= deadline:
            return f"Started at {temperature:g} °C: it did not cool to {limit:g} °C in time."
        interruption.sleep(_PERIOD_S)
    return None
