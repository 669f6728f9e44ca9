"""A series: the trials of one case on one host in one run. Series are never pooled."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from rigbench.analysis.cases import case_labels, cases_of, chosen_params, grouped
from rigbench.analysis.irregularities import Irregularity, irregularities
from rigbench.analysis.quantities import (
    ENERGY,
    RATES,
    REST,
    WALL,
    WHOLE_MACHINE,
    derived_rate,
    energy_key,
    is_energy,
    is_net_energy,
    labelled,
    quantity,
    split_statistic,
    sums_parts,
)
from rigbench.analysis.statistics import SharedError, Summary, mean, summarize
from rigbench.model.coverage import Coverage, coverage_of
from rigbench.model.metrics import NODE, PARTS, PER_COUNT, REGISTRY, Metric, metric, part_label
from rigbench.model.reason import Reason
from rigbench.model.records import Case, CaseHistory, Host, Load, Reduction, Revision, Scalar, Trial
from rigbench.model.serving import BY_REQUEST, BY_TOKEN, Judged
from rigbench.model.work import untimed_phases, work_phase
from rigbench.store.amendments import case_history
from rigbench.store.idle import idle_of
from rigbench.store.stored_run import StoredRun, StoredTrial
from rigbench.store.values import Key, Values, missing_reason, series_keys, trial_values

# Beyond this, as when a loss diverges, squares of ratios overflow: the quantity has no statistics.
_LARGEST = 1e60
_MOST_NAMED = 4  # Of a job's members, in its label.
EARLIER_MARK = "†"  # After the label of a series that ran an earlier version of a file.


@dataclass(eq=False)
class HostInRun:
    """A host as it was during one run, or several that ran jobs together, named as `a+b`."""

    run: StoredRun
    name: str
    label: str

    @property
    def facts(self) -> Host | None:
        return self.run.hosts.get(self.name)

    @property
    def is_job(self) -> bool:
        return self.name in self.run.placement.jobs

    @property
    def members(self) -> list[str]:
        return self.run.placement.members(self.name)

    @property
    def planned(self) -> list[Case]:
        is_planned = self.run.placement.is_planned
        return [case for case in self.run.record["cases"] if is_planned(self.name, case["case"])]


@dataclass(eq=False)
class Series:
    host: HostInRun
    case: Case
    label: str  # The workload, and the parameters that tell its cases apart.
    trials: list[StoredTrial] = field(default_factory=list)  # Every attempt, in order of time.

    @property
    def params(self) -> dict[str, Scalar]:
        return self.case["params"]

    @property
    def leader(self) -> str:
        return self.trials[-1].leader if self.trials else self.host.members[0]

    @property
    def nodes(self) -> int:
        """As the spec's `nodes` gave it; 0 without that key."""
        return next((trial.record.get("nodes", 0) for trial in self.counted), 0)

    @cached_property
    def compute_nodes(self) -> list[tuple[str, ...]]:
        """Under Slurm, each set of nodes on which one of its trials ran."""
        records = () if self.host.is_job else (trial.record for trial in self.counted)
        used = (sorted(t.get("members") or filter(None, [t.get("node")])) for t in records)
        return list(dict.fromkeys(map(tuple, filter(None, used))))

    @property
    def history(self) -> CaseHistory:
        return case_history(self.host.run.record, self.leader, self.case["case"])

    @property
    def earlier(self) -> list[str]:
        """What its trials ran in place of the run's present files, in words."""
        return self.history.get("differences", []) if self.trials else []

    @property
    def source(self) -> Revision | None:
        """As its trials ran it."""
        return (self.trials[-1].record if self.trials else self.case).get("source")

    @cached_property
    def load(self) -> Load | None:
        """If it has one, each trial is a window of fixed length, whose totals rank nothing."""
        records = (trial.record for trial in reversed(self.counted or self.trials))
        return next((record["load"] for record in records if "load" in record), None)

    @property
    def judged(self) -> Judged:
        """The metrics that rank it, if it is under load."""
        return BY_TOKEN if Key(BY_TOKEN.throughput) in self.by_repetition else BY_REQUEST

    def setting(self, ignored: Collection[str] = ()) -> tuple[object, ...]:
        """Equal for series on one host whose task and parameters agree, but for those ignored."""
        others = sorted((name, repr(v)) for name, v in self.params.items() if name not in ignored)
        return (self.host, self.case["task"], *others)

    @cached_property
    def all_values(self) -> list[Values]:
        return [trial_values(trial.record, self.host.run) for trial in self.trials]

    @cached_property
    def counted(self) -> list[StoredTrial]:
        return [trial for trial in self.trials if trial.counted]

    @cached_property
    def _counted_values(self) -> list[tuple[Trial, Values]]:
        return [(t.record, values) for t, values in zip(self.trials, self.all_values) if t.counted]

    def with_status(self, *statuses: str) -> list[StoredTrial]:
        return [t for t in self.trials if t.record["status"] in statuses and not t.superseded]

    @cached_property
    def energy_parts(self) -> tuple[str, ...]:
        """What the totals cover; the longest list, if that changed on a resume."""
        seen = [tuple(sorted(trial.record["energy_parts"])) for trial in self.counted]
        return max(seen, key=len, default=())

    @cached_property
    def _coverage(self) -> Coverage:
        """Each part's, as most trials have it; first among those that its totals come from."""
        seen = Counter(
            (tuple(sorted(trial.record["energy_parts"])) == self.energy_parts, *item)
            for trial in self.counted
            for item in coverage_of(trial.record).items()
        )
        return {part: text for _, part, text in sorted(seen, key=lambda one: (one[0], seen[one]))}

    def covers(self, key: Key = ENERGY) -> str:
        """The hardware that an energy is of, in words; empty for any other quantity."""
        return _covered(key, self._coverage, self.energy_parts)

    def of_other_coverage(self, key: Key) -> list[StoredTrial]:
        """The trials whose value is left out, since their meters were not those of the rest."""
        own = self.by_repetition.get(key, {})
        return [
            trial
            for trial, values in zip(self.trials, self.all_values)
            if trial.counted
            and values.get(key) is not None
            and trial.record["repetition"] not in own
        ]

    @cached_property
    def has_node_meter(self) -> bool:
        """Even one that gave no figure."""
        return any(WHOLE_MACHINE.name in trial.record["metrics"] for trial in self.counted)

    @cached_property
    def parts(self) -> list[str]:
        """Every part of the machine that has an energy, in the totals or not."""
        kinds = (device["kind"] for trial in self.counted for device in trial.record["devices"])
        known = dict.fromkeys([*PARTS, *self.energy_parts, *kinds, NODE])
        return [part for part in known if energy_key(part) in self.by_repetition]

    @cached_property
    def other_parts(self) -> list[str]:
        """Those that no trial's total includes, such as the whole machine."""
        summed = {part for trial in self.counted for part in trial.record["energy_parts"]}
        return [part for part in self.parts if part not in summed]

    @property
    def energies(self) -> list[Key]:
        """The total, and the parts that are shown beside it."""
        return [ENERGY, *map(energy_key, self.other_parts)]

    @property
    def has_energy(self) -> bool:
        return ENERGY in self.by_repetition or bool(self.other_parts)

    def is_monitored(self, key: Key) -> bool:
        """Whether a measured key came from a monitor, and not from rigbench's own meters."""
        return key.name not in REGISTRY and Key(key.name) not in map(energy_key, self.parts)

    @cached_property
    def by_repetition(self) -> dict[Key, dict[int, float]]:
        """Each quantity's values in the trials that count and that measured it."""
        columns: dict[Key, dict[int, float]] = defaultdict(dict)
        for trial, values in self._counted_values:
            own = coverage_of(trial), tuple(sorted(trial["energy_parts"]))
            alike = own == (self._coverage, self.energy_parts)
            repetition = trial["repetition"]
            for key, value in values.items():
                if value is not None and (alike or _covered(key, *own) == self.covers(key)):
                    columns[key][repetition] = 0.0 if abs(value) < 1 / _LARGEST else value
        # Where the parts exceeded the node in some trials, the rest would give too high a mean.
        for span in [key.phase for key in columns if key == Key(REST.name, key.phase)]:
            node, parts = (columns.get(Key(k.name, span), {}) for k in (WHOLE_MACHINE, ENERGY))
            if len(columns[Key(REST.name, span)]) < len(node.keys() & parts.keys()):
                del columns[Key(REST.name, span)]
        return {
            key: column
            for key, column in columns.items()
            if max(map(abs, column.values())) < _LARGEST
        }

    def values(self, key: Key) -> list[float]:
        return list(self.by_repetition.get(key, {}).values())

    @cached_property
    def summaries(self) -> dict[Key, Summary]:
        return {key: self._summary(key) for key in self.by_repetition}

    def _summary(self, key: Key) -> Summary:
        found = summarize(self.values(key), signed=is_net_energy(key), error=self.shared_error(key))
        if found.ci95 and not key.reported and quantity(key).unit == "%" and found.max <= 100:
            return replace(found, ci95=(found.ci95[0], min(found.ci95[1], 100.0)))
        return found

    def shared_error(self, key: Key) -> SharedError | None:
        """Net energy subtracts one idle reading from every trial, and its error with it."""
        if not is_net_energy(key):
            return None
        joules, readings = [], set()
        for trial, values in self._counted_values:
            if values.get(key) is not None:
                idle = idle_of(trial, self.host.run)
                if idle["standard_error_w"] is None:
                    return SharedError(math.inf, 1)
                joules.append(idle["standard_error_w"] * (values[Key(WALL.name, key.phase)] or 0.0))
                readings.add((idle["readings"], idle["power_w"], idle["standard_error_w"]))
        if not readings:
            return None
        # The several readings of a resumed run are taken as correlated, which widens the interval.
        source = (self.host.run, self.host.name, readings) if len(readings) == 1 else None
        return SharedError(mean(joules), max(1, min(count for count, *_ in readings) - 1), source)

    @cached_property
    def phases(self) -> list[str]:
        return list(dict.fromkeys(key.phase for key in self.by_repetition if key.phase))

    @cached_property
    def work_phase(self) -> str | None:
        return work_phase([trial.record for trial in self.counted or self.trials])

    @cached_property
    def span(self) -> str:
        """What it is judged by: its work phase, or "" for the whole process if none was timed."""
        phase = self.work_phase or ""
        return phase if Key(WALL.name, phase) in self.by_repetition else ""

    @cached_property
    def is_work_untimed(self) -> bool:
        """The patterns of its work phase gave no figure, and no other span may stand in for it."""
        untimed = (untimed_phases(trial.record) for trial in self.counted)
        return not self.span and any(self.work_phase in phases for phases in untimed)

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

    @property
    def has_declared_work(self) -> bool:
        return any(trial.record.get("declared") for trial in self.counted)

    @cached_property
    def rate(self) -> Key | None:
        """The throughput that it reported; of two, the one that the spec names.

        One that its log merely holds covers some other span than the work that the spec declares.
        """
        named = [name for name in RATES if name in self.case["metrics"]]
        names = named if self.has_declared_work else [*named, *RATES]
        return next((key for name in names if (key := self.of_work(name))), None)

    def counts(self, name: str, span: str) -> bool:
        """Whether it reported its samples or tokens inside a span, which gives that a rate."""
        return derived_rate(name, span) in self.by_repetition

    def throughput(self, span: str) -> Key | None:
        """The reported rate; else the one derived in the span, by tokens rather than by samples."""
        items = (item for item in reversed(PER_COUNT) if self.counts(item, span))
        return self.rate or next((derived_rate(item, span) for item in items), None)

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
        for trial, values in self._counted_values:
            # Finding them sorts each series, so only a trial with a new key is searched.
            if any(split_statistic(key.name)[1] for key in values.keys() - seen):
                found |= series_keys(trial)
            seen |= values.keys()
        return {key: how for key, how in found.items() if not split_statistic(key.name)[1]}

    def why_null(self, key: Key) -> Reason | None:
        """The reason in the first trial that has no number for it."""
        lacking = (trial for trial, values in self._counted_values if values.get(key) is None)
        return next((missing_reason(trial, self.host.run, key) for trial in lacking), None)

    def metric(self, key: Key) -> Metric:
        if not key.reported:
            return quantity(key)
        stated = self.case["metrics"]
        found = quantity(key, stated.get(key.name) or stated.get(split_statistic(key.name)[0]))
        reduction = self.reductions.get(key)
        return labelled(reduction["reduce"], found) if reduction else found

    @cached_property
    def irregularities(self) -> dict[Key, list[Irregularity]]:
        """Those of the work come first."""
        energy = ENERGY if self.energy_parts else WHOLE_MACHINE
        work = [Key(WALL.name, self.span), Key(energy.name, self.span), self.throughput(self.span)]
        keys = list(dict.fromkeys(key for key in (*work, WALL, energy) if key))
        if self.load:  # Under a rate, throughput is what was offered.
            offered = self.judged.throughput if self.load["rate"] else None
            keys = [Key(name) for name in self.judged if name != offered]
        return {key: found for key in keys if (found := irregularities(self.values(key)))}


