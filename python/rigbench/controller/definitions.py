"""What defines a planned case: its keys, and the versions of the files that it runs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any

from rigbench.agent.workspace import fingerprint
from rigbench.model.plan import Plan, PlannedCase

FILES, SOURCE, INTERVAL = "files", "source", "interval"
# A case's id stands for the first three, and the others depend on the rest of the spec.
_NOT_ITS_OWN = ("workload", "task", "params", "selected", "keep_output")
# These can make a trial fail or be skipped, but change no figure of one that ended well.
_CONDITIONS = ("requires", "timeout_s", "profile", "artifacts")


@dataclass
class Definition:
    """Its dicts go by a spec's names for the keys."""

    workload: str
    keys: dict[str, Any] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, Any] = field(default_factory=dict)  # What `files` and `source` point at.
    contents: dict[str, dict[str, str]] = field(default_factory=dict)  # By key, then by name.
    needed: list[Definition] = field(default_factory=list)  # However indirectly.

    @cached_property
    def versions(self) -> dict[str, str]:
        """A digest or commit for each KEY:NAME, also of the cases whose output it reads."""
        found: dict[str, set[str]] = {}
        for one in (self, *self.needed):
            for key, named in one.contents.items():
                for name, version in named.items():
                    found.setdefault(f"{key}:{name}", set()).add(version)
        return {item: " ".join(sorted(versions)) for item, versions in found.items()}

    @property
    def digest(self) -> str:
        return fingerprint([(one.keys, one.origins) for one in (self, *self.needed)])

    def changed_keys(self, then: Definition) -> list[str]:
        def own(old: Definition, new: Definition) -> list[str]:
            # The same content under another path or revision is no change.
            moved = _differing(old.origins, new.origins)
            others = (key for key in moved if old.contents.get(key) != new.contents.get(key))
            return [*_differing(old.keys, new.keys), *others]

        pairs = zip(then.needed, self.needed)
        theirs = (f"{key} of {new.workload}" for old, new in pairs for key in own(old, new))
        return own(then, self) or [*theirs]

    def changed_conditions(self, then: Definition) -> list[str]:
        pairs = zip((then, *then.needed), (self, *self.needed))
        return [key for old, new in pairs for key in _differing(old.conditions, new.conditions)]


def definitions(plan: Plan, spec: Mapping[str, Any]) -> dict[str, Definition]:
    """By case. `spec` is the resolved one that gave the plan."""
    written = {workload["name"]: workload for workload in spec.get("workloads", ())}
    cases = {case["case"]: case for case in plan["cases"]}
    found = {name: _own(case, written.get(case["workload"], {})) for name, case in cases.items()}
    for name, definition in found.items():
        definition.contents[INTERVAL] = {"": f"{plan['interval_s']:g} s"}
        definition.needed = [found[other] for other in sorted(_needed(name, cases))]
    return found


def of_hosts(
    plans: Mapping[str, Plan], spec: Mapping[str, Any]
) -> dict[str, dict[str, Definition]]:
    """By host and case. A job's trials also rest on what its other nodes run."""
    found = {host: definitions(plan, spec) for host, plan in plans.items()}
    for host, plan in plans.items():
        for case in (case for case in plan["cases"] if case["selected"]):
            for rank in (found[other][case["case"]] for other in case.get("members", [])[1:]):
                found[host][case["case"]].needed += [rank, *rank.needed]
    return found


def _needed(name: str, cases: Mapping[str, PlannedCase]) -> set[str]:
    found: set[str] = set()
    waiting = [name]
    while waiting:
        new = {*cases[waiting.pop()]["needs"].values()} - found
        found |= new
        waiting += new
    return found


def _own(case: PlannedCase, written: Mapping[str, Any]) -> Definition:
    keys: dict[str, Any] = {key: value for key, value in case.items() if key not in _NOT_ITS_OWN}
    main, *clients = keys.pop("processes")
    keys |= {**main, **keys.pop("tuning"), "processes": []}  # Stored digests include it.
    start_timeout_s = None
    if "server" in case:
        keys["server"] = {**case["server"], "command": main["command"]}
        keys["command"] = clients[0]["command"] if clients else None
        start_timeout_s = keys["server"].pop("start_timeout_s")
    # A unit and a direction only label the figures.
    rules = {name: {**r, "unit": None, "better": None} for name, r in case["metrics"].items()}
    keys["metrics"] = {name: rule for name, rule in rules.items() if _given(rule)}

    definition = Definition(case["workload"])
    definition.conditions = {key.removesuffix("_s"): keys.pop(key) for key in _CONDITIONS}
    definition.conditions["start_timeout"] = start_timeout_s
    files = definition.contents[FILES] = {each["name"]: each["digest"] for each in keys.pop(FILES)}
    # What a wildcard matches is a matter of the files, and not of the spec.
    patterns = sorted(_texts(written.get(FILES)))
    names = [] if re.search(r"[*?\[]", "".join(patterns)) else sorted(files)
    definition.origins[FILES] = [patterns, names, keys.pop("ignore", [])]
    if source := keys.pop(SOURCE, None):
        definition.contents[SOURCE] = {"": f"{source['commit']}/{source['digest']}"}
        where = PurePath(source["git"]).name if source["git"][0] == "/" else source["git"]
        definition.origins[SOURCE] = [where, source["rev"], written.get(SOURCE)]
    definition.keys = {
        key: _named(value, key, definition.contents) for key, value in _given(keys).items()
    }
    return definition


def _named(value: Any, key: str, contents: dict[str, dict[str, str]]) -> Any:
    """With a name in place of each upload, whose digest goes to `contents`."""
    if isinstance(value, list):
        return [_named(inner, key, contents) for inner in value]
    if not isinstance(value, dict):
        return value
    if key != "env" and value.keys() >= {"source", "name", "digest"}:
        contents.setdefault(key, {})[value["name"]] = value["digest"]
        return {"upload": value["name"]}
    return {name: _named(inner, key, contents) for name, inner in _given(value).items()}


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    """An older plan lacks the keys that are null in a new one."""
    return {key: value for key, value in values.items() if value is not None}


def _texts(written: object) -> list[str]:
    return list(map(str, written if isinstance(written, list) else [written] if written else []))


def _differing(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    return (key for key in {**then, **now} if then.get(key) != now.get(key))
