"""samples.csv: a row for each sample, in which an empty cell means not read."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

TIME = "time_s"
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
GPU_CLOCK = "clock_mhz"  # Only where the clock is locked.
_HELD_ROWS = 128
_BATCH_ROWS = 32


def gpu_prefix(index: int) -> str:
    return f"gpu{index}"


def power_column(prefix: str) -> str:
    return f"{prefix}_power_w"


def columns(gpus: Sequence[str], locked_gpus: Sequence[str], meters: Sequence[str]) -> list[str]:
    """From the prefixes of each. The CPU's and DRAM's columns are there even without a meter."""
    fixed = [TIME, power_column("cpu"), power_column("dram"), *WORKLOAD, *HOST]
    per_gpu = [f"{prefix}_{name}" for prefix in gpus for name in GPU]
    clocks = [f"{prefix}_{GPU_CLOCK}" for prefix in locked_gpus]
    return list(dict.fromkeys([*fixed, *per_gpu, *clocks, *map(power_column, meters)]))


class SampleWriter:
    """Streams rows to disk, so that a long trial holds only its latest few in memory."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._file = path.open("wb")
        self._file.write((",".join(names) + "\n").encode())
        self._held: list[tuple[float, dict[str, float]]] = []
        self._places = {name: place for place, name in enumerate(names)}

    def write(self, time_s: float, row: dict[str, float]) -> None:
        """Keeps `row`, so the caller must not change it."""
        self._held.append((time_s, row))
        # A sampler wakes with cold caches, so rows cost far less when formatted together.
        if len(self._held) >= _HELD_ROWS + _BATCH_ROWS:
            self._flush(_BATCH_ROWS)

    def write_last(self, time_s: float, row: dict[str, float]) -> None:
        """Also drops the rows that were taken after the end, before the sampler knew of it."""
        while self._held and self._held[-1][0] >= time_s:
            self._held.pop()
        self.write(time_s, row)

    def close(self) -> None:
        try:
            self._flush(len(self._held))
        finally:
            self._file.close()

    def _flush(self, rows: int) -> None:
        oldest, self._held = self._held[:rows], self._held[rows:]
        for time_s, row in oldest:
            cells = [""] * len(self._places)
            cells[0] = f"{time_s:.6f}"
            for name, value in row.items():
                cells[self._places[name]] = f"{value:.3f}" if type(value) is float else str(value)
            self._file.write((",".join(cells) + "\n").encode())
