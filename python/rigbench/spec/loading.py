"""Loads a spec with the command line's choices, and plans it for any host."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from rigbench.model import records
from rigbench.model.plan import Plan, Repetitions, Upload
from rigbench.spec.cases import expand_cases, read_without_host
from rigbench.spec.document import read_document
from rigbench.spec.keys import DEFAULT_REPETITIONS, INHERITED, SPEC, fixed_repetitions
from rigbench.spec.needs import link_needs, with_needed
from rigbench.spec.nodes import Place, Text, from_data, has_template
from rigbench.spec.overrides import apply_overrides
from rigbench.spec.planning import DEFAULT_WARMUP, Draft, draft_cases
from rigbench.spec.scope import HostVariables, Scope
from rigbench.spec.selection import select
from rigbench.spec.spec import Spec, Workload, outline
from rigbench.spec.values import for_templates, label, plain

_DEFAULTS: dict[str, Any] = {
    "description": None,
    "warmup": DEFAULT_WARMUP,
    "cooldown": 0,
    "timeout": None,
    "pip": [],
    "idle": 2.0,
    "interval": 0.1,
    "seed": None,
    "electricity": {},
}


class Experiment:
    """A checked spec. Only what depends on a host's variables is left for `plan` to check."""

    def __init__(
        self,
        resolved: dict[str, Any],
        repetitions: Repetitions,
        drafts: list[Draft],
        selected: set[str],
    ) -> None:
        self.name: str = resolved["name"]
        self.seed: int | None = resolved["seed"]
        self.resolved = resolved  # With defaults and overrides applied; itself a valid spec.
        self._repetitions = repetitions
        self._drafts = drafts
        self._selected = selected
        self._secrets = {variable for draft in drafts for variable in draft.secrets.values()}

    @property
    def cases(self) -> list[records.Case]:
        return [
            {
                "case": draft.case.id,
                "workload": draft.case.name,
                "task": draft.case.task,
                "params": {name: label(node) for name, node in draft.case.params.items()},
                "metrics": {
                    name: {"unit": rule["unit"], "better": rule["better"]}
                    for name, rule in draft.values.get("metrics", {}).items()
                },
            }
            for draft in self._drafts
            if draft.case.id in self._selected
        ]

    @property
    def uploads(self) -> list[Upload]:
        """The local files and folders that go to every host."""
        found: dict[str, Upload] = {}
        for draft in self._drafts:
            values = draft.values
            folder = values.get("build", {}).get("folder")
            for entry in (*values.get("files", ()), *values.get("pip", ()), folder):
                if isinstance(entry, dict):
                    found[entry["source"]] = {"source": entry["source"], "name": entry["name"]}
        return list(found.values())

    def plan(self, host_vars: Mapping[str, Any], host_name: str) -> Plan:
        host = HostVariables(host_vars, host_name, self._secrets)
        plan: Plan = {
            "experiment": self.name,
            "repetitions": self._repetitions,
            "idle_s": self.resolved["idle"],
            "interval_s": self.resolved["interval"],
            "cases": [
                draft.planned(host, selected=draft.case.id in self._selected)
                for draft in self._drafts
            ],
        }
        return cast(Plan, json.loads(json.dumps(plan)))  # A copy, which the caller may add to.


def load(
    path: str | os.PathLike[str],
    *,
    repetitions: int | str | None = None,
    task: str | None = None,
    only: Iterable[str] = (),
    overrides: Mapping[str, object] | None = None,
) -> Experiment:
    """Read and check a spec. Whatever is wrong with it or the options raises InputError."""
    path = Path(path)
    spec = outline(read_document(path))
    apply_overrides(spec, overrides or {}, str(path))
    return _experiment(spec, path, repetitions, task, only)


def single_plan(workload: Mapping[str, Any], interval: float | str | None = None) -> Plan:
    """The plan of one trial, from a workload given as Python values. Nothing in it is templated."""
    path = Path("rigbench_measure")
    given = {key: value for key, value in workload.items() if value is not None}
    workloads = [{"name": "measure", **given}]
    spec = {"warmup": 0, "idle": 0, "interval": interval, "workloads": workloads}
    return _experiment(outline(from_data(spec, Place(str(path)))), path, 1, None, ()).plan({}, "")


def _experiment(
    spec: Spec, path: Path, repetitions: int | str | None, task: str | None, only: Iterable[str]
) -> Experiment:
    scope = Scope(path.parent.resolve(), {"vars": for_templates(spec.variables)})
    top = _read_top(spec, scope)
    counts = top.get("repetitions") or fixed_repetitions(str(DEFAULT_REPETITIONS))
    if repetitions is not None:
        try:
            counts = fixed_repetitions(str(repetitions).strip())
        except ValueError as error:
            raise Place("--repetitions").error(str(error)) from None
    cases = expand_cases(spec, scope)
    link_needs(cases, scope.folder)
    drafts = draft_cases(cases, scope.folder)
    selected = select(cases, task, only, str(path))
    planned = with_needed(selected)
    resolved = {
        "name": path.stem,
        **_DEFAULTS,
        **top,
        "repetitions": counts["max"] if counts["precision"] is None else counts,
        "vars": plain(spec.variables),
        "workloads": [_resolved_workload(workload) for workload in spec.workloads],
    }
    return Experiment(
        json.loads(json.dumps(resolved)),
        counts,
        [draft for draft in drafts if draft.case.id in planned],
        {case.id for case in selected},
    )


def _read_top(spec: Spec, scope: Scope) -> dict[str, Any]:
    values = {}
    for key, node in spec.top.items():
        if key == "description" and isinstance(node, Text):  # Prose may speak of {{ }}.
            values[key] = node.text.strip() or None
        elif key not in INHERITED:
            values[key] = read_without_host(SPEC, key, node, scope)
        else:  # Each case renders these for itself, but all may have overridden a wrong one.
            if not has_template(node):
                SPEC.read_key(key, node, scope)
            values[key] = plain(node)
    return {key: value for key, value in values.items() if value is not None}


def _resolved_workload(workload: Workload) -> dict[str, Any]:
    resolved = {key: plain(node) for key, node in workload.own.items()}
    for key in ("name", "command", "setup", "before"):
        if resolved.get(key) is not None:
            resolved[key] = plain(workload.own[key], as_text=True)  # `true` is a program's name.
    resolved["params"] = {name: label(node) for name, node in workload.params.items()}
    resolved["matrix"] = {name: list(map(label, nodes)) for name, nodes in workload.matrix.items()}
    return resolved
