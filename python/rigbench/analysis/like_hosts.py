"""Each series against the same case on like hosts. Gaps are logarithms, and higher is worse."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from statistics import median
from typing import NamedTuple

from rigbench.analysis.acceptance.noise import noise_of
from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import hardware_used
from rigbench.analysis.loads import by_load, deciding_keys, judged_by, shedding
from rigbench.analysis.quantities import ENERGY, WALL, node_key
from rigbench.analysis.series import HostInRun, Series
from rigbench.analysis.spans import own_rates, per_item, rate_keys, spans_of, unequal_count
from rigbench.analysis.statistics import mean, variance
from rigbench.store.values import Key

LEAST_HOSTS = 5  # For a fleet. With fewer, each host's own trials say more than their ratios do.
_NEVER_AN_OUTLIER = 0.15
_LEAST_FOR_SCATTER = 8  # Hosts.
_FAR_AHEAD = 7  # Times the usual lead of the faster hosts.

Keys = dict[Series, Key]
KeysOf = Callable[[list[Series]], list[Keys]]  # For each set of peers that can be compared.


class Gap(NamedTuple):
    """Between a series' mean and the median of its peers' means."""

    series: Series
    key: Key
    size: float
    reference: float  # That median, in the quantity's own unit.
    peers: list[Series]  # Those that set the standard, which it may be among.
    variance: float  # Of `size`; 0 if `df` is.
    usual_variance: float  # The same, had its trials scattered no more than its peers'.
    df: float  # 0 where nothing tells the noise.
    reference_share: float  # The variance of the reference, in units of one host's.
    trials: int
    outliers: int  # Among its trials.

    @property
    def is_repeated(self) -> bool:
        """One trial cannot tell a slow host from a passing disturbance."""
        return self.df > 0 and self.trials > 1

    @property
    def is_the_standard(self) -> bool:
        return self.peers == [self.series]


def peer_groups(series: list[Series], *, any_hardware: bool = False) -> list[list[Series]]:
    """Two or more that did the same work, from the same files, under the same load."""
    timed = (one for one in series if one.counted and not one.is_work_untimed)

    def work(one: Series) -> tuple[object, ...]:
        earlier = sorted(one.history.get("earlier", {}).items())
        return one.case["case"], one.host.run.work, *earlier

    groups = [group for group in grouped(timed, work).values() if len(group) > 1]
    if not any_hardware:
        by_hardware = (grouped(group, hardware_used) for group in groups)
        groups = [alike for by in by_hardware for known, alike in by.items() if known]
    return [peers for group in groups for peers in by_load(group) if len(peers) > 1]


def speed_keys(peers: list[Series]) -> list[Keys]:
    if peers[0].load:
        return [dict.fromkeys(peers, key) for key in deciding_keys(peers)[:1]]
    if rates := own_rates(peers[0]):
        return [dict.fromkeys(peers, rates[0])]
    spans = spans_of(peers)
    # In a workload that runs for a fixed time, a slow host shows only in what it gets done.
    return [rate_keys(spans) or {one: Key(WALL.name, span) for one, span in spans.items()}]


def energy_keys(peers: list[Series], *, of_node: bool = False) -> list[Keys]:
    """A set for each coverage."""
    name, spans = ENERGY.name, spans_of(peers)
    if peers[0].load:
        name, spans = judged_by(peers).energy, dict.fromkeys(peers, "")
    elif own_rates(peers[0]):  # It may run for a fixed time, in which a slow host uses less.
        return []
    elif unequal_count(spans):
        spans, item = per_item(spans)
        name = f"energy_per_{item.removesuffix('s')}_j" if item else name
    name = node_key(Key(name)).name if of_node else name
    keys = {one: Key(name, span) for one, span in spans.items()}
    having = (one for one in peers if keys[one] in one.by_repetition)
    alike = grouped(having, lambda one: one.covers(keys[one]))
    return [{one: keys[one] for one in group} for group in alike.values()]


def deciding_energy_keys(peers: list[Series]) -> list[Keys]:
    """The whole node's if all have it, or else the total of the parts."""
    of_node = energy_keys(peers, of_node=True)
    return of_node if sum(map(len, of_node)) == len(peers) else energy_keys(peers)


def gaps(
    groups: list[list[Series]],
    keys_of: KeysOf,
    slow: Collection[Series] = (),
) -> dict[Series, Gap]:
    """Those in `slow` set no standard for the others."""
    hosts = {one.host for one in slow}
    found = (gap for one in groups for keys in keys_of(one) for gap in _gaps(keys, slow, hosts))
    return {gap.series: gap for gap in found}


def _gaps(keys: Keys, slow: Collection[Series], slow_hosts: set[HostInRun]) -> Iterator[Gap]:
    values = {one: one.values(key) for one, key in keys.items()}
    logs = {one: list(map(math.log, own)) for one, own in values.items() if min(own or [0]) > 0}
    if len(logs) < 2:
        return
    first = next(iter(logs))
    sign = -1 if first.metric(keys[first]).better == "higher" else 1
    level = {one: sign * math.log(mean(values[one])) for one in logs}
    flattered = shedding(list(logs)) if first.load else []
    honest = [one for one in logs if one not in flattered]
    peers = sorted([one for one in honest if one not in slow] or honest, key=level.__getitem__)
    ranked, place = [level[one] for one in peers], {one: at for at, one in enumerate(peers)}

    noise = noise_of(list(logs.values()), _NEVER_AN_OUTLIER)
    scatter, scatter_df = _scatter(ranked)
    df = noise.df if noise else scatter_df
    far = max(_NEVER_AN_OUTLIER, noise.outlier if noise else 0)
    usual = {one: max(noise.sd**2 / len(logs[one]) if noise else 0, scatter) for one in logs}
    of_a_peer = sum(usual[one] for one in peers) / len(peers)
    for one, own in logs.items():
        # A host in its own reference would hide a part of its gap, and of two hosts half.
        at = place.get(one, len(ranked))
        others, among = ranked[:at] + ranked[at + 1 :], peers
        # A host that is slow elsewhere is not the run's standard, so its lead here counts.
        if not others and one.host in slow_hosts:
            others, among = [level[peer] for peer in honest if peer is not one], honest
        others = others or ranked
        middle, share = median(others), (math.pi / 2 if len(others) > 2 else 1) / len(others)
        if one in flattered and level[one] <= middle:  # It may be quick only for what it drops.
            continue
        # Its own scatter counts where it is larger, so that one disturbed trial proves nothing.
        spread = max(usual[one], variance(own) / len(own) if df and len(own) > 1 else 0)
        spreads = spread + share * of_a_peer, usual[one] + share * of_a_peer
        reference = math.exp(sign * middle)
        best = min(sign * log for log in own)
        counts = len(own), sum(sign * log - best > far for log in own)
        size = level[one] - middle
        yield Gap(one, keys[one], size, reference, among, *spreads, df, share, *counts)


def _scatter(ranked: list[float]) -> tuple[float, int]:
    """The variance between hosts, and its degrees of freedom.

    It comes from the faster half, which slow hosts and disturbed trials do not widen.
    """
    if len(ranked) < _LEAST_FOR_SCATTER:
        return 0.0, 0
    middle = median(ranked)
    leads = [middle - level for level in ranked[: len(ranked) // 2]]
    reach = _FAR_AHEAD * median(leads)
    kept = [lead for lead in leads if lead <= reach]
    return sum(lead * lead for lead in kept) / len(kept), len(kept)
