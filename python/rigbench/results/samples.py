"""samples.csv: a row for each sample, in which an empty cell means not read."""

from __future__ import annotations

from collections import deque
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
_HELD_ROWS = 128


def columns(gpu_prefixes: Sequence[str]) -> list[str]:
    per_gpu = [f"{prefix}_{name}" for prefix in gpu_prefixes for name in GPU]
    return [TIME, CPU_POWER, DRAM_POWER, *WORKLOAD, *HOST, *per_gpu]


class SampleWriter:
    """Streams rows to disk, so that a long trial holds only its latest few in memory."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._file = path.open("wb")
        self._file.write((",".join(names) + "\n").encode())
        self._held: deque[tuple[float, bytes]] = deque()
        self._places = {name: place for place, name in enumerate(names)}

    def write(self, time_s: float, row: dict[str, float]) -> None:
        places = self._places
        cells = [""] * len(places)
        cells[0] = f"{time_s:.6f}"
        for name, value in row.items():
            cells[places[name]] = f"{value:.3f}" if type(value) is float else str(value)
        self._held.append((time_s, (",".join(cells) + "\n").encode()))
        if len(self._held) > _HELD_ROWS:
            self._file.write(self._held.popleft()[1])

    def write_last(self, time_s: float, row: dict[str, float]) -> None:
        """Also drops the rows that were taken after the end, before the sampler knew of it."""
        while self._held and self._held[-1][0] >= time_s:
            self._held.pop()
        self.write(time_s, row)

    def close(self) -> None:
        held, self._held = self._held, deque()
        try:
            for _, line in held:
                self._file.write(line)
        finally:
            self._file.close()
