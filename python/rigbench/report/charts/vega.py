"""Draws figures with Vega-Lite: by a script in the page, or into a file with no browser."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import vl_convert

from rigbench.paths import cache_folder
from rigbench.report.charts.plots import COLOURS, INK, MUTED, PAPER, RULE
from rigbench.report.document import Figure
from rigbench.store.files import write_text

FORMATS = ("svg", "pdf", "png")
WIDTH = 640
# The series are Okabe and Ito's colours, which colour-blind readers can tell apart.
LIGHT = {
    "paper": "#ffffff",
    "ink": "#1b2129",
    "muted": "#5f6b79",
    "rule": "#dde2e8",
    "shade": "#f2f3f4",
    "series-0": "#0072b2",
    "series-1": "#e69f00",
    "series-2": "#009e73",
    "series-3": "#cc79a7",
    "series-4": "#d55e00",
    "series-5": "#56b4e9",
    "series-6": "#8c7a00",
    "series-7": "#6f5fc6",
}
# In the page, CSS chooses the theme, so that printing needs no new drawing.
CSS_VARIABLES = {name: f"var(--{name})" for name in LIGHT}
_VERSION = "6.4"
_PNG_DPI = 300
# A report must not need a home. pathlib raises RuntimeError for a user who has none.
_NO_CACHE = (OSError, RuntimeError)
_GUTTER = 70  # Pixels that a y axis takes, with its title.


def config(palette: Mapping[str, str] = LIGHT, width: int = WIDTH) -> dict[str, Any]:
    """The look of every figure. `width` is the whole picture's."""
    named = {name: value for name, value in palette.items() if not name.startswith("series-")}
    series = [palette[f"series-{number}"] for number in range(COLOURS)]
    titles = {"titleColor": MUTED, "titleFontSize": 12, "titleFontWeight": "normal"}
    labels = {"labelColor": INK, "labelFontSize": 12, **titles}
    params = {**named, "series": series, "room": width, "gutter": _GUTTER}
    return {
        "params": [{"name": name, "value": value} for name, value in params.items()],
        "autosize": {"type": "fit-x", "contains": "padding"},
        "view": {"continuousWidth": width, "discreteWidth": width, "stroke": None},
        "background": PAPER,
        # The font that vl-convert carries, and those with the same widths.
        "font": "Liberation Sans, Arial, Helvetica, sans-serif",
        "aria": False,  # It would put titles into expressions. The tables have the same numbers.
        "title": {
            "anchor": "start",
            "frame": "bounds",
            "offset": 12,
            "limit": {"expr": "room - 10"},
            "color": INK,
            "fontSize": 14,
            "lineHeight": 17,
            "subtitleColor": MUTED,
            "subtitleFontSize": 12,
            "subtitleLineHeight": 15,
        },
        "axis": {
            "gridColor": RULE,
            "domainColor": MUTED,
            "tickColor": MUTED,
            "titlePadding": 8,
            "labelSeparation": 6,
            **labels,
        },
        "axisX": {"titleLimit": {"expr": "room - gutter"}},
        "axisXQuantitative": {"tickCount": {"expr": "clamp((room - gutter) / 90, 3, 10)"}},
        "axisYQuantitative": {"tickCount": 5},
        "legend": {
            "orient": "bottom",
            "offset": 12,
            "columnPadding": 14,
            "rowPadding": 3,
            "labelLimit": {"expr": "room - gutter - 20"},
            "symbolLimit": 0,
            **labels,
            "titleLimit": {"expr": "room - gutter"},
            "symbolOpacity": 1,
            "layout": {"bottom": {"direction": "vertical", "margin": 6}},
        },
        "mark": {"color": series[0]},
        "text": {"color": INK},
        "rule": {"color": INK},
    }


def picture(figure: Figure, kind: str, width: int = WIDTH) -> bytes:
    """`kind` is one of FORMATS."""
    spec = {**figure, "config": config(LIGHT, width)}
    if kind == "svg":
        return vl_convert.vegalite_to_svg(spec, _VERSION, allowed_base_urls=[]).encode()
    if kind == "pdf":
        return vl_convert.vegalite_to_pdf(spec, _VERSION, allowed_base_urls=[])
    return vl_convert.vegalite_to_png(spec, _VERSION, ppi=_PNG_DPI, allowed_base_urls=[])


def script_file() -> Path:
    bundler = version("vl-convert-python")
    return cache_folder() / "scripts" / f"vega-lite-{_VERSION}-{bundler}.js"


@cache
def script() -> str:
    """Vega, Vega-Lite and Vega-Embed. Bundling them takes seconds, so the result is kept."""
    with contextlib.suppress(*_NO_CACHE, UnicodeError):
        kept = script_file().read_bytes().decode()
        if kept == _with_checksum(kept.rpartition("\n")[0]):
            return kept
    bundle = vl_convert.javascript_bundle(vl_version=_VERSION)  # type: ignore[call-arg]
    text = _with_checksum(bundle)
    with contextlib.suppress(*_NO_CACHE):
        file = script_file()
        file.parent.mkdir(parents=True, exist_ok=True)
        write_text(file, text, durable=True)
    return text


def _with_checksum(bundle: str) -> str:
    """A damaged file would otherwise spoil the charts of every later report."""
    return f"{bundle}\n// SHA-256: {hashlib.sha256(bundle.encode()).hexdigest()}"
