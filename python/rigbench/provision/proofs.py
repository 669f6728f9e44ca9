"""Each role's proof that what it set up works. A failed proof raises, and says what to do."""

from __future__ import annotations

import os
import re
import sys
import tempfile
import time
from pathlib import Path

from rigbench.errors import RigbenchError
from rigbench.linux import pci, programs
from rigbench.linux.sysfs import read_number, read_text, sysfs_root
from rigbench.monitors.pcm import Pcm
from rigbench.provision import nvidia_state, rapl_access

_TIME_STAMP_COUNTER = 0x10
_CUDA_NOT_READY = 802
_START_CUDA = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"


class NothingToProve(RigbenchError):
    """The host lacks what the proof needs, which is no failure."""


class TooOld(NothingToProve):
    """The program does not know this hardware, and a later version may."""


def prove_msr(group: str, device: Path = Path("/dev/cpu/0/msr")) -> str:
    try:
        with device.open("rb", buffering=0) as registers:
            os.pread(registers.fileno(), 8, _TIME_STAMP_COUNTER)
    except OSError as error:
        raise RigbenchError(
            f"cannot read {device}: {error.strerror}. The kernel must have the msr module."
        ) from error
    counters = rapl_access.counters()
    for counter in counters:
        if rapl_access.sole_reader(counter) != group:
            raise RigbenchError(
                f"{counter} is not readable to the group {group} alone: "
                "look for another udev rule or boot script that sets its mode"
            )
        if read_number(counter) is None:
            raise RigbenchError(f"{counter} cannot be read, even by root: see `dmesg | grep rapl`")
    if not counters:
        return "a register was read; the kernel offers no RAPL counters here"
    return f"a register was read; the group {group} can read {len(counters)} RAPL counter(s)"


def prove_pcm(cpuinfo: Path = Path("/proc/cpuinfo"), *, may_be_too_old: bool = False) -> str:
    """Through the monitor that trials use."""
    monitor = Pcm()
    with tempfile.TemporaryDirectory() as folder:
        monitor.start(Path(folder), 0.5)
        opened = time.monotonic()
        if monitor.pids():
            time.sleep(2)
        sample = monitor.stop(opened, time.monotonic())
    if (rate := sample.metrics["pcm_instructions_per_cycle"]) is not None:
        return f"PCM took a sample ({rate:.2f} instructions per cycle)"
    reason = sample.missing["pcm_instructions_per_cycle"]
    cpu = (read_text(cpuinfo) or "").split()
    if "GenuineIntel" not in cpu:
        raise NothingToProve(f"installed, but this is no Intel CPU ({reason})")
    if "arch_perfmon" not in cpu:
        raise NothingToProve(f"installed, but the hypervisor hides the CPU's counters ({reason})")
    if sample.missing_codes["pcm_instructions_per_cycle"] != "unsupported":
        raise RigbenchError(str(reason))
    refusal = "this version of PCM does not support the CPU. For a newer one, set "
    if may_be_too_old:
        raise TooOld(refusal + "pcm_git_version")
    raise RigbenchError(refusal + "pcm_source to git, with a pcm_git_version that knows it")


def prove_nvidia_driver() -> str:
    version = read_text(sysfs_root() / "module/nvidia/version")
    listed, on_bus = nvidia_state.listed_gpus(programs.run("nvidia-smi", "-L")), pci.gpus()
    if len(listed) < len(on_bus):
        raise RigbenchError(
            f"driver {version} drives {len(listed)} of the {len(on_bus)} GPUs on the PCI bus: "
            "see `dmesg | grep NVRM`"
        )
    if manager := programs.output_or_none("nv-fabricmanager", "--version"):
        found = re.search(r"\d+\.[\d.]*\d", manager)
        if found and found[0] != version and pci.has_nvswitch():
            raise RigbenchError(
                f"Fabric Manager is {found[0]}: install {version}, as the driver is"
            )
    # In a process of its own, since a broken driver can hang or crash its caller.
    code = int(programs.run(sys.executable, "-c", _START_CUDA))
    if code:
        place = "journalctl -u nvidia-fabricmanager" if code == _CUDA_NOT_READY else "dmesg"
        raise RigbenchError(f"CUDA does not initialise (error {code}): see `{place}`")
    return f"driver {version} drives {len(listed)} GPU(s), and CUDA initialises"
