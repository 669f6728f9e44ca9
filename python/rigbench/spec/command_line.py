"""Applies the command line's `--set`, `--python`, `--task` and `--only` to a spec."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from rigbench.spec.matrix import Combination
from rigbench.spec.matrix_entries import Row
from rigbench.spec.model import TASKS, Spec
from rigbench.spec.nodes import (
    ListNode,
    MapNode,
    Node,
    Place,
    TextNode,
    from_data,
    quote,
    same_name,
    suggest,
)
from rigbench.spec.outline import axis
from rigbench.spec.parameters import as_number
from rigbench.spec.units import pick


def apply_overrides(spec: Spec, overrides: Mapping[str, object], source: str) -> None:
    for name, value in overrides.items():
        place = Place(f"--set {name}")
        node = from_data(value, place)
        variables = dict(_paths(spec.vars, ()))
        axes = {key for workload in spec.workloads for key in workload.matrix}
        params = {key for workload in spec.workloads for key in workload.params}
        added = {key for each in spec.workloads for row in each.entries.include for key in row}
        path = variables.get(name) or variables.get(name.removeprefix("vars."))
        if not path and name not in (known := axes | params | added):
            raise place.error(
                f"{source} has no variable, parameter or axis {quote(name)}; "
                + suggest(name, [*variables, *sorted(known)])
            )
        if path:
            spec.vars = _replaced(spec.vars, path, node)
        for workload in spec.workloads:
            if name not in workload.matrix and name not in workload.params:
                _set_included(workload.entries.include, name, node)
                continue
            if name in workload.params and name not in axes:
                _check_comma(workload.params[name], node)
            values = (
                axis(_split(node), name)
                if name in axes or not isinstance(node, TextNode)
                else [node]
            )
            workload.entries.narrow(name, values)
            if name in workload.params and len(values) == 1:
                workload.params[name] = values[0]
            else:
                workload.params.pop(name, None)
                workload.matrix[name] = values


def use_python(spec: Spec, python: str) -> None:
    """As if the spec had it at the top, and no other `python:` or `pip:`."""
    for written in (spec.written, *(workload.written for workload in spec.workloads)):
        written.entries.pop("python", None)
        written.entries.pop("pip", None)
    spec.written.entries["python"] = from_data(python, Place("--python"))


def _set_included(entries: list[Row], name: str, node: Node) -> None:
    """A parameter that only `include` gives."""
    for entry in entries:
        if name in entry:
            _check_comma(entry[name], node)
            entry[name], *more = [node] if isinstance(node, TextNode) else axis(node, name)
            if more:
                raise node.place.error("only `include` gives this parameter, so it takes one value")


def _paths(table: MapNode, above: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for key, node in table.entries.items():
        yield ".".join((*above, key)), (*above, key)
        if isinstance(node, MapNode):
            yield from _paths(node, (*above, key))


def _replaced(table: MapNode, path: tuple[str, ...], new: Node) -> MapNode:
    """A changed copy: through an alias, the same map may stand elsewhere too."""
    old = table.entries[path[0]]
    if isinstance(old, MapNode) and path[1:]:
        new = _replaced(old, path[1:], new)
    elif isinstance(old, MapNode) and not isinstance(new, MapNode):
        raise new.place.error(f"this is a map; set one of its keys, as in {path[0]}.KEY=VALUE")
    elif isinstance(old, ListNode):
        new = _split(new)
    elif isinstance(old, TextNode):
        _check_comma(old, new)
    return MapNode(table.place, {**table.entries, path[0]: new}, table.key_places)


def _split(node: Node) -> Node:
    if not isinstance(node, TextNode):
        return node
    text = node.text.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return from_data([part.strip() for part in text.split(",") if part.strip()], node.place)


def _check_comma(old: TextNode, new: Node) -> None:
    was_number = not old.quoted and as_number(old.text) is not None
    if was_number and isinstance(new, TextNode) and "," in new.text:
        raise new.place.error(
            f"expected one number, not {quote(new.text)}; write decimals with a point, "
            "and put values to try under `matrix:`"
        )


def select(
    cases: list[Combination], task: str | None, only: Iterable[str], source: str
) -> list[Combination]:
    known = dict.fromkeys(case.workload.name for case in cases)
    wanted = set()
    for given in map(same_name, [only] if isinstance(only, str) else only):
        for name in [given] if given in known else [part.strip() for part in given.split(",")]:
            if name not in known:
                message = f"{source} has no workload {quote(name)}; {suggest(name, known)}"
                raise Place("--only").error(message)
            wanted.add(name)
    named = [case for case in cases if not wanted or case.workload.name in wanted]
    if not task:
        return named
    try:
        task = pick(task.strip(), TASKS)
    except ValueError as error:
        raise Place("--task").error(str(error)) from None
    if chosen := [case for case in named if case.workload.task == task]:
        return chosen
    tasks = " and ".join(sorted({case.workload.task for case in named}))
    among = "those that --only names" if wanted else f"the workloads of {source}"
    raise Place("--task").error(f"none of {among} has the task {task}, only {tasks}")
