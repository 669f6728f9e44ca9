"""A document as one HTML file that needs no network."""

from __future__ import annotations

import json
import re
from importlib.util import find_spec
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from rigbench._version import __version__
from rigbench.errors import RigbenchError
from rigbench.report.document import Chart, Document, printable

_PAGE = Path(__file__).with_name("page")


def render(document: Document) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(_asset("page.html"))
    charts = any(isinstance(b, Chart) for section in document.sections for b in section.blocks)
    page = template.render(
        document=document,
        version=__version__,
        style=Markup(_asset("page.css")),
        kind=lambda block: type(block).__name__,
        with_commands=_with_commands,
        as_json=_script_json,
    )
    scripts = [_plotly_js()] if charts else []
    inline = "".join(f"<script>{script}</script>\n" for script in [*scripts, _asset("page.js")])
    head, end, tail = printable(page).rpartition("</body>")
    return head + inline + end + tail


def _asset(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _with_commands(text: str) -> Markup:
    """Our reasons quote the command that fixes them in backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _script_json(value: object) -> Markup:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return Markup(text.replace("<", "\\u003c"))


def _plotly_js() -> str:
    """Found without importing plotly."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise RigbenchError("the report's charts need plotly; run: pip install plotly")
    script = Path(spec.origin).parent / "package_data" / "plotly.min.js"
    return script.read_text(encoding="utf-8")
