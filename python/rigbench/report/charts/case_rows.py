"""What the charts with a row for each case have in common."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.series import Series
from rigbench.report.charts import plots
from rigbench.report.charts.chart_text import source
from rigbench.store.values import Key

IN_A_VIEW = 40
MOST = IN_A_VIEW * plots.MOST_VIEWS

Row = tuple[Series, Key]


def labels(analysis: Analysis, rows: list[Row]) -> list[str]:
    """Where energies cover different parts, each row says which."""
    mixed = len({one.covers(key) for one, key in rows}) > 1
    return [analysis.name(one) + (f" ({one.covers(key)})" if mixed else "") for one, key in rows]


def subtitle(rows: list[Row], of: int) -> str:
    text = source(one for one, _ in rows)
    text += f" {len(rows)} of {of:,} rows." if len(rows) < of else ""
    covers, *others = {one.covers(key) for one, key in rows}
    return f"{text} The energy is that of the {covers}." if covers and not others else text


def left_out(rows: int, file: str) -> str:
    if rows <= MOST:
        return ""
    return f" The views stop at {MOST} of {rows:,} rows; the others are in {file}."
