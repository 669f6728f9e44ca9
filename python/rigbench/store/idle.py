"""The idle power that a trial's net energy subtracts."""

from __future__ import annotations

from collections.abc import Sequence
from math import fsum

from rigbench.model.metrics import part_label
from rigbench.model.reading import Value
from rigbench.model.reason import Reason, gaps, reason_of
from rigbench.model.records import IdlePower, Trial, TrialIdle
from rigbench.model.same_host import has_changed
from rigbench.store.stored_run import StoredRun

NO_IDLE = "idle power was not measured; the spec's `idle` says for how long to measure it"
_POWER = "_power_w"
_ONE_READING = Reason("not_measured", "the run kept only one reading of idle power")


def no_idle(why: str) -> TrialIdle:
    reasons = dict.fromkeys(("power_w", "standard_error_w"), Reason("no_idle", why))
    return {"power_w": None, "standard_error_w": None, "readings": 0, **gaps(reasons)}


def idle_power_w(trial: Trial, run: StoredRun) -> Value:
    idle = idle_of(trial, run)
    if idle["power_w"] is None:
        return reason_of(idle, "power_w") or Reason("no_idle", NO_IDLE)
    return idle["power_w"]


def idle_of(trial: Trial, run: StoredRun) -> TrialIdle:
    """Over exactly the parts and devices that the trial's energy covers, under its settings."""
    if own := trial.get("idle"):
        return own
    if not trial["energy_parts"]:
        return no_idle("the trial has no energy reading")
    if "members" in trial or "node" in trial:  # The host's reading is not of these machines.
        return no_idle(NO_IDLE)
    # Older trials have only the host's reading, which was taken untuned and has no error.
    host = run.hosts.get(trial["host"])
    if not host or not (idle := host["idle"]):
        changed = host and has_changed(host)
        return no_idle("the host changed before the run was resumed" if changed else NO_IDLE)
    if trial.get("tuning"):
        return no_idle("idle power was not measured under the trial's tuning")
    watts: list[float] = []
    for part in trial["energy_parts"]:
        devices = [device["id"] for device in trial["devices"] if device["kind"] == part]
        if not (readings := _readings(idle, part, devices)):
            return no_idle(f"the host's idle reading lacks the {part_label(part)}'s power")
        watts += readings
    no_error = gaps({"standard_error_w": _ONE_READING})
    return {"power_w": fsum(watts), "standard_error_w": None, "readings": 1, **no_error}


def idle_by_part(idle: IdlePower) -> dict[str, float]:
    """The host's idle power, of each part whose devices were all read."""
    parts = (name.removesuffix(_POWER) for name in idle if name.endswith(_POWER))
    return {part: sum(readings) for part in parts if (readings := _readings(idle, part))}


def _readings(idle: IdlePower, part: str, devices: Sequence[str] | None = None) -> list[float]:
    """A part has one number, or one for each device. Empty if any of them is missing."""
    stored = idle.get(part + _POWER)
    found = [stored]
    if isinstance(stored, dict):
        found = [stored.get(device) for device in (stored if devices is None else devices)]
    known = [watts for watts in found if isinstance(watts, (int, float))]
    return known if len(known) == len(found) else []
