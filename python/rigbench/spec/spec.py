"""A spec's outline: its top-level keys, its variables, and each workload's keys and axes."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass

from rigbench.spec.keys import FOREIGN_KEYS, INHERITED, SPEC, WORKLOAD
from rigbench.spec.metric_keys import METRIC
from rigbench.spec.nodes import Items, Node, Place, Table, Text, is_null, kind_of, quote

_RESERVED = ("vars", "host", "needs", "params")
# What other tools call our keys.
_OTHER_WORDS = {
    "command": ("cmd", "run", "script", "args"),
    "env": ("environment",),
    "repetitions": ("runs", "repeat", "repeats", "trials", "iterations"),
    "workloads": ("jobs", "benchmarks", "cases"),
    "work_phase": ("phase", "work"),
}
_FIXES = {
    **{word: f"did you mean {key!r}?" for key, words in _OTHER_WORDS.items() for word in words},
    **dict.fromkeys(METRIC.keys, "it belongs to one metric, as in `metrics: {NAME: {KEY: ...}}`"),
    **dict.fromkeys(WORKLOAD.keys, "it belongs in a workload, under `workloads:`"),
    **dict.fromkeys(SPEC.keys, "it belongs at the top of the spec"),
}


@dataclass
class Workload:
    place: Place
    own: dict[str, Node]  # Its keys, but for params and matrix.
    inherited: dict[str, Node]
    params: dict[str, Text]
    matrix: dict[str, list[Text]]


@dataclass
class Spec:
    top: dict[str, Node]  # Its keys, but for vars and workloads.
    variables: Table
    workloads: list[Workload]


def outline(root: Node) -> Spec:
    if not isinstance(root, Table):
        raise root.place.error(f"expected a spec, a map with `workloads:`, not {kind_of(root)}")
    ours = {key: node for key, node in root.entries.items() if not re.match(FOREIGN_KEYS, key)}
    top = SPEC.entries(Table(root.place, ours, root.key_places), "the spec", _FIXES)
    listed = top.pop("workloads")
    if isinstance(listed, Table) and all(isinstance(n, Table) for n in listed.entries.values()):
        raise listed.place.error("workloads: expected a list; begin each workload with `- name:`")
    nodes = listed.items if isinstance(listed, Items) else [listed]
    inherited = {key: node for key, node in top.items() if key in INHERITED}
    workloads = [_workload(node, inherited) for node in nodes if not is_null(node)]
    if not workloads:
        raise listed.place.error("workloads: the list is empty; add one with a name and a command")
    return Spec(top, _table(top.pop("vars", None), "vars", root.place), workloads)


def same_name(name: str) -> str:
    """One spelling for an accent, which macOS may type as two characters."""
    return unicodedata.normalize("NFC", name)


def _workload(node: Node, inherited: dict[str, Node]) -> Workload:
    if not isinstance(node, Table):
        raise node.place.error(
            f"a workload is a map with a name and a command, not {kind_of(node)}"
        )
    own = WORKLOAD.entries(node, "a workload", _FIXES)
    params = _parameters(own.pop("params", None), "params", node.place)
    matrix = _parameters(own.pop("matrix", None), "matrix", node.place)
    for name in matrix.entries:
        if name in params.entries:
            raise matrix.place_of(name).error(f"{quote(name)} is in params and matrix; keep one")
    return Workload(
        node.place,
        own,
        {key: value for key, value in inherited.items() if key not in own},
        {name: _one_value(value, f"params.{name}") for name, value in params.entries.items()},
        {name: axis(value, f"matrix.{name}") for name, value in matrix.entries.items()},
    )


def _table(node: Node | None, key: str, place: Place) -> Table:
    if node is None or is_null(node):
        return Table(place)
    if not isinstance(node, Table):
        raise node.place.error(
            f"{key}: expected a map such as {{name: value}}, not {kind_of(node)}"
        )
    for name, value in node.entries.items():
        if is_null(value) and re.search(r"[:=]|^[0-9]+$", name):  # {a:1}, {a=1} or {a: 0,5}
            raise node.place_of(name).error(
                f"{key}: {quote(name)} has no value; write `name: value`, and decimals with a point"
            )
    return node


def _parameters(node: Node | None, key: str, place: Place) -> Table:
    table = _table(node, key, place)
    for name in table.entries:
        if name in _RESERVED or not name.strip():
            raise table.place_of(name).error(f"{key}: {quote(name)} cannot name a parameter")
    return table


def _one_value(node: Node, key: str) -> Text:
    if not isinstance(node, Text):
        raise node.place.error(
            f"{key}: expected one value, not {kind_of(node)}; "
            "values to try go in a list under `matrix:`, and nested data under `vars:`"
        )
    if not node.text and not node.quoted:
        raise node.place.error(f"{key}: the value is missing")
    return node


def axis(node: Node, key: str) -> list[Text]:
    values = node.items if isinstance(node, Items) else [node]
    if not values:
        raise node.place.error(f"{key}: the list is empty, so there would be no case")
    if isinstance(node, Text) and not node.quoted and "," in node.text:
        raise node.place.error(f"{key}: put brackets around a list, or quotes around one value")
    return [_one_value(value, key) for value in values]
