"""Each machine's figures beside those of like machines, or of a baseline's."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import median_high
from typing import Literal

from rigbench.analysis.acceptance.figures import (
    gpu_slot,
    in_slot,
    meaning_of,
    speed_keys,
    undirected,
)
from rigbench.analysis.acceptance.health import gpus_text
from rigbench.analysis.acceptance.machines import Test, gpu_ids
from rigbench.analysis.acceptance.noise import Noise, middle, noise_of
from rigbench.analysis.cases import grouped
from rigbench.analysis.evidence import null_reason
from rigbench.analysis.loads import failed_share, shedding
from rigbench.store.values import Key
from rigbench.text import listed, plural

Against = Literal["baseline", "peers", "own_gpus"]
NULL = "missing_figure"


@dataclass(eq=False)
class Sample:
    """One figure of one test, over its trials."""

    test: Test
    key: Key
    sign: int  # 1 where lower is better, and -1 where higher is.
    logs: dict[int, float]  # By repetition. The higher is the worse.
    slot: int | None  # Which of the workload's GPUs, if it is one GPU's.

    @cached_property
    def middle(self) -> float:
        return middle(list(self.logs.values()))

    @cached_property
    def uuid(self) -> str | None:
        ids = gpu_ids(self.test.series.counted[-1].record)
        return ids[self.slot] if self.slot is not None and self.slot < len(ids) else None

    @property
    def gpu(self) -> int | None:
        """As the host numbers it."""
        if self.slot is None:
            return None
        return self.test.machines[0].gpu_index(self.uuid or "", self.slot)

    @cached_property
    def gpu_model(self) -> str | None:
        gpus = self.test.machines[0].gpus
        return next((gpu.get("name") for gpu in gpus if gpu.get("uuid") == self.uuid), None)

    def number(self, log: float) -> float:
        return math.exp(self.sign * log)

    def share(self, gap: float) -> float:
        """A gap between logarithms, as the share by which the figure is worse."""
        return self.sign * math.expm1(self.sign * gap)


@dataclass(eq=False)
class Reference:
    """The hosts, jobs or GPUs whose median sets the standard."""

    against: Against
    samples: list[Sample]

    @cached_property
    def middle(self) -> float:
        return middle([sample.middle for sample in self.samples])

    @cached_property
    def trials(self) -> int:
        return sum(len(sample.logs) for sample in self.samples)

    @property
    def count(self) -> int:
        return len(self.samples)

    @property
    def is_one_peer(self) -> bool:
        return self.against == "peers" and self.count < 3


@dataclass(eq=False)
class Comparison:
    sample: Sample
    label: str
    unit: str
    reference: Reference
    noise: Noise | None

    @property
    def error(self) -> float:
        """The standard error of `gap`."""
        return self.noise.error(len(self.sample.logs), self.reference.trials) if self.noise else 0.0

    @property
    def gap(self) -> float:
        return self.sample.middle - self.reference.middle

    @property
    def worse(self) -> float:
        return self.sample.share(self.gap)


def compare(
    tests: list[Test], standards: list[Test], baseline: list[Test], within: float
) -> Iterator[Comparison]:
    """`tests` are of one case on like machines. Only the `standards` among them make the median."""
    series, setting = [test.series for test in tests], set(standards)
    for test in tests if series[0].load else ():
        _judge_failed_requests(test, [test, *(baseline or standards)])
    earlier = [test.series for test in baseline]
    keys = speed_keys(series, earlier)
    for test in tests if (unused := undirected(series + earlier, keys)) else ():
        text = f"its time was judged, and not {listed(unused)}; give a speed `better: higher`"
        test.note("not_judged", "no_direction", f"{text} under the spec's `metrics:`")
    for key in keys:
        better, label, unit = meaning_of(series + earlier, key)
        sign = 1 if better == "lower" else -1
        slots = _usual_slots(baseline or standards or tests, key)
        own, old = ([s for t in side for s in _samples(t, key, sign)] for side in (tests, baseline))
        for test in tests:
            _judge_nulls(test, key, label, slots)
        if not own:
            continue
        noise = noise_of([list(one.logs.values()) for one in (*own, *old)], math.log1p(within))
        olds = _references("baseline", old, lambda one: one.slot)
        peers = _references("peers", [s for s in own if s.test in setting], lambda one: one.slot)
        siblings = _references("own_gpus", own, lambda one: (one.test, one.gpu_model))
        for sample in own:
            beside = siblings[sample.test, sample.gpu_model]
            found = filter(None, (olds.get(sample.slot), peers.get(sample.slot), beside))
            if reference := next((one for one in found if one.samples != [sample]), None):
                yield Comparison(sample, label, unit, reference, noise)


def _references(
    against: Against, samples: list[Sample], by: Callable[[Sample], Hashable]
) -> dict[Hashable, Reference]:
    return {at: Reference(against, same) for at, same in grouped(samples, by).items()}


def _is_per_gpu(test: Test, key: Key) -> bool:
    return key.reported and gpu_slot(key.phase) is not None and not test.is_job


def _slots(test: Test, key: Key) -> list[int]:
    """The GPUs for which it has that figure."""
    keys = (other for other in test.series.by_repetition if other.name == key.name)
    slots = (slot for other in keys if (slot := gpu_slot(other.phase)) is not None)
    return sorted({slot for slot in slots if test.series.values(in_slot(key, slot))})


def _usual_slots(tests: list[Test], key: Key) -> int:
    return median_high(max(_slots(test, key), default=0) + 1 for test in tests)


def _samples(test: Test, key: Key, sign: int) -> Iterator[Sample]:
    keys: dict[int | None, Key] = {None: key}
    if _is_per_gpu(test, key):
        keys = {slot: in_slot(key, slot) for slot in _slots(test, key)}
    for slot, own in keys.items():
        values = test.series.by_repetition.get(own, {})
        if logs := {at: sign * math.log(value) for at, value in values.items() if value > 0}:
            yield Sample(test, own, sign, logs, slot)


def _judge_nulls(test: Test, key: Key, label: str, usual_slots: int) -> None:
    if not _is_per_gpu(test, key):
        if why := _why_null(test, key):
            test.note("reason", NULL, f"{figure_text(key, label)} {why}")
        return
    machine = test.machines[0]
    ids = {at: uuid for t in test.series.counted for at, uuid in enumerate(gpu_ids(t.record))}
    # A GPU that the host lacks is a reason of its own.
    expected = max(len(ids), min(usual_slots, len(machine.gpus) or usual_slots))
    slots = sorted({*range(expected), *_slots(test, key)})
    lacking = {slot: why for slot in slots if (why := _why_null(test, in_slot(key, slot)))}
    if lacking:
        unused = (
            gpu.get("index", 0) for gpu in machine.gpus if gpu.get("uuid") not in ids.values()
        )
        gpus = [machine.gpu_index(ids[at], at) if at in ids else next(unused, at) for at in lacking]
        text = f"{label} of {gpus_text(gpus)} {next(iter(lacking.values()))}"
        test.note("reason", NULL, text, tuple(gpus))


def _why_null(test: Test, key: Key) -> str | None:
    series = test.series
    values, trials = series.values(key), len(series.counted)
    if len(values) < trials:
        share = f"{trials - len(values)} of {plural(trials, 'trial')}"
        return f"has no value in {share}: {null_reason(series, key)}"
    return f"is {min(values):g} in a trial, which is no speed" if min(values) <= 0 else None


def _judge_failed_requests(test: Test, group: list[Test]) -> None:
    """A server that refuses requests answers the rest sooner."""
    if test.series in shedding([one.series for one in group]):
        text = f"{failed_share(test.series):.1%} of its requests failed, more than on like hosts"
        test.note("reason", "failed_requests", text)


def figure_text(key: Key, label: str) -> str:
    is_named = key.phase and gpu_slot(key.phase) is None
    return f"{label} in the {key.phase} phase" if is_named else label
