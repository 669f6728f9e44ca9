"""A series: the trials of one case on one host in one run. Series are never pooled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from rigbench.analysis.irregularities import Irregularity, irregularities
from rigbench.analysis.quantities import (
    ENERGY,
    RATES,
    WALL,
    Quantity,
    labelled,
    quantity,
    split_statistic,
)
from rigbench.analysis.statistics import Summary, summarize
from rigbench.analysis.uncertainty import summary_of
from rigbench.model.records import Case, Host, Reduction, Scalar
from rigbench.model.work import work_phase
from rigbench.store.reader import StoredRun, StoredTrial
from rigbench.store.values import (
    OVER_ENERGY_PARTS,
    WORK,
    Key,
    Values,
    series_keys,
    trial_values,
    why_null,
)

# Beyond this, as when a loss diverges, squares of ratios overflow: the quantity has no statistics.
_LARGEST = 1e60

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass(eq=False)
class Site:
    """A host, as it was during one run."""

    run: StoredRun
    host: str
    label: str

    @property
    def facts(self) -> Host | None:
        return self.run.hosts.get(self.host)


@dataclass(eq=False)
class Series:
    site: Site
    case: Case
    label: str  # The workload, and the parameters that tell its cases apart.
    trials: list[StoredTrial] = field(default_factory=list)  # Every attempt, in order of time.

    @property
    def params(self) -> dict[str, Scalar]:
        return self.case["params"]

    @cached_property
    def all_values(self) -> list[Values]:
        return [trial_values(trial.record, self.site.run) for trial in self.trials]

    @cached_property
    def counted(self) -> list[StoredTrial]:
        return [trial for trial in self.trials if trial.counted]

    def with_status(self, *statuses: str) -> list[StoredTrial]:
        return [t for t in self.trials if t.record["status"] in statuses and not t.superseded]

    @cached_property
    def energy_parts(self) -> tuple[str, ...]:
        """What the totals cover. A resumed run may differ from its start: then the widest."""
        seen = [tuple(sorted(trial.record["energy_parts"])) for trial in self.counted]
        return max(seen, key=len, default=())

    @cached_property
    def by_repetition(self) -> dict[Key, dict[int, float]]:
        """Each quantity's values in the trials that count and that measured it."""
        columns: dict[Key, dict[int, float]] = defaultdict(dict)
        for trial, values in zip(self.trials, self.all_values):
            if not trial.counted:
                continue
            alike = tuple(sorted(trial.record["energy_parts"])) == self.energy_parts
            repetition = trial.record["repetition"]
            for key, value in values.items():
                if value is not None and (alike or not sums_parts(key)):
                    columns[key][repetition] = 0.0 if abs(value) < 1 / _LARGEST else value
        return {
            key: column
            for key, column in columns.items()
            if max(map(abs, column.values())) < _LARGEST
        }

    def values(self, key: Key) -> list[float]:
        return list(self.by_repetition.get(key, {}).values())

    @cached_property
    def summaries(self) -> dict[Key, Summary]:
        return {key: summary_of(self, key) for key in self.by_repetition}

    @cached_property
    def phases(self) -> list[str]:
        return list(dict.fromkeys(key.phase for key in self.by_repetition if key.phase))

    @property
    def outer_phases(self) -> list[str]:
        return [name for name in self.phases if "/" not in name]

    @cached_property
    def work_phase(self) -> str | None:
        return work_phase([trial.record for trial in self.counted or self.trials])

    @cached_property
    def span(self) -> str:
        """What it is judged by: its work phase, or "" for the whole process if none was timed."""
        phase = self.work_phase or ""
        return phase if Key(WALL.name, phase) in self.by_repetition else ""

    @cached_property
    def start_ups(self) -> list[float]:
        """In each trial, the seconds until the work phase first began."""
        starts = (
            [phase["start_s"] for phase in trial.record["phases"] if phase["name"] == self.span]
            for trial in (self.counted if self.span else ())
        )
        return [round(min(max(0.0, min(found)), _LARGEST), 9) for found in starts if found]

    @cached_property
    def start_up(self) -> Summary | None:
        return summarize(self.start_ups) if self.start_ups else None

    @cached_property
    def _reports(self) -> dict[str, dict[str, Key]]:
        """For each name that it reported, the key in each span that has it."""
        found: dict[str, dict[str, Key]] = {}
        for key in self.by_repetition:
            if key.reported:
                found.setdefault(key.name, {})[key.phase] = key
        return found

    def reported(self, name: str) -> Key | None:
        """Where the workload reported `name`: in the trial, else in the one phase that has it."""
        keys = self._reports.get(name, {})
        return next(iter(keys.values())) if len(keys) == 1 else keys.get("")

    def of_work(self, name: str) -> Key | None:
        """Where it reported a count or a speed of its work, and not of another phase."""
        keys = self._reports.get(name)
        if not keys or not self.span or keys.keys() == {""}:
            return self.reported(name)
        inside = (key for at, key in keys.items() if at.startswith(f"{self.span}/"))
        own, whole = keys.get(self.span) or next(inside, None), keys.get("")
        alike = own and whole and self.by_repetition[whole] == self.by_repetition[own]
        return whole if alike else own

    def count(self, name: str, span: str) -> Summary | None:
        """Of the samples or tokens that it did in a span."""
        key = self.of_work(name) if span else self.reported(name)
        return self.summaries[key] if key else None

    @cached_property
    def rate(self) -> Key | None:
        """The throughput that it reported; of two, the one that the spec names."""
        names = sorted(RATES, key=lambda name: name not in self.case["metrics"])
        return next((key for name in names if (key := self.of_work(name))), None)

    def counts(self, name: str, span: str) -> bool:
        """Whether it reported its samples or tokens inside a span, which gives that a rate."""
        return derived_rate(name, span) in self.by_repetition

    def throughput(self, span: str) -> Key | None:
        """As it reported it; else derived in the span, by tokens rather than by samples."""
        derived = (derived_rate(name, span) for name in reversed(WORK) if self.counts(name, span))
        return self.rate or next(derived, None)

    @cached_property
    def stated(self) -> list[Key]:
        """The reported metrics that the spec lists under `metrics:`."""
        return [key for name in self.case["metrics"] if (key := self.reported(name))]

    def said(self, name: str) -> str:
        """A text that the workload reported, such as its device."""
        texts = (trial.record["reported"].get(name) for trial in self.counted)
        return ", ".join(dict.fromkeys(text for text in texts if isinstance(text, str)))

    @cached_property
    def reductions(self) -> dict[Key, Reduction]:
        """For each metric that it reported as a series, which value counts."""
        found: dict[Key, Reduction] = {}
        seen: set[Key] = set()
        for trial, values in zip(self.trials, self.all_values):
            # Finding them sorts each series, so only a trial with a new key is asked.
            new = values.keys() - seen if trial.counted else set()
            seen |= new
            if any(split_statistic(key.name)[1] for key in new):
                found |= series_keys(trial.record)
        return {key: how for key, how in found.items() if not split_statistic(key.name)[1]}

    def why_null(self, key: Key) -> str | None:
        """The reason in the first trial that has no number for it."""
        for trial, values in zip(self.trials, self.all_values):
            if trial.counted and values.get(key) is None:
                return why_null(trial.record, self.site.run, key)
        return None

    def quantity(self, key: Key) -> Quantity:
        if not key.reported:
            return quantity(key)
        stated = self.case["metrics"]
        found = quantity(key, stated.get(key.name) or stated.get(split_statistic(key.name)[0]))
        reduction = self.reductions.get(key)
        return labelled(reduction["reduce"], found) if reduction else found

    @cached_property
    def irregularities(self) -> dict[Key, list[Irregularity]]:
        """Those of the work come first."""
        work = [Key(WALL.name, self.span), Key(ENERGY.name, self.span), self.throughput(self.span)]
        keys = dict.fromkeys(key for key in (*work, WALL, ENERGY) if key)
        return {key: found for key in keys if (found := irregularities(self.values(key)))}


