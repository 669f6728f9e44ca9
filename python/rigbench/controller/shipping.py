"""What a run sends to its hosts: each plan's revisions, files and folders, named by content."""

from __future__ import annotations

import os
import tarfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from rigbench.agent.shipped_files import case_uploads, plan_sources, plan_uploads
from rigbench.controller import git_lfs, revisions, uploads
from rigbench.controller.git_ignored import ignored_by_git
from rigbench.controller.locking import locked
from rigbench.controller.project_files import is_incidental
from rigbench.controller.sources import Sources
from rigbench.errors import InputError
from rigbench.linux.programs import ProgramFailed
from rigbench.model.plan import Plan, Upload
from rigbench.spec.description import describe_source
from rigbench.spec.ignore_patterns import IgnorePatterns
from rigbench.store.files import replacing
from rigbench.text import SHORT_COMMIT, listed, plural

StoredListing = Callable[[str], uploads.Listing | None]  # By digest.

_MOST_ROWS = 10
_patterns = cache(IgnorePatterns)


@dataclass
class Shipment:
    spec_folder: Path
    left_out: Collection[str]  # Real paths that change as the run goes on.
    listings: dict[str, uploads.Listing] = field(default_factory=dict)  # By digest.
    _digests: dict[tuple[str, str, object], str] = field(default_factory=dict)
    _sources: Sources = field(default_factory=Sources)
    # Each file that `ignore:` could leave out, by its path: its name in the working directory.
    _names: dict[str, str] = field(default_factory=dict)
    # By a workload, and an upload's name and digest: the digests of the revisions that it goes on.
    _beneath: dict[tuple[str, str, str], set[str]] = field(default_factory=dict)
    _needless_ignore: dict[str, None] = field(default_factory=dict)  # By workload.

    def add(self, plan: Plan, pinned: Plan | None = None) -> None:
        """Completes the plan with its digests and commits. A revision keeps `pinned`'s commit."""
        earlier = {case["case"]: case.get("source") for case in pinned["cases"]} if pinned else {}
        if pinned and not any("project_of" in each for each in plan_uploads(pinned)):
            for upload in plan_uploads(plan):  # An earlier release shipped a project whole.
                upload.pop("project_of", None)
        for case in plan["cases"]:
            ignore = tuple(case.get("ignore", ()))
            own = {id(each) for each in (*case["files"], *case["pip"]) if isinstance(each, dict)}
            if ignore and not own and "source" in case:
                self._needless_ignore[case["workload"]] = None
            case["files"] = [each for each in case["files"] if self._is_shipped(each, ignore)]
            for upload in case_uploads(case):  # A build has its .dockerignore.
                upload["digest"] = self._digest(upload, ignore if id(upload) in own else None)
            if "source" in case:
                self._sources.add(case, earlier.get(case["case"]))
                for upload in case["files"]:
                    key = (case["workload"], upload["name"], upload["digest"])
                    self._beneath.setdefault(key, set()).add(case["source"]["digest"])
        for digest in self._sources.files.keys() - self.listings.keys():
            self.listings[digest] = self._sources.files[digest].listing()

    def _is_shipped(self, upload: Upload, ignore: tuple[str, ...]) -> bool:
        """A pattern such as `*` matches what is left out too."""
        real = os.path.realpath(upload["source"])
        if ignore and _patterns(ignore).leaves_out_all(upload["name"], os.path.isdir(real)):
            return False
        return real not in self.left_out or self.spec_folder.is_relative_to(real)

    def _digest(self, upload: Upload, ignore: tuple[str, ...] | None) -> str:
        source, name = Path(upload["source"]), upload["name"]
        spec = upload.get("project_of")
        if (key := (str(source), name, (ignore or (), spec))) not in self._digests:
            patterns = _patterns(ignore or ())

            def is_ignored(path: Path) -> bool:
                if spec and is_incidental(path, source, str(self.spec_folder / spec)):
                    return True
                return patterns.leaves_out(str(name / path.relative_to(source)), path.is_dir())

            leaves_out = is_ignored if ignore or spec else None
            listing = uploads.list_files(source, self.left_out, leaves_out)
            self._digests[key] = uploads.digest(listing)
            self.listings[self._digests[key]] = listing
            for file in uploads.files_of(source, listing) if ignore is not None else ():
                self._names[str(file)] = str(name / file.relative_to(source))
        return self._digests[key]

    def might_ship(self, path: str) -> bool:
        sources = {source for source, *_ in self._digests}
        folders = [*map(os.path.realpath, sources), str(self.spec_folder)] if sources else []
        return any(Path(path).is_relative_to(folder) for folder in folders)

    def describe(self) -> str:
        """How much is shipped, for the plan. Empty if nothing is."""
        parts: dict[str, tuple[list[int], str]] = {}
        for (source, name, _), digest in self._digests.items():
            files = uploads.files_of(Path(source), self.listings[digest])
            parts[digest] = [file.stat().st_size for file in files if file.exists()], name
        for each in self._sources.all():
            if tracked := self._sources.files.get(each["digest"]):
                sizes = [entry.size for entry in tracked.entries.values() if entry.place]
                parts.setdefault(each["digest"], (sizes, describe_source(each)))
        rows = sorted(parts.values(), key=lambda row: -sum(row[0]))
        total = _amount([size for sizes, _ in rows for size in sizes])
        lines = [f"  {name}: {_amount(sizes)}" for sizes, name in rows[:_MOST_ROWS]]
        lines += [f"  and {len(rows) - _MOST_ROWS} smaller"] * (len(rows) > _MOST_ROWS)
        return "\n".join([f"Shipped to a host that lacks it: {total}", *lines]) if rows else ""

    def warnings(self) -> list[str]:
        """For the plan, and for the start of a run."""
        found = [*self._sources.warnings(), *self._covered_differences()]
        found += [
            f"`ignore:` of {name} leaves nothing out, since it is for `files:`, not `source:`."
            for name in self._needless_ignore
        ]
        if pointers := [name for file, name in self._names.items() if git_lfs.is_pointer(file)]:
            found.append(
                f"Git LFS pointers would be shipped in place of {listed(pointers)}. "
                "Get their content with `git lfs pull`."
            )
        names = {self._names[file] for file in ignored_by_git(self._names)}
        # What may hold secrets comes first, so that a folder of data cannot push it out of sight.
        if first := sorted(names, key=lambda name: (".env" not in name, name.count("/"), name)):
            found.append(
                f"These git-ignored files would be shipped to every host: {listed(first)}. "
                f'To leave one out, give the workload `ignore: ["{first[0]}"]`.'
            )
        return [f"Warning: {text}" for text in dict.fromkeys(found)]

    def _covered_differences(self) -> Iterator[str]:
        """As with `files: [.]`, after which every revision would run the same code."""
        for (workload, name, digest), beneath in self._beneath.items():
            trees = [self._sources.files[each].entries for each in beneath & {*self._sources.files}]
            paths = map(str, uploads.files_of(Path(name), self.listings[digest]))
            if covered := [p for p in paths if len({t[p].oid for t in trees if p in t}) > 1]:
                yield (
                    f"The revisions of {workload} differ in {listed(covered)}, but `files:` puts "
                    "the same on top of each. Take that out of `files:` to compare them."
                )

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
        yield from dict.fromkeys(_moves(then, now))


