"""Scaling over GPUs, processes or nodes."""

from __future__ import annotations

from collections.abc import Callable

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.loads import same_load
from rigbench.analysis.nodes import several_report_a_rate
from rigbench.analysis.quantities import ENERGY, RATES, WALL, is_of_machine, node_key
from rigbench.analysis.scaling import WORKER_PARAMS, Scaling, Step
from rigbench.model.nodes import PARTIAL_COUNT
from rigbench.report import numbers, versions
from rigbench.report.charts import scaling_chart
from rigbench.report.comparisons import load_caveat, shared_label, span_label
from rigbench.report.document import ABSENT, MOST_ROWS, Block, Column, Finding, Link, Section, Table
from rigbench.report.rows import PLUS_MINUS, CaseRows
from rigbench.store.values import Key

_NOUNS = {"gpus": "GPUs", "processes": "processes"}
_TITLES = {False: "Speed-up and efficiency", True: "Speed-up and energy over nodes"}
_OWN_MEMBERS = " A job's base is the mean of the smallest case on its own members."


def findings(analysis: Analysis) -> list[Finding]:
    found = []
    has_both_kinds = len({one.over_nodes for one in analysis.scalings}) > 1
    for scaling in analysis.scalings:
        largest = [step for step in scaling.steps if step.workers == scaling.steps[-1].workers]
        first, last = scaling.steps[0], min(largest, key=lambda step: step.efficiency)
        interval = f" (95% interval {numbers.ratio_interval(last.ci95)})" if last.ci95 else ""
        name = _name(analysis, scaling)
        name = analysis.on_host(name, last.series) if scaling.over_nodes else name
        claim = (
            f"{name} runs {numbers.ratio(last.speedup, last.ci95)}× as fast with "
            f"{last.workers} {_noun(scaling)} as with {first.workers}{interval}: "
            f"{last.efficiency:.0%} efficiency, by {_basis(scaling)}."
            + (_of_job(last, largest) + _job_caveats([last]) if scaling.over_nodes else "")
            + load_caveat([first.series, last.series])
            + versions.caveat(step.series for step in scaling.steps)
        )
        cells = (_name(analysis, scaling),)
        title = _TITLES[scaling.over_nodes]
        to = [Link("Table", title, cells=cells), Link("Chart", "Speed-up", title * has_both_kinds)]
        found.append(Finding(claim, "", to, [last.series, first.series]))
    return found


def _of_job(step: Step, largest: list[Step]) -> str:
    text = ""
    if step.energy_key and (energy := step.series.summaries.get(step.energy_key)):
        what = step.series.metric(step.energy_key)
        total = f"{numbers.amount(energy.mean, what)} ({step.series.covers(step.energy_key)})"
        span = numbers.span_text(step.energy_key.phase)
        text = f" The nodes' {what.label.removeprefix('node ')} in {span} is {total}"
        text += f", {numbers.ratio(step.energy.ratio)}× as much." if step.energy else "."
    if len(largest) > 1:
        best = max(largest, key=lambda one: one.efficiency)
        text += (
            f" That is the least efficient of {len(largest)} such jobs; {best.series.host.label} "
            f"reaches {best.efficiency:.0%}."
        )
    return text


def _job_caveats(steps: list[Step]) -> str:
    def those(chosen: Callable[[Step], object]) -> str:
        return numbers.distinct((s.series.host.label for s in steps if s.bases and chosen(s)), 3)

    text = ""
    if hosts := those(lambda step: not step.same_hardware):
        text += f" The nodes of {hosts} differ in hardware, and the slowest may set the pace."
    if hosts := those(lambda step: step.series.has_energy and not step.energy):
        text += f" The energy of {hosts} has no ratio, since its base's does not cover the same."
    if hosts := those(lambda step: _has_partial_count(step) and not step.key.reported):
        text += f" Not every node of {hosts} reported a count, so the figures hold only if the "
        text += "others' covers the whole job."
    rated = [step for step in steps if step.key.reported and step.key.name in RATES]
    if any(several_report_a_rate(step.series) for step in rated):
        text += (
            " That rate is the first node's, and the figures hold only if it covers the whole job."
        )
    if any(step.energy and step.energy_key == _total_energy(step) for step in rated):
        text += " The energy ratio is of totals, so it compares like with like only for equal work."
    return text


def _has_partial_count(step: Step) -> bool:
    return any(PARTIAL_COUNT in trial.record["flags"] for trial in step.series.counted)


