"""Gives the parts of a page their anchors, and finds the part that a link means."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from rigbench.report.document import Chart, CodeBlock, Document, Link, Section, Table, tables_of

if TYPE_CHECKING:
    from rigbench.analysis.series import Series

Part = Section | Table | Chart | CodeBlock

_LONGEST_ANCHOR = 60


class Target(NamedTuple):
    anchor: str
    view: int | None = None
    cells: tuple[str, ...] = ()


class Anchors:
    def __init__(self, document: Document) -> None:
        blocks = [part for section in document.sections for part in _parts(section)]
        self._anchors: dict[int, str] = {}
        used: Counter[str] = Counter()
        for part in (*document.sections, *blocks):
            name = re.sub(r"\W+", "-", _title(part).lower())[:_LONGEST_ANCHOR].strip("-") or "part"
            used[name] += 1
            self._anchors[id(part)] = name if used[name] == 1 else f"{name}--{used[name]}"
        self._by_title: dict[str, list[Part]] = defaultdict(list)
        for part in (*blocks, *document.sections):
            self._by_title[_title(part)].append(part)
        self._rows_by_cell: dict[int, dict[str, set[int]]] = {}

    def of(self, part: Part) -> str:
        return self._anchors[id(part)]

    def target(self, link: Link, names: Collection[Series] = ()) -> Target | None:
        """The first part of that title which has the view or the rows that the link asks for."""
        for part in self._by_title.get(link.title, ()):
            inner = list(_parts(part)) if isinstance(part, Section) else [part]
            if link.view or (isinstance(part, Chart) and not link.cells):
                for chart in (one for one in inner if isinstance(one, Chart)):
                    if (view := _view(chart, link.view, names)) is not None:
                        return Target(self.of(chart), view)
            elif not link.cells or any(self._has_row(one, link.cells) for one in inner):
                return Target(self.of(part), cells=link.cells)
        return None

    def target_of_marks(self, chart: Chart) -> Target | None:
        """Its `cells` are the names of columns in the chart's data."""
        for part in self._by_title.get(chart.link.title, ()) if chart.link else ():
            if chart.link and isinstance(part, Section | Table):
                return Target(self.of(part), cells=chart.link.cells)
        return None

    def _has_row(self, part: Part, cells: tuple[str, ...]) -> bool:
        if not isinstance(part, Table):
            return False
        if id(part) not in self._rows_by_cell:
            index = self._rows_by_cell[id(part)] = defaultdict(set)
            for column in (part.row_names, *(column.cells for column in part.columns)):
                for row, cell in enumerate(column):
                    index[cell].add(row)
        return bool(set.intersection(*(self._rows_by_cell[id(part)][cell] for cell in cells)))


def _parts(section: Section) -> Iterator[Part]:
    for block in section.blocks:
        if isinstance(block, Chart | CodeBlock):
            yield block
        yield from tables_of(block)


def _title(part: Part) -> str:
    return part.caption if isinstance(part, CodeBlock) else part.title


def _view(chart: Chart, wanted: str, names: Collection[Series]) -> int | None:
    """Of the views whose name starts with `wanted`, the one that has the first of `names`.

    Words are matched whole, so that a link to gpu1 never shows gpu10.
    """
    start = re.compile(re.escape(wanted) + (r"(?![\w-]|\.\w)" if wanted[-1:].isalnum() else ""))

    def fit(view: str) -> tuple[list[bool], bool]:
        shown = set(chart.series.get(view, ()))
        return [one in shown for one in names], view == wanted

    best = max(filter(start.match, chart.views), key=fit, default=None)
    return None if best is None else list(chart.views).index(best)
