"""A host's hardware, software and settings, for host.json. It starts no process."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

import psutil

from rigbench.gpu.base import Gpu, limit_w, optional
from rigbench.linux import cpufreq
from rigbench.linux.sysfs import read_number, read_text, sysfs_root
from rigbench.linux.system import socket_count
from rigbench.measuring.hardware import Hardware
from rigbench.model.reason import Reason, Unavailable, gaps
from rigbench.model.records import Facts, GpuFacts, GpuSettings, HardwareFacts, HostSettings
from rigbench.runtimes.docker.engine import engine_version


def gather(hardware: Hardware) -> Facts:
    missing = hardware.missing
    try:
        docker = engine_version()
    except Unavailable as error:
        docker, missing["docker"] = None, error.reason
    settings = _cpu_settings(sysfs_root() / "devices/system/cpu")
    settings["gpus"] = {gpu.uuid: _gpu_settings(gpu) for gpu in hardware.gpus}
    if settings["governor"] is None:
        missing["governor"] = Reason("no_driver", cpufreq.ABSENT)
    gpus: list[GpuFacts] = [
        {"uuid": gpu.uuid, "index": gpu.index, "name": gpu.name, "memory_bytes": gpu.memory_bytes}
        for gpu in hardware.gpus
    ]
    return {
        "hardware": {**cpu_facts(), "memory_bytes": psutil.virtual_memory().total, "gpus": gpus},
        "software": {
            "hostname": platform.node(),
            "os": _os_name(),
            "kernel": platform.release(),
            "python": platform.python_version(),
            "nvidia_driver": None,
            "cuda_driver": None,
            **(hardware.driver.versions() if hardware.gpus else {}),
            "docker": docker,
        },
        "settings": settings,
        "energy_parts": list(hardware.energy_parts),
        **gaps(missing),
    }


def cpu_facts() -> HardwareFacts:
    cpuinfo = read_text("/proc/cpuinfo") or ""
    model = re.search(r"^(?:model name|Model|cpu)\s*: *(.+)", cpuinfo, re.MULTILINE)
    # Arm gives numbers in place of a name.
    arm = re.search(r"^CPU implementer\s*: (\S+).*?^CPU part\s*: (\S+)", cpuinfo, re.M | re.S)
    return {
        "cpu_model": " ".join(model[1].split()) if model else arm and f"Arm {arm[1]}:{arm[2]}",
        "cpu_sockets": socket_count(sysfs_root()) or None,
        "cpu_cores": psutil.cpu_count(logical=False),
        "cpu_threads": os.cpu_count(),
        "machine": platform.machine(),
        "virtual": bool(re.search(r"\bhypervisor\b", cpuinfo)) if "flags" in cpuinfo else None,
    }


def _os_name() -> str:
    release = read_text("/etc/os-release") or read_text("/usr/lib/os-release") or ""
    name = re.search(r"^PRETTY_NAME=(.+)", release, re.MULTILINE)
    return name[1].strip("\"'") if name else platform.system()


def _cpu_settings(folder: Path) -> HostSettings:
    policies = cpufreq.policies()

    def of_policies(file: str) -> str | None:
        """Policies that disagree are all named."""
        return "+".join(sorted(filter(None, {read_text(p / file) for p in policies}))) or None

    no_turbo = read_number(folder / "intel_pstate/no_turbo")
    return {
        "governor": of_policies("scaling_governor"),
        "scaling_driver": of_policies("scaling_driver"),
        "energy_performance_preference": of_policies("energy_performance_preference"),
        "turbo": _switch(folder / "cpufreq/boost") if no_turbo is None else not no_turbo,
        "smt": _switch(folder / "smt/active"),
    }


def _gpu_settings(gpu: Gpu) -> GpuSettings:
    return {
        "power_limit_w": limit_w(optional(gpu.power_limit_mw, "enforced")),
        "default_power_limit_w": limit_w(optional(gpu.power_limit_mw, "default")),
        "persistence": optional(gpu.persistence),
        **gpu.modes(),
    }


def _switch(file: Path) -> bool | None:
    return None if (value := read_number(file)) is None else bool(value)
