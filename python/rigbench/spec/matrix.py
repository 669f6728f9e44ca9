"""Expands each workload's matrix into cases, gives each its lasting id, and reads its keys."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rigbench.model.plan import PlannedCase
from rigbench.spec.conflicts import conflicts
from rigbench.spec.matrix_entries import Row, same_value
from rigbench.spec.model import (
    SAME_ON_EVERY_HOST,
    TASKS,
    WHAT_RUNS,
    Inherited,
    Spec,
    TuningKeys,
    Workload,
)
from rigbench.spec.nodes import Node, has_template, is_null, quote, same_name
from rigbench.spec.parameters import Switch, for_templates
from rigbench.spec.scope import HostNeeded, HostVariables, Scope

MAX_CASES = 10_000
_READABLE_LENGTH = 56
_READ_FIRST = ("name", "task", "needs")  # The other keys' templates depend on them.


@dataclass
class Combination:
    """A workload with one value of each axis: a case, once a host is known."""

    id: str
    workload: Workload  # With this combination's params, and the keys that are read so far.
    identities: dict[str, str]  # Of its params.
    scope: Scope
    needs: dict[str, Combination] = field(default_factory=dict)
    needed: bool = False
    waiting: dict[str, Node] = field(default_factory=dict)  # The keys that use host.*.

    def __str__(self) -> str:
        params = ", ".join(f"{name}={node.text}" for name, node in self.workload.params.items())
        return f"{self.workload.name} ({params})" if params else self.workload.name

    def with_keys(self, values: Mapping[str, Any], waiting: Mapping[str, Node]) -> Workload:
        """The workload with more of its keys, which must fit together."""
        given = {key: value for key, value in values.items() if value is not None}
        workload = self.workload.model_copy(update=given)
        written = workload.written.entries
        if {*WHAT_RUNS}.isdisjoint((*workload.model_fields_set, *waiting)):
            key = next(key for key in WHAT_RUNS if key in written)
            raise written[key].place.error(f"{key}: it is empty for {self}")
        for key, problem in conflicts(workload, waiting):
            raise written[key].place.error(f"{key}: {problem}")
        return workload

    def planned(self, host: HostVariables, *, selected: bool) -> PlannedCase:
        workload = self.workload
        if self.waiting:
            scope = replace(self.scope, host=host)
            late = {key: Workload.read_key(key, node, scope) for key, node in self.waiting.items()}
            workload = self.with_keys(late, {})
        needs = {name: needed.id for name, needed in self.needs.items()}
        return workload.planned(
            case=self.id, selected=selected, keep_output=self.needed, needs=needs
        )


def expand_cases(spec: Spec, scope: Scope) -> list[Combination]:
    rows: list[tuple[Workload, Row]] = []
    for workload in spec.workloads:
        rows += [(workload, row) for row in _rows(workload, MAX_CASES - len(rows))]
    cases = [_combination(workload, row, scope) for workload, row in rows]
    first_named: dict[str, Workload] = {}
    for workload in (case.workload for case in cases):
        first = first_named.setdefault(workload.name, workload).written
        if first is not workload.written:
            raise workload.written.place.error(
                f"the workload on line {first.place.line} is named {quote(workload.name)} too; "
                "give each its own name"
            )
    return cases


def read_keys(spec: Spec, cases: list[Combination]) -> None:
    """Read and check all that does not depend on the host."""
    top = spec.written.entries
    inherited = {key: node for key, node in top.items() if key in Inherited.key_names()}
    constants: dict[tuple[str, int], Any] = {}  # By key and node: what no template changes.
    for case in cases:
        values = {}
        for key, node in {**inherited, **case.workload.written.entries}.items():
            if (key, id(node)) in constants:
                values[key] = constants[key, id(node)]
            elif key not in _READ_FIRST:
                try:
                    allowed = key not in SAME_ON_EVERY_HOST
                    values[key] = Workload.read_key(key, node, case.scope, host_allowed=allowed)
                except HostNeeded:
                    case.waiting[key] = node
                if not has_template(node):
                    constants[key, id(node)] = values[key]
        _tune_from_params(case, values)
        _refuse_python_with_pip(values, top, case.workload.written.entries)
        case.workload = case.with_keys(values, case.waiting)


def _refuse_python_with_pip(
    values: Mapping[str, Any], top: Mapping[str, Node], own: Mapping[str, Node]
) -> None:
    """A template may leave `python` out on some hosts, and `pip` then serves those."""
    written = own if {"python", "pip"} & own.keys() else top
    both = all(values.get(key) and key in written for key in ("python", "pip"))
    if both and not has_template(written["python"]):
        raise written["python"].place.error(
            "python: rigbench installs nothing into it; give either `python:` or `pip:`"
        )


def _tune_from_params(case: Combination, values: dict[str, Any]) -> None:
    """A case labelled with a governor, power limit or clock must really run with it."""
    for key in TuningKeys.key_names():
        param, own = case.workload.params.get(key), case.workload.written.entries.get(key)
        if param is None or (own is not None and has_template(own)):
            continue
        value = Workload.read_key(key, replace(param, final=True), case.scope)
        if own is not None and value != values[key]:
            raise own.place.error(f"{key}: the parameter of this name sets it; remove this line")
        values[key] = value


def case_id(workload: str, task: str, identities: Mapping[str, str]) -> str:
    """Readable words, then a digest that tells apart what the words no longer do."""
    params = sorted(identities.items())
    words = " ".join([workload, task, *itertools.chain.from_iterable(params)])
    letters = unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode().lower()
    readable = re.sub(r"[^a-z0-9_.]+", "-", letters).strip("-.")
    digest = hashlib.sha256(json.dumps([workload, task, params]).encode()).hexdigest()
    if len(readable) > _READABLE_LENGTH or not words.isascii():
        return f"{readable[:_READABLE_LENGTH].rstrip('-.')}-{digest[:14]}"
    return f"{readable}-{digest[:8]}"


def _rows(workload: Workload, room: int) -> list[Row]:
    axes = {**{name: [node] for name, node in workload.params.items()}, **workload.matrix}
    for name, nodes in workload.matrix.items():
        if twice := _repeated({name: node} for node in nodes):
            node = twice[name]
            raise node.place.error(f"matrix.{name}: {quote(node.text)} is there twice; keep one")
    place = workload.written.place
    fits = math.prod(map(len, axes.values())) <= room
    rows = list(itertools.islice(workload.entries.rows(axes), room + 1)) if fits else []
    if not fits or len(rows) > room:
        raise place.error(f"a spec may have {MAX_CASES:,} cases at most; shorten the matrix")
    if not rows:
        raise place.error("matrix: no case is left; remove an entry of `exclude`, or a --set")
    if workload.entries.include and (twice := _repeated(rows)):
        case = ", ".join(f"{name}={node.text}" for name, node in twice.items())
        last = max((node.place for node in twice.values()), key=lambda each: each.line or 0)
        raise last.error(f"matrix.include: the case {case} is there twice; keep one")
    return rows


def _repeated(rows: Iterable[Row]) -> Row | None:
    seen: set[frozenset[tuple[str, str]]] = set()
    for row in rows:
        if (same := frozenset((name, same_value(node)) for name, node in row.items())) in seen:
            return row
        seen.add(same)
    return None


def _combination(workload: Workload, params: Row, scope: Scope) -> Combination:
    written = workload.written.entries
    identities = {name: same_value(node) for name, node in params.items()}
    values = {
        name: Switch(node.text) if is_null(node) else for_templates(node)
        for name, node in params.items()
    }
    inner = Scope(scope.folder, {**scope.names, **values, "params": values})
    # With `matrix: {task: [train, infer]}`, inference must not be recorded as training.
    param = params.get("task")
    node = written.get("task", param if param and param.text.lower() in TASKS else None)
    task = (node and Workload.read_key("task", node, inner)) or workload.task
    inner.names.setdefault("task", task)
    if (name := Workload.read_key("name", written["name"], inner)) is None:
        raise written["name"].place.error("name: it is empty")
    own = workload.model_copy(update={"name": same_name(name), "task": task, "params": params})
    return Combination(case_id(own.name, task, identities), own, identities, inner)
