"""The options that `@benchmark` and `measure()` share, and handing a result to its writers."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from rigbench.api.result import Result
from rigbench.api.writers import WRITERS, Writer, write_csv, write_json
from rigbench.errors import InputError
from rigbench.monitors import Monitor, create
from rigbench.monitors.gauge import Gauge

_INTERVAL_RANGE_S = (0.001, 3600)


class Options:
    """Checked when they are given, not after hours of training."""

    def __init__(
        self,
        monitors: Iterable[str | Monitor],
        writers: Iterable[str | Writer],
        output_dir: str | os.PathLike[str],
        interval: float,
    ) -> None:
        self._monitors = [_monitor(monitor) for monitor in listed(monitors)]
        self._writers = [_writer(writer) for writer in listed(writers)]
        self._output_dir = Path(output_dir).expanduser()
        low, high = _INTERVAL_RANGE_S
        if not isinstance(interval, (int, float)) or not low <= interval <= high:
            raise InputError(f"interval is a number of seconds, {low} to {high}; not {interval!r}")
        self.interval_s = interval

    def __reduce__(self) -> tuple[Any, ...]:
        # A child needs none, and a user's monitors and writers may not be picklable.
        return Options, ((), (), ".", self.interval_s)

    def monitors(self) -> list[str | Monitor]:
        """For one measurement. A gauge is copied, since calls may overlap."""
        return [copy.copy(each) if isinstance(each, Gauge) else each for each in self._monitors]

    def output_folder(self) -> Path:
        """Absolute, since the measured code may change directory."""
        folder = self._output_dir.absolute()
        if write_json in self._writers or write_csv in self._writers:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"cannot make output_dir {folder}: {error.strerror}") from None
            if not os.access(folder, os.W_OK):
                raise InputError(f"cannot write in {folder}; choose another output_dir")
        return folder

    def write(self, result: Result, output_folder: Path, scratch: Path) -> None:
        result.path, result.folder = output_folder / result.record["id"], scratch
        for writer in self._writers:
            try:
                writer(result)
            except Exception as error:  # Raising would lose the function's return value.
                warnings.warn(f"the writer {writer!r} failed: {error!r}", stacklevel=3)


def listed(given: Any) -> list[Any]:
    """One value may stand in place of a list."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _monitor(given: Any) -> str | Monitor:
    if isinstance(given, str):
        create(given.lower())
        return given.lower()
    if isinstance(given, type) or not (hasattr(given, "start") and hasattr(given, "stop")):
        raise InputError(f"a monitor is a name, or an object with start and stop; not {given!r}")
    return cast(Monitor, given)


def _writer(given: str | Writer) -> Writer:
    writer = WRITERS.get(given.lower()) if isinstance(given, str) else given
    if not callable(writer):
        raise InputError(f"a writer is {', '.join(WRITERS)} or a function; not {given!r}")
    return writer
