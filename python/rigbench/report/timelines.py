"""Power, utilisation, temperature and memory over time, in a typical trial of each case."""

from __future__ import annotations

import contextlib

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.quantities import WALL
from rigbench.analysis.series import Series
from rigbench.model.metrics import part_label
from rigbench.report.charts import timeline_figure, traces
from rigbench.report.charts.timeline_figure import Detail
from rigbench.report.document import Chart, Figure, Section
from rigbench.report.numbers import count
from rigbench.store import layout
from rigbench.store.stored_run import StoredTrial
from rigbench.store.values import Key

_DETAILED_CASES = 48  # These are always drawn. The later ones are coarse, and drawn while they fit.
_SHARED_POINTS = 24_000
_FEWEST_POINTS, _MOST_POINTS = 1_500, 4_000  # In a detailed figure.
_DETAILED_SPANS = 200
_COARSE = Detail(points=360, spans=40)
# The more cases a run has, the more time the rest of its report takes, and the fewer are drawn.
_DRAWN_TIMES_ALL_CASES, _FEWEST_CASES = 600_000, 100
_MOST_POINTS_IN_ALL = 520_000  # Some 5 bytes each in the page.
_MOST_BYTES_READ = 50_000_000  # Of samples, since long trials take time to read.
_MOST_NODES = 16
_NOTE = "The trial nearest its case's median time. Any phases are named at the top, and shaded."
_HINT = (
    "Point at a line to read its values, and click a name in the legend to single it out. "
    "Hold Ctrl and scroll to zoom, drag to move, and double-click to see the whole trial again."
)


def timelines_section(analysis: Analysis) -> Section:
    timed = [series for series in analysis.measured if WALL in series.summaries]
    points = min(max(_SHARED_POINTS // max(1, len(timed)), _FEWEST_POINTS), _MOST_POINTS)
    detailed = Detail(points, _DETAILED_SPANS)
    most = max(_DRAWN_TIMES_ALL_CASES // max(1, len(timed)), _FEWEST_CASES)
    views: dict[str, Figure] = {}
    tried: list[Series] = []
    drawn_points = read = 0
    for series in timed:
        trial = _typical(series)
        nodes = _shown_nodes(analysis, series, trial)
        read += sum(map(_samples_size, nodes or [trial]))
        is_full = len(views) >= most or drawn_points > _MOST_POINTS_IN_ALL
        if len(views) >= _DETAILED_CASES and (is_full or read > _MOST_BYTES_READ):
            break
        tried.append(series)
        detail = detailed if len(views) < _DETAILED_CASES else _COARSE
        if figure := _figure(series, trial, nodes, detail):
            views[f"{analysis.name(series)}, repetition {trial.record['repetition']}"] = figure
            drawn_points += sum(len(row["t"]) for row in figure["data"]["values"])
    note = _note(timed, tried, len(views))
    return Section("Over time", [Chart("A typical trial", views, note, hint=_HINT)])


def _note(timed: list[Series], tried: list[Series], drawn: int) -> str:
    notes = [_NOTE]
    if any(series.load for series in tried):
        notes.append("Under load, it is the window of the trial nearest the median latency.")
    if any(series.nodes > 1 for series in tried):
        notes.append("A job has a line for each node, with its parts' power summed.")
    if drawn > _DETAILED_CASES:
        notes.append(
            f"After the first {_DETAILED_CASES} cases, lines are coarser but keep their peaks."
        )
    if unsampled := len(tried) - drawn:
        notes.append(f"Not drawn, for lack of samples in that trial: {count(unsampled, 'case')}.")
    if left_out := len(timed) - len(tried):
        notes.append(
            f"The page has no room for {left_out:,} of the {len(timed):,} cases. Their readings "
            f"are in each trial's {layout.SAMPLES}, which rigbench.load(RUN).samples() reads."
        )
    return " ".join(notes)


def _typical(series: Series) -> StoredTrial:
    key = Key(series.judged.latency)
    key = key if series.load and key in series.summaries else WALL
    median = series.summaries[key].median
    return min(series.counted, key=lambda t: abs((t.record["metrics"].get(key.name) or 0) - median))


def _samples_size(trial: StoredTrial) -> int:
    with contextlib.suppress(OSError):
        return (trial.folder / layout.SAMPLES).stat().st_size
    return 0


def _shown_nodes(analysis: Analysis, series: Series, job: StoredTrial) -> list[StoredTrial]:
    """Those that a finding names as slow or hungry are never left out."""
    if len(job.nodes) <= _MOST_NODES:
        return job.nodes
    odd = {one.node.name for one in analysis.odd_nodes if one.node.job is series}
    return sorted(job.nodes, key=lambda node: node.record["host"] not in odd)[:_MOST_NODES]


def _figure(
    series: Series, trial: StoredTrial, nodes: list[StoredTrial], detail: Detail
) -> Figure | None:
    span = "load window" if series.load else "whole process"
    notes = [f"The {span} of a typical trial, repetition {trial.record['repetition']}."]
    if nodes:
        lines, more = _job_lines(trial, nodes)
        notes += more
    else:
        lines = traces.of_trial(trial)
    if not lines:
        return None
    title = f"{series.label} on {series.host.label}"
    return timeline_figure.figure(title, notes, trial.record, lines, detail)


def _job_lines(job: StoredTrial, nodes: list[StoredTrial]) -> tuple[list[traces.Trace], list[str]]:
    """With notes on what the power covers, and on the nodes that have no line."""
    names = [node.record["host"] for node in nodes]
    parts = [" + ".join(map(part_label, node.record["energy_parts"])) for node in nodes]
    if is_mixed := len(set(parts)) > 1:
        names = [f"{name} ({covered or 'no power'})" for name, covered in zip(names, parts)]
    lines = traces.of_nodes(nodes, names)
    notes = []
    if powered := sum(line.panel is traces.POWER for line in lines):
        notes.append(f"Power: {'the parts in the legend' if is_mixed else parts[0]}.")
        if powered < len(nodes):
            notes.append(f"It is missing for {count(len(nodes) - powered, 'node')}.")
    if left_out := len(job.nodes) - len({line.name for line in lines}):
        place = f"{layout.NODES}/RANK/{layout.SAMPLES}"
        notes.append(f"Not drawn: {left_out:,} of {len(job.nodes):,} nodes; see {place}.")
    return lines, notes
