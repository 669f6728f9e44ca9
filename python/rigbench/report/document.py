"""A report before it has a format. All text here is plain: each renderer escapes it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rigbench.analysis.series import Series

Figure = dict[str, Any]  # A Vega-Lite spec, or a piece of one: see charts/plots.py.

ABSENT = "–"
MOST_ROWS = 1_000
_MOST_ITEMS = 30
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Link(NamedTuple):
    """To a section, table or chart by its title, or to a code block by its caption.

    Only the page has links, and it leaves out one that would lead nowhere.
    """

    text: str
    title: str
    view: str = ""  # Of a chart: the view of this name, or the first that starts with these words.
    cells: tuple[str, ...] = ()  # Of a table, or a section's: only rows with all of these cells.


class Finding(NamedTuple):
    """A claim in plain words, and the statistics behind it, which a page shows in small type."""

    claim: str
    evidence: str
    links: Sequence[Link] = ()
    names: Collection[Series] = ()  # However large the run, the page shows these.

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}".strip()


class Bullets(NamedTuple):
    items: Sequence[str | Finding]
    most: int = _MOST_ITEMS
    rest_in: str = ""  # The page that has them all, if there is one.

    @property
    def first(self) -> Sequence[str | Finding]:
        return self.items if len(self.items) <= self.most + 1 else self.items[: self.most]

    @property
    def rest(self) -> Sequence[str | Finding]:
        """The page has these folded. Other formats only count them."""
        return self.items[len(self.first) :]

    @property
    def shown(self) -> Sequence[str | Finding]:
        where = f", in {self.rest_in}" if self.rest_in else ""
        return [*self.first, f"And {len(self.rest):,} more{where}."] if self.rest else self.items


class CodeBlock(NamedTuple):
    text: str
    caption: str = ""
    folded: bool = False


class Column(NamedTuple):
    title: str
    cells: list[str]
    numeric: bool = False
    names_row: bool = False  # Repeated where a terminal has to split the table.


def columns_of(rows: Sequence[Mapping[str, str]], texts: Collection[str]) -> list[Column]:
    """From rows that give a cell for each title. All but the columns in `texts` hold numbers."""
    titles = rows[0] if rows else ()
    return [Column(title, [row[title] for row in rows], title not in texts) for title in titles]


@dataclass
class Table:
    title: str
    columns: list[Column]
    note: str = ""
    left_out: int = 0  # Rows beyond those in `columns`.
    folded: bool = False
    rest_in: str = "summary.json"  # Where the rows that are left out can be found.
    links: Sequence[Link] = ()  # One for each row, if any.
    row_names: Sequence[str] = ()  # Not shown. Links and filters take each as a cell of its row.

    def __post_init__(self) -> None:
        self.columns = [c for c in self.columns if any(x not in ("", ABSENT) for x in c.cells)]
        if all(column.names_row for column in self.columns):
            self.columns = []

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns)))

    @property
    def footnote(self) -> str:
        rows = "row is" if self.left_out == 1 else "rows are"
        more = f" {self.left_out:,} more {rows} in {self.rest_in}." if self.left_out else ""
        return (self.note + more).strip()


class Chart(NamedTuple):
    """One of its views is shown at a time; only the HTML page has charts."""

    title: str
    views: dict[str, Figure]
    note: str = ""
    tables: Mapping[str, Table] = {}  # By view. Formats without charts show them all.
    # Followed by a click on a mark. Its `cells` name the columns of the mark's data that hold them.
    link: Link | None = None
    commands: Mapping[str, str] = {}  # By view: the command that draws it into a file.
    # By view. A finding's link chooses the view that has the series which the finding names.
    series: Mapping[str, Collection[Series]] = {}
    hint: str = ""  # What the pointer can do. It is not printed.


Block = str | Bullets | CodeBlock | Table | Chart  # Text alone is a paragraph.


@dataclass
class Section:
    title: str
    blocks: list[Block]
    tone: str = ""  # "findings", "warning" or "note".

    def __post_init__(self) -> None:
        self.blocks = [block for block in self.blocks if not _empty(block)]

    @property
    def tables(self) -> list[Table]:
        return [table for block in self.blocks for table in tables_of(block)]


@dataclass
class Document:
    title: str
    subtitle: str
    sections: list[Section]

    def __post_init__(self) -> None:
        self.sections = [section for section in self.sections if section.blocks]

    @property
    def tables(self) -> list[Table]:
        return [table for section in self.sections for table in section.tables]


def tables_of(block: Block) -> list[Table]:
    if isinstance(block, Chart):
        return [table for table in block.tables.values() if table.columns]
    return [block] if isinstance(block, Table) else []


def _empty(block: Block) -> bool:
    if isinstance(block, Table):
        return not block.columns
    if isinstance(block, Chart):
        return not block.views
    if isinstance(block, CodeBlock):
        return not block.text and not block.caption
    return not (block.items if isinstance(block, Bullets) else block)


def printable(text: str) -> str:
    """Without what a terminal would take as a command, or XML would refuse."""
    return _UNPRINTABLE.sub("", _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str) -> str:
    return text if text.isprintable() else " ".join(printable(text).split())
