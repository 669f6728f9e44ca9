"""An agent's readings of idle power: one untuned, and one under each tuning."""

from __future__ import annotations

import json
from collections.abc import Sequence

from rigbench.agent.interruption import Interruption
from rigbench.measuring.bench import Bench
from rigbench.measuring.idle import IdleReading
from rigbench.model.coverage import counted_devices
from rigbench.model.metrics import NODE
from rigbench.model.plan import Tuning
from rigbench.model.reason import Reason
from rigbench.model.records import Measurement, TrialIdle
from rigbench.store.idle import NO_IDLE, no_idle

UNTUNED = Tuning(governor=None, gpu_power_limit=None, gpu_clock_mhz=None)
_TRIES = 3
_SETTLING_S = 1.0  # A GPU's power is the mean of the last second.


class Baselines:
    def __init__(self, bench: Bench, seconds: float, interruption: Interruption) -> None:
        self._bench, self._interruption = bench, interruption
        self._seconds = seconds if bench.metered else 0
        self._taken: dict[str, tuple[IdleReading, dict[str, object]]] = {}  # With the settings.
        self._tries = _TRIES

    def lacks(self, tuning: Tuning, gpus: Sequence[str] | None) -> bool:
        return bool(self._seconds) and _key(tuning, gpus) not in self._taken

    def measure(self, tuning: Tuning, gpus: Sequence[str] | None) -> IdleReading:
        """Call it while the tuning holds, and before the agent has run any workload."""
        if any(tuning.values()):
            self._interruption.sleep(min(self._seconds, _SETTLING_S))
        readings = []
        for _ in range(self._tries):
            readings.append(self._bench.read_idle(self._seconds))
            self._interruption.check()
            if not any(self._flaws(readings[-1])):
                break
        else:
            self._tries = 1  # The host does not come to rest, so waiting again would be in vain.
        best = min(readings, key=lambda each: (self._flaws(each), self._watts(each)))
        self._taken[_key(tuning, gpus)] = best, self._bench.settings()
        return best

    def of(
        self, measurement: Measurement, tuning: Tuning, gpus: Sequence[str] | None
    ) -> tuple[TrialIdle, str | None]:
        """A trial's idle power, and why the host was not at rest. Ask while the tuning holds."""
        if (key := _key(tuning, gpus)) not in self._taken:
            unset = "the trial's tuning could not be set when idle power was measured"
            return no_idle(unset if self._seconds else NO_IDLE), None
        uuids = [self._bench.metered_as(each["id"]) for each in counted_devices(measurement, "gpu")]
        by_part = {"gpu": uuids or ["the trial's GPU"]}
        names = [name for part in measurement["energy_parts"] for name in by_part.get(part, [part])]
        (reading, then), now = self._taken[key], self._bench.settings()
        if any(now.get(name) != then.get(name) for name in names):
            return no_idle("a governor or power limit changed after idle power was measured"), None
        idle = reading.over(names)
        return idle, None if idle["power_w"] is None else reading.unrest

    def _flaws(self, reading: IdleReading) -> tuple[int, bool]:
        # Another try would not revive a BMC, and would be too short for a slow meter too.
        watts = {name: reading.watts(name) for name in self._bench.metered}
        lacking = {name: why for name, why in watts.items() if isinstance(why, Reason)}
        failed = [name != NODE and why.code != "too_short" for name, why in lacking.items()]
        return sum(failed), bool(reading.unrest) and len(lacking) < len(watts)

    def _watts(self, reading: IdleReading) -> float:
        return sum(w for w in map(reading.watts, self._bench.metered) if not isinstance(w, Reason))


def _key(tuning: Tuning, gpus: Sequence[str] | None) -> str:
    tunes_gpus = tuning["gpu_power_limit"] or tuning["gpu_clock_mhz"]
    tuned = sorted(gpus) if tunes_gpus and gpus is not None else None
    return json.dumps([{name: value for name, value in sorted(tuning.items()) if value}, tuned])
