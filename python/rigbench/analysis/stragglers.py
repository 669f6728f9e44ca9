"""Hosts that are slower than others with the same hardware."""

from __future__ import annotations

from dataclasses import dataclass

from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import Change, hardware_used, host_changes
from rigbench.analysis.contrast import Contrast, contrast, correct
from rigbench.analysis.loads import by_load, deciding_keys, shedding
from rigbench.analysis.quantities import WALL, quantity
from rigbench.analysis.series import HostInRun, Series
from rigbench.analysis.spans import rate_keys, spans_of
from rigbench.store.values import Key

SLOWER_BY = 0.05


@dataclass(frozen=True)
class Straggler:
    host: HostInRun
    slower: list[Contrast]  # Against the median peer, case by case; the worst first.
    differences: list[Change]  # From the peer in the worst case.


def stragglers(series: list[Series]) -> list[Straggler]:
    hardware = {one: hardware_used(one) for one in series}
    known = [one for one in series if WALL in one.by_repetition and hardware[one]]
    family: list[Contrast] = []

    def kind(one: Series) -> tuple[object, ...]:
        earlier = sorted(one.history.get("earlier", {}).items())
        return hardware[one], one.case["case"], one.host.run.work, *earlier

    for peers in (same for alike in grouped(known, kind).values() for same in by_load(alike)):
        if not (keys := _speed_keys(peers)):
            continue
        sign = 1 if _is_time(keys[peers[0]]) else -1
        ranked = sorted(peers, key=lambda one: sign * one.summaries[keys[one]].mean)
        flattered = shedding(peers)
        sound = [one for one in ranked if one not in flattered]
        ranked.remove(typical := sound[(len(sound) - 1) // 2])
        family += filter(None, (contrast(typical, one, keys[typical], keys[one]) for one in ranked))
    correct(family)

    slow = [one for one in family if one.significant and slowness(one) > 1 + SLOWER_BY]
    slow.sort(key=slowness, reverse=True)
    return [
        Straggler(host, cases, host_changes(cases[0].base.host, host))
        for host, cases in grouped(slow, lambda one: one.new.host).items()
    ]


def slowness(found: Contrast) -> float:
    """How many times as long as the typical host it takes, for the work or for each item."""
    difference = found.difference if _is_time(found.key) else found.difference.reversed()
    return difference.ratio or 0.0


def _speed_keys(peers: list[Series]) -> dict[Series, Key]:
    if peers[0].load:
        return {one: key for key in deciding_keys(peers)[:1] for one in peers}
    spans = spans_of(peers)
    # In a workload that runs for a fixed time, a slow host shows only in what it gets done.
    return rate_keys(spans) or {one: Key(WALL.name, span) for one, span in spans.items()}


def _is_time(key: Key) -> bool:
    return quantity(key).better == "lower"
