"""Reads a case's keys, as far as possible before a host is known, and makes its planned form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rigbench.model.metrics import PER_COUNT
from rigbench.model.plan import MAIN, Container, PlannedCase
from rigbench.spec.cases import Case, read_without_host
from rigbench.spec.keys import TUNING_KEYS, WORKLOAD, make_cooldown
from rigbench.spec.nodes import Node, has_template, quote
from rigbench.spec.scope import HostNeeded, HostVariables, Scope
from rigbench.spec.values import label
from rigbench.store.reductions import LAST

DEFAULT_WARMUP = 1
_READ_EARLIER = ("name", "task", "needs")
_SAME_ON_EVERY_HOST = ("metrics", "secrets", "work_phase")


@dataclass
class Draft:
    case: Case
    folder: Path
    values: dict[str, Any]
    waiting: dict[str, Node]  # The keys that use host.*.

    @property
    def secrets(self) -> dict[str, str]:
        given = self.values.get("secrets", {})
        return {name: (isinstance(given, dict) and given[name]) or name for name in given}

    def planned(self, host: HostVariables, *, selected: bool) -> PlannedCase:
        values = self.values
        if self.waiting:
            scope = Scope(self.folder, self.case.names, host)
            late = {key: WORKLOAD.read_key(key, node, scope) for key, node in self.waiting.items()}
            values = {**values, **{key: value for key, value in late.items() if value is not None}}
            _check_together(Draft(self.case, self.folder, values, {}))
        case, requires = self.case, values.get("requires", {})
        container = _container(values)
        planned: PlannedCase = {
            "case": case.id,
            "workload": case.name,
            "task": case.task,
            "params": {name: label(node) for name, node in case.params.items()},
            "selected": selected,
            "keep_output": case.needed,
            "processes": [
                {
                    "name": MAIN,
                    "command": values["command"],
                    "env": values.get("env", {}),
                    "container": container,
                }
            ],
            "secrets": self.secrets,
            "files": values.get("files", []),
            "pip": [] if container else values.get("pip", []),
            "gpus": len(values["gpu_ids"]) if values.get("gpu_ids") else values.get("gpus"),
            "gpu_ids": values.get("gpu_ids") or None,
            "warmup": values.get("warmup", DEFAULT_WARMUP),
            "cooldown": values.get("cooldown") or make_cooldown({}),
            "timeout_s": values.get("timeout"),
            "setup": values.get("setup"),
            "before": values.get("before"),
            "needs": {name: needed.id for name, needed in case.needs.items()},
            "requires": {
                "gpus": requires.get("gpus", 0),
                "max_gpus": requires.get("max_gpus"),
                "gpu_memory_bytes": requires.get("gpu_memory", 0),
                "docker": requires.get("docker", False),
            },
            "tuning": {
                "governor": values.get("governor"),
                "gpu_power_limit": values.get("gpu_power_limit"),
                "gpu_clock_mhz": values.get("gpu_clock"),
            },
            "monitors": values.get("monitors", []),
            "artifacts": values.get("artifacts", []),
            "profile": values.get("profile", False),
            "parser": values.get("parser", "auto"),
            "metrics": values.get("metrics", {}),
        }
        # These are absent unless given, since a resumed plan must equal its first.
        if "work_phase" in values:
            planned["work_phase"] = values["work_phase"]
        if "python" in requires:
            planned["requires"]["python"] = requires["python"]
        return planned


def draft_cases(cases: list[Case], folder: Path) -> list[Draft]:
    constants: dict[tuple[str, int], Any] = {}  # By key and node: what no template changes.
    drafts = []
    for case in cases:
        scope = Scope(folder, case.names)
        draft = Draft(case, folder, {}, {})
        for key, node in {**case.workload.inherited, **case.workload.own}.items():
            if key in _READ_EARLIER:
                continue
            try:
                if (key, id(node)) in constants:
                    value = constants[key, id(node)]
                elif key in _SAME_ON_EVERY_HOST:
                    value = read_without_host(WORKLOAD, key, node, scope)
                else:
                    value = WORKLOAD.read_key(key, node, scope)
            except HostNeeded:
                draft.waiting[key] = node
                continue
            if (key, id(node)) not in constants and not has_template(node):
                constants[key, id(node)] = value
            if value is not None:
                draft.values[key] = value
        _tune_from_params(draft, scope)
        _check_together(draft)
        drafts.append(draft)
    return drafts


def _tune_from_params(draft: Draft, scope: Scope) -> None:
    """A case labelled with a governor, power limit or clock must really run with it."""
    for key in TUNING_KEYS:
        param, own = draft.case.params.get(key), draft.case.workload.own.get(key)
        if param is None or (own is not None and has_template(own)):
            continue
        value = WORKLOAD.read_key(key, replace(param, final=True), scope)
        if own is not None and value != draft.values.get(key):
            raise own.place.error(f"{key}: the parameter of this name sets it; remove this line")
        draft.values[key] = value


def _check_together(draft: Draft) -> None:
    """The rules that tie one key to another."""
    values, workload = draft.values, draft.case.workload
    given = {*draft.waiting, *(key for key, value in values.items() if value not in ([], {}))}

    def refuse(key: str, problem: str) -> Exception:
        return workload.own[key].place.error(f"{key}: {problem}")

    if "command" not in given:
        raise refuse("command", f"it is empty for {draft.case}")
    if "image" in values and "build" in values:
        raise refuse("build", "give either `image:` or `build:`")
    if ("image" in values or "build" in values) and values.get("pip") and "pip" in workload.own:
        raise refuse("pip", "a container brings its own packages; install them in its image")
    for key in ("volumes", "container"):
        # A template that leaves the image out, as for a quick local run, leaves these idle.
        if key in given and not {"image", "build"} & workload.own.keys():
            raise refuse(key, "this is for containers; add `image:` or `build:`")
    if (ids := values.get("gpu_ids")) and values.get("gpus", "all") not in ("all", len(ids)):
        raise refuse("gpu_ids", f"this picks {len(ids)}, but gpus is {values['gpus']}")
    if clash := sorted(draft.secrets.keys() & values.get("env", {}).keys()):
        raise refuse("secrets", f"{clash[0]} is set in `env:` too; keep one")
    for name in PER_COUNT.keys() & values.get("metrics", {}).keys():
        rule = values["metrics"][name]
        chosen = rule.get("reduction", LAST)
        if not rule["pattern"] and (chosen["skip"] or chosen["reduce"] not in ("sum", "last")):
            raise refuse("metrics", f"reported {name} are added up; remove `reduce:` and `skip:`")
    sources: dict[str, str] = {}
    for upload in values.get("files", ()):
        if sources.setdefault(upload["name"], upload["source"]) != upload["source"]:
            raise refuse("files", f"two of them would arrive as {quote(upload['name'])}")


def _container(values: dict[str, Any]) -> Container | None:
    if "image" not in values and "build" not in values:
        return None
    return {
        "image": values.get("image"),
        "build": values.get("build"),
        "volumes": values.get("volumes", []),
        "options": values.get("container", {}),
    }
