"""Tables as LaTeX, for the booktabs package.

A table that is too long or too wide for a page is continued in further floats. longtable would
need another package, and does not work in two columns.
"""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rigbench.report.document import Column, Document, Table, one_line
from rigbench.report.formats.latex_text import escape

_PREAMBLE = r"% Needs \usepackage{booktabs}; with graphicx, a wide table shrinks to fit."
_MOST_LINES = 40  # Of a float, its caption's included.
_CAPTION_LETTERS = 60  # In one of its lines.
_MOST_LETTERS = 135  # Across a float, which then shrinks to about 60%.
_COLUMN_LETTERS = 75  # A wider float spans both columns of a two-column paper.
_WRAPPED_LETTERS = 48  # A column of longer texts wraps.
_LINE_LETTERS = 32  # In a line of such a column, even of the widest letters.
_LONGEST_CELL = 600
_LONG_WORD = re.compile(r"\S{16}(?=\S{4})")
_MOST_WAITING = 12  # LaTeX fails once too many floats wait for a page.


def render(document: Document) -> str:
    """A table with no title of its own takes its section's."""
    tables = (
        table if table.title else replace(table, title=section.title)
        for section in document.sections
        for table in section.tables
    )
    return render_tables((f"{document.title} {table.title}", table) for table in tables)


def render_tables(tables: Iterable[tuple[str, Table]]) -> str:
    """Each comes with the words that its label is made of."""
    parts, labels = [_PREAMBLE], set[str]()
    for words, table in tables:
        caption = f"{table.title.removesuffix('.')}. {table.footnote}".strip()
        for number, columns in enumerate(_pieces(table.columns, len(caption))):
            if labels and not len(labels) % _MOST_WAITING:
                parts.append(r"\clearpage")
            label = _label(words, labels)
            labels.add(label)
            parts.append(
                _float(columns, f"{table.title} (continued)." if number else caption, label)
            )
    return "\n\n".join(parts) + "\n"


def _label(words: str, taken: set[str]) -> str:
    stem = "tab:" + "-".join(re.findall("[a-z0-9]+", words.lower()))
    if not words.isascii():  # Names that differ in other letters must not share a label.
        stem += "-" + hashlib.sha256(ascii(words).encode()).hexdigest()[:6]
    numbered = (f"{stem}-{number}" for number in range(2, len(taken) + 3))
    return next(label for label in (stem, *numbered) if label not in taken)


def _pieces(columns: list[Column], caption_letters: int) -> Iterator[list[Column]]:
    room = max(_MOST_LINES - caption_letters // _CAPTION_LETTERS, _MOST_LINES // 2)
    for group in _side_by_side(columns):
        start = lines = 0
        for at, row in enumerate(zip(*(column.cells for column in group))):
            longest = min(max(map(len, row)), _LONGEST_CELL)
            height = math.ceil(longest / _LINE_LETTERS) if longest > _WRAPPED_LETTERS else 1
            if lines + height > room:
                yield [column._replace(cells=column.cells[start:at]) for column in group]
                start, lines = at, 0
            lines += height
        yield [column._replace(cells=column.cells[start:]) for column in group]


def _side_by_side(columns: list[Column]) -> Iterator[list[Column]]:
    """Groups that fit across a page, each with the columns that name the rows."""
    first_number = next((at for at, column in enumerate(columns) if column.numeric), 0)
    names = [column for column in columns if column.names_row] or columns[: first_number or 1]
    group: list[Column] = []
    for column in columns:
        is_full = sum(map(_letters, [*group, column])) > _MOST_LETTERS
        if is_full and column not in names and any(one not in names for one in group):
            yield group
            group = [one for one in names if one in group]
        group.append(column)
    yield group


def _longest(column: Column) -> int:
    return max(map(len, [column.title, *column.cells]))


def _letters(column: Column) -> int:
    return min(_longest(column), _WRAPPED_LETTERS) + 2


def _alignment(column: Column) -> str:
    if _longest(column) > _WRAPPED_LETTERS:
        return f"p{{{_WRAPPED_LETTERS // 2}em}}"
    return "r" if column.numeric else "l"


def _cell(text: str) -> str:
    if len(text) <= _WRAPPED_LETTERS:
        return escape(text)
    text = text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"
    # A long word, such as a path, may break too.
    pieces = _LONG_WORD.sub("\\g<0>\n", one_line(text)).split("\n")
    return r"\hfil\allowbreak\hfilneg{}".join(map(escape, pieces))


def _float(columns: list[Column], caption: str, label: str) -> str:
    head, *body = (
        "    " + " & ".join(map(_cell, row)) + r" \\"
        for row in zip(*([column.title, *column.cells] for column in columns))
    )
    environment = "table*" if sum(map(_letters, columns)) > _COLUMN_LETTERS else "table"
    lines = [
        rf"\begin{{{environment}}}[htbp]",
        r"  \centering\small",
        rf"  \caption{{{escape(caption)}}}",
        rf"  \label{{{label}}}",
        r"  \smallskip",
        r"  \providecommand{\resizebox}[3]{#3}% Without graphicx.",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{''.join(map(_alignment, columns))}}}",
        r"    \toprule",
        head,
        r"    \midrule",
        *body,
        r"    \bottomrule",
        r"  \end{tabular}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines)
