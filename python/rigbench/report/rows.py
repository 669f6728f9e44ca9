"""The rows of a table of statistics, and the columns that can be made for them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from rigbench.analysis.cases import value_text
from rigbench.analysis.quantities import (
    RATES,
    SPEEDS,
    WALL,
    derived_rate,
    energy_key,
    is_of_machine,
)
from rigbench.analysis.series import Series
from rigbench.analysis.serving import has_client
from rigbench.analysis.statistics import Summary
from rigbench.model.metrics import MODULE, PARTS, PER_COUNT, metric, part_energy
from rigbench.report.document import ABSENT, MOST_ROWS, Column, Table
from rigbench.report.numbers import Scale, capital, distinct
from rigbench.store.values import Key

PLUS_MINUS = "Means of the trials; ± is half the 95% interval, and brackets hold its ends."
AS_REPORTED = "A reported speed covers what the workload itself timed."
WITH_CLIENT = (
    "Where a command is a server's client, time and energy are of that command's run, without the "
    "server's start-up; CPU time and memory are the server's."
)
_MOST_ROWS_OF_A_FLEET = 5_000
_PARAM_TITLES = {"gpus": "GPUs", "gpu_power_limit": "GPU power limit", "gpu_clock": "GPU clock"}

Format = Callable[[Scale, "Summary | None"], str]


class CaseRows:
    """Each is a series and one of its phases, or "" for its whole process."""

    def __init__(self, rows: Iterable[tuple[Series, str]], most: int | None = None) -> None:
        every = list(rows)
        if most is None:
            # A fleet's tables are whole, with a row for each phase. A larger run's would be slow.
            is_fleet = len({one for one, _ in every}) <= MOST_ROWS
            most = _MOST_ROWS_OF_A_FLEET if is_fleet else MOST_ROWS
        self.shown, self.left_out = every[:most], len(every[most:])
        self.series = [one for one, _ in self.shown]
        self.spans = [span for _, span in self.shown]

    @classmethod
    def whole(cls, series: Iterable[Series], most: int | None = None) -> CaseRows:
        return cls(((one, "") for one in series), most)

    def table(self, title: str, columns: list[Column], note: str = "", hosts: int = 1) -> Table:
        """Each row begins with its case, and with its host if the report has several."""
        case = Column("Case", [one.label for one in self.series], names_row=True)
        host = Column("Host", [one.host.label for one in self.series if hosts > 1], names_row=True)
        return Table(title, [case, host, *columns], note, self.left_out)

    def derived_rates(self, item: str) -> list[Key | None]:
        """Over the span that counted. A reported rate takes its place, but for declared work."""
        keys: list[Key | None] = []
        for one, span in self.shown:
            key = derived_rate(item, span)
            is_replaced = one.of_work(key.name) and not one.has_declared_work
            wanted = span == counting_span(one) and not is_replaced
            keys.append(key if wanted and key in one.by_repetition else None)
        return keys

    def other_parts_note(self) -> str:
        summing = [one for one in self.series if one.energy_parts]
        labels = distinct(part_energy(part).label for one in summing for part in one.other_parts)
        note = labels and f"The total energy does not add the {labels}."
        if note and any(MODULE in one.energy_parts for one in summing):
            note += " A module's energy includes that of its parts."
        return note

    def client_note(self) -> str:
        return WITH_CLIENT if any(map(has_client, self.series)) else ""

    def span(self) -> Column:
        return Column("Span", [span or "whole process" for span in self.spans])

    def count(self, key: Key = WALL) -> Column:
        """The trials that measured it in each row's span."""
        counts = (len(one.values(Key(key.name, span))) for one, span in self.shown)
        return Column("n", list(map(str, counts)), True)

    def start_up(self, show: Format = Scale.plus_minus) -> Column:
        summaries = [one.start_up for one in self.series]
        scale = Scale.fitting("s", (summary.mean for summary in summaries if summary))
        return Column(scale.heading("Start-up"), [show(scale, one) for one in summaries], True)

    def param(self, name: str) -> Column:
        cells = [value_text(one.params.get(name, ABSENT)) for one in self.series]
        numeric = all(type(one.params.get(name, 0)) in (int, float) for one in self.series)
        title = _PARAM_TITLES.get(name, capital(name) if name.isalpha() else name)
        return Column(title, cells, numeric)

    def measured(self, name: str, title: str = "", show: Format = Scale.plus_minus) -> Column:
        return self.of_keys([Key(name, span) for span in self.spans], title, show)

    def reported(self, name: str) -> list[Column]:
        find = Series.of_work if name in SPEEDS else Series.reported
        return self.by_heading([find(one, name) for one in self.series])

    def parts(self, *, in_total: bool) -> list[Column]:
        """The energy of each part that the total sums, or of each that is shown beside it."""
        chosen = [{p for p in s.parts if (p not in s.other_parts) == in_total} for s in self.series]
        rows = list(zip(self.spans, chosen))
        return [
            self.of_keys([energy_key(part, span) if part in own else None for span, own in rows])
            for part in dict.fromkeys([*PARTS, *sorted(set().union(*chosen))])
            if any(part in own for own in chosen)
        ]

    def per_item(self, keys: Sequence[Key | None]) -> Column:
        """One energy per item, under a short title such as J/token."""
        joules = [one.summaries.get(key) if key else None for one, key in zip(self.series, keys)]
        scale = Scale.fitting("J", (summary.mean for summary in joules if summary))
        title = ""
        if key := next(filter(None, keys), None):
            title = f"{scale.unit}/{metric(key.name).label.rpartition(' ')[2]}"
            title = f"Node {title}" if is_of_machine(key) else title
        return Column(title, list(map(scale.plus_minus, joules)), True)

    def by_heading(self, keys: Sequence[Key | None]) -> list[Column]:
        """One column, unless the rows show different things, such as a last value and a median."""
        titles = [heading(one, key) if key else "" for one, key in zip(self.series, keys)]
        return [
            self.of_keys([key if own == title else None for key, own in zip(keys, titles)])
            for title in dict.fromkeys(filter(None, titles))
        ]

    def of_keys(
        self, keys: Sequence[Key | None], title: str = "", show: Format = Scale.plus_minus
    ) -> Column:
        series = self.series
        having = {one: key for one, key in zip(series, keys) if key and key in one.summaries}
        summaries = [one.summaries.get(key) if key else None for one, key in zip(series, keys)]
        units = {one: one.metric(key).unit for one, key in having.items()}
        kinds = set(units.values())
        unit = kinds.pop() if len(kinds) == 1 else ""
        scale = Scale.fitting(unit, (summary.mean for summary in summaries if summary))
        cells = [show(scale, summary) for summary in summaries]
        if not scale.unit:  # The rows' units may differ.
            cells = [f"{cell} {units.get(one, '')}".strip() for cell, one in zip(cells, series)]
        title = title or next((heading(*pair) for pair in having.items()), "")
        return Column(scale.heading(title), cells, True)

    def statistics(self, key: Key, title: str = "Mean") -> list[Column]:
        summaries = [one.summaries.get(Key(key.name, span)) for one, span in self.shown]
        scale = Scale.fitting(metric(key.name).unit, (one.mean for one in summaries if one))
        return summary_columns(scale, summaries, title)


def summary_columns(
    scale: Scale, summaries: Sequence[Summary | None], mean: str = "Mean"
) -> list[Column]:
    def column(title: str, show: Callable[[Summary], str]) -> Column:
        return Column(title, [show(one) if one else ABSENT for one in summaries], True)

    return [
        column(scale.heading(mean), scale.mean),
        column("95% interval", scale.interval),
        column("Median", lambda one: scale.like(one, one.median)),
        column("SD", lambda one: scale.plain(one.sd, 2)),
        column("Min", lambda one: scale.like(one, one.min)),
        column("Max", lambda one: scale.like(one, one.max)),
    ]


def heading(series: Series, key: Key) -> str:
    """The user's own names keep their case, and a reported rate is told from a derived one."""
    label = series.metric(key).label
    if key.reported and key.name in RATES:
        return f"Reported {label}"
    return label if key.reported and key.name not in SPEEDS else capital(label)


def counting_span(series: Series) -> str | None:
    """Its work phase if it counted samples or tokens there, else the whole process, if that did."""
    spans = (span for span in (series.span, "") if any(series.counts(n, span) for n in PER_COUNT))
    return next(spans, None)
