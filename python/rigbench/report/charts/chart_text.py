"""The words that let a figure stand alone, and that say what a chart leaves out."""

from __future__ import annotations

from collections.abc import Iterable

from rigbench.analysis.series import Series
from rigbench.analysis.statistics import Summary
from rigbench.report.numbers import Scale, count, distinct

BARS = "Bars are 95% intervals."


def source(series: Iterable[Series]) -> str:
    """The experiment and the hosts, which the page around a figure would otherwise tell."""
    hosts = list(dict.fromkeys(one.host for one in series))
    experiment = distinct((host.run.record["experiment"] for host in hosts), 3)
    names = dict.fromkeys(n for one in hosts for n in (one.members if one.is_job else [one.label]))
    return f"Experiment {experiment}, on host{'s' * (len(names) > 1)} {distinct(names, 3)}."


def mean_text(summary: Summary, scale: Scale) -> str:
    return f"{scale.plus_minus(summary)} {scale.unit}".strip()


def views_left_out(wanted: int, shown: int) -> str:
    """A sentence for a chart's note, or nothing."""
    if wanted <= shown:
        return ""
    more = count(wanted - shown, "more view")
    return f" The page has no room for {more}; the numbers are in summary.json."
