"""The Green AI study's tree: `measurements_train/gnmt_PyTorch_perf_1.txt` and the like."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from pathlib import Path

from rigbench.report.document import Table, columns_of
from rigbench.report.log_tables.files import LogFiles, figure

_TASKS = {"measurements_train": "Training", "measurements_inference": "Inference"}
_FILE = re.compile(
    r"(?P<model>.+)_(?P<framework>[^_]+)_(?P<tool>perf|nvidia_smi)_(?P<run>\d+)\.txt(?:\.gz)?",
    re.IGNORECASE,
)
_READING_S = 1.0  # The study ran nvidia-smi with --loop-ms=1000, and kept no times.
_ENERGIES = {"package_energy_j": "Package", "dram_energy_j": "DRAM", "gpu_energy_j": "GPU"}
_SUMS = {
    "Time (s)": ("elapsed_s",),
    **{f"{part} (J)": (name,) for name, part in _ENERGIES.items()},
    "Total (J)": tuple(_ENERGIES),
}
_UNSTEADY = 0.1  # Standard deviation over mean time; the study's good series are under 0.033.

_Runs = dict[str, dict[str, float]]  # By run, then by metric.


def read_trees(paths: list[Path], files: LogFiles) -> list[Table]:
    folders: dict[Path, dict[tuple[str, str], _Runs]] = defaultdict(dict)
    for path in paths:
        folder, name = path.absolute().parent, _FILE.fullmatch(path.name)
        if name and folder.name.lower() in _TASKS:
            runs = folders[folder].setdefault((name["model"], name["framework"]), {})
            runs.setdefault(name["run"], {}).update(_read(path, name["tool"].lower(), files))
    several = len({folder.parent for folder in folders}) > 1
    return [
        _table(_TASKS[folder.name.lower()] + (f": {folder.parent}" if several else ""), series)
        for folder, series in sorted(folders.items(), reverse=True)
    ]


def _read(path: Path, tool: str, files: LogFiles) -> dict[str, float]:
    log = files.read(path, "perf-stat" if tool == "perf" else "nvidia-smi")
    power_w, readings = figure(log, "mean_power_w"), figure(log, "readings")
    if log and power_w is not None and readings:
        log.metrics["gpu_energy_j"] = power_w * readings * _READING_S
    values = {name: figure(log, name) for name in ("elapsed_s", "readings", *_ENERGIES)}
    return {name: value for name, value in values.items() if value is not None}


def _table(title: str, series: dict[tuple[str, str], _Runs]) -> Table:
    rows = []
    notes = ["Means over the runs. GPU energy counts each power reading as one second."]
    for (model, framework), runs in sorted(series.items()):
        row = {"Model": model, "Framework": framework, "Runs": str(len(runs))}
        for heading, names in _SUMS.items():
            values = _values(runs, names)
            row[heading] = f"{statistics.fmean(values):.2f}" if values else ""
        rows.append(row)
        notes += [f"{model} {framework}: {text}." for text in _caveats(runs)]
    return Table(title, columns_of(rows, ("Model", "Framework")), " ".join(notes))


def _values(runs: _Runs, names: tuple[str, ...]) -> list[float]:
    whole = (run for run in runs.values() if all(name in run for name in names))
    return [sum(run[name] for name in names) for run in whole]


def _slack_s(elapsed_s: float) -> float:
    """The study's own files have 0.985 to 1.027 readings for each second."""
    return 0.05 * elapsed_s + 2 * _READING_S


def _caveats(runs: _Runs) -> list[str]:
    caveats = []
    for name in ("elapsed_s", *_ENERGIES):
        count = len(_values(runs, (name,)))
        if 0 < count < len(runs):
            caveats.append(f"{name} is the mean of {count} of the {len(runs)} runs")
    for number, run in runs.items():
        covered_s, elapsed_s = run.get("readings", 0) * _READING_S, run.get("elapsed_s", 0)
        if covered_s and elapsed_s and abs(covered_s - elapsed_s) > _slack_s(elapsed_s):
            caveats.append(
                f"the GPU readings of run {number} cover {covered_s:g} s of its {elapsed_s:.4g} s, "
                "so its GPU energy is off"
            )
    times = _values(runs, ("elapsed_s",))
    if len(times) > 1 and statistics.stdev(times) > _UNSTEADY * statistics.fmean(times):
        caveats.append(f"runs took {min(times):.4g} to {max(times):.4g} s, so some may have failed")
    return caveats
