"""A document as one HTML file that needs no network."""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Collection
from functools import cache, partial
from itertools import repeat
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from rigbench._version import __version__
from rigbench.analysis.series import Series
from rigbench.report.charts import vega
from rigbench.report.document import ABSENT, Chart, Document, Figure, Link, Table, printable
from rigbench.report.formats.links import Anchors
from rigbench.report.numbers import UNIT_SIZES

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("order.js", "tables.js", "charts.js", "navigation.js", "print.js", "page.js")
_DEFLATE_LEVEL = 5
_MOST_FOLDED_ITEMS = 2_000


def render(document: Document) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Value by value, or an escape sequence that one leaves open would swallow the markup after it.
    environment.finalize = lambda value: printable(value) if type(value) is str else value
    anchors = Anchors(document)
    environment.filters["link"] = partial(_link, anchors)
    charts = any(isinstance(b, Chart) for section in document.sections for b in section.blocks)
    looks = {"page": vega.config(vega.CSS_VARIABLES), "file": vega.config()}
    return environment.from_string(_asset("page.html")).render(
        document=document,
        version=__version__,
        palette=vega.LIGHT,
        style=_asset("page.css") + _asset("print.css"),
        vega=vega.script() if charts else "",
        licences=_asset("licences.txt"),
        script="\n".join(map(_asset, _SCRIPTS)),
        settings={"looks": looks, "units": UNIT_SIZES, "absent": ABSENT},
        most_folded=_MOST_FOLDED_ITEMS,
        anchors=anchors,
        rows=_rows,
        kind=lambda block: type(block).__name__,
        with_commands=_with_commands,
        as_json=_script_json,
        packed=_packed,
    )


def _asset(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _link(anchors: Anchors, link: Link | None, names: Collection[Series] = ()) -> Markup:
    """Without JavaScript it still leads to the part, though not to the view or the rows."""
    if not link or not link.text or not (target := anchors.target(link, names)):
        return Markup()
    choice = Markup(' data-view="{}"').format(target.view) if target.view is not None else ""
    if target.cells:
        choice = Markup(' data-cells="{}"').format(json.dumps(list(map(printable, target.cells))))
    return Markup('<a href="#{}"{}>{}</a>').format(target.anchor, choice, printable(link.text))


def _rows(table: Table, links: list[Markup]) -> Markup:
    """Not in the template, and with no end tags, as a fleet's page has some 100,000 cells."""
    text = cache(lambda cell: str(escape(printable(cell))))
    columns = [
        [start + text(cell) for cell in column.cells]
        for column in table.columns
        for start in ["<td>" if column.numeric else '<td class="t">']
    ]
    if links:
        padded = [*links, *[""] * (len(columns[0]) - len(links))]
        columns.append([f'<td class="t links">{link}' for link in padded])
    starts = [f'<tr data-name="{text(name)}">' for name in table.row_names] or repeat("<tr>")
    return Markup("\n".join(map("".join, zip(starts, *columns))))


def _with_commands(text: str) -> Markup:
    """Our reasons quote the command that fixes them in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _script_json(value: object) -> Markup:
    return Markup(_json(value).replace("<", "\\u003c"))


def _packed(figures: list[Figure]) -> Markup:
    """A line for each. A chart's views are so alike that they deflate to a tenth of their size."""
    lines = "\n".join(map(_json, figures))
    return Markup(base64.b64encode(zlib.compress(lines.encode(), _DEFLATE_LEVEL)).decode())


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
