"""Power, utilisation, temperature and memory over time, in a typical trial of each case."""

from __future__ import annotations

from typing import NamedTuple

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.analysis.series import Series
from rigbench.model.metrics import part_label
from rigbench.model.records import Trial
from rigbench.report import plotly_pieces as plots
from rigbench.report.document import Chart, Figure, Section
from rigbench.report.numbers import Scale
from rigbench.store import layout
from rigbench.store.reductions import Span
from rigbench.store.samples import TIME
from rigbench.store.stored_run import StoredTrial
from rigbench.store.timeseries import read_rows
from rigbench.store.values import Key


class _Panel(NamedTuple):
    title: str
    unit: str
    of_devices: str  # In samples.csv, what follows a device's prefix; empty if no device has it.
    others: dict[str, str]  # Its other columns, and the names of their lines.


_PANELS = (
    _Panel("Power", "W", "power_w", {}),
    _Panel("Utilisation", "%", "utilization_percent", {"host_cpu_percent": "Host CPU"}),
    _Panel("Workload CPU", "cores", "", {"cpu_percent": "Workload"}),
    _Panel("Temperature", "°C", "temperature_c", {}),
    _Panel("Memory", "bytes", "memory_bytes", {"memory_bytes": "Workload"}),
)
_JOB_PANELS = (
    _PANELS[0],
    _Panel("GPU utilisation", "%", "utilization_percent", {}),
    *(panel for panel in _PANELS if "Workload" in panel.others.values()),
)
_MOST_CASES = 48
_MOST_POINTS = 70_000  # In all the views; some 16 bytes each.
_MOST_POINTS_IN_A_LINE = 1_000
_MOST_PHASES = 40
_MOST_NODES = 8
_PANEL_HEIGHT = 125
_PANEL_GAP = 0.2

Line = list[tuple[float, float]]
Panels = list[tuple[_Panel, dict[str, str]]]  # Each with its lines' keys and names.


