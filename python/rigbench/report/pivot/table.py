"""A metric by two dimensions: as a table for people, and as CSV for programs."""

from __future__ import annotations

import csv
import io
from collections import Counter

from rigbench.analysis.pivot import Place
from rigbench.analysis.series import Series
from rigbench.report.document import ABSENT, Column, Table
from rigbench.report.pivot.values import PivotValues, value_name
from rigbench.store.cells import text_cell

_CAVEAT_MARK = "*"
_MARK_TITLE = "scope"
_DETAILS = ("ci95_low", "ci95_high", "n", "caveats")


class _Grid:
    """Where scopes differ, a column's heading has the mark if it can; else each row has."""

    def __init__(self, values: PivotValues) -> None:
        pivot, across = values.pivot, values.pivot.across
        marks = {(across.text(one), values.mark(one)) for one in values.scopes}
        by_column = dict(marks) if len(dict(marks)) == len(marks) else {}
        self.columns = {text: by_column.get(text, "") for text in pivot.columns}
        self.names = [one.name for one in pivot.down] + ([] if by_column else [_MARK_TITLE])
        self.rows: dict[Place, dict[str, Series]] = {}
        for place, row in pivot.rows().items():
            for mark, own in ({"": row} if by_column else values.split(row)).items():
                labels = place if by_column else (*place, mark)
                self.rows[labels] = {across.text(one): one for one in own}


def table(values: PivotValues, title: str = "") -> Table:
    pivot, grid = values.pivot, _Grid(values)
    [(usual, _)] = Counter(one.n for one in values.summaries.values()).most_common(1)

    def cell(series: Series | None) -> str:
        if series is None or not (summary := values.summaries.get(series)):
            return ABSENT
        text = values.scale.plus_minus(summary)
        text += _CAVEAT_MARK if values.cells[series].caveats else ""
        return text if summary.n == usual else f"{text} (n = {summary.n})"

    columns = [
        Column(name, [place[at] for place in grid.rows], names_row=True)
        for at, name in enumerate(grid.names)
    ]
    for text, mark in grid.columns.items():
        cells = [cell(row.get(text)) for row in grid.rows.values()]
        columns.append(Column(_marked(value_name(pivot.across, text), mark), cells, numeric=True))
    unit = f", in {values.scale.unit}," if values.scale.unit else ""
    own = f"{values.name}{unit} by {pivot.down[0].name} and {pivot.across.name}"
    shown = [text for column in columns if column.numeric for text in column.cells]
    means = values.means(usual, usual)
    means += "; ± is half the 95% interval" if any("±" in text for text in shown) else ""
    means += "; a range is the 95% interval" if any(" to " in text for text in shown) else ""
    sentences = [f"{own}." if title else "", *values.caption(), f"{means}."]
    sentences += [f"Where marked {_CAVEAT_MARK}, {values.caveats}." if values.caveats else ""]
    sentences += ["A dash is a missing value." if ABSENT in shown else ""]
    made = Table(title or own, [], " ".join(filter(None, sentences)))
    made.columns = columns  # A new table drops its empty columns, and here they are news.
    return made


def to_csv(values: PivotValues) -> str:
    """The means, then each column's interval, n and caveats, then what the numbers are."""
    grid = _Grid(values)
    about = {"metric": values.metric, "unit": values.unit}
    about |= {"span": values.common.span, "covers": values.common.covers}
    titles = [_marked(text, mark) for text, mark in grid.columns.items()]
    if not {*about, *grid.names}.isdisjoint(titles):
        titles = [f"{values.pivot.across.name}={title}" for title in titles]
    details = [f"{title} {name}" for title in titles for name in _DETAILS]
    lines: list[list[object]] = [[*grid.names, *titles, *details, *about]]
    for place, row in grid.rows.items():
        cells = [values.cells[row[text]] if text in row else None for text in grid.columns]
        first = next(iter(row.values()))
        # A negative number is no formula, and must stay a number.
        given = [one.value(first) for one in values.pivot.down]
        line: list[object] = list(place)
        line[: len(given)] = [v if type(v) in (int, float) else t for v, t in zip(given, place)]
        line += [cell.summary.mean if cell and cell.summary else None for cell in cells]
        for cell in cells:
            if cell and (one := cell.summary):
                line += [*(one.ci95 or (None, None)), one.n, "; ".join(cell.caveats)]
            else:
                line += [None] * len(_DETAILS)
        lines.append([*line, *about.values()])
    text = io.StringIO()
    csv.writer(text).writerows(map(text_cell, line) for line in lines)
    return text.getvalue()


def _marked(title: str, mark: str) -> str:
    return f"{title} ({mark})" if mark else title
