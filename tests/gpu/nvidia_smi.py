"""A GPU's power as nvidia-smi logs it. It shares no code with rigbench's own reading."""

from __future__ import annotations

import math
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

from tests.gpu.session import tail
from tests.gpu.table import CheckError

_PATIENCE_S = 20
_LONGEST_GAP_S = 1.0


class PowerLog:
    """Moments are seconds since the epoch."""

    def __init__(self, file: Path, is_growing=lambda: False) -> None:
        self._file, self._is_growing = file, is_growing

    def joules(self, begin: float, end: float) -> float:
        readings, total = self.wait_for(end), 0.0
        if readings[0][0] > begin:
            raise CheckError("nvidia-smi's first reading came after the span began")
        for (earlier, first_w), (later, second_w) in zip(readings, readings[1:]):
            since, until = max(earlier, begin), min(later, end)
            if until <= since:
                continue
            if later - earlier > _LONGEST_GAP_S:
                raise CheckError(f"nvidia-smi gave no power for {later - earlier:.1f} s")
            share = ((since + until) / 2 - earlier) / (later - earlier)
            total += (first_w + share * (second_w - first_w)) * (until - since)
        return total

    def wait_for(self, moment: float) -> list[tuple[float, float]]:
        """The readings, once they reach that far."""
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            is_growing, text = self._is_growing(), self._file.read_text(errors="replace")
            # What follows the last line break may be half a line.
            readings = list(filter(None, map(_reading, text.split("\n")[:-1])))
            if readings and readings[-1][0] >= moment:
                return readings
            if not is_growing or time.monotonic() > deadline:
                what = "stopped giving power" if readings else "gives no power"
                raise CheckError(f"nvidia-smi {what}\n{tail(text.strip(), 3)}")
            time.sleep(0.05)


@contextmanager
def logging_power(uuid: str, file: Path) -> Iterator[PowerLog]:
    if not shutil.which("nvidia-smi"):
        raise CheckError("nvidia-smi is not on PATH")
    # On some drivers, reading power.draw.instant lowers the energy counter.
    query = ["--query-gpu=timestamp,power.draw", "--format=csv,noheader,nounits"]
    with file.open("w") as output:
        process = subprocess.Popen(
            ["nvidia-smi", f"--id={uuid}", *query, "--loop-ms=100"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, "TZ": "UTC0", "LC_ALL": "C"},  # It prints local time.
        )
    try:
        log = PowerLog(file, lambda: process.poll() is None)
        log.wait_for(0)
        yield log
    finally:
        process.terminate()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()


def _reading(line: str) -> tuple[float, float] | None:
    """None for `[N/A]` in place of the power, and for a message."""
    try:
        stamp, watts = line.split(",")
        moment = datetime.strptime(stamp, "%Y/%m/%d %H:%M:%S.%f").replace(tzinfo=timezone.utc)
        return (moment.timestamp(), float(watts)) if 0 < float(watts) < math.inf else None
    except ValueError:
        return None
