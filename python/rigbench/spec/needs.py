"""Finds the case whose output each `needs:` entry stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from rigbench.model.plan import needs_placeholder
from rigbench.spec.matrix import Combination
from rigbench.spec.model import Workload
from rigbench.spec.nodes import Place, quote, same_name, suggest
from rigbench.spec.scope import Scope


def link_needs(cases: list[Combination]) -> None:
    finder = _Finder(cases)
    for case in cases:
        folders: dict[str, str] = {}
        if node := case.workload.written.entries.get("needs"):
            scope = Scope(case.scope.folder, {**case.scope.names, "needs": {}})
            for name in Workload.read_key("needs", node, scope) or ():
                needed = finder.find(same_name(name), case, node.place)
                case.needs[needed.workload.name] = needed
                needed.needed = True
                folders[name] = needs_placeholder(needed.id)
        case.scope = Scope(case.scope.folder, {**case.scope.names, "needs": folders})
    graph = {case.id: [other.id for other in case.needs.values()] for case in cases if case.needs}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        by_id = {case.id: case for case in cases}
        cycle = [by_id[case_id] for case_id in reversed(error.args[1])]
        chain = " needs ".join(case.workload.name for case in cycle)
        place = cycle[0].workload.written.entries["needs"].place
        raise place.error(f"needs: a cycle, so none can run first: {chain}") from None


def with_needed(cases: Iterable[Combination]) -> set[str]:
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
    def __init__(self, cases: list[Combination]) -> None:
        self._by_name: dict[str, list[Combination]] = defaultdict(list)
        for case in cases:
            self._by_name[case.workload.name].append(case)
        # By workload and shared parameters, then by their values: matrices can be large.
        self._indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[Combination]]] = {}

    def find(self, name: str, case: Combination, place: Place) -> Combination:
        if name not in self._by_name:
            raise place.error(f"needs: no workload {quote(name)}; {suggest(name, self._by_name)}")
        candidates = self._by_name[name]
        shared = [key for key in candidates[0].identities if key in case.identities]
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
        wanted = ", ".join(f"{key}={case.workload.params[key].text}" for key in shared)
        raise place.error(
            f"needs: {name} has no case with {wanted}; add one, or if the parameter means "
            "something else in each workload, give it another name in one"
        )
