"""Which code the cases ran: their commits, and the earlier files of an amended run."""

from __future__ import annotations

from collections.abc import Iterable

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.series import EARLIER_MARK, Series, same_versions
from rigbench.report.document import MOST_ROWS, Bullets, Column, Section, Table
from rigbench.report.numbers import distinct
from rigbench.text import SHORT_COMMIT, listed


def section(analysis: Analysis, *, short: bool = False) -> Section:
    return Section("Versions", [Bullets(_earlier(analysis)), _commits(analysis, short)], "note")


def caveat(series: Iterable[Series]) -> str:
    """To follow any sentence that sets these side by side."""
    members = list(series)
    if same_versions(members):
        return ""
    earlier = distinct((phrase for one in members for phrase in one.earlier), 3)
    return f" This is not like for like: only some of these trials ran {earlier}."


def _earlier(analysis: Analysis) -> list[str]:
    marked = (one for one in analysis.series if one.earlier)
    return [
        f"{EARLIER_MARK} Kept from before the run was amended, so they ran {listed(phrases)}: "
        f"{_names(analysis, group, 8)}."
        for phrases, group in grouped(marked, lambda one: tuple(one.earlier)).items()
    ]


def _commits(analysis: Analysis, short: bool) -> Table:
    having = ((one, source) for one in analysis.series if (source := one.source))
    by_commit = grouped(having, lambda hit: (hit[1]["git"], hit[1]["rev"], hit[1].get("commit")))
    rows = list(by_commit.items())[:MOST_ROWS]
    length = SHORT_COMMIT if short else None
    cases = [_names(analysis, [one for one, _ in hits], 2 if short else 6) for _, hits in rows]
    columns = [
        Column("Repository", [] if short else [git for (git, _, _), _ in rows]),
        Column("Revision", [rev for (_, rev, _), _ in rows]),
        Column("Commit", [(commit or "")[:length] for (*_, commit), _ in rows]),
        Column("Cases", cases),
    ]
    return Table("", columns, "", len(by_commit) - len(rows), rest_in="each trial.json")


def _names(analysis: Analysis, group: list[Series], most: int) -> str:
    """A host is named only where the case's other hosts are not in the group."""
    everywhere = grouped(analysis.series, lambda one: one.case["case"])
    names = []
    for case, some in grouped(group, lambda one: one.case["case"]).items():
        hosts = [one.host.label for one in some]
        where = f" on {listed(hosts, 3)}" if len(some) < len(everywhere[case]) else ""
        names.append(some[0].label.removesuffix(f" {EARLIER_MARK}") + where)
    return listed(names, most)


def amended(analysis: Analysis) -> str:
    """For the report's first line."""
    times = sum(len(run.record.get("amendments", ())) for run in analysis.runs)
    return f", amended {times} times" if times > 1 else ", amended" * times
