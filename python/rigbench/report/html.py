"""A document as one HTML file that needs no network."""

from __future__ import annotations

import json
import re
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from rigbench._version import __version__
from rigbench.report import vega
from rigbench.report.document import Chart, Document, printable

_PAGE = Path(__file__).with_name("page")


def render(document: Document) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Value by value, or an escape sequence that one leaves open would swallow the markup after it.
    environment.finalize = lambda value: printable(value) if type(value) is str else value
    charts = any(isinstance(b, Chart) for section in document.sections for b in section.blocks)
    return environment.from_string(_asset("page.html")).render(
        document=document,
        version=__version__,
        style=_asset("page.css"),
        scripts=[vega.script(), _asset("page.js")] if charts else [_asset("page.js")],
        looks={"page": vega.config(vega.CSS_VARIABLES), "file": vega.config()},
        kind=lambda block: type(block).__name__,
        with_commands=_with_commands,
        as_json=_script_json,
    )


def _asset(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _with_commands(text: str) -> Markup:
    """Our reasons quote the command that fixes them in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _script_json(value: object) -> Markup:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return Markup(text.replace("<", "\\u003c"))