def derived_rate(item: str, span: str = "") -> Key:
    return Key(f"{item}_per_second", span)


def sums_parts(key: Key) -> bool:
    return not key.reported and key.name in OVER_ENERGY_PARTS


def grouped(items: Iterable[T], by: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(by(item), []).append(item)
    return groups


def value_text(value: object) -> str:
    """A parameter as a spec writes it."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def params_text(params: dict[str, Scalar]) -> str:
    return " ".join(f"{name}={value_text(value)}" for name, value in params.items())


def sites_of(runs: list[StoredRun]) -> list[Site]:
    return [
        Site(run, host, host if len(runs) == 1 else f"{host} (run {number})")
        for number, run in enumerate(runs, 1)
        for host in run.host_names
    ]


def series_of(sites: list[Site]) -> list[Series]:
    """In the spec's order, host by host. A case with no trial on a host has no series there."""
    runs = dict.fromkeys(site.run for site in sites)
    cases = {run: cases_of(run) for run in runs}
    trials = {run: grouped(run.trials, lambda t: t.record["host"]) for run in runs}
    chosen = {name for run in runs for name in chosen_params(run)}
    labels = case_labels([case for known in cases.values() for case in known.values()], chosen)
    series = []
    for site in sites:
        ran = grouped(trials[site.run].get(site.host, []), lambda t: t.record["case"])
        known = cases[site.run].items()
        series += [Series(site, case, labels[at], ran[at]) for at, case in known if at in ran]
    return series


def cases_of(run: StoredRun) -> dict[str, Case]:
    """Those planned, and those that ran only because another needed their output."""
    cases = {case["case"]: case for case in run.record["cases"]}
    for trial in (stored.record for stored in run.trials):
        if trial["case"] not in cases:
            cases[trial["case"]] = Case(
                case=trial["case"],
                workload=trial["workload"],
                task=trial["task"],
                params=trial["params"],
                metrics={},
            )
    return cases


def chosen_params(run: StoredRun) -> list[str]:
    """The names that `--set` gave a value."""
    chosen = run.record["options"].get("set")
    return list(chosen) if isinstance(chosen, dict) else []


def case_labels(cases: list[Case], chosen: Collection[str] = ()) -> dict[str, str]:
    """A workload's name, with the parameters that vary and those that were `chosen`."""
    labels = {}
    for workload, family in grouped(cases, lambda case: case["workload"]).items():
        tasks = {case["task"] for case in family}
        named = {*varying_params([case["params"] for case in family]), *chosen}
        for case in family:
            own = {name: value for name, value in case["params"].items() if name in named}
            words = [workload, case["task"] if len(tasks) > 1 else "", params_text(own)]
            labels[case["case"]] = " ".join(filter(None, words))
    return labels


def varying_params(all_params: list[dict[str, Scalar]]) -> list[str]:
    names = dict.fromkeys(name for params in all_params for name in params)
    return [name for name in names if len({repr(params.get(name)) for params in all_params}) > 1]
