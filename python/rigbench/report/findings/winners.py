"""Many comparisons of one factor, as a sentence and a small table of who wins where."""

from __future__ import annotations

from functools import cached_property
from itertools import chain, zip_longest
from operator import attrgetter

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.comparisons import HOSTS, Factor, is_clear, new_is_better
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.like_hosts import LEAST_HOSTS
from rigbench.analysis.quantities import WALL
from rigbench.analysis.standings import (
    ENERGY_USE,
    OTHER,
    SPEED,
    Measure,
    Standing,
    standings,
)
from rigbench.report import comparisons
from rigbench.report.comparisons import LOAD_WINDOW
from rigbench.report.document import Column, Finding, Table
from rigbench.report.findings import finding_links
from rigbench.report.findings.phrases import label_of
from rigbench.report.findings.ranking import Conclusion, Rank
from rigbench.report.findings.winner_rows import (
    MOST_NAMED,
    TOO_FEW,
    Row,
    either,
    lead_of,
    places,
    rows_of,
)
from rigbench.report.numbers import capital, count, span_text
from rigbench.text import listed

_MOST_ROWS = 12
_MOST_MEASURES = 5
_MOST_CITED = 150  # Tests for each row.
_HOW_TO_READ = "Each cell names the better side and compares the means, with a 95% interval."
_RANGE = " Hosts that agree share a row, with the range of their ratios and intervals."
_INCOMPLETE = " A host that lacks one of the sides has a row only if it shows another winner."
_POOLED = f" The ratios of {LEAST_HOSTS} or more hosts with the same hardware are averaged."


