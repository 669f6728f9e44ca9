"""Gives each `source:` of a run its commit and digest. Each revision is read once."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from rigbench.controller.git import git_or_none
from rigbench.controller.repositories import Local, Repository, repository_at
from rigbench.controller.revisions import TrackedFiles
from rigbench.errors import InputError
from rigbench.linux.programs import ProgramFailed
from rigbench.masking.logins import without_logins
from rigbench.model.plan import PlannedCase, Source
from rigbench.spec.description import describe_source
from rigbench.spec.source_model import WrittenSource
from rigbench.text import SHORT_COMMIT, listed


@dataclass
class Sources:
    files: dict[str, TrackedFiles] = field(default_factory=dict)  # By digest.
    _read: dict[tuple[str, str, str | None], Source] = field(default_factory=dict)
    _repositories: dict[str, Repository] = field(default_factory=dict)
    _digests: dict[tuple[str, str], str] = field(default_factory=dict)  # By place and commit.
    _status: dict[tuple[str, str], dict[Path, bool]] = field(default_factory=dict)
    _checked: set[tuple[str, frozenset[Path]]] = field(default_factory=set)
    # By workload, and by the value of its parameter `rev`: the revision that it runs.
    _labelled: dict[str, dict[object, str]] = field(default_factory=dict)
    _warnings: list[str] = field(default_factory=list)

    def add(self, case: PlannedCase, pinned: Source | None) -> None:
        written = cast(WrittenSource, case["source"])
        if pinned and pinned["rev"] != written["rev"]:
            pinned = None
        key = (written["git"], written["rev"], pinned["commit"] if pinned else None)
        if key not in self._read:
            source: Source = {"git": without_logins(written["git"]), "rev": written["rev"]}
            try:
                self._complete(source, written["git"], pinned)
            except (InputError, ProgramFailed) as error:
                if not pinned:
                    raise InputError(f"{written['place']}: source: {error}") from None
                source.update({"commit": pinned["commit"], "digest": pinned["digest"]})
                self._warnings.append(
                    f"{describe_source(source)} cannot be read now, which matters only to a host "
                    f"that lacks it: {error}"
                )
            self._read[key] = source
        case["source"] = self._read[key].copy()
        if "rev" in case["params"]:
            labelled = self._labelled.setdefault(case["workload"], {})
            labelled[case["params"]["rev"]] = describe_source(case["source"])
        self._check_work_tree(case, written["place"].rpartition(":")[0])

    def all(self) -> list[Source]:
        return list(self._read.values())

    def warnings(self) -> Iterator[str]:
        yield from self._warnings
        yield from (warning for files in self.files.values() for warning in files.warnings)
        for workload, labelled in self._labelled.items():
            if len(labelled) > 1 and len(only := set(labelled.values())) == 1:
                yield (
                    f"Every rev of {workload} runs {only.pop()}. To compare revisions, "
                    '`source:` needs a `rev` that differs, such as `rev: "{{ rev }}"`.'
                )
        revs: dict[tuple[str, str], dict[str, None]] = {}
        for source in self._read.values():
            revs.setdefault((source["git"], source["commit"]), {})[source["rev"]] = None
        for (name, commit), same in revs.items():
            if len(same) > 1:
                yield f"{listed(same)} of {name} are the same commit, {commit[:SHORT_COMMIT]}."

    def _complete(self, source: Source, location: str, pinned: Source | None) -> None:
        if location not in self._repositories:
            self._repositories[location] = repository_at(location)
        repository = self._repositories[location]
        commit = source["commit"] = repository.commit(pinned["commit"] if pinned else source["rev"])
        if (location, commit) not in self._digests:
            try:
                files = TrackedFiles.of(repository, commit)
            except (InputError, ProgramFailed) as error:
                raise InputError(f"{describe_source(source)}: {error}") from None
            self._digests[location, commit] = files.digest()
            self.files[files.digest()] = files
            if not pinned and isinstance(repository, Local) and repository.has_checked_out(commit):
                self._status[location, commit] = _status(repository)
        source["digest"] = self._digests[location, commit]
        now = repository.find(source["rev"]) if pinned and isinstance(repository, Local) else None
        if now and now != commit:
            self._warnings.append(
                f"{source['rev']} of {source['git']} has moved to {now[:SHORT_COMMIT]}. This run "
                f"keeps {commit[:SHORT_COMMIT]}; add --amend to take the new commit."
            )

    def _check_work_tree(self, case: PlannedCase, spec: str) -> None:
        """Whoever names the commit that is checked out may think that their edits go too."""
        folder, commit = case["source"]["git"], case["source"]["commit"]
        if not (status := self._status.get((folder, commit))):
            return
        own = {Path(upload["name"]) for upload in case["files"]}
        spec_file = Path(spec).absolute()

        def is_missed(path: Path) -> bool:
            return own.isdisjoint((path, *path.parents)) and Path(folder, path) != spec_file

        if (key := (folder, frozenset(own))) not in self._checked:
            self._checked.add(key)
            if changed := [
                str(path) for path, new in status.items() if not new and is_missed(path)
            ]:
                self._warnings.append(
                    f"{folder} has uncommitted changes to {listed(changed)}, which `source:` does "
                    "not ship. Commit them, or put those files under `files:`."
                )
        for word in re.findall(r"[\w./-]+", str([each["command"] for each in case["processes"]])):
            path = Path(case.get("cwd", ""), word)
            is_new = any(map(status.get, (path, *path.parents)))
            if is_new and is_missed(path) and os.path.isfile(file := Path(folder, path)):
                self._warnings.append(f"{file} is not committed, so `source:` does not ship it.")


def _status(repository: Local) -> dict[Path, bool]:
    """Each path that differs from HEAD's, and whether it is untracked."""
    asked = ("status", "--porcelain", "-z", "--no-renames", "-unormal", "--", ".")
    lines = (git_or_none(Path(repository.name), *asked) or "").split("\0")[:-1]
    return {Path(line[3:].removeprefix(repository.prefix)): line[:2] == "??" for line in lines}
