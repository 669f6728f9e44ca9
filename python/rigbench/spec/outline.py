"""Finds a spec's variables, workloads and axes: what must be known before anything is rendered."""

from __future__ import annotations

import re

from rigbench.spec.matrix_entries import MatrixEntries, Row
from rigbench.spec.metric_model import MetricKeys
from rigbench.spec.model import FOREIGN_KEYS, WHAT_RUNS, Spec, Workload
from rigbench.spec.nodes import ListNode, MapNode, Node, TextNode, is_null, mismatch, quote, suggest
from rigbench.spec.serving_model import LoadKeys, ServerKeys

_RESERVED = ("vars", "host", "needs", "params")
# What other tools call our keys.
_OTHER_WORDS = {
    "command": ("cmd", "run", "script", "args"),
    "env": ("environment",),
    "repetitions": ("runs", "repeat", "repeats", "trials", "iterations"),
    "workloads": ("jobs", "benchmarks", "cases"),
    "work_phase": ("phase", "work"),
    "cwd": ("workdir", "working_directory", "chdir"),
    "python": ("conda", "venv", "interpreter"),
    "cpus": ("affinity", "cpuset", "taskset"),
}
_IN_A_METRIC = "it belongs to one metric, as in `metrics: {NAME: {KEY: ...}}`"
_NOT_ONE_VALUE = "values to try go in a list under `matrix:`, and nested data under `vars:`"
_FIXES = {
    **{word: f"did you mean {key!r}?" for key, words in _OTHER_WORDS.items() for word in words},
    "exclude": "to leave out cases, put it under `matrix:`; to leave out files, write `ignore:`",
    "include": "to add cases, put it under `matrix:`; to ship files, write `files:`",
    **dict.fromkeys(
        LoadKeys.key_names(), "it belongs under `load:`, or `params:` if it is a label"
    ),
    **dict.fromkeys(ServerKeys.key_names(), "it belongs under `server:`"),
    **dict.fromkeys(MetricKeys.key_names(), _IN_A_METRIC),
    **dict.fromkeys(Workload.key_names(), "it belongs in a workload, under `workloads:`"),
    **dict.fromkeys(Spec.key_names(), "it belongs at the top of the spec"),
}


def outline(root: Node) -> Spec:
    """The other keys keep their defaults here, and wait in `written` until they are read."""
    if not isinstance(root, MapNode):
        raise mismatch("expected a spec, a map with `workloads:`", root)
    ours = {key: node for key, node in root.entries.items() if not re.match(FOREIGN_KEYS, key)}
    top = Spec.by_key(MapNode(root.place, ours, root.key_places), "the spec", _FIXES)
    listed = top.pop("workloads")
    if isinstance(listed, MapNode) and all(isinstance(n, MapNode) for n in listed.entries.values()):
        raise listed.place.error("workloads: expected a list; begin each workload with `- name:`")
    nodes = listed.items if isinstance(listed, ListNode) else [listed]
    workloads = [_workload(node) for node in nodes if not is_null(node)]
    if not workloads:
        raise listed.place.error("workloads: the list is empty; add one with a name and a command")
    written = MapNode(root.place, top)
    variables = _take_table(written, "vars")
    return Spec.model_construct(written=written, vars=variables, workloads=workloads)


def _workload(node: Node) -> Workload:
    if not isinstance(node, MapNode):
        raise mismatch("a workload is a map with a name and a command", node)
    written = MapNode(node.place, Workload.by_key(node, "a workload", _FIXES))
    given = {key for key, value in written.entries.items() if not is_null(value)}
    if given.isdisjoint(WHAT_RUNS):
        raise node.place.error("a workload needs `command:`")
    params, matrix = _take_table(written, "params"), _take_table(written, "matrix")
    exclude, include = _entries(matrix, "exclude"), _entries(matrix, "include")
    axes = {name: each for name, each in matrix.entries.items() if not _holds_entries(name, each)}
    for name in axes:
        if name in params.entries:
            raise matrix.place_of(name).error(f"{quote(name)} is in params and matrix; keep one")
    known = [*axes, *params.entries]
    for name, value in (pair for entry in exclude for pair in entry.items()):
        if name not in known:
            raise value.place.error(
                f"matrix.exclude: there is no axis {quote(name)}; {suggest(name, known)}"
            )
    return Workload.model_construct(
        written=written,
        entries=MatrixEntries(tuple(axes), exclude, include),
        params={name: _one_value(each, f"params.{name}") for name, each in params.entries.items()},
        matrix={name: axis(each, f"matrix.{name}") for name, each in axes.items()},
    )


def _holds_entries(name: str, node: Node) -> bool:
    """With plain values, `exclude` and `include` are axes like any other."""
    items = _items(node)
    has_maps = not items or any(isinstance(item, MapNode) for item in items)
    return has_maps and name.lower() in ("exclude", "include")


def _items(node: Node) -> list[Node]:
    if isinstance(node, TextNode) and not (node.text or node.quoted):
        return []  # As when every entry is commented out.
    return node.items if isinstance(node, ListNode) else [node]


def _entries(matrix: MapNode, word: str) -> list[Row]:
    key, rows = f"matrix.{word}", []
    for name, node in matrix.entries.items():
        if name.lower() == word and _holds_entries(name, node):
            for item in _items(node):
                if not (entry := _table(item, key).entries):
                    raise item.place.error(f"{key}: an entry is empty; name a parameter in it")
                fix = "write an entry for each combination"
                rows.append({n: _one_value(v, f"{key}.{n}", fix) for n, v in entry.items()})
    return rows


def _take_table(written: MapNode, key: str) -> MapNode:
    """Removes `vars`, `params` or `matrix`, whose values are never rendered."""
    node = written.entries.pop(key, None)
    if node is None or is_null(node):
        return MapNode(written.place)
    return _table(node, key)


def _table(node: Node, key: str) -> MapNode:
    if not isinstance(node, MapNode):
        raise mismatch(f"{key}: expected a map such as {{name: value}}", node)
    for name, value in node.entries.items():
        if is_null(value) and re.search(r"[:=]|^[0-9]+$", name):  # {a:1}, {a=1} or {a: 0,5}
            raise node.place_of(name).error(
                f"{key}: {quote(name)} has no value; write `name: value`, and decimals with a point"
            )
        if key != "vars" and (name in _RESERVED or not name.strip()):
            raise node.place_of(name).error(f"{key}: {quote(name)} cannot name a parameter")
    return node


def _one_value(node: Node, key: str, fix: str = _NOT_ONE_VALUE) -> TextNode:
    if not isinstance(node, TextNode):
        raise mismatch(f"{key}: expected one value", node, fix)
    if not node.text and not node.quoted:
        raise node.place.error(f"{key}: the value is missing")
    return node


def axis(node: Node, key: str) -> list[TextNode]:
    values = node.items if isinstance(node, ListNode) else [node]
    if not values:
        raise node.place.error(f"{key}: the list is empty, so there would be no case")
    if isinstance(node, TextNode) and not node.quoted and "," in node.text:
        raise node.place.error(f"{key}: put brackets around a list, or quotes around one value")
    return [_one_value(value, key) for value in values]