class Winners:
    def __init__(self, analysis: Analysis, factor: Factor, family: list[Contrast]) -> None:
        self.analysis, self.factor = analysis, factor
        self.standings = standings(factor, family, analysis.fleet.slow_series)
        self.measures = _worth_a_column(self.standings)
        self.rows = rows_of(factor, self.standings, self.measures)
        self.won = [one for one in self.measures if any(row.wins(one) for row in self.rows)]

    @cached_property
    def absent(self) -> list[str]:
        """The cases on one of its sides that have no result, and so cannot win."""
        sides = frozenset().union(*(row.sides for row in self.rows))
        name = self.analysis.name if self.factor == HOSTS else attrgetter("label")
        judged = {name(one) for one in self.analysis.measured if not one.is_work_untimed}
        rivals = (one for one in self.analysis.series if self.factor.short_side(one) in sides)
        return [one for one in dict.fromkeys(map(name, rivals)) if one not in judged]

    def conclusion(self) -> Conclusion:
        changing = list(filter(self._changes, self.won))
        told = dict.fromkeys([self.won[0], *changing[:1]])
        claim = " ".join(self._sentence(one, one in changing) for one in told)
        if trading := [row for row in self.rows if row.trades_off]:
            claim += f" For {places(trading)}, the faster one uses more energy."
        shown = self._shown()
        tests = [test for row in shown for test in row.tests[:_MOST_CITED]]
        first = next(win for row in self.rows for win in row.wins(self.won[0]))
        to = [comparisons.link(self.analysis, self.factor, tests)]
        to.append(finding_links.trials(first.base, first.key))
        if undone := self._undone_by_start_up():
            claim += " In the whole process, with its start-up, the faster one at the work is "
            claim += f"the slower for {places(undone)}."
            tests += (cited := list(undone.values())[:_MOST_ROWS])
            to.append(comparisons.link(self.analysis, self.factor, cited, whole=True))
        if self.absent:
            claim += f" There is no result for {listed(self.absent, MOST_NAMED)}."
        named = [side for row in shown for side in row.decisive]
        rank = Rank.REVERSALS if changing or trading else Rank.DIFFERENCES
        finding = Finding(claim + self._caveats(), "", to, named)
        tests += [one for row in shown for one in row.deciding_tests[:_MOST_CITED]]
        return Conclusion(rank, finding, self._table(shown), [(self.factor, one) for one in tests])

    def _changes(self, measure: Measure) -> bool:
        """Whether one side wins in one row, and clearly loses in another that it takes part in."""
        seen = {(won, row.sides) for row in self.rows if (won := row.winners(measure))}
        return any(
            ours.isdisjoint(theirs) and ours & there and theirs & here
            for ours, here in seen
            for theirs, there in seen
        )

    def _undone_by_start_up(self) -> dict[Row, Contrast]:
        """Where the whole process clearly favours the side that lost at the work."""
        whole = (one for one in self.analysis.beside[self.factor] if one.key == WALL)
        by_winner = {
            (one.new, one.base) if new_is_better(one) else (one.base, one.new): one
            for one in filter(is_clear, whole)
        }
        wins = ((row, win) for row in self.rows for win in row.wins(row.main(SPEED)))
        return {row: lost for row, win in wins if (lost := by_winner.get((win.base, win.new)))}

    def _shown(self) -> list[Row]:
        """Where not all rows fit, each different outcome still gets one, and wins come first."""
        kinds = grouped(self.rows, lambda row: row.outcome)
        first = sorted(kinds, key=lambda outcome: -sum(map(bool, outcome)))
        in_turn = filter(None, chain.from_iterable(zip_longest(*(kinds[one] for one in first))))
        kept = set(list(in_turn)[:_MOST_ROWS])
        return [row for row in self.rows if row in kept]

    def _sentence(self, measure: Measure, changes: bool) -> str:
        having = [row for row in self.rows if row.leads(measure)]
        by_winner = grouped(having, lambda row: row.winners(measure))
        undecided = by_winner.pop(frozenset(), [])
        ranked = sorted(by_winner.values(), key=len, reverse=True)
        clauses = [self._clause(measure, rows) for rows in ranked[: MOST_NAMED + 1]]
        if others := [row for rows in ranked[MOST_NAMED + 1 :] for row in rows]:
            clauses.append(f"others win for {places(others)}")
        if undecided:
            clauses.append(f"there is no clear winner for {places(undecided)}")
        label, span = self._label_and_span(measure)
        opening = f"In {span}" if span else f"By the {label}"
        return f"{opening}, {'the winner changes: ' * changes}{'; '.join(clauses)}."

    def _clause(self, measure: Measure, rows: list[Row]) -> str:
        """Of rows that have the same winners."""
        winners, (label, span) = rows[0].winners(measure), self._label_and_span(measure)
        losers = frozenset().union(*(row.sides for row in rows)) - winners
        of_two = len(losers) == len(winners) == 1
        if measure.kind == SPEED:
            verb = "is faster" if of_two else "is fastest"
        elif measure.kind == ENERGY_USE:
            verb = f"uses {'less' if of_two else 'the least'} {label}"
        else:
            verb = f"is {'better' if of_two else 'best'}" + (f" in {label}" if span else "")
        where = f"for {places(rows)}"
        if len(rows) == len(self.rows):
            verb += f" than {min(losers)}" if of_two else ""
            where = "throughout" if len(rows) > 1 and not self.absent else where
        size, _ = lead_of([win for row in rows for win in row.wins(measure)], measure)
        # Of several winners, the size would hold for only one.
        by = f", by {size}" if size and len(winners) == 1 else ""
        return f"{either(rows[0].best_first(measure))} {verb} {where}{by}"

    def _label_and_span(self, measure: Measure) -> tuple[str, str]:
        """What a workload reports covers no span of ours."""
        tests = [one.leads[measure].tests[0] for one in self.standings if measure in one.leads]
        label = label_of(tests[0]).removeprefix("wall ")
        if measure.reported:
            return f"reported {label.removeprefix('reported ')}", ""
        if tests[0].base.load:
            return label, f"the {LOAD_WINDOW}"
        phases = {key.phase for one in tests for key in (one.key, one.new_key)}
        return label, span_text(*phases) if len(phases) == 1 else "the work phase"

    def _title(self, measure: Measure) -> str:
        return " in ".join(filter(None, self._label_and_span(measure)))

    def _caveats(self) -> str:
        """Each kind once, in the words of the first row that has it."""
        text = ""
        for words in dict.fromkeys(words for row in self.rows for words in row.caveats):
            rows = [row for row in self.rows if words in row.caveats]
            said = rows[0].caveats[words]
            same = [row for row in rows if row.caveats[words] == said]
            text += said if len(same) == len(self.rows) else f" For {places(same)}:{said}"
            if others := [row for row in rows if row.caveats[words] != said]:
                text += f" A like caution holds for {places(others)}."
        if self.factor == HOSTS and len(self.analysis.hosts) >= LEAST_HOSTS:
            text += " Each host stands for those with its hardware."
        return text

    def _table(self, shown: list[Row]) -> Table:
        columns = [Column("For", [row.name for row in shown], names_row=True)]
        note, hosts = _HOW_TO_READ, len(self.analysis.hosts)
        if self.factor != HOSTS and hosts > 1:
            if all(len(row.groups) == hosts for row in shown):
                note += f" Each row covers all {count(hosts, 'host')}."
            else:
                columns.append(Column("On", [row.hosts for row in shown], names_row=True))
        measures = self.measures[:_MOST_MEASURES]
        columns += [Column(capital(self._title(m)), [r.cell(m) for r in shown]) for m in measures]
        # What holds for every row is in the sentence.
        notes = ["; ".join(row.caveats) for row in shown]
        columns.append(Column("Caution", notes if len(set(notes)) > 1 else []))
        note += _RANGE * any(len(row.standings) > 1 for row in shown)
        note += _POOLED * any(row.is_pooled for row in shown)
        note += _INCOMPLETE * (sum(len(row.standings) for row in self.rows) < len(self.standings))
        if any(TOO_FEW in column.cells for column in columns[1:]):
            note += " Where the trials are too few, run more with -r."
        if more := [self._title(one) for one in self.measures[_MOST_MEASURES:]]:
            note += f" The Comparisons section also has the {listed(more)}."
        to = [comparisons.link(self.analysis, self.factor, row.tests) for row in shown]
        return Table("", columns, note, len(self.rows) - len(shown), links=to)


def _worth_a_column(found: list[Standing]) -> list[Measure]:
    """The main speed and energy. Another measure only where it tells of another winner."""
    measures: dict[Measure, None] = {}
    for one in found:
        for measure, lead in one.leads.items():
            main = one.main(measure.kind) if measure.kind != OTHER else None
            told = one.leads[main].winners if main else frozenset()
            if measure == main or (lead.winners and lead.winners.isdisjoint(told)):
                measures[measure] = None
    return sorted(measures, key=lambda one: (SPEED, ENERGY_USE, OTHER).index(one.kind))
