"""What a report says, and in which order."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.serving import of_fixed_work
from rigbench.report import (
    comparisons,
    failures,
    fleet,
    gpu_health,
    methods,
    nodes,
    problems,
    scaling,
    serving,
    sweeps,
    tables,
    versions,
    whole_machine,
)
from rigbench.report.charts import case_charts, parts_chart
from rigbench.report.document import Block, Bullets, Document, Section
from rigbench.report.findings import ranking
from rigbench.report.findings.conclusions import conclusions
from rigbench.report.findings.ranking import Rank, shown_and_rest
from rigbench.report.numbers import count, distinct
from rigbench.report.overview import overview
from rigbench.report.pivot import parameter_chart
from rigbench.report.profiles import profiles_section
from rigbench.report.timelines import timelines_section
from rigbench.store import layout
from rigbench.text import listed

_TERMINAL_ITEMS = 6
_TERMINAL_ROWS = 200
_TERMINAL_ROWS_A_HOST = 24
_SHOWN_WHOLE = 24  # Of so many series, no table or chart leaves one out.
_NAMED_FIRST = "In the charts and tables below, the cases that the findings name come first."
# In the terminal these have their own sections, or its tables say as much.
_TOLD_APART = (Rank.LOADS, Rank.BEST_SETTINGS, Rank.SCALING, Rank.MEANS)


def full_report(analysis: Analysis) -> Document:
    shown, rest = shown_and_rest(conclusions(analysis))
    named = [series for one in shown for series in one.finding.names]
    if is_reordered := bool(named) and len(analysis.series) > _SHOWN_WHOLE:
        analysis = analysis.with_first(named)
    results: list[Block] = [
        _NAMED_FIRST if is_reordered else "",
        case_charts.every_trial(analysis),
        parameter_chart.chart(analysis),
        tables.work_table(analysis),
        tables.time_table(analysis),
        tables.throughput_table(analysis),
        tables.stated_table(analysis, "The spec's metrics"),
        tables.resource_table(analysis),
        tables.phase_table(analysis),
        tables.other_table(analysis),
    ]
    energy: list[Block] = [
        parts_chart.energy_by_part(analysis),
        whole_machine.table(of_fixed_work(analysis.series), len(analysis.hosts)),
        tables.efficiency_table(analysis, by_node=True),
        tables.efficiency_table(analysis),
        tables.total_energy_table(analysis),
        tables.part_energy_table(analysis),
        tables.phase_energy_table(analysis),
    ]
    missing = problems.not_measured(analysis, net_energy=True)
    warnings = problems.host_outcomes(analysis) + problems.warnings(analysis)
    sections = [
        Section("Findings", ranking.blocks(shown, rest), "findings"),
        Section("GPU health", [Bullets(gpu_health.problems(analysis.series))], "warning"),
        Section("Warnings", [Bullets(warnings)], "warning"),
        versions.section(analysis),
        Section("Not measured", [Bullets(missing)], "note"),
        Section("Not run", [Bullets(problems.skipped(analysis))], "note"),
        fleet.section(analysis),
        failures.section(analysis),
        serving.section(analysis),
        Section("Results", results),
        Section("Energy", energy),
        nodes.section(analysis),
        comparisons.section(analysis, [test for one in shown for test in one.tests]),
        scaling.section(analysis),
        sweeps.section(analysis),
        timelines_section(analysis),
        profiles_section(analysis),
        methods.hosts_section(analysis),
        methods.methods_section(analysis),
    ]
    return _document(analysis, sections)


def short_report(analysis: Analysis) -> Document:
    """For the terminal, where the last lines stay visible, so the conclusions come last."""
    by_host = grouped(analysis.attempted, lambda series: series.host)
    found = conclusions(analysis)
    told = (one for one in found if one.rank not in _TOLD_APART)
    rows = max(_TERMINAL_ROWS // max(1, len(by_host)), _TERMINAL_ROWS_A_HOST)
    hosts = (host for host in analysis.hosts if host in by_host)
    best = [one.finding for one in found if one.rank == Rank.BEST_SETTINGS]
    served = [one.finding.claim for one in found if one.rank == Rank.LOADS]
    sections = [
        *(Section(host.label, overview(by_host[host], rows)) for host in hosts),
        Section("Metrics", [tables.stated_table(analysis, short=True)]),
        nodes.section(analysis, _TERMINAL_ROWS_A_HOST),
        Section("Scaling", scaling.tables(analysis)),
        versions.section(analysis, short=True),
        Section("Not measured", [Bullets(problems.not_measured(analysis))]),
        Section("Not run", [Bullets(problems.skipped(analysis))]),
        Section("Warnings", [Bullets(problems.warnings(analysis), _TERMINAL_ITEMS)]),
        Section("GPU health", [Bullets(gpu_health.problems(analysis.series))]),
        failures.short_section(analysis),
        Section("Hosts", [Bullets(problems.host_outcomes(analysis))]),
        Section("Sweeps", [Bullets(best)]),
        Section("Under load", [Bullets(served, 2 * _TERMINAL_ITEMS)]),
        Section("Findings", ranking.blocks(*shown_and_rest(told), short=True)),
    ]
    return _document(analysis, sections)


def _document(analysis: Analysis, sections: list[Section]) -> Document:
    final = [t for run in analysis.runs for t in run.trials if t.is_final]
    counted = sum(trial.counted for trial in final)
    trials = count(len(final), "trial") + (f" ({counted:,} ok)" if counted < len(final) else "")
    cases = count(len({series.case["case"] for series in analysis.series}), "case")
    hosts = count(len({host.name for host in analysis.hosts if not host.is_job}), "host")
    starts = [methods.when(run.record["started"]) for run in analysis.runs]
    if len(starts) > 1:
        starts = [f"run {number} from {start}" for number, start in enumerate(starts, 1)]
    title = distinct(run.record["experiment"] for run in analysis.runs)
    subtitle = f"{trials} of {cases} on {hosts}, {listed(starts)}{versions.amended(analysis)}"
    if len(analysis.runs) == 1 and (labels := methods.labels(analysis.runs[0])):
        subtitle += f"; {labels}"
    for section in sections:
        section.blocks = [
            block._replace(rest_in=layout.REPORT_HTML) if isinstance(block, Bullets) else block
            for block in section.blocks
        ]
    return Document(title, subtitle, sections)
