"""A verdict for each machine of a run."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from rigbench.analysis.acceptance.comparing import NULL, Comparison, compare
from rigbench.analysis.acceptance.completeness import judge_completeness, passed_cases
from rigbench.analysis.acceptance.health import DISTURBANCES, judge_health, judge_links
from rigbench.analysis.acceptance.machines import Machine, Test, machines_of
from rigbench.analysis.acceptance.peers import (
    Peers,
    judge_equipment,
    like_in,
    note_differences,
    peers_of,
)
from rigbench.analysis.acceptance.speed import judge_speed
from rigbench.analysis.cases import grouped
from rigbench.analysis.loads import demand
from rigbench.errors import InputError
from rigbench.store.stored_run import StoredRun
from rigbench.text import listed, plural


@dataclass
class Acceptance:
    run: StoredRun
    baseline: StoredRun | None
    within: float
    comparisons: dict[Machine, list[Comparison]]  # For every machine, in the inventory's order.
    warnings: list[str]  # Those that concern no single machine.

    @property
    def machines(self) -> list[Machine]:
        return list(self.comparisons)

    @property
    def passed(self) -> bool:
        return all(machine.verdict != "rejected" for machine in self.machines)


def judge(run: StoredRun, within: float, baseline: StoredRun | None = None) -> Acceptance:
    """`within` is the share by which a figure may be worse than its reference."""
    machines = machines_of(run)
    if not machines:
        raise InputError(f"{run.folder} has no host to judge; give a run that has begun")
    groups = peers_of(machines)
    old_groups = _baseline_groups(run, baseline) if baseline else []
    passed: dict[Machine, dict[str, str]] = {}
    for peers in groups:
        peers.baseline = like_in(old_groups, peers)
        judge_equipment(peers)
        passed |= dict.fromkeys(peers.machines, passed_cases(peers))
    for machine in machines:
        judge_health(machine)
        judge_completeness(machine, passed.get(machine, {}))

    comparisons = _compare_all(groups, old_groups, within)
    judge_speed(comparisons, within)
    of_machine: dict[Machine, list[Comparison]] = {machine: [] for machine in machines}
    for one in comparisons:
        for machine in one.sample.test.machines:
            of_machine[machine].append(one)
    for peers in groups:
        judge_links(peers)
        note_differences(peers)
        for machine in peers.machines:
            _note_basis(machine, of_machine[machine], baseline is not None)
    warnings = _baseline_warnings(run, baseline) if baseline else []
    return Acceptance(run, baseline, within, of_machine, warnings)


def _baseline_groups(run: StoredRun, baseline: StoredRun) -> list[Peers]:
    measured = {trial.record["case"] for trial in baseline.trials if trial.counted}
    if not measured & {case["case"] for case in run.record["cases"]}:
        raise InputError(
            f"the baseline {baseline.folder} has no result for any case of {run.folder}; give a "
            "run of the same spec, with the same parameters"
        )
    groups = peers_of(machines_of(baseline))
    for peers in groups:
        judge_equipment(peers)
    return groups


def _baseline_warnings(run: StoredRun, baseline: StoredRun) -> list[str]:
    warnings = [f"In the baseline, {sentence}" for sentence in baseline.damaged]
    if run.folder == baseline.folder:
        warnings.append("The baseline is this very run, so a host is compared with itself.")
    if run.work != baseline.work:
        warnings.append(
            "The baseline ran other files, variables or packages, which may explain a difference."
        )
    counted = [trial.record for trial in baseline.trials if trial.counted]
    if disturbed := sum(not set(DISTURBANCES).isdisjoint(trial["flags"]) for trial in counted):
        warnings.append(
            f"{disturbed} of the baseline's {plural(len(counted), 'trial')} may have been "
            "disturbed, which lowers the standard."
        )
    return warnings


def _compare_all(groups: list[Peers], old_groups: list[Peers], within: float) -> list[Comparison]:
    group_of = {machine: peers for peers in (*groups, *old_groups) for machine in peers.machines}

    def measured(among: list[Peers]) -> list[Test]:
        tests = dict.fromkeys(t for peers in among for one in peers.machines for t in one.tests)
        return [t for t in tests if t.series.counted and all(m in group_of for m in t.machines)]

    def is_standard(test: Test) -> bool:
        return not any(machine in group_of[machine].short for machine in test.machines)

    def kind(test: Test, group: Callable[[Peers], Peers | None] = lambda peers: peers) -> Hashable:
        hardware = sorted(id(group(group_of[machine])) for machine in test.machines)
        return test.case, tuple(hardware), frozenset(demand(test.series).items())

    def version(test: Test) -> Hashable:
        """Amending can leave some hosts with trials of an earlier file."""
        return kind(test), frozenset(test.series.history.get("earlier", {}).items())

    old = grouped(filter(is_standard, measured(old_groups)), kind)
    found: list[Comparison] = []
    for tests in grouped(measured(groups), version).values():
        baseline = old.get(kind(tests[0], lambda peers: peers.baseline), [])
        found += compare(tests, list(filter(is_standard, tests)), baseline, within)
    return found


def _note_basis(machine: Machine, comparisons: list[Comparison], has_baseline: bool) -> None:
    """Where a speed was compared with little or nothing, say so."""
    of_test = grouped(comparisons, lambda one: one.sample.test)
    bases: dict[str, dict[str, None]] = {}
    explained = {note.case for note in machine.notes if note.code == NULL}
    for test in (t for t in machine.tests if t.series.counted and t.case not in explained):
        own = of_test.get(test, [])
        against = {one.reference.against for one in own}
        if not against - {"own_gpus"}:
            basis = "own_gpus" if own else "nothing"
        elif has_baseline and "baseline" not in against:
            basis = "no_baseline"
        else:
            basis = "one_peer" if any(one.reference.is_one_peer for one in own) else ""
        bases.setdefault(basis, {})[test.series.label] = None
    for basis, cases in bases.items():
        if basis:
            # A pair is a thin basis, but it is one. One case without any leaves the rest judged.
            is_baseless = basis == "no_baseline" or not bases.keys() & {"", "one_peer"}
            text = _BASES[basis].format(listed(cases))
            machine.note("doubt" if is_baseless else "not_judged", _CODES.get(basis, basis), text)


_CODES = dict.fromkeys(("nothing", "own_gpus"), "no_peers")
_BASES = {
    "nothing": "the speed of {} was not judged, as no like host has a result; give a --baseline "
    "from the same models of CPU and GPU",
    "own_gpus": "in {} its GPUs were only compared with each other, as no like host has a result; "
    "give a --baseline from the same models of CPU and GPU",
    "no_baseline": "the baseline has no result for {} from the same models of CPU and GPU, so it "
    "was only compared with like hosts of this run",
    "one_peer": "{} had only one like host to compare with, so a fault that both share would pass",
}
