"""Slow hosts in sentences."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.comparisons import HOSTS
from rigbench.analysis.quantities import WALL, derived_rate
from rigbench.analysis.stragglers import Straggler, slowness
from rigbench.model.metrics import PER_COUNT
from rigbench.report import numbers
from rigbench.report.comparisons import (
    load_caveat,
)
from rigbench.report.document import Finding
from rigbench.report.numbers import count
from rigbench.report.phrases import evidence, pair_of, predicate, span_of
from rigbench.text import listed


def straggler_findings(analysis: Analysis) -> list[Finding]:
    return [_straggler(straggler) for straggler in analysis.stragglers]


def _straggler(straggler: Straggler) -> Finding:
    worst, *others = straggler.slower
    differences = [f"{d.what} ({d.after}, against {d.before})" for d in straggler.differences]
    items = (item for item in PER_COUNT if derived_rate(item).name == worst.key.name)
    each = next((f" per {item.removesuffix('s')}" for item in items), "")
    slower = (
        f"in {span_of(worst)}, {worst.new.label} takes {numbers.ratio(slowness(worst))}× as "
        f"long{each} as"
    )
    if worst.new.load:
        slower = f"{worst.new.label} {predicate(worst)} that it has"
    claim = f"{straggler.host.label} is a straggler: {slower} on {worst.base.host.label}, which "
    claim += "has the same hardware"
    if others:
        claim += f", and it is slower in {count(len(others), 'other case')} too"
    if worst.key.phase and (base := worst.base.summaries[WALL]).mean:
        whole = worst.new.summaries[WALL].mean / base.mean
        claim += f". The whole process takes {numbers.ratio(whole)}× as long"
    if differences:
        claim += f". It differs in {listed(differences)}."
    else:
        network = "the network, " if worst.new.nodes > 1 else ""
        claim += f". No recorded setting differs; look at {network}cooling and other load."
    return Finding(claim + load_caveat(pair_of(worst), HOSTS.side), evidence(worst))
