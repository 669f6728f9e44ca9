"""The section on servers under load."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.report import serving_tables
from rigbench.report.charts import serving_charts
from rigbench.report.document import Block, Section


def section(analysis: Analysis) -> Section:
    found = analysis.curves
    blocks: list[Block] = [
        serving_charts.latency_chart(analysis, found),
        serving_charts.energy_chart(analysis, found),
        *serving_tables.by_load(found, len(analysis.hosts)),
        serving_tables.percentiles(analysis),
        serving_tables.energy_by_part(analysis),
        serving_tables.start_up(analysis.measured),
        serving_tables.requests_table(analysis),
    ]
    return Section("Serving", blocks)
