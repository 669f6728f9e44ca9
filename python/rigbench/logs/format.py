"""What a log format must offer, and how the formats are found."""

from __future__ import annotations

import enum
import functools
import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Union

from rigbench.logs import formats
from rigbench.model.reason import Reason

# A Reason stands for a figure that this log should give and does not.
# None leaves the figure out without comment: many logs simply do not print it.
Figures = Mapping[str, Union[float, str, list[float], Reason, None]]
NO_SUMMARY = Reason("incomplete_log", "the run has no closing summary")
# A script writes these records on purpose, among the lines of the framework that it runs on.
RECORDS = ("mlperf", "dllogger")
# A log that holds one of these and a format added later must keep giving the same figures.
FIRST_FORMATS = (
    *RECORDS,
    *("caffe", "cntk", "gnmt", "keras", "tensorflow", "tf_cnn_benchmarks", "torch7"),
    *("transformers", "nvidia-smi", "pcm", "perf-stat", "sar", "top"),
)


class Match(enum.Enum):
    NO = enum.auto()
    IF_NAMED = enum.auto()  # The lines are too common to suggest this format.
    MAYBE = enum.auto()  # Other programs print the same lines; read only when named.
    YES = enum.auto()


class Format(ABC):
    """Reads one log. Its memory must not grow with the log's length."""

    ID: ClassVar[str]
    # Feeding starts at the first block that holds one of these, so the first line that matters
    # must hold one. Rare words keep the format from slowing down the others.
    MARKERS: ClassVar[tuple[str, ...]]
    # In a log that also holds one of these formats, that one is read. Any other makes it ambiguous.
    gives_way_to: tuple[str, ...] = ()
    recognised = False  # `feed` sets it at a line that only this format has.

    @abstractmethod
    def feed(self, text: str) -> None:
        """Take the next lines. Only a last line that may be cut off lacks its newline."""

    @abstractmethod
    def figures(self) -> Figures:
        """The metrics of what was fed."""

    def match(self) -> Match:
        return Match.YES if self.recognised else Match.NO


@functools.cache
def all_formats() -> dict[str, type[Format]]:
    import pkgutil  # Slow to import, and a trial that printed nothing never gets here.

    readers = (
        importlib.import_module(f"{formats.__name__}.{module.name}").Reader
        for module in pkgutil.iter_modules(formats.__path__)
        if not module.name.startswith("_")
    )
    return {reader.ID: reader for reader in readers}


def format_ids() -> list[str]:
    return sorted(all_formats())
