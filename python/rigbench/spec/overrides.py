"""Applies `--set NAME=VALUE` to a spec's variables, parameters and axes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rigbench.spec.nodes import Items, Node, Place, Table, Text, from_data, quote, suggest
from rigbench.spec.spec import Spec, axis
from rigbench.spec.values import as_number


def apply_overrides(spec: Spec, overrides: Mapping[str, object], source: str) -> None:
    for name, value in overrides.items():
        place = Place(f"--set {name}")
        node = from_data(value, place)
        variables = dict(_paths(spec.variables, ()))
        axes = {key for workload in spec.workloads for key in workload.matrix}
        params = {key for workload in spec.workloads for key in workload.params}
        path = variables.get(name) or variables.get(name.removeprefix("vars."))
        if not path and name not in axes | params:
            raise place.error(
                f"{source} has no variable, parameter or axis {quote(name)}; "
                + suggest(name, [*variables, *sorted(axes | params)])
            )
        if path:
            spec.variables = _replaced(spec.variables, path, node)
        for workload in spec.workloads:
            if name not in workload.matrix and name not in workload.params:
                continue
            if name in workload.params and name not in axes:
                _check_comma(workload.params[name], node)
            values = (
                axis(_split(node), name) if name in axes or not isinstance(node, Text) else [node]
            )
            if name in workload.params and len(values) == 1:
                workload.params[name] = values[0]
            else:
                workload.params.pop(name, None)
                workload.matrix[name] = values


def _paths(table: Table, above: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for key, node in table.entries.items():
        yield ".".join((*above, key)), (*above, key)
        if isinstance(node, Table):
            yield from _paths(node, (*above, key))


def _replaced(table: Table, path: tuple[str, ...], new: Node) -> Table:
    """A changed copy: through an alias, the same map may stand elsewhere too."""
    old = table.entries[path[0]]
    if isinstance(old, Table) and path[1:]:
        new = _replaced(old, path[1:], new)
    elif isinstance(old, Table) and not isinstance(new, Table):
        raise new.place.error(f"this is a map; set one of its keys, as in {path[0]}.KEY=VALUE")
    elif isinstance(old, Items):
        new = _split(new)
    elif isinstance(old, Text):
        _check_comma(old, new)
    return Table(table.place, {**table.entries, path[0]: new}, table.key_places)


def _split(node: Node) -> Node:
    if not isinstance(node, Text):
        return node
    text = node.text.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return from_data([part.strip() for part in text.split(",") if part.strip()], node.place)


def _check_comma(old: Text, new: Node) -> None:
    was_number = not old.quoted and as_number(old.text) is not None
    if was_number and isinstance(new, Text) and "," in new.text:
        raise new.place.error(
            f"expected one number, not {quote(new.text)}; write decimals with a point, "
            "and put values to try under `matrix:`"
        )
