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

_Names = tuple[str, ...]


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


def check_needs(cases: list[Combination]) -> None:
    """Once their keys are read."""
    for case in cases:
        for needed in (each.workload for each in case.needs.values()):
            if "server" in needed.written.entries:
                problem = "has a server, and so no output to read"
            elif (needed.nodes or 1) > 1:
                problem = (
                    "runs on several nodes, and its output would be on only some; have it write "
                    "to a folder that they share, and run this workload afterwards with --only"
                )
            else:
                continue
            place = case.workload.written.entries["needs"].place
            raise place.error(f"needs: {needed.name} {problem}")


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
        # By workload, then by the names of their parameters, which `include` can vary.
        self._by_name: dict[str, dict[_Names, list[Combination]]] = defaultdict(dict)
        for case in cases:
            groups = self._by_name[case.workload.name]
            groups.setdefault(tuple(case.identities), []).append(case)
        # By group and shared parameters, then by their values: matrices can be large.
        self._indexes: dict[tuple[str, _Names, _Names], dict[_Names, list[Combination]]] = {}

    def find(self, name: str, case: Combination, place: Place) -> Combination:
        if name not in self._by_name:
            raise place.error(f"needs: no workload {quote(name)}; {suggest(name, self._by_name)}")
        groups = self._by_name[name]
        found = [other for keys in groups for other in self._agreeing(name, keys, case)]
        if len(found) == 1:
            return found[0]
        if found:
            first, second = found[0].identities, found[1].identities
            differing = ", ".join(
                key for key in first | second if first.get(key) != second.get(key)
            )
            raise place.error(
                f"needs: {len(found)} cases of {name} fit {case}; "
                f"choose by giving this workload the parameter {differing}"
            )
        shared = [key for key in case.identities if any(key in keys for keys in groups)]
        wanted = ", ".join(f"{key}={case.workload.params[key].text}" for key in shared)
        raise place.error(
            f"needs: {name} has no case with {wanted}; add one, or if the parameter means "
            "something else in each workload, give it another name in one"
        )

    def _agreeing(self, name: str, keys: _Names, case: Combination) -> list[Combination]:
        shared = tuple(key for key in keys if key in case.identities)
        if (name, keys, shared) not in self._indexes:
            index = self._indexes[name, keys, shared] = defaultdict(list)
            for other in self._by_name[name][keys]:
                index[tuple(other.identities[key] for key in shared)].append(other)
        return self._indexes[name, keys, shared][tuple(case.identities[key] for key in shared)]
