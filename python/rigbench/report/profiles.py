"""The hottest functions and the call graph of each profiled case."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.model.records import Profile
from rigbench.report import plots
from rigbench.report.document import Block, Chart, Column, Figure, Paragraph, Section, Table
from rigbench.report.numbers import Scale

_HOTTEST = 12
_NODES = 28
_LEAST_SHARE = 0.03  # Of the whole time, for a function or a second caller to be drawn.
_NOTE = (
    "From an extra run under cProfile, which slows Python code and enters no statistic. "
    "The full profile is profile.pstats in that trial's folder."
)


def profiles_section(analysis: Analysis) -> Section:
    profiles = {
        analysis.name(series): profile
        for series in analysis.series
        for trial in series.trials
        if not trial.superseded and (profile := trial.record["profile"])["functions"]
    }
    shown = list(profiles.items())[: plots.MOST_VIEWS]
    if not shown:
        return Section("Profiles", [])
    note = (
        "The functions with the most time in them and in what they call. Each hangs from its "
        "main caller; dotted lines are other calls between them."
    )
    blocks: list[Block] = [
        Paragraph(_NOTE),
        Chart("Call graph", {name: _call_graph(profile) for name, profile in shown}, note),
    ]
    blocks += [_hottest(name, profile, at > 0) for at, (name, profile) in enumerate(shown)]
    return Section("Profiles", blocks)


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
    """Each drawn function's depth, in drawing order; its main caller; and the other calls."""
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
            others.append((caller, callee))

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
    rows = {node: row for row, node in enumerate(depths)}
    functions = [profile["functions"][node] for node in depths]
    longest = max(function["total_s"] for function in functions)
    scale = Scale.fitting("s", [longest])

    def lines(paths: list[list[tuple[float, float]]], **style: object) -> Figure:
        return {
            "x": [x for path in paths for x in (*(x for x, _ in path), None)],
            "y": [y for path in paths for y in (*(y for _, y in path), None)],
            "mode": "lines",
            "line": {"color": plots.MUTED, "width": 1, **style},
            "hoverinfo": "skip",
        }

    def elbow(caller: int, callee: int) -> list[tuple[float, float]]:
        start, end = (depths[caller], rows[caller]), (depths[callee], rows[callee])
        return [start, (start[0], end[1]), end]

    def arc(caller: int, callee: int) -> list[tuple[float, float]]:
        """Bowed to the left, clear of the names."""
        start, end = (depths[caller], rows[caller]), (depths[callee], rows[callee])
        return [start, (min(start[0], end[0]) - 0.7, (start[1] + end[1]) / 2), end]

    def bars(name: str, seconds: list[float], number: int) -> Figure:
        return {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": plots.rounded(seconds, scale),
            "y": list(rows.values()),
            "xaxis": "x2",
            "width": 0.6,
            "showlegend": True,
            "marker": {"color": plots.colour(number), "line": {"width": 0}},
            "hovertemplate": f"%{{x}} {scale.unit}<extra></extra>",
        }

    nodes = {
        "x": list(depths.values()),
        "y": list(rows.values()),
        "text": [f" {plots.text(f['name'] + '  ' + f['location'])}" for f in functions],
        "textposition": "middle right",
        "mode": "markers+text",
        "marker": {"color": plots.INK, "size": 6},
        "hoverinfo": "skip",
    }
    tree = [
        lines([elbow(caller, callee) for callee, caller in parents.items()]),
        lines([arc(*call) for call in others], dash="dot", shape="spline"),
        nodes,
    ]
    return plots.figure(
        [
            *({**trace, "showlegend": False} for trace in tree),
            bars("In itself", [f["own_s"] for f in functions], 1),
            bars("In what it calls", [max(0, f["total_s"] - f["own_s"]) for f in functions], 0),
        ],
        110 + 22 * len(rows),
        barmode="stack",
        shapes=plots.stripes(len(rows)),
        legend={"traceorder": "normal", "x": 0.7},
        xaxis={
            "domain": [0, 0.68],
            "range": [-1, max(30, 2.4 * max(depths.values()))],
            "visible": False,
        },
        xaxis2=plots.axis(scale.heading("Time"), domain=[0.7, 1]),
        yaxis={"range": [len(rows) - 0.5, -0.5], "visible": False},
    )
