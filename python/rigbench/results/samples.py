"""samples.csv: a row for each sample, in which an empty cell means not read."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

TIME = "time_s"
CPU_POWER = "cpu_power_w"
DRAM_POWER = "dram_power_w"
WORKLOAD = ("cpu_percent", "memory_bytes")
HOST = ("host_cpu_percent", "host_memory_bytes")
# After each GPU's prefix, as in gpu0_power_w.
GPU = (
    "power_w",
    "utilization_percent",
    "memory_utilization_percent",
    "memory_bytes",
    "temperature_c",
)


def columns(gpu_prefixes: Sequence[str]) -> list[str]:
    per_gpu = [f"{prefix}_{name}" for prefix in gpu_prefixes for name in GPU]
    return [TIME, CPU_POWER, DRAM_POWER, *WORKLOAD, *HOST, *per_gpu]


class SampleWriter:
    """Streams rows to disk, so that a long trial holds none in memory."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._file = path.open("w", encoding="ascii")
        self._file.write(",".join(names) + "\n")
        self._places = {name: place for place, name in enumerate(names)}

    def write(self, time_s: float, row: dict[str, float]) -> None:
        places = self._places
        cells = [""] * len(places)
        cells[0] = f"{time_s:.6f}"
        for name, value in row.items():
            cells[places[name]] = f"{value:.3f}" if type(value) is float else str(value)
        self._file.write(",".join(cells) + "\n")

    def close(self) -> None:
        self._file.close()
