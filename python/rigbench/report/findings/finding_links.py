"""Links from a finding to the rows and charts that several kinds of findings share."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.series import Series
from rigbench.report.charts import case_charts
from rigbench.report.document import Link
from rigbench.store.values import Key


def row(analysis: Analysis, table: str, series: Series) -> Link:
    """In a table whose rows begin with their case and host."""
    return Link("Table", table, cells=(series.label, *host_cell(analysis, series)))


def host_cell(analysis: Analysis, series: Series) -> tuple[str, ...]:
    """A table names hosts only where there are several."""
    return (series.host.label,) if len(analysis.hosts) > 1 else ()


def trials(series: Series, key: Key) -> Link:
    return Link("Chart", "Every trial", case_charts.view_name(series, key))
