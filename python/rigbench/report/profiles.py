"""The hottest functions and the call graph of each profiled case."""

from __future__ import annotations

from collections.abc import Iterable

from rigbench.analysis.analysis import Analysis
from rigbench.model.records import Profile
from rigbench.report import plotly_pieces as plots
from rigbench.report.document import Chart, Column, Figure, Section, Table
from rigbench.report.numbers import Scale

_HOTTEST = 12
_NODES = 28
_LEAST_SHARE = 0.03  # Of the whole time, for a function or a second caller to be drawn.
_NOTE = (
    "From an extra run under cProfile, which slows Python code and enters no statistic. "
    "The full profile is profile.pstats in that trial's folder."
)
_GRAPH = (
    "The functions with the most time in them and in what they call. Each hangs from its "
    "main caller; dotted lines are other calls between them."
)


def profiles_section(analysis: Analysis) -> Section:
    profiles = {
        analysis.name(series): profile
        for series in analysis.series
        for trial in series.trials
        if not trial.superseded and (profile := trial.record["profile"])["functions"]
    }
    shown = list(profiles.items())[: plots.MOST_VIEWS]
    chart = Chart("Call graph", {name: _call_graph(profile) for name, profile in shown}, _GRAPH)
    tables = [_hottest(name, profile, at > 0) for at, (name, profile) in enumerate(shown)]
    return Section("Profiles", [_NOTE, chart, *tables] if shown else [])


def _hottest(name: str, profile: Profile, folded: bool) -> Table:
    rows = sorted(profile["functions"], key=lambda function: -function["own_s"])[:_HOTTEST]
    scale = Scale.fitting("s", [rows[0]["own_s"]])
    columns = [
        Column("Function", [row["name"] for row in rows]),
        Column("Where", [row["location"] for row in rows]),
        Column("Calls", [f"{row['calls']:,}" for row in rows], True),
        Column(scale.heading("Own time"), [scale.plain(row["own_s"], 3) for row in rows], True),
        Column(scale.heading("With callees"), [scale.plain(r["total_s"], 3) for r in rows], True),
    ]
    return Table(f"Hottest functions of {name}", columns, folded=folded)


def _outline(profile: Profile) -> tuple[dict[int, int], dict[int, int], list[tuple[int, int]]]:
    """Each drawn function's depth, in drawing order; its main caller; and its other callers."""
    functions = profile["functions"]
    least_s = _LEAST_SHARE * max(function["total_s"] for function in functions)
    ranked = sorted(range(len(functions)), key=lambda at: -functions[at]["total_s"])
    nodes = [ranked[0], *(at for at in ranked[1:_NODES] if functions[at]["total_s"] >= least_s)]
    calls = sorted(profile["calls"], key=lambda call: -call["total_s"])
    parents: dict[int, int] = {}
    others = []
    for call in calls:
        caller, callee = call["caller"], call["callee"]
        if caller not in nodes or callee not in nodes or caller == callee:
            continue
        ancestor = caller
        while ancestor != callee and ancestor in parents:
            ancestor = parents[ancestor]
        if callee not in parents and ancestor != callee:
            parents[callee] = caller
        elif call["total_s"] >= least_s:
            others.append((callee, caller))

    depths: dict[int, int] = {}

    def visit(parent: int | None, depth: int) -> None:
        for node in nodes:
            if parents.get(node) == parent:
                depths[node] = depth
                visit(node, depth + 1)

    visit(None, 0)
    return depths, parents, others


def _call_graph(profile: Profile) -> Figure:
    depths, parents, others = _outline(profile)
    places = {node: (depth, row) for row, (node, depth) in enumerate(depths.items())}
    functions = [profile["functions"][node] for node in depths]
    scale = Scale.fitting("s", [max(function["total_s"] for function in functions)])

    def lines(calls: Iterable[tuple[int, int]], *, main: bool) -> Figure:
        """A main call is an elbow. Another is bowed to the left, clear of the names."""
        x, y = [], []
        for callee, caller in calls:
            (x0, y0), (x1, y1) = places[caller], places[callee]
            x += [x0, x0 if main else min(x0, x1) - 0.7, x1, None]
            y += [y0, y1 if main else (y0 + y1) / 2, y1, None]
        style = {} if main else {"dash": "dot", "shape": "spline"}
        line = {"color": plots.MUTED, "width": 1, **style}
        return {"x": x, "y": y, "mode": "lines", "line": line, "hoverinfo": "skip"}

    nodes = {
        "x": list(depths.values()),
        "y": list(range(len(depths))),
        "text": [f" {plots.text(f['name'] + '  ' + f['location'])}" for f in functions],
        "textposition": "middle right",
        "mode": "markers+text",
        "marker": {"color": plots.INK, "size": 6},
        "hoverinfo": "skip",
    }
    tree = [lines(parents.items(), main=True), lines(others, main=False), nodes]
    own = {row: function["own_s"] for row, function in enumerate(functions)}
    called = {row: max(0, function["total_s"] - own[row]) for row, function in enumerate(functions)}
    bars = plots.bars("In itself", own, scale, 1), plots.bars("In what it calls", called, scale, 0)
    width = max(30, 2.4 * max(depths.values()))
    return plots.figure(
        [trace | {"showlegend": False} for trace in tree] + [bar | {"xaxis": "x2"} for bar in bars],
        110 + 22 * len(depths),
        barmode="stack",
        shapes=plots.stripes(len(depths)),
        legend={"traceorder": "normal", "x": 0.7},
        xaxis={"domain": [0, 0.68], "range": [-1, width], "visible": False},
        xaxis2=plots.axis(scale.heading("Time"), domain=[0.7, 1]),
        yaxis={"range": [len(depths) - 0.5, -0.5], "visible": False},
    )
