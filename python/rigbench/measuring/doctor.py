"""What can be measured on this host, what cannot, what adds noise, and what fixes each."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

import psutil

from rigbench.gpu.base import Gpu
from rigbench.gpu.state import GpuState
from rigbench.linux import system
from rigbench.linux.sysfs import read_text, sysfs_root
from rigbench.measuring import facts
from rigbench.measuring.hardware import Hardware
from rigbench.meters.base import Meter
from rigbench.meters.first_readings import first_readings
from rigbench.model.metrics import part_label
from rigbench.model.reason import Reason, Unavailable
from rigbench.model.records import Facts
from rigbench.monitors.pcm import start_pcm
from rigbench.monitors.sysstat import find_sysstat
from rigbench.monitors.top import cpu_times
from rigbench.runtimes.runtime import runtime_version

_WATCH_S = 0.5
_BUSY_CORES = 0.1
# Services that set the governor, by process name (the kernel cuts it to 15 characters).
_GOVERNOR_SERVICES = {
    "tuned": "tuned",
    "power-profiles-": "power-profiles-daemon",
    "auto-cpufreq": "auto-cpufreq",
}
_UPGRADE_TIMER = Path("/etc/systemd/system/timers.target.wants/apt-daily-upgrade.timer")


State = Literal["ok", "missing", "noise"]


class Diagnosis(TypedDict):
    topic: str
    state: State
    detail: str
    fix: str | None  # A `rigbench` command is for the controller, any other for the host.


def examine(hardware: Hardware) -> list[Diagnosis]:
    """Watches the host for half a second, and leaves it as it was."""
    known = facts.gather(hardware)
    findings = [
        _ok("time and memory", "wall time, CPU time and peak memory"),
        *_energy(hardware, known),
        _tool("containers", runtime_version),
        _tool("monitor pcm", _try_pcm),
        _tool("monitor sysstat", lambda: f"recorded by {find_sysstat()[0]}"),
        *_cpu_settings(known),
        *_activity(),
        *_power_supply(),
    ]
    if why := hardware.driver.access_problem():
        findings.append(_missing("GPU access", why))
    for gpu in hardware.gpus:
        findings += _gpu_noise(gpu, known)
    return findings


def _ok(topic: str, detail: str) -> Diagnosis:
    return {"topic": topic, "state": "ok", "detail": detail, "fix": None}


def _noise(topic: str, detail: str, fix: str | None = None) -> Diagnosis:
    return {"topic": topic, "state": "noise", "detail": detail, "fix": fix}


def _missing(topic: str, reason: Reason) -> Diagnosis:
    return {"topic": topic, "state": "missing", "detail": reason.text, "fix": reason.fix}


def _energy(hardware: Hardware, known: Facts) -> Iterator[Diagnosis]:
    meters = hardware.meters(hardware.all_gpus)
    readings = {meter.name: reading for meter, reading in first_readings(meters)}

    def of_meters(topic: str, some: list[Meter], note: str) -> Diagnosis:
        labels = []
        for meter in some:
            if isinstance(watts := readings.get(meter.name), Reason):
                return _missing(topic, watts)
            labels.append(f"{meter.label} reads {watts:g} W" if watts else meter.label)
        return _ok(topic, ", ".join(labels) + note)

    checks = [meter for meter in meters if meter.is_device_only and meter.name in readings]
    for part in hardware.parts:
        topic = f"{part_label(part)} energy"
        if part in hardware.readable:
            own = [meter for meter in meters if meter.part == part and meter not in checks]
            yield of_meters(
                topic, own, "" if part in hardware.energy_parts else "; not in energy_j"
            )
            continue
        reason = hardware.missing[f"{part}_energy_j"]
        if part in ("cpu", "dram") and reason.code == "no_driver" and known["hardware"]["virtual"]:
            reason = Reason("no_device", "this is a virtual machine, which has no RAPL counters")
        yield _missing(topic, reason)
    for meter in checks:
        yield of_meters(f"{part_label(meter.part)} cross-check", [meter], "; added to nothing")
    for reason in hardware.failed_sources.values():
        yield _missing("meters", reason)


def _tool(topic: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return _ok(topic, check())
    except Unavailable as error:
        return _missing(topic, error.reason)


def _try_pcm() -> str:
    with tempfile.TemporaryDirectory(prefix="rigbench-") as folder:
        start_pcm(Path(folder), 1).stop()
    return "PCM can program this CPU's counters"


def _cpu_settings(known: Facts) -> Iterator[Diagnosis]:
    governor, turbo = known["settings"]["governor"], known["settings"]["turbo"]
    if known["hardware"]["virtual"]:
        yield _noise("virtual machine", "other guests share the hardware, unseen from here")
    if governor == "performance":
        yield _ok("governor", "performance")
    elif governor:
        yield _noise(
            "governor",
            f"{governor}: the CPU's clock is not held at its highest",
            "rigbench provision --tags governor -e governor=performance",
        )
    if turbo:
        yield _noise(
            "turbo",
            "on: the clock follows the chip's temperature",
            "rigbench provision --tags governor -e governor_turbo=false",
        )


def _activity() -> Iterator[Diagnosis]:
    swapped, before, began = system.swapped_pages(), cpu_times(), time.monotonic()
    time.sleep(_WATCH_S)
    after, seconds = cpu_times(), time.monotonic() - began
    ourselves = {psutil.Process(), *psutil.Process().parents()}
    cores = {
        process: (cpu_s - before.get(process, 0)) / seconds
        for process, cpu_s in after.items()
        if process not in ourselves
    }
    if sum(cores.values()) < _BUSY_CORES:
        yield _ok("other processes", "the CPU is idle")
    else:
        busiest = [p for p in sorted(cores, key=lambda p: -cores[p])[:3] if cores[p]]
        listed = ", ".join(f"{_name(p.pid)} ({cores[p]:.0%} of a core)" for p in busiest)
        yield _noise(
            "other processes", f"busy now: {listed}", _listing_command([p.pid for p in busiest])
        )
    if system.swapped_pages() > swapped:
        yield _noise("swap", "the host is swapping now", "sudo swapoff -a")
    running = {read_text(f"/proc/{process.pid}/comm") for process in after}
    for name, unit in _GOVERNOR_SERVICES.items():
        if name in running:
            yield _noise(unit, "it can change the governor", f"sudo systemctl mask --now {unit}")
    if _UPGRADE_TIMER.exists() and Path("/usr/bin/unattended-upgrade").exists():
        yield _noise(
            "automatic upgrades",
            "they can start during a trial",
            "sudo systemctl disable --now apt-daily.timer apt-daily-upgrade.timer",
        )


def _power_supply() -> Iterator[Diagnosis]:
    for supply in sysfs_root().glob("class/power_supply/*"):
        is_ours = read_text(supply / "scope") != "Device"  # Not a mouse's.
        if is_ours and read_text(supply / "status") == "Discharging":
            yield _noise("battery", "on battery the firmware lowers power limits; plug the host in")
            return


def _gpu_noise(gpu: Gpu, known: Facts) -> Iterator[Diagnosis]:
    topic, settings = f"GPU {gpu.index}", known["settings"]["gpus"][gpu.uuid]
    state = GpuState(gpu)
    state.poll()
    if pids := sorted(state.compute_pids()):
        yield _noise(topic, f"in use by {', '.join(map(_name, pids))}", _listing_command(pids))
    if state.slowdowns:
        causes = ", ".join(sorted(state.slowdowns))
        yield _noise(topic, f"slowed down now ({causes}); check its cooling and power cables")
    if settings["persistence"] is False:
        yield _noise(
            topic,
            "persistence mode is off, so a trial may wait for the driver to load",
            gpu.command_to_set("persistence", 1),
        )
    limit, default = settings["power_limit_w"], settings["default_power_limit_w"]
    if limit and default and limit != default:
        yield _noise(
            topic,
            f"its power limit is {limit:g} W, not the default {default:g} W",
            gpu.command_to_set("power_limit_w", default),
        )


def _name(pid: int) -> str:
    with suppress(psutil.Error):
        return f"{psutil.Process(pid).name()!r}, pid {pid}"
    return f"pid {pid}"


def _listing_command(pids: list[int]) -> str:
    """They may be somebody's work, so the command shows their owners and ends nothing."""
    return f"ps -o user,pid,etime,args -p {','.join(map(str, pids))}  # wait for them, or end them"
