"""The order of findings, and which of them a report shows before "And N more"."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.comparisons import Factor
from rigbench.analysis.contrast import Contrast
from rigbench.report.document import Block, Bullets, Finding, Table

_MOST_OF_A_RANK = 4


class Rank(IntEnum):
    """What matters most comes first. docs/findings.md has this list."""

    FAILURES = auto()
    SLOW_HOSTS = auto()
    REVERSALS = auto()
    LOADS = auto()
    BEST_SETTINGS = auto()
    DIFFERENCES = auto()
    SCALING = auto()
    UNDECIDED = auto()
    NO_DIFFERENCE = auto()
    MEANS = auto()
    EXPECTED = auto()


class Conclusion(NamedTuple):
    rank: Rank
    finding: Finding
    table: Table | None = None  # Shown below the finding.
    tests: Sequence[tuple[Factor, Contrast]] = ()  # Those whose rows it links to.


def ranked(rank: Rank, findings: Iterable[Finding]) -> list[Conclusion]:
    return [Conclusion(rank, one) for one in findings]


def shown_and_rest(found: Iterable[Conclusion]) -> tuple[list[Conclusion], list[Conclusion]]:
    """Each rank has its own limit, so that many findings of one kind cannot hide another kind."""
    shown, rest = [], []
    for rank, own in sorted(grouped(found, lambda one: one.rank).items()):
        most = {Rank.LOADS: 6, Rank.MEANS: 12}.get(rank, _MOST_OF_A_RANK)
        # "And 1 more" would take as much room as that one.
        most = len(own) if rank <= Rank.REVERSALS or len(own) == most + 1 else most
        shown += own[:most]
        rest += own[most:]
    return shown, rest


def blocks(shown: list[Conclusion], rest: list[Conclusion], *, short: bool = False) -> list[Block]:
    """If `short`, without the statistics behind each claim."""
    found: list[Block] = []
    items: list[str | Finding] = []
    for one in shown:
        items.append(one.finding.claim if short else one.finding)
        if one.table:
            found += [Bullets(items, len(items)), one.table]
            items = []
    # Only for the findings that are shown does a chart put the cases on its first page.
    folded = (one.finding._replace(links=one.finding.links[:1]) for one in rest)
    return [*found, Bullets([*items, *folded], len(items))]
