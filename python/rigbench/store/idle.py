"""The idle power that a trial's net energy subtracts."""

from __future__ import annotations

from math import fsum

from rigbench.model.records import Trial, TrialIdle
from rigbench.model.same_host import has_changed
from rigbench.store.reader import StoredRun

NO_IDLE = "idle power was not measured; the spec's `idle` says for how long to measure it"


def no_idle(reason: str) -> TrialIdle:
    missing = dict.fromkeys(("power_w", "standard_error_w"), reason)
    return {"power_w": None, "standard_error_w": None, "readings": 0, "missing": missing}


def idle_of(trial: Trial, run: StoredRun) -> TrialIdle:
    """Over exactly the parts and GPUs that the trial's energy covers, under its settings.

    Where there is none, `power_w` is None and `missing["power_w"]` says why.
    """
    if own := trial.get("idle"):
        return own
    if not trial["energy_parts"]:
        return no_idle("the trial has no energy reading")
    # Older trials have only the host's reading, which was taken untuned and has no error.
    host = run.hosts.get(trial["host"])
    if not host or not (idle := host["idle"]):
        changed = host and has_changed(host)
        return no_idle("the host changed between the run's sittings" if changed else NO_IDLE)
    if trial.get("tuning"):
        return no_idle("idle power was not measured under the trial's tuning")
    gpus = [device["id"] for device in trial["devices"] if device["kind"] == "gpu"]
    by_part: dict[str, list[float | None]] = {
        "cpu": [idle["cpu_power_w"]],
        "dram": [idle["dram_power_w"]],
        "gpu": [idle["gpu_power_w"].get(uuid) for uuid in gpus] or [None],
    }
    known: list[float] = []
    for part in trial["energy_parts"]:
        for watts in by_part.get(part, [None]):
            if watts is None:
                return no_idle(f"the host's idle reading lacks the {part.upper()}'s power")
            known.append(watts)
    return {
        "power_w": fsum(known),
        "standard_error_w": None,
        "readings": 1,
        "missing": {"standard_error_w": "the run kept only one reading of idle power"},
    }