def timelines_section(analysis: Analysis) -> Section:
    timed = [series for series in analysis.measured if WALL in series.summaries]
    shown = timed[:_MOST_CASES]
    views = {}
    for series in shown:
        trial = _typical(series)
        if figure := _figure(trial, _MOST_POINTS // len(shown)):
            views[f"{analysis.name(series)}, repetition {trial.record['repetition']}"] = figure
    note = "The trial nearest its case's median time. Shaded spans are the workload's phases."
    if any(series.load for series in shown):
        note += " Under load: the window of the trial nearest the median latency."
    if any(series.nodes > 1 for series in shown):
        note += (
            f" A job has a line for each node, up to {_MOST_NODES}, with its parts' power summed."
        )
    if len(shown) < len(timed):
        note += f" The first {len(shown)} of {len(timed):,} cases; rigbench.load() has them all."
    return Section("Over time", [Chart("A typical trial", views, note)])


def _typical(series: Series) -> StoredTrial:
    key = Key(series.judged.latency)
    key = key if series.load and key in series.summaries else WALL
    median = series.summaries[key].median
    return min(series.counted, key=lambda t: abs((t.record["metrics"].get(key.name) or 0) - median))


def _wall_s(record: Span) -> float:
    return record["metrics"].get(WALL.name) or 0


def thinned(line: Line, most: int) -> Line:
    """Keeps each stretch's lowest and highest point, so that no spike is lost."""
    if len(line) <= most:
        return line
    size = -(-2 * len(line) // most)
    stretches = (line[start : start + size] for start in range(0, len(line), size))
    return [
        point
        for stretch in stretches
        for point in sorted({min(stretch, key=lambda p: p[1]), max(stretch, key=lambda p: p[1])})
    ]


def _read_lines(trial: StoredTrial) -> dict[str, Line]:
    lines: dict[str, Line] = {}
    for row in read_rows(trial.folder / layout.SAMPLES):
        if not isinstance(time := row.get(TIME), float):
            continue
        for name, value in row.items():
            if isinstance(value, float):
                lines.setdefault(name, []).append((time, value))
    return {name: line for name, line in lines.items() if len(line) > 1}


def _line_names(trial: Trial, panel: _Panel, lines: dict[str, Line]) -> dict[str, str]:
    """The columns that a panel shows. The GPU whose prefix is gpu0 is named GPU 0."""
    kinds = {part: part for part in trial["energy_parts"]}
    kinds |= {str(device.get("column")): device["kind"] for device in trial["devices"]}
    names = panel.others | {
        f"{prefix}_{panel.of_devices}": f"{part_label(kind)} {prefix.removeprefix(kind)}".strip()
        for prefix, kind in kinds.items()
    }
    return {column: name for column, name in names.items() if column in lines}


def _own_lines(trial: StoredTrial) -> tuple[dict[str, Line], Panels]:
    lines = _read_lines(trial)
    return lines, [(panel, _line_names(trial.record, panel, lines)) for panel in _PANELS]


def _job_lines(job: StoredTrial) -> tuple[dict[str, Line], Panels]:
    """Each panel has one line for each node: the sum of its devices, or their mean share."""
    lines: dict[str, Line] = {}
    panels: Panels = [(panel, {}) for panel in _JOB_PANELS]
    for node in job.nodes[:_MOST_NODES]:
        own, record = _read_lines(node), node.record
        for panel, names in panels:
            kinds = record["energy_parts"] if panel.unit == "W" else ["gpu"]
            devices = [d for d in record["devices"] if d["kind"] in kinds]
            if panel.unit == "W" and record["metrics"].get(ENERGY.name) is not None:
                # A board's second die has no reading, since the first die's includes it.
                devices = [d for d in devices if ENERGY.name not in d["missing"]]
            prefixes = {d["column"] for d in devices}
            columns = set(panel.others) or {f"{p}_{panel.of_devices}" for p in prefixes if p}
            if columns and columns <= own.keys():
                share = 1 / len(columns) if panel.unit == "%" else 1
                summed = _added([own[column] for column in columns])
                lines[key := f"{panel.title} {record['host']}"] = [
                    (t, v * share) for t, v in summed
                ]
                names[key] = record["host"]
    return lines, panels


def _added(lines: list[Line]) -> Line:
    """From when all have begun. Each holds its value until its next."""
    latest: dict[int, float] = {}
    sums = {}
    for time, at, value in sorted((t, at, v) for at, line in enumerate(lines) for t, v in line):
        latest[at] = value
        if len(latest) == len(lines):
            sums[time] = sum(latest.values())
    return list(sums.items())


def _figure(trial: StoredTrial, points: int) -> Figure | None:
    lines, named = _job_lines(trial) if trial.nodes else _own_lines(trial)
    panels = [(panel, names) for panel, names in named if names]
    if not panels:
        return None
    drawn = {column: name for _, names in panels for column, name in names.items()}
    most = max(20, min(_MOST_POINTS_IN_A_LINE, points // len(drawn)))
    colours = {name: plots.colour(at) for at, name in enumerate(dict.fromkeys(drawn.values()))}
    data: list[Figure] = []
    axes: Figure = {}
    for number, ((title, unit, *_), names) in enumerate(panels):
        peak = max(value for column in names for _, value in lines[column])
        scale = Scale(unit, 100) if unit == "cores" else Scale.fitting(unit, [peak])
        suffix = str(number + 1) if number else ""
        pitch = 1 / (len(panels) - _PANEL_GAP)
        top = 1 - number * pitch
        axes[f"yaxis{suffix}"] = {
            "title": {"text": f"{title}<br>({scale.unit})"},
            "domain": [max(0, top - (1 - _PANEL_GAP) * pitch), top],
            "nticks": 4,
            "zeroline": True,
            "zerolinecolor": plots.MUTED,
            "rangemode": "normal" if unit == "°C" else "tozero",
        }
        for column, label in names.items():
            name, line = plots.text(label), thinned(lines[column], most)
            data.append(
                {
                    "name": name,
                    "legendgroup": name,
                    "showlegend": all(trace["name"] != name for trace in data),
                    "x": plots.rounded(time for time, _ in line),
                    "y": [float(f"{value / scale.size:.4g}") for _, value in line],
                    "yaxis": f"y{suffix}",
                    "mode": "lines",
                    "line": {"color": colours[label], "width": 1.6},
                    "hovertemplate": f"{name}: %{{y}} {scale.unit} at %{{x}} s<extra></extra>",
                }
            )
    end = max(_wall_s(trial.record), *(lines[column][-1][0] for column in drawn))
    return plots.figure(
        data,
        120 + _PANEL_HEIGHT * len(panels),
        xaxis=plots.axis("Time (s)", anchor=data[-1]["yaxis"], range=[0, end], showgrid=False),
        showlegend=True,
        **axes,
        shapes=_phases(trial.record, end),
    )


def _phases(trial: Trial, end: float) -> list[Figure]:
    """Shades the longest phases, and names those that have room for it."""
    spans = [(_wall_s(phase), phase["start_s"], phase["name"]) for phase in trial["phases"]]
    shapes = []
    for length, start, name in sorted(spans, reverse=True)[:_MOST_PHASES]:
        shape = {"yref": "paper", "y0": 0, "y1": 1, "x0": start, "x1": start + length}
        shape["line"] = {"color": plots.RULE, "width": 1}
        own = name.rpartition("/")[2]
        if length > end * 0.008 * len(own):
            # An inner phase's name goes below, clear of the outer one's.
            side = "bottom center" if "/" in name else "top center"
            shape["label"] = {"text": plots.text(own), "textposition": side, "yanchor": "bottom"}
        shapes.append(shape)
    return shapes
