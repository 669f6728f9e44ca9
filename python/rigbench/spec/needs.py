"""Finds the case whose output each `needs:` entry stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from rigbench.model.plan import needs_placeholder
from rigbench.spec.cases import Case, read_without_host
from rigbench.spec.keys import WORKLOAD
from rigbench.spec.nodes import Place, quote, suggest
from rigbench.spec.scope import Scope
from rigbench.spec.spec import same_name


def link_needs(cases: list[Case], folder: Path) -> None:
    finder = _Finder(cases)
    for case in cases:
        case.names["needs"] = {}
        if node := case.workload.own.get("needs"):
            for name in read_without_host(WORKLOAD, "needs", node, Scope(folder, case.names)) or ():
                needed = finder.find(same_name(name), case, node.place)
                case.needs[needed.name] = needed
                needed.needed = True
                case.names["needs"][name] = needs_placeholder(needed.id)
    graph = {case.id: [other.id for other in case.needs.values()] for case in cases if case.needs}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        by_id = {case.id: case for case in cases}
        cycle = [by_id[case_id] for case_id in reversed(error.args[1])]
        chain = " needs ".join(case.name for case in cycle)
        place = cycle[0].workload.own["needs"].place
        raise place.error(f"needs: a cycle, so none can run first: {chain}") from None


def with_needed(cases: Iterable[Case]) -> set[str]:
    """The ids of these cases, and of all that they need, however indirectly."""
    found: set[str] = set()
    waiting = list(cases)
    while waiting:
        case = waiting.pop()
        if case.id not in found:
            found.add(case.id)
            waiting += case.needs.values()
    return found


class _Finder:
    def __init__(self, cases: list[Case]) -> None:
        self._by_name: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            self._by_name[case.name].append(case)
        # By workload and shared parameters, then by their values: matrices can be large.
        self._indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[Case]]] = {}

    def find(self, name: str, case: Case, place: Place) -> Case:
        if name not in self._by_name:
            raise place.error(f"needs: no workload {quote(name)}; {suggest(name, self._by_name)}")
        candidates = self._by_name[name]
        shared = [key for key in candidates[0].params if key in case.params]
        if (name, *shared) not in self._indexes:
            index = self._indexes[(name, *shared)] = defaultdict(list)
            for other in candidates:
                index[tuple(other.identities[key] for key in shared)].append(other)
        found = self._indexes[(name, *shared)][tuple(case.identities[key] for key in shared)]
        if len(found) == 1:
            return found[0]
        if found:
            first, second = found[0].identities, found[1].identities
            differing = ", ".join(key for key in first if first[key] != second[key])
            raise place.error(
                f"needs: {len(found)} cases of {name} fit {case}; "
                f"choose by giving this workload the parameter {differing}"
            )
        wanted = ", ".join(f"{key}={case.params[key].text}" for key in shared)
        raise place.error(
            f"needs: {name} has no case with {wanted}; add one, or if the parameter means "
            "something else in each workload, give it another name in one"
        )
