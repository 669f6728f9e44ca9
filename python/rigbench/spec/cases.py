"""Expands each workload's matrix into cases, and gives each case its lasting id."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from rigbench.spec.keys import TASK_ALIASES, TASKS, WORKLOAD
from rigbench.spec.nodes import Node, Text, is_null, quote
from rigbench.spec.scope import HostNeeded, Scope
from rigbench.spec.shapes import Record
from rigbench.spec.spec import Spec, Workload, same_name
from rigbench.spec.values import Switch, for_templates, identity

MAX_CASES = 10_000
_READABLE_LENGTH = 56


@dataclass
class Case:
    id: str
    workload: Workload
    name: str
    task: str
    params: dict[str, Text]
    identities: dict[str, str]
    names: dict[str, Any]  # What its templates may use.
    needs: dict[str, Case] = field(default_factory=dict)
    needed: bool = False

    def __str__(self) -> str:
        params = ", ".join(f"{name}={node.text}" for name, node in self.params.items())
        return f"{self.name} ({params})" if params else self.name


def expand_cases(spec: Spec, scope: Scope) -> list[Case]:
    total = 0
    for workload in spec.workloads:
        total += math.prod(len(values) for values in workload.matrix.values())
        if total > MAX_CASES:
            raise workload.place.error(
                f"a spec may have {MAX_CASES:,} cases at most; shorten the matrix"
            )
    cases = [case for workload in spec.workloads for case in _cases_of(workload, scope)]
    owners: dict[str, Workload] = {}
    for case in cases:
        owner = owners.setdefault(case.name, case.workload)
        if owner is not case.workload:
            raise case.workload.place.error(
                f"the workload on line {owner.place.line} is named {quote(case.name)} too; "
                "give each its own name"
            )
    return cases


def read_without_host(record: Record, key: str, node: Node | None, scope: Scope) -> Any:
    """A value that is the same on every host, or None if it is not given."""
    if node is None:
        return None
    try:
        return record.read_key(key, node, scope)
    except HostNeeded:
        raise node.place.error(f"{key}: this is the same on every host; remove host.*") from None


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


def _cases_of(workload: Workload, scope: Scope) -> Iterator[Case]:
    axes = {**{name: [node] for name, node in workload.params.items()}, **workload.matrix}
    choices = [_choices(name, nodes) for name, nodes in axes.items()]
    for combination in itertools.product(*choices):
        params = {name: node for name, (node, _, _) in zip(axes, combination)}
        identities = {name: same for name, (_, same, _) in zip(axes, combination)}
        values = {name: value for name, (_, _, value) in zip(axes, combination)}
        names = {**scope.names, **values, "params": values}
        inner = Scope(scope.folder, names)
        task = read_without_host(WORKLOAD, "task", _task_node(workload, params), inner) or "train"
        names.setdefault("task", task)
        name = read_without_host(WORKLOAD, "name", workload.own["name"], inner)
        if name is None:
            raise workload.own["name"].place.error("name: it is empty")
        name = same_name(name)
        yield Case(case_id(name, task, identities), workload, name, task, params, identities, names)


def _choices(name: str, nodes: list[Text]) -> list[tuple[Text, str, object]]:
    choices: dict[str, tuple[Text, str, object]] = {}
    for node in nodes:
        same = same_name(identity(node))
        if same in choices:
            raise node.place.error(f"matrix.{name}: {quote(node.text)} is there twice; keep one")
        choices[same] = node, same, Switch(node.text) if is_null(node) else for_templates(node)
    return list(choices.values())


def _task_node(workload: Workload, params: Mapping[str, Text]) -> Node | None:
    """With `matrix: {task: [train, infer]}`, inference must not be recorded as training."""
    param = params.get("task")
    names_a_task = param is not None and param.text.lower() in (*TASKS, *TASK_ALIASES)
    return workload.own.get("task", param if names_a_task else None)
