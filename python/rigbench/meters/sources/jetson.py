"""NVIDIA Jetson, whose supply rails have INA3221 and INA238 monitors."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rigbench.gpu.base import Gpu
from rigbench.linux import pci
from rigbench.linux.sysfs import read_bytes, read_number, read_text
from rigbench.meters.base import GPU, Machine, Meter, NoMeter, reason_for
from rigbench.meters.lagging import LaggingPowerMeter
from rigbench.model.metrics import MODULE, NODE
from rigbench.model.reason import Reason, Unavailable

# The rails that add up to a module. Any other rail is inside these, or feeds the carrier board.
_MODULE_RAILS = (
    ("VDD_IN",),  # TX1, TX2, Xavier NX, Orin NX, Orin Nano
    ("POM_5V_IN",),  # Nano
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin. The last feeds VDDQ_VDD2_1V8AO.
    ("VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"),  # Thor
    ("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"),  # AGX Xavier
)
_OF_ANY_BOARD = {"GPU", "CPU", "SOC", "VDD_GPU"}  # Such a name does not show that it is a Jetson.
_INPUT_RAIL = "VIN"  # On Thor's carrier board, ahead of both the board and the module.
_CHANNEL = re.compile(r"in([1-3])_label|rail_name_([0-2])")  # Channel 7 is a sum, not a rail.
_OWN_GPU = re.compile(r"orin|thor|tegra|nvgpu", re.IGNORECASE)
_LEAST_REFRESH_S = 0.1
_LONGEST_CYCLE_S = 0.05  # Of an INA3221's three channels.
_IN_MODULE = Reason("no_device", "a Jetson is measured as a whole module: see module_energy_j")
_NO_NVML = Reason("no_device", "NVML does not show this Jetson's GPU; module_energy_j includes it")


class Rail(NamedTuple):
    factors: Sequence[str]  # Files.
    unit_w: float  # Of their product.
    mean_s: float = 0.0

    def read_watts(self) -> float:
        product = 1
        for file in self.factors:
            try:
                product *= int(read_bytes(file))
            except (OSError, ValueError) as error:
                why = reason_for(error)
                fix = f"sudo chmod a+r {file}" if why.code == "no_permission" else None
                text = why.text if isinstance(error, OSError) else "it holds no number"
                raise Unavailable(Reason(why.code, f"cannot read {file}: {text}", fix)) from error
        return product * self.unit_w


class JetsonMeter(LaggingPowerMeter):
    source, most_watts = "Jetson's rails", 1000

    def __init__(self, part: str, rails: dict[str, Rail], covers: Sequence[str] = ()) -> None:
        self.part, self.id, self._rails = part, "+".join(rails), list(rails.values())
        self.name, self.label = f"the Jetson's meter {self.id}", f"Jetson {self.id}"
        self.covers = covers
        self.refresh_s = max(_LEAST_REFRESH_S, *(rail.mean_s for rail in self._rails))

    def read_watts(self) -> float:
        return math.fsum(rail.read_watts() for rail in self._rails)


def discover(machine: Machine) -> Iterator[Meter | NoMeter]:
    drivers = machine.sysfs / "bus/i2c/drivers"
    folders = [*drivers.glob("ina3221/*/hwmon/hwmon*"), *drivers.glob("ina3221x/*/iio*device*")]
    rails = dict(rail for folder in sorted(folders) for rail in _ina3221_rails(folder))
    names = max(_MODULE_RAILS, key=lambda each: len(rails.keys() & each) / len(each))
    if not rails.keys() & set(names) - _OF_ANY_BOARD:
        if folders and (why := _unlabelled(folders)):
            yield NoMeter(MODULE, why)
        return
    yield from (NoMeter("cpu", _IN_MODULE), NoMeter("dram", _IN_MODULE))
    if not machine.gpus:
        yield NoMeter(GPU, _NO_NVML)
    if absent := [name for name in names if name not in rails]:
        why = Reason("no_device", f"this Jetson does not show its rail {absent[0]}")
        yield NoMeter(MODULE, why)
    else:
        covers = ("cpu", "dram") if _are_cards(machine.gpus) else ("cpu", "dram", GPU)
        yield JetsonMeter(MODULE, {name: rails[name] for name in names}, covers)
    inputs = list(drivers.glob("ina238/*/hwmon/hwmon*"))
    if len(inputs) == 1 and (read_text(inputs[0] / "label") or _INPUT_RAIL) == _INPUT_RAIL:
        yield JetsonMeter(NODE, {_INPUT_RAIL: Rail([f"{inputs[0]}/power1_input"], 1e-6)})


def _are_cards(gpus: Sequence[Gpu]) -> bool:
    """Outside the module, as on an IGX. Thor's own GPU is on the PCI bus too."""
    has_own = any(gpu.uses_host_memory or _OWN_GPU.search(gpu.name) for gpu in gpus)
    return bool(gpus and not has_own and pci.gpus())


def _ina3221_rails(folder: Path) -> Iterator[tuple[str, Rail]]:
    for file in sorted(folder.glob("*")):
        if (channel := _CHANNEL.fullmatch(file.name)) and (name := read_text(file)):
            if new := channel[1]:
                factors = [f"{folder}/in{new}_input", f"{folder}/curr{new}_input"]
                yield name, Rail(factors, 1e-6, _mean_s(folder))
            else:
                yield name, Rail([f"{folder}/in_power{channel[2]}_input"], 1e-3)


def _mean_s(folder: Path) -> float:
    """The time that a reading mostly stands for. The chip's mean has a long tail, hence twice."""
    cycle_s = (read_number(folder / "update_interval") or 0) / 1000
    # Some kernels have multiplied the interval by the samples already.
    samples = 1 if cycle_s > _LONGEST_CYCLE_S else read_number(folder / "samples") or 1
    return 2 * samples * cycle_s


def _unlabelled(folders: Sequence[Path]) -> Reason | None:
    """Old releases let only root read even the rails' names."""
    for folder in folders:
        try:
            read_bytes(folder / "rail_name_0")
        except PermissionError:
            fix = "sudo chmod a+r /sys/bus/i2c/drivers/ina3221x/*/iio:device*/*"
            return Reason("no_permission", "only root may read this Jetson's power monitors", fix)
        except OSError:
            continue
    return None