def _moves(then: Plan, now: Plan) -> Iterator[str]:
    earlier = {case["case"]: case.get("source") for case in then["cases"]}
    for case in now["cases"]:
        old, new = earlier.get(case["case"]), case.get("source")
        if not old or not new:
            continue
        if old["commit"] != new["commit"] and old["rev"] == new["rev"]:
            commits = f"from {old['commit'][:SHORT_COMMIT]} to {new['commit'][:SHORT_COMMIT]}"
            yield f"{new['rev']} of {new['git']} has moved {commits}"
        elif old["commit"] != new["commit"]:
            yield f"{describe_source(old)} is now {describe_source(new)}"
        elif old["digest"] != new["digest"]:
            yield f"{describe_source(new)} has other files: another subfolder, submodule or Git LFS"


def _amount(sizes: list[int]) -> str:
    size = sum(sizes)
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    text = f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else plural(size, "byte")
    return f"{plural(len(sizes), 'file')}, {text}"


def digests(plans: Iterable[Plan]) -> dict[str, str]:
    """By name, as run.json lists what was shipped."""
    found: dict[str, str] = {}
    for plan in plans:
        found |= {upload["name"]: upload["digest"] for upload in plan_uploads(plan)}
        for source in plan_sources(plan):
            found[f"{Path(source['git']).name}@{source['rev']}"] = source["digest"]
    return found


def archive(plan: Plan, digest: str, stored: StoredListing, folder: Path) -> Path:
    """Packs, in `folder`, the content that a host lacks. Of many hosts, the first does it."""
    path, listing = folder / digest, stored(digest)
    if source := next((each for each in plan_sources(plan) if each["digest"] == digest), None):
        name = describe_source(source)
        if listing is None:
            raise InputError(f"the list of the files of {name} is gone; resume the run")
        pack = partial(revisions.pack, listing)
    else:
        name = next(each["source"] for each in plan_uploads(plan) if each["digest"] == digest)
        listing = listing or uploads.list_files(Path(name))
        if uploads.digest(listing) != digest:
            raise InputError(f"{name} has changed; resume with --amend")
        pack = partial(uploads.pack, Path(name), listing)
    try:
        (lock := path.with_suffix(".lock")).mkdir(exist_ok=True)
        with locked(lock):
            if not path.exists():
                with replacing(path) as new, tarfile.open(new, "w:gz", compresslevel=1) as tar:
                    pack(tar)
        return path
    except ProgramFailed as error:
        raise InputError(f"cannot ship {name}: {error}. Fetch it, and resume the run.") from error
    except OSError as error:
        raise InputError(
            f"cannot pack {name} in {folder}: {error.strerror}. "
            "Make room there, or set ANSIBLE_LOCAL_TEMP to another folder; then resume the run."
        ) from error
