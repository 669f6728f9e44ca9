"""Hosts that are slower than others with the same hardware."""

from __future__ import annotations

from dataclasses import dataclass

from rigbench.analysis.changes import Change, hardware_of, host_changes
from rigbench.analysis.contrast import Contrast, contrast, correct
from rigbench.analysis.quantities import WALL
from rigbench.analysis.series import Series, Site, grouped

SLOWER_BY = 0.05


@dataclass(frozen=True)
class Straggler:
    site: Site
    slower: list[Contrast]  # Against the median peer, case by case; the worst first.
    differences: list[Change]  # From the peer in the worst case.


def stragglers(series: list[Series]) -> list[Straggler]:
    hardware = {site: hardware_of(site) for site in {one.site for one in series}}
    known = [one for one in series if WALL in one.by_repetition and hardware[one.site]]
    family: list[Contrast] = []
    alike = grouped(known, lambda one: (hardware[one.site], one.case["case"], one.site.run.work))
    for peers in alike.values():
        ranked = sorted(peers, key=lambda one: one.summaries[WALL].mean)
        typical = ranked[(len(ranked) - 1) // 2]
        others = (contrast(typical, one, WALL) for one in ranked if one is not typical)
        family += filter(None, others)
    correct(family)

    slow = [one for one in family if one.significant and _ratio(one) > 1 + SLOWER_BY]
    slow.sort(key=_ratio, reverse=True)
    return [
        Straggler(site, cases, host_changes(cases[0].base.site, site))
        for site, cases in grouped(slow, lambda one: one.new.site).items()
    ]


def _ratio(found: Contrast) -> float:
    return found.difference.ratio or 0.0
