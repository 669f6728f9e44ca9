"""Loads a spec with the command line's choices, and plans it for any host."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from rigbench.model import records
from rigbench.model.meters import VARIABLE as METERS_VARIABLE
from rigbench.model.plan import Plan, Upload
from rigbench.spec.command_line import apply_overrides, select, use_python
from rigbench.spec.matrix import expand_cases, read_keys
from rigbench.spec.model import Inherited, Spec, Workload, fixed_repetitions
from rigbench.spec.needs import check_needs, link_needs, with_needed
from rigbench.spec.nodes import Place, TextNode, from_data, has_template
from rigbench.spec.outline import outline
from rigbench.spec.parameters import for_templates, label, plain
from rigbench.spec.scope import HostVariables, Scope
from rigbench.spec.source_labels import label_parameters
from rigbench.spec.source_model import WrittenSource
from rigbench.spec.url_logins import Logins
from rigbench.spec.yaml_file import read_spec


class Experiment:
    """A checked spec. Only what depends on a host's variables is left for `plan` to check."""

    def __init__(
        self,
        spec: Spec,
        path: Path,
        repetitions: int | str | None = None,
        task: str | None = None,
        only: Iterable[str] = (),
    ) -> None:
        scope = Scope(path.parent.resolve(), {"vars": plain(spec.vars, for_templates)})
        self._spec = spec = _read_top(spec, scope)
        if repetitions is not None:
            try:
                spec.repetitions = fixed_repetitions(str(repetitions).strip())
            except ValueError as error:
                raise Place("--repetitions").error(str(error)) from None
        label_parameters(spec)
        cases = expand_cases(spec, scope)
        link_needs(cases)
        read_keys(spec, cases)
        check_needs(cases)
        self._selected = {case.id for case in select(cases, task, only, str(path))}
        planned = with_needed(case for case in cases if case.id in self._selected)
        self._cases = [case for case in cases if case.id in planned]
        self._secrets = {name for case in self._cases for name in case.workload.secrets.values()}
        self._secrets.add(METERS_VARIABLE)  # It may hold passwords.
        self.name = spec.name = spec.name or path.stem
        self.seed = spec.seed
        self.logins = Logins(cases, plain(spec.vars, lambda node: node.text))
        # With defaults and overrides; itself a valid spec.
        self.resolved = self.logins.hidden_in_spec(_resolved(spec))

    @property
    def cases(self) -> list[records.Case]:
        return [
            {
                "case": case.id,
                "workload": case.workload.name,
                "task": case.workload.task,
                "params": {name: label(node) for name, node in case.workload.params.items()},
                "metrics": {
                    name: {"unit": metric.unit, "better": metric.better}
                    for name, metric in case.workload.metrics.items()
                },
            }
            for case in self._cases
            if case.id in self._selected
        ]

    @property
    def uploads(self) -> list[Upload]:
        """The local files and folders that go to every host."""
        found: dict[str, Upload] = {}
        for workload in (case.workload for case in self._cases):
            for entry in (
                *workload.uploads,
                *workload.pip_arguments(),
                workload.build and workload.build.folder,
            ):
                if isinstance(entry, dict):
                    found[entry["source"]] = entry.copy()
        return list(found.values())

    def plan(self, host_vars: Mapping[str, Any], host_name: str) -> Plan:
        host = HostVariables(host_vars, host_name, self._secrets)
        plan = {
            "experiment": self.name,
            "repetitions": self._spec.repetitions.model_dump(),
            "idle_s": self._spec.idle,
            "interval_s": self._spec.interval,
            "cases": [
                case.planned(host, selected=case.id in self._selected) for case in self._cases
            ],
        }
        copy = cast(Plan, json.loads(json.dumps(plan)))  # Which the caller may add to.
        for case, planned in zip(self._cases, copy["cases"]):
            if "source" in planned:
                place = case.workload.written.entries["source"].place
                cast(WrittenSource, planned["source"])["place"] = f"{place.source}:{place.line}"
        return copy


def load(
    path: str | os.PathLike[str],
    *,
    repetitions: int | str | None = None,
    task: str | None = None,
    only: Iterable[str] = (),
    overrides: Mapping[str, object] | None = None,
    python: str | None = None,
) -> Experiment:
    """Read and check a spec. Whatever is wrong with it or the options raises InputError."""
    path = Path(path)
    spec = outline(read_spec(path))
    apply_overrides(spec, overrides or {}, str(path))
    if python:
        use_python(spec, python)
    return Experiment(spec, path, repetitions, task, only)


def single_plan(workload: Mapping[str, Any], interval: float | str | None = None) -> Plan:
    """The plan of one trial, from a workload given as Python values. Nothing in it is templated."""
    path = Path("rigbench_measure")
    given = {key: value for key, value in workload.items() if value is not None}
    workloads = [{"name": "measure", **given}]
    spec = {"repetitions": 1, "warmup": 0, "idle": 0, "interval": interval, "workloads": workloads}
    return Experiment(outline(from_data(spec, Place(str(path)))), path).plan({}, "")


def _read_top(spec: Spec, scope: Scope) -> Spec:
    values = {}
    for key, node in spec.written.entries.items():
        if key == "description" and isinstance(node, TextNode):  # Prose may speak of {{ }}.
            values[key] = node.text.strip() or None
        elif key not in Inherited.key_names():
            values[key] = Spec.read_key(key, node, scope)
        elif not has_template(node):  # Each case reads its own, but all may override a wrong one.
            Spec.read_key(key, node, scope)
    given = {key: value for key, value in values.items() if value is not None}
    return spec.model_copy(update=given)


def _resolved(spec: Spec) -> dict[str, Any]:
    """The form that run.json stores, and that a resumed run is compared with."""
    resolved: dict[str, Any] = {"name": spec.name, "description": spec.description}
    resolved |= {key: getattr(spec, key) for key in Spec.key_names()}
    resolved["cooldown"] = 0  # The default, in its short form.
    del resolved["python"]  # Absent unless given, as is the next.
    if spec.max_slowdown is None:
        del resolved["max_slowdown"]
    for key, node in spec.written.entries.items():
        if key in Inherited.key_names() and (as_written := plain(node)) is not None:
            resolved[key] = as_written
    fixed = spec.repetitions.precision is None
    resolved["repetitions"] = spec.repetitions.max if fixed else spec.repetitions.model_dump()
    resolved["electricity"] = spec.electricity.model_dump(exclude_unset=True)
    resolved["vars"] = plain(spec.vars)
    resolved["workloads"] = [_resolved_workload(workload) for workload in spec.workloads]
    return cast(dict[str, Any], json.loads(json.dumps(resolved)))


def _resolved_workload(workload: Workload) -> dict[str, Any]:
    written = workload.written.entries
    resolved = {key: plain(node) for key, node in written.items()}
    for key in ("name", "command", "setup", "before"):
        if resolved.get(key) is not None:
            resolved[key] = plain(written[key], lambda node: node.text)  # `true` names a program.
    resolved["params"] = {name: label(node) for name, node in workload.params.items()}
    resolved["matrix"] = {name: list(map(label, nodes)) for name, nodes in workload.matrix.items()}
    for word, rows in ("exclude", workload.entries.exclude), ("include", workload.entries.include):
        if rows:
            resolved["matrix"][word] = [{n: label(node) for n, node in row.items()} for row in rows]
    return resolved
