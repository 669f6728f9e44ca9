"""The hottest functions and the call graph of each profiled case."""

from __future__ import annotations

from collections.abc import Iterable

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.series import Series
from rigbench.model.records import Profile
from rigbench.report.charts import plots
from rigbench.report.document import Chart, Column, Figure, Section, Table, one_line
from rigbench.report.numbers import Scale, count
from rigbench.store import layout

_MOST_PROFILES = 100
_HOTTEST = 12
_NODES = 28
_LEAST_SHARE = 0.03  # Of the whole time, for a function or a second caller to be drawn.
_ROW_HEIGHT = 22
_MARGIN, _INDENT, _DEEPEST = 14, 14, 110  # Pixels, which leave room for names on a phone.
_TREE_SHARE = 0.7  # Of the width. The bars have the rest.
_OWN, _CALLED = "In itself", "In what it calls"
_NOTE = (
    "From an extra run under cProfile, which slows Python code and enters no statistic. "
    f"The full profile is {layout.PROFILE} in that trial's folder."
)


def profiles_section(analysis: Analysis) -> Section:
    profiles = {
        series: profile
        for series in analysis.series
        for trial in series.trials
        if not trial.superseded and (profile := trial.record["profile"])["functions"]
    }
    shown = [(analysis.name(one), one, profiles[one]) for one in list(profiles)[:_MOST_PROFILES]]
    views = {name: _call_graph(series, profile) for name, series, profile in shown}
    tables = {name: _hottest(name, profile) for name, _, profile in shown}
    note = _NOTE
    if left_out := len(profiles) - len(shown):
        note += (
            f" The report has no room for {left_out:,} of the {len(profiles):,} profiles. "
            "They are in the folders of the trials that trials.csv marks as profiled."
        )
    return Section("Profiles", [note, Chart("Call graph", views, tables=tables)] if shown else [])


def _hottest(name: str, profile: Profile) -> Table:
    rows = sorted(profile["functions"], key=lambda function: -function["own_s"])[:_HOTTEST]
    scale = Scale.fitting("s", [rows[0]["own_s"]])
    columns = [
        Column("Function", [row["name"] for row in rows]),
        Column("Where", [row["location"] for row in rows]),
        Column("Calls", [f"{row['calls']:,}" for row in rows], True),
        Column(scale.heading("Own time"), [scale.plain(row["own_s"], 3) for row in rows], True),
        Column(scale.heading("With callees"), [scale.plain(r["total_s"], 3) for r in rows], True),
    ]
    note = (
        f"The {len(rows)} with the most time of their own. All functions are in {layout.PROFILE}."
    )
    is_cut = len(rows) < len(profile["functions"])
    return Table(f"Hottest functions of {name}", columns, note if is_cut else "")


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


def _call_graph(series: Series, profile: Profile) -> Figure:
    depths, parents, others = _outline(profile)
    indent = min(_INDENT, _DEEPEST // max(1, *depths.values()))
    places = {
        node: (_MARGIN + indent * depth, _ROW_HEIGHT * row + _ROW_HEIGHT // 2)
        for row, (node, depth) in enumerate(depths.items())
    }
    functions = [profile["functions"][node] for node in depths]
    scale = Scale.fitting("s", [max(function["total_s"] for function in functions)])
    own = [function["own_s"] for function in functions]
    total = [max(function["own_s"], function["total_s"]) for function in functions]
    names = [one_line(f"{function['name']}  {function['location']}") for function in functions]
    rows = {
        "x": [x for x, _ in places.values()],
        "y": [y for _, y in places.values()],
        "name": names,
        "own": plots.rounded(own, scale),
        "total": plots.rounded(total, scale),
        "calls": [function["calls"] for function in functions],
    }
    tip = (
        f"datum.name+': '+datum.own+' {scale.unit} in itself, '+datum.total+' {scale.unit} "
        "with what it calls; calls: '+datum.calls"
    )
    start = {"expr": f"{_TREE_SHARE} * width"}
    time = plots.axis("own", scale.heading("Time"), range=[start, {"expr": "width"}])
    time["axis"] = {"tickCount": 3, "titleAnchor": "end"}
    row = {"y": _pixels("y"), "tooltip": plots.TOOLTIP}
    stripe = {"type": "rule", "strokeWidth": _ROW_HEIGHT, "color": plots.SHADE}
    bar = {"type": "rule", "strokeWidth": 13}
    label = {"type": "text", "align": "left", "dx": 7, "fontSize": 12}
    label["limit"] = {"expr": f"{_TREE_SHARE} * (room - 40) - datum.x - 10"}
    legend = plots.colours("", [_OWN, _CALLED])
    del legend["field"]
    legend["legend"]["symbolStrokeWidth"] = 8
    layers: list[Figure] = [
        {
            "transform": [{"filter": f"datum.y % {2 * _ROW_HEIGHT} < {_ROW_HEIGHT}"}],
            "mark": stripe,
            "encoding": row,
        },
        _calls(parents.items(), places, is_main=True),
        _calls(others, places, is_main=False),
        {"mark": {"type": "circle", "color": plots.INK}, "encoding": {**row, "x": _pixels("x")}},
        {"mark": label, "encoding": {**row, "x": _pixels("x"), "text": {"field": "name"}}},
        *(
            {"mark": bar, "encoding": {**row, "x": time, "x2": end, "color": legend | {"datum": n}}}
            for n, end in ((_OWN, {"datum": 0}), (_CALLED, {"field": "total"}))
        ),
    ]
    subtitle = (
        f"Call graph of the whole process under cProfile: the {count(len(depths), 'function')} "
        "with the most time. Each hangs from its main caller, and dashed lines are other calls."
    )
    title = f"{series.label} on {series.host.label}"
    return {
        **plots.figure(title, subtitle, layers, _ROW_HEIGHT * len(depths)),
        "data": {"values": [rows]},
        "transform": [{"flatten": list(rows)}, {"calculate": tip, "as": "tip"}],
    }


def _pixels(field: str) -> Figure:
    return {"field": field, "type": "quantitative", "scale": None}


def _calls(
    calls: Iterable[tuple[int, int]], places: dict[int, tuple[int, int]], *, is_main: bool
) -> Figure:
    """A main call is an elbow. Another is bowed to the left, clear of the names."""
    columns: dict[str, list[int]] = {"x": [], "y": [], "call": []}
    for number, (callee, caller) in enumerate(calls):
        (x0, y0), (x1, y1) = places[caller], places[callee]
        columns["x"] += [x0, x0 if is_main else min(x0, x1) - _MARGIN + 2, x1]
        columns["y"] += [y0, y1 if is_main else (y0 + y1) // 2, y1]
        columns["call"] += [number] * 3
    style = {} if is_main else {"strokeDash": [2, 2], "interpolate": "catmull-rom"}
    line = {"type": "line", "color": plots.MUTED, "strokeWidth": 1, "order": False, **style}
    return plots.layer(line, {**columns}, x=_pixels("x"), y=_pixels("y"), detail={"field": "call"})
