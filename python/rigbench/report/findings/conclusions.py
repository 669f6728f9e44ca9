"""Every source of findings, each with its rank. A new kind of finding is one line here."""

from __future__ import annotations

from functools import lru_cache

from rigbench.analysis.analysis import Analysis
from rigbench.report import failures, nodes, scaling, sweeps
from rigbench.report.document import Finding
from rigbench.report.findings import mean_findings, serving_findings
from rigbench.report.findings.comparison_findings import comparison_findings
from rigbench.report.findings.ranking import Conclusion, Rank, ranked
from rigbench.report.findings.stragglers import energy_findings, straggler_findings

_NOTHING = Finding("No trial ended well, so there is nothing to conclude.", "")


@lru_cache(maxsize=1)  # The page and the terminal both tell them.
def conclusions(analysis: Analysis) -> list[Conclusion]:
    compared = [
        *ranked(Rank.BEST_SETTINGS, sweeps.findings(analysis)),
        *comparison_findings(analysis),
        *ranked(Rank.SCALING, scaling.findings(analysis)),
    ]
    news = [one for one in compared if one.rank != Rank.EXPECTED]
    if any(one.rank < Rank.UNDECIDED for one in news):
        compared = news
    elif not news:
        compared += ranked(Rank.MEANS, mean_findings.findings(analysis))
    hosts = straggler_findings(analysis)
    of_hosts = Rank.SLOW_HOSTS if any(one.names for one in hosts) else Rank.NO_DIFFERENCE
    found = [
        *ranked(Rank.FAILURES, failures.findings(analysis)),
        *ranked(of_hosts, hosts),
        *ranked(Rank.SLOW_HOSTS, energy_findings(analysis)),
        *ranked(Rank.SLOW_HOSTS, nodes.findings(analysis)),
        *ranked(Rank.LOADS, serving_findings.findings(analysis)),
        *compared,
    ]
    return found if analysis.measured else [*found, Conclusion(Rank.FAILURES, _NOTHING)]
