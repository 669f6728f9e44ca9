"""The tree of guolinke/deep-learning-benchmarks: `caffe/output_fcn5_2gpu.log` and the like."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from rigbench.logs.parsing import ParsedLog
from rigbench.report.document import Column, Table
from rigbench.report.log_tables.files import LogFiles, add_rate, figure

_FILE = re.compile(
    r"output_(?P<network>\w[\w-]*?)(?:_(?P<gpus>[1-9]\d?)gpus?)?(?:_train)?\.log(?:\.gz)?"
)
_FORMATS = {name: name for name in ("caffe", "cntk", "tensorflow", "torch7")} | {"torch": "torch7"}
_OTHER_TOOLS_FORMAT = "tensorflow"  # The suite's MXNet script prints the same closing lines.
_TOOLS = {"caffe": "Caffe", "cntk": "CNTK", "mxnet": "MXNet", "tensorflow": "TensorFlow"}
_TOOLS |= {"torch": "Torch", "torch7": "Torch"}
# The suite's networks in its order, with the batch that it splits among the GPUs.
_NETWORKS = {
    "fcn": ("FCN", 8192),
    "alexnet": ("AlexNet", 16),
    "resnet": ("ResNet", 16),
    "lstm": ("LSTM", 128),
}


class _Setup(NamedTuple):
    family: str
    size: int  # Layers, or an LSTM's sequence length; 0 if the name has none.
    gpus: int

    @classmethod
    def of(cls, network: str, gpus: int) -> _Setup:
        known = re.fullmatch(rf"({'|'.join(_NETWORKS)})[-_]?(\d{{0,6}})", network)
        return cls(known[1], int(known[2] or 0), gpus) if known else cls(network, 0, gpus)

    @property
    def title(self) -> str:
        name = _NETWORKS[self.family][0] if self.family in _NETWORKS else self.family
        name += f"-{self.size}" if self.size else ""
        return name if self.gpus == 1 else f"{name}, {self.gpus} GPUs"

    def order(self) -> tuple[int, _Setup]:
        return [*_NETWORKS, self.family].index(self.family), self


def read_trees(paths: list[Path], files: LogFiles) -> list[Table]:
    trees: dict[Path, list[tuple[Path, str, _Setup]]] = defaultdict(list)
    for path in paths:
        name = _FILE.fullmatch(path.name.lower())
        if name and not re.search(r"\dnodes?\b", name["network"]):
            folder = path.absolute().parent
            folder = folder.resolve() if folder.name == ".." else folder
            setup = _Setup.of(name["network"], int(name["gpus"] or 1))
            trees[folder.parent].append((path, folder.name.lower(), setup))
    tables = []
    for root, entries in trees.items():
        if any(tool in _FORMATS for _, tool, _ in entries):
            tables += _read_tree(entries, files, f": {root}" if len(trees) > 1 else "")
    return tables


def _read_tree(entries: list[tuple[Path, str, _Setup]], files: LogFiles, where: str) -> list[Table]:
    cells: dict[tuple[str, _Setup], ParsedLog | None] = {}
    assumed: dict[str, None] = {}
    for path, tool, setup in entries:
        cell = (_TOOLS.get(tool, tool), setup)
        if cell in cells:
            files.errors.append(f"{path}: a second log of {cell[0]} {setup.title}; remove one")
            continue
        known = tool in _FORMATS
        log = files.read(path, _FORMATS.get(tool, _OTHER_TOOLS_FORMAT), may_be_other=not known)
        if log and (batch_size := _complete(log, setup, files.batch_size)):
            assumed[f"{cell[0]} {setup.title}: {batch_size}"] = None
        if log or known:
            cells[cell] = log

    notes = []
    if any(setup.family == "lstm" and setup.size for _, setup in cells):
        notes.append("An LSTM's samples are words: the batch times the sequence length.")
    if assumed:
        source = "--batch-size" if files.batch_size else "the suite's convention"
        notes.append(f"Batch sizes from {source}: {'; '.join(assumed)}.")
    times = Table(f"Seconds per batch{where}", _columns(cells, "seconds_per_batch", 3))
    rates = _columns(cells, "samples_per_second", 0)
    return [times, Table(f"Samples per second{where}", rates, " ".join(notes))]


def _complete(log: ParsedLog, setup: _Setup, given_batch: int | None) -> int | None:
    """Fill in samples per second. Returns the batch size, if it was not the log's own."""
    outside = given_batch or _NETWORKS.get(setup.family, ("", None))[1]
    printed, rate = figure(log, "batch_size"), figure(log, "samples_per_second")
    # Caffe prints one GPU's share, and an excerpt may lack the line that counts the GPUs.
    uncounted = log.format == "caffe" and "gpus" not in log.metrics
    if uncounted and rate and printed != outside:
        log.metrics["samples_per_second"] = rate * setup.gpus
    words = setup.size if setup.family == "lstm" and setup.size else 1
    batch_size = printed or outside
    added = batch_size and add_rate(log, batch_size, words)
    return outside if added and not printed else None


def _columns(
    cells: dict[tuple[str, _Setup], ParsedLog | None], metric: str, decimals: int
) -> list[Column]:
    tools = sorted({tool for tool, _ in cells}, key=str.lower)
    columns = [Column("Tool", tools)]
    for setup in sorted({setup for _, setup in cells}, key=_Setup.order):
        values = [figure(cells.get((tool, setup)), metric) for tool in tools]
        columns.append(Column(setup.title, [_cell(v, decimals) for v in values], numeric=True))
    return columns


def _cell(value: float | None, decimals: int) -> str:
    if value is None:
        return ""
    # A value too small for the decimals must not read as zero.
    return f"{value:.{decimals}f}" if value >= 10**-decimals else f"{value:.2g}"
