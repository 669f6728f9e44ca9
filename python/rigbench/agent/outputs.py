"""The output of cases that others need, kept for as long as nothing that made it has changed."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from rigbench.agent.images import runtime_for
from rigbench.agent.job import Job
from rigbench.agent.journal import read_json
from rigbench.agent.users import acting_as
from rigbench.agent.workspace import Workspace, fingerprint
from rigbench.linux.folders import clear_away, reopen
from rigbench.masking.redaction import Secrets
from rigbench.masking.secret_files import may_hold_secret
from rigbench.model.plan import PlannedCase, containers
from rigbench.store.files import write_json

# Whether a case runs, and how it is observed. Any other key may change what it writes.
_NO_EFFECT = (
    *("selected", "keep_output", "requires", "cooldown", "timeout_s", "ignore", "members"),
    *("monitors", "artifacts", "profile", "work_phase", "phases", "samples", "tokens"),
)


class Outputs:
    def __init__(self, job: Job, workspace: Workspace) -> None:
        self._run, self._workspace = job["run"], workspace
        self._cases = {case["case"]: case for case in job["plan"]["cases"]}
        self._secrets = Secrets(job["secrets"].values())
        self._definitions: dict[str, str] = {}
        self._in_use: dict[str, Path] = {}

    def needed_by(self, case: PlannedCase) -> dict[str, Path]:
        """The folders by case, once `has` is true of each."""
        return {name: self._in_use[name] for name in case["needs"].values()}

    def has(self, case: PlannedCase) -> bool:
        """Once true it stays so, since every trial must read the same."""
        if case["case"] not in self._in_use:
            folder, _ = self._stored(case)
            if folder and not self._is_stale(case):
                with acting_as(self._workspace.user):
                    os.utime(folder)  # For `rigbench clean`, which goes by last use.
                self._in_use[case["case"]] = folder
        return case["case"] in self._in_use

    def keep(self, case: PlannedCase, out: Path) -> None:
        lasting, for_this_run = self._places(case)
        note = {
            "run": self._run,
            "stamp": os.urandom(8).hex(),
            "image": _image_of(case, self._workspace),
            "inputs": {name: self._stamp(self._cases[name]) for name in case["needs"].values()},
        }
        with acting_as(self._workspace.user):
            if not reopen(out) and not out.is_dir():  # The workload has removed it.
                clear_away(out)
                out.mkdir()
            is_being_read = os.path.isdir(lasting) and self._workspace.has_neighbours()
            is_private = is_being_read or may_hold_secret(out, self._secrets)
            folder = for_this_run if is_private else lasting
            for place in (for_this_run,) if is_being_read else (lasting, for_this_run):
                _note(place).unlink(missing_ok=True)
                clear_away(place)
            out.rename(folder)
            write_json(_note(folder), note)
        self._in_use[case["case"]] = folder

    def _is_stale(self, case: PlannedCase) -> bool:
        """A case of this run makes its output anew, and so does all that was made from it."""
        if case["case"] in self._in_use:
            return False
        _, note = self._stored(case)
        if not note:
            return case["selected"]
        if case["selected"] and note["run"] != self._run:
            return True
        return _image_of(case, self._workspace) not in (note["image"], None) or any(
            self._is_stale(self._cases[name]) or self._stamp(self._cases[name]) not in (stamp, None)
            for name, stamp in note["inputs"].items()
        )

    def _stamp(self, case: PlannedCase) -> str | None:
        return self._stored(case)[1].get("stamp")

    def _stored(self, case: PlannedCase) -> tuple[Path | None, dict[str, Any]]:
        """The output's folder and the note on how it was made, if both exist."""
        with acting_as(self._workspace.user):
            for place in reversed(self._places(case)):
                if os.path.isdir(place) and (note := read_json(_note(place))):
                    return place, note
        return None, {}

    def _places(self, case: PlannedCase) -> tuple[Path, Path]:
        name = self._definition(case)
        return self._workspace.outputs / name, self._workspace.scratch / f"output-{name}"

    def _definition(self, case: PlannedCase) -> str:
        if case["case"] not in self._definitions:
            own = {key: value for key, value in case.items() if key not in _NO_EFFECT}
            # Limits decide whether a trial's output is good enough to keep.
            own["metrics"] = {
                name: {**rule, "unit": None, "better": None}
                for name, rule in case["metrics"].items()
                if (rule["min"], rule["max"]) != (None, None)
            }
            needed = {key: self._definition(self._cases[id]) for key, id in case["needs"].items()}
            self._definitions[case["case"]] = fingerprint(own, needed)
        return self._definitions[case["case"]]


def _image_of(case: PlannedCase, workspace: Workspace) -> str | None:
    """A tag can be moved to another image while the spec stays the same."""
    names = [container["image"] for container in containers(case) if container["image"]]
    ids = [runtime_for(name, workspace).image_id(name) for name in names]
    return " ".join(filter(None, ids)) if ids and all(ids) else None


def _note(folder: Path) -> Path:
    return folder.with_suffix(".json")
