"""Power, utilisation, temperature and memory over time, in a typical trial of each case."""

from __future__ import annotations

import re

from rigbench.analysis.analysis import Answers
from rigbench.analysis.quantities import WALL
from rigbench.analysis.series import Series
from rigbench.report import plots
from rigbench.report.document import Chart, Figure, Section
from rigbench.report.numbers import Scale
from rigbench.store import layout
from rigbench.store.reader import StoredTrial
from rigbench.store.samples import TIME
from rigbench.store.timeseries import read_rows

# A title, a unit, and the columns of samples.csv that belong there.
_PANELS = (
    ("Power", "W", re.compile(r"(cpu|dram|gpu\d+)_power_w")),
    ("Utilisation", "%", re.compile(r"(host_cpu)_percent|(gpu\d+)_utilization_percent")),
    ("Workload CPU", "cores", re.compile(r"()cpu_percent")),
    ("Temperature", "°C", re.compile(r"(cpu|gpu\d+)_temperature_c")),
    ("Memory", "bytes", re.compile(r"(gpu\d+|)_?memory_bytes")),
)
_SOURCES = {
    "cpu": ("Host CPU", 0),
    "host_cpu": ("Host CPU", 0),
    "dram": ("DRAM", 1),
    "": ("Workload", 7),
}
_MOST_CASES = 48
_MOST_POINTS = 70_000  # In all the views; some 16 bytes each.
_MOST_POINTS_IN_A_LINE = 1_000
_MOST_PHASES = 40
_PANEL_HEIGHT = 125
_PANEL_GAP = 0.2

Line = list[tuple[float, float]]


def timelines_section(answers: Answers) -> Section:
    timed = [series for series in answers.measured if WALL in series.summaries]
    shown = timed[:_MOST_CASES]
    views = {}
    for series in shown:
        trial = _typical(series)
        if figure := _figure(trial, _MOST_POINTS // len(shown)):
            views[f"{answers.name(series)}, repetition {trial.record['repetition']}"] = figure
    note = "The trial nearest its case's median time. Shaded spans are the workload's phases."
    if len(shown) < len(timed):
        note += f" The first {len(shown)} of {len(timed):,} cases; rigbench.load() has them all."
    return Section("Over time", [Chart("A typical trial", views, note)])


def _typical(series: Series) -> StoredTrial:
    centre = series.summaries[WALL].median
    return min(series.counted, key=lambda t: abs((t.record["metrics"].get("wall_s") or 0) - centre))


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
    drawn = (name for name in lines if any(pattern.fullmatch(name) for *_, pattern in _PANELS))
    return {name: lines[name] for name in drawn if len(lines[name]) > 1}


def _figure(trial: StoredTrial, points: int) -> Figure | None:
    lines = _read_lines(trial)
    if not lines:
        return None
    most = max(20, min(_MOST_POINTS_IN_A_LINE, points // len(lines)))
    panels = [
        (title, unit, matches)
        for title, unit, pattern in _PANELS
        if (matches := [match for name in lines if (match := pattern.fullmatch(name))])
    ]
    data: list[Figure] = []
    axes: Figure = {}
    for number, (title, unit, matches) in enumerate(panels):
        peaks = [max(value for _, value in lines[match[0]]) for match in matches]
        scale = Scale(unit, 100) if unit == "cores" else Scale.fitting(unit, [max(peaks)])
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
        for match in matches:
            name, colour = _source(match[match.lastindex or 0])
            line = thinned(lines[match[0]], most)
            data.append(
                {
                    "name": name,
                    "legendgroup": name,
                    "showlegend": all(trace["name"] != name for trace in data),
                    "x": plots.rounded(time for time, _ in line),
                    "y": [float(f"{value / scale.size:.4g}") for _, value in line],
                    "yaxis": f"y{suffix}",
                    "mode": "lines",
                    "line": {"color": colour, "width": 1.6},
                    "hovertemplate": f"{name}: %{{y}} {scale.unit} at %{{x}} s<extra></extra>",
                }
            )
    wall = trial.record["metrics"].get("wall_s") or 0
    end = max(wall, *(line[-1][0] for line in lines.values()))
    return plots.figure(
        data,
        120 + _PANEL_HEIGHT * len(panels),
        xaxis=plots.axis("Time (s)", anchor=data[-1]["yaxis"], range=[0, end], showgrid=False),
        showlegend=True,
        **axes,
        **_phases(trial, end),
    )


def _source(prefix: str) -> tuple[str, str]:
    if prefix in _SOURCES:
        name, number = _SOURCES[prefix]
    else:
        index = int(prefix.removeprefix("gpu"))
        name, number = f"GPU {index}", 2 + index % 5
    return name, plots.colour(number)


def _phases(trial: StoredTrial, end: float) -> Figure:
    """Shades the longest phases, and names those that have room for it."""
    spans = [
        (p["metrics"].get("wall_s") or 0, p["start_s"], p["name"]) for p in trial.record["phases"]
    ]
    shapes = []
    for length, start, name in sorted(spans, reverse=True)[:_MOST_PHASES]:
        shape = {"yref": "paper", "y0": 0, "y1": 1, "x0": start, "x1": start + length}
        shape["line"] = {"color": plots.RULE, "width": 1}
        own = name.rpartition("/")[2]
        if length > end * 0.008 * len(own):
            # An inner phase's name goes below, clear of the outer one's.
            side = ("bottom center", "bottom") if "/" in name else ("top center", "bottom")
            shape["label"] = {"text": plots.text(own), "textposition": side[0], "yanchor": side[1]}
        shapes.append(shape)
    return {"shapes": shapes}
