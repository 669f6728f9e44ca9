"""Whether settings can be ranked by the whole machine's energy.

That goes before the parts' total, since a slower run pays for the whole machine for longer.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from rigbench.analysis.quantities import WHOLE_MACHINE, node_key
from rigbench.analysis.series import Series
from rigbench.store.values import Key, missing_reason
from rigbench.text import listed


@dataclass(frozen=True)
class NodeGap:
    """Why they cannot."""

    reason: str
    lacking: list[Series]  # Empty if all have it.


def node_gap(keys: Mapping[Series, Key]) -> NodeGap | None:
    """`keys` has each series' figure of the parts' total."""
    reasons = {one: why for one, key in keys.items() if (why := _lack(one, node_key(key)))}
    if reasons:
        return NodeGap(next(iter(reasons.values())), list(reasons))
    if len(covered := dict.fromkeys(one.covers(WHOLE_MACHINE) for one in keys)) > 1:
        return NodeGap(f"its meters differ ({listed(covered)})", [])
    return None


def _lack(series: Series, key: Key) -> str | None:
    """A few trials may lack it by chance. Those that were too short leave only the slower ones."""
    if not series.has_node_meter:
        return "there is no node meter"
    having = series.by_repetition.get(key, {})
    lacking = [t.record for t in series.counted if t.record["repetition"] not in having]
    reasons = [why for trial in lacking if (why := missing_reason(trial, series.host.run, key))]
    if short := [why for why in reasons if why.code == "too_short"]:
        return str(short[0])
    if len(lacking) < len(having):
        return None
    return str(reasons[0]) if reasons else "its meter changed during the run"