def _covered(key: Key, coverage: Coverage, summed: tuple[str, ...]) -> str:
    if not is_energy(key):
        return ""
    part = metric(key.name).part
    total = " + ".join(coverage.get(one) or part_label(one) for one in summed) or "nothing"
    own = coverage.get(part) or part_label(part)
    if sums_parts(key):
        return f"{own}, less {total}" if part else total
    return own


def same_versions(series: Iterable[Series]) -> bool:
    """Whether amending left them all with the same versions of their files."""
    first, *others = (one.history.get("earlier", {}) for one in series)
    return all(other == first for other in others)


def started_together(base: Series, new: Series) -> bool:
    """False if an amendment added one of them, or started it afresh, without the other."""
    return base.history.get("amendment", 0) == new.history.get("amendment", 0)


def hosts_of(runs: list[StoredRun]) -> list[HostInRun]:
    return [
        HostInRun(run, name, _short(run, name) + (f" (run {number})" if len(runs) > 1 else ""))
        for number, run in enumerate(runs, 1)
        for name in run.host_names
    ]


def _short(run: StoredRun, host: str) -> str:
    first, *others = members = sorted(run.placement.members(host))
    return host if len(members) <= _MOST_NAMED else f"{first}+…+{others[-1]} ({len(members)} nodes)"


def series_of(hosts: list[HostInRun]) -> list[Series]:
    """In the spec's order, host by host. A case with no trial on a host has no series there."""
    runs = dict.fromkeys(host.run for host in hosts)
    cases = {run: cases_of(run) for run in runs}
    trials = {run: grouped(run.trials, lambda t: t.record["host"]) for run in runs}
    chosen = {name for run in runs for name in chosen_params(run)}
    labels = case_labels([case for known in cases.values() for case in known.values()], chosen)
    series = []
    for host in hosts:
        ran = grouped(trials[host.run].get(host.name, []), lambda t: t.record["case"])
        known = cases[host.run].items()
        series += [Series(host, case, labels[at], ran[at]) for at, case in known if at in ran]
    for one in series:
        one.label += f" {EARLIER_MARK}" if one.earlier else ""
    return series
