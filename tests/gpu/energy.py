"""Our energy against nvidia-smi's power, at idle and under load, for trials and their phases."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from datetime import datetime

from tests.gpu.nvidia_smi import PowerLog, logging_power
from tests.gpu.session import Session, tail
from tests.gpu.table import FAIL, CheckError, Row, judged

TOLERANCE = 0.05
SPAN_S = 10
REST_S = 2  # Longer than the second over which Ampere and later average their power.
_LEAST_RISE = 1.2
_IDLE = """import time, rigbench
time.sleep({rest_s})
with rigbench.phase("idle"):
    time.sleep({span_s})
"""


def idle(session: Session) -> Iterator[Row]:
    script = _IDLE.format(rest_s=REST_S * session.scale / 2, span_s=SPAN_S * session.scale)
    with logging_power(session.gpu.uuid, session.out / "nvidia-smi-idle.csv") as log:
        trial, cpu_s = _trial(session, "idle", [sys.executable, "-c", script])
        yield compared("Idle, trial", trial, log.joules(*span(trial)), _both_ways(session, trial))
        yield compared("Idle, phase", _phase(trial, "idle"), log.joules(*span(trial, "idle")))
    share = cpu_s / trial["metrics"]["wall_s"]
    yield Row("CPU time of the sampler, with the trial's set-up", f"{share:.2%} of a core")


def under_load(session: Session) -> Iterator[Row]:
    rest_s = REST_S * session.scale
    with logging_power(session.gpu.uuid, session.out / "nvidia-smi-load.csv") as log:
        trial = load_trial(session)
        yield compared("Load, trial", trial, log.joules(*span(trial)), _both_ways(session, trial))
        method, parts = device_of(session, trial)["energy_method"], trial["energy_parts"]
        yield Row("What was read", f"the GPU's {method}; energy_j has {', '.join(parts)}")
        steady = span(trial, "load/steady")
        steady_j = log.joules(*steady)
        yield compared("Load, steady phase", _phase(trial, "load/steady"), steady_j)
        begin, end = span(trial, "load")
        load_j = without_lag_j(log, begin, end, rest_s)
        yield compared("Load, phase from rest to rest", _phase(trial, "load"), load_j)
        rest_w = log.joules(end + rest_s, end + 2 * rest_s) / rest_s
    # Otherwise the figures above may agree only because another GPU did the work.
    load_w = steady_j / (steady[1] - steady[0])
    rise = f"{load_w:.0f} W, and {rest_w:.0f} W after it"
    yield judged("The load is on the measured GPU", rise, load_w > _LEAST_RISE * rest_w)


def load_trial(session: Session):
    """It is run once, and also gives the health figures."""
    if not session.under_load:
        rest_s, span_s = REST_S * session.scale, SPAN_S * session.scale
        command = session.load_command(rest_s + span_s, rest_s)
        session.under_load, _ = _trial(session, "load", command)
    return session.under_load


def without_lag_j(log: PowerLog, begin: float, end: float, rest_s: float) -> float:
    """A span between two rests. Lagging power shows part of it later, on top of the rest's own."""
    return log.joules(begin, end + rest_s) - log.joules(end + rest_s, end + 2 * rest_s)


def compared(check: str, figures, theirs_j: float, note: str = "") -> Row:
    wall_s, ours_j = figures["metrics"]["wall_s"], figures["metrics"].get("gpu_energy_j")
    if ours_j is None:
        return Row(check, f"no energy: {figures['missing'].get('gpu_energy_j')}", FAIL)
    difference = ours_j / theirs_j - 1
    result = f"{ours_j:,.1f} J in {wall_s:.1f} s; nvidia-smi {theirs_j:,.1f} J; {difference:+.1%}"
    return judged(check, result + note, abs(difference) <= TOLERANCE)


def span(trial, phase: str | None = None) -> tuple[float, float]:
    figures = _phase(trial, phase) if phase else trial
    opened = datetime.fromisoformat(trial["started"].replace("Z", "+00:00")).timestamp()
    if figures["metrics"]["wall_s"] is None:
        raise CheckError(figures["missing"]["wall_s"])
    begin = opened + figures.get("start_s", 0)
    return begin, begin + figures["metrics"]["wall_s"]


def device_of(session: Session, trial):
    return next(device for device in trial["devices"] if device["id"] == session.gpu.uuid)


def _phase(trial, name: str):
    return next(phase for phase in trial["phases"] if phase["name"] == name)


def _trial(session: Session, name: str, command: list[str]):
    """With the CPU time that this process spent on it."""
    request = session.request(command, gpu_uuids=session.bench.select_gpus(1, None, session.env))
    before = time.process_time()
    trial, said = session.run(name, request)
    if trial["status"] != "ok":
        raise CheckError(f"the {name} trial did not succeed: {trial['error']}\n{tail(said)}")
    return trial, time.process_time() - before


def _both_ways(session: Session, trial) -> str:
    """Which of the driver's two figures is off, if ours is."""
    metrics = device_of(session, trial)["metrics"]
    ways = {"counter": metrics.get("counter_energy_j"), "power": metrics.get("integrated_energy_j")}
    shown = (f"{way} {'null' if j is None else f'{j:,.1f} J'}" for way, j in ways.items())
    return f" ({', '.join(shown)})"
