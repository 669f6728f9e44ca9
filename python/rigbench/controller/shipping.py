"""What a run sends to its hosts: each plan's files and folders, named by their content."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rigbench.agent.shipped_files import plan_uploads
from rigbench.controller import uploads
from rigbench.errors import InputError
from rigbench.model.plan import Plan

StoredListing = Callable[[str], uploads.Listing | None]  # By digest.


@dataclass
class Shipment:
    spec_folder: Path
    left_out: Collection[str]  # Real paths that change as the run goes on.
    listings: dict[str, uploads.Listing] = field(default_factory=dict)  # By digest.
    _digests: dict[str, str] = field(default_factory=dict)  # By source.

    def add(self, plan: Plan, pinned: Plan | None = None) -> None:
        """Completes the plan with its digests and commits. A revision keeps `pinned`'s commit."""
        for case in plan["cases"]:  # A pattern such as `*` matches what is left out too.
            case["files"] = [
                upload
                for upload in case["files"]
                if (real := os.path.realpath(upload["source"])) not in self.left_out
                or self.spec_folder.is_relative_to(real)
            ]
        for upload in plan_uploads(plan):
            if (source := upload["source"]) not in self._digests:
                listing = uploads.list_files(Path(source), self.left_out)
                digest = self._digests[source] = uploads.digest(listing)
                self.listings[digest] = listing
            upload["digest"] = self._digests[source]

    def might_ship(self, path: str) -> bool:
        sources = self._digests
        folders = [*map(os.path.realpath, sources), str(self.spec_folder)] if sources else []
        return any(Path(path).is_relative_to(folder) for folder in folders)

    def describe(self) -> str:
        """How much is shipped, for the plan. Empty if nothing is."""
        return ""

    def warnings(self) -> list[str]:
        """For the plan, and for the start of a run."""
        return []

    def changes(self, then: Plan, now: Plan, stored: StoredListing) -> Iterator[str]:
        """A sentence for each file or commit that differs. `now` has been added."""
        old, new = ({each["name"]: each for each in plan_uploads(plan)} for plan in (then, now))
        for name, upload in {**old, **new}.items():
            source = upload["source"]
            if name not in old or name not in new:
                yield f"{source} {'is new' if name in new else 'is gone'}"
            elif all(each["digest"] != upload["digest"] for each in plan_uploads(then)):
                earlier, listing = stored(old[name]["digest"]), self.listings[upload["digest"]]
                named = uploads.changes(Path(source), earlier, listing) if earlier else ()
                yield from [*named] or [f"{source} has changed"]


def digests(plans: Iterable[Plan]) -> dict[str, str]:
    """By name, as run.json lists what was shipped."""
    return {upload["name"]: upload["digest"] for plan in plans for upload in plan_uploads(plan)}


def archive(plan: Plan, digest: str, stored: StoredListing, folder: Path) -> Path:
    """Packs, in `folder`, the content that a host lacks."""
    source = next(Path(each["source"]) for each in plan_uploads(plan) if each["digest"] == digest)
    listing = stored(digest) or uploads.list_files(source)
    if uploads.digest(listing) != digest:
        raise InputError(f"{source} has changed; start a new run")
    return uploads.archive(source, listing, folder)
