"""Opens the logs that `rigbench parse` was given, and keeps what it read and what went wrong."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rigbench.errors import InputError
from rigbench.logs.parsing import ParsedLog, UnknownFormat, read_log
from rigbench.report.document import Column, Table

STANDARD_INPUT = Path("-")
_LOG_SUFFIXES = {"", ".log", ".txt", ".out", ".err", ".csv", ".json", ".jsonl"}
_LOG_SUFFIXES |= {".stdout", ".stderr", ".tsv", ".info"}  # glog writes caffe.INFO.
_SHOWN_OF_A_LIST = 12


@dataclass
class LogFiles:
    batch_size: int | None = None
    logs: list[tuple[Path, ParsedLog]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    accounted_for: set[Path] = field(default_factory=set)  # In `logs` or in `errors`.

    def read(self, path: Path, format_id: str, *, may_be_other: bool = False) -> ParsedLog | None:
        """With `may_be_other`, a file that is not such a log at all is no error."""
        name = "standard input" if path == STANDARD_INPUT else path
        self.accounted_for.add(path)
        try:
            if path == STANDARD_INPUT:
                log = read_log(sys.stdin.buffer, format_id)
            else:
                with path.open("rb") as stream:
                    log = read_log(stream, format_id)
        except OSError as error:
            self.errors.append(f"{name}: {error.strerror}")
        except InputError as error:
            if isinstance(error, UnknownFormat) and error.candidates:
                self.errors.append(f"{name}: {error}; choose with --format")
            elif may_be_other:
                self.accounted_for.remove(path)
            else:
                self.errors.append(f"{name}: {error}")
        else:
            self.logs.append((path, log))
            return log
        return None

    def read_single(self, path: Path, format_id: str, *, may_be_other: bool = False) -> list[Table]:
        log = self.read(path, format_id, may_be_other=may_be_other)
        if log and self.batch_size:
            add_rate(log, figure(log, "batch_size") or self.batch_size)
        return [_table(path, log)] if log else []


def figure(log: ParsedLog | None, name: str) -> float | None:
    value = log.metrics.get(name) if log else None
    return value if isinstance(value, (int, float)) else None


def add_rate(log: ParsedLog, batch_size: float, samples_each: int = 1) -> bool:
    """Work out samples per second for a log that gives only the time of a batch."""
    seconds = figure(log, "seconds_per_batch")
    if not seconds or "samples_per_second" in log.metrics:
        return False
    log.metrics["samples_per_second"] = batch_size * samples_each / seconds
    log.metrics["batch_size"] = batch_size
    log.missing.pop("samples_per_second", None)
    return True


def logs_under(folder: Path) -> Iterator[Path]:
    """Chosen by suffix, which leaves out checkpoints, and scripts that hold their logs' words."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(f for f in folders if not f.startswith("."))
        for name in [] if real in seen else sorted(names):
            path = Path(parent, name)
            suffix = Path(name.lower().removesuffix(".gz")).suffix
            suffix = suffix.rstrip("0123456789").removesuffix(".")  # As in train.log.1
            if suffix in _LOG_SUFFIXES and not name.startswith(".") and path.is_file():
                yield path
        seen.add(real)


def _table(path: Path, log: ParsedLog) -> Table:
    values = {name: _text(value) for name, value in log.metrics.items()}
    return Table(
        f"{'standard input' if path == STANDARD_INPUT else path} ({log.format})",
        [Column("Metric", list(values)), Column("Value", list(values.values()), numeric=True)],
        note=" ".join(f"Missing {name}: {reason}." for name, reason in log.missing.items()),
    )


def _text(value: float | str | list[float]) -> str:
    if isinstance(value, list):
        earlier = ["…"] if len(value) > _SHOWN_OF_A_LIST else []
        return ", ".join(earlier + [_text(item) for item in value[-_SHOWN_OF_A_LIST:]])
    return value if isinstance(value, str) else f"{value:.8g}"