def _total_energy(step: Step) -> Key | None:
    if not step.energy_key:
        return None
    total = Key(ENERGY.name, step.energy_key.phase)
    return node_key(total) if is_of_machine(step.energy_key) else total


def tables(analysis: Analysis, *, titled: bool = False) -> list[Block]:
    kinds = grouped(analysis.scalings, lambda scaling: scaling.over_nodes)
    is_titled = titled or len(kinds) > 1
    return [_table(analysis, own, _TITLES[kind] * is_titled) for kind, own in kinds.items()]


def _table(analysis: Analysis, scalings: list[Scaling], title: str) -> Table:
    every = [(scaling, step) for scaling in scalings for step in scaling.steps]
    shown = every[:MOST_ROWS]
    steps = [step for _, step in shown]
    rows = CaseRows.whole(step.series for step in steps)
    used = {scaling.param for scaling in scalings}
    counts = [rows.param(name) for name in WORKER_PARAMS if name in used]
    note = f"Efficiency is the speed-up over the ideal one, by {_bases(scalings)}."
    energy = []
    if scalings[0].over_nodes:
        hosts = [one.host.label for one in rows.series if len(analysis.hosts) > 1]
        counts = [Column("Nodes", [str(s.workers) for s in steps], True), Column("Host", hosts)]
        ratios = [numbers.ratio(step.energy.ratio) if step.energy else ABSENT for step in steps]
        energy = [
            *rows.by_heading(totals := list(map(_total_energy, steps))),
            *rows.by_heading(
                [s.energy_key if s.energy_key != total else None for s, total in zip(steps, totals)]
            ),
            Column("Energy ratio", ratios, True),
        ]
        note += _OWN_MEMBERS if any(one.host.is_job for one in rows.series) else ""
        if phases := [s.energy_key.phase for s in steps if s.energy_key and s.series.has_energy]:
            span = numbers.span_text(*phases) if len(set(phases)) == 1 else "the work"
            note += f" Energy is that of all nodes together, in {span}."
        note += _job_caveats(steps)
    spans = ["" if step.key.reported else span_label(step.series, step.key.phase) for step in steps]
    # The whole process is shown too, unless it is what was judged.
    whole = [None if step.key == WALL or step.series.load else WALL for step in steps]
    columns = [
        Column("Case", [_name(analysis, scaling) for scaling, _ in shown], names_row=True),
        *(column._replace(names_row=True) for column in counts),
        Column("Span", spans if len(set(spans)) > 1 else []),
        *rows.by_heading([step.key for step in steps]),
        Column("Speed-up", [numbers.ratio(step.speedup) for step in steps], True),
        Column("Efficiency", [f"{step.efficiency:.0%}" for step in steps], True),
        Column("95% interval", [_efficiency_interval(step) for step in steps], True),
        *energy,
        rows.of_keys(whole, "Whole process"),
    ]
    mixed = (versions.caveat(step.series for step in one.steps) for one in scalings)
    note += f" {PLUS_MINUS}{''.join(dict.fromkeys(mixed))}"
    return Table(title, columns, note, len(every) - len(shown))


def section(analysis: Analysis) -> Section:
    lines = [
        scaling_chart.Line(one, _name(analysis, one), _noun(one), _basis(one))
        for one in analysis.scalings
    ]
    chart = scaling_chart.chart(lines, _TITLES)
    return Section("Scaling", [chart, *tables(analysis, titled=True)])


def _name(analysis: Analysis, scaling: Scaling) -> str:
    members = [step.series for step in scaling.steps]
    name = shared_label(members) or members[0].case["workload"]
    return name if scaling.over_nodes else analysis.on_host(name, members[0])


def _noun(scaling: Scaling) -> str:
    return "nodes" if scaling.over_nodes else _NOUNS[scaling.param]


def _bases(scalings: list[Scaling]) -> str:
    return numbers.distinct(map(_basis, scalings), 3)


def _basis(scaling: Scaling) -> str:
    first = scaling.steps[0]
    label = first.series.metric(first.key).label
    if first.key.reported:
        return f"the reported {label}"
    if first.series.load:
        grows = not same_load(step.series for step in scaling.steps)
        return f"the {label} under {'a load that grows with them' if grows else 'the same load'}"
    return f"the {label} of {numbers.span_text(*(step.key.phase for step in scaling.steps))}"


def _efficiency_interval(step: Step) -> str:
    return " to ".join(f"{end / step.ideal:.0%}" for end in step.ci95) if step.ci95 else ABSENT
