"""Lists a commit's tracked files, with its submodules', and packs them for hosts."""

from __future__ import annotations

import os
import re
import tarfile
import time
from dataclasses import dataclass, field

from rigbench.agent.shipped_files import CONTENT
from rigbench.controller import git_lfs, git_objects, uploads
from rigbench.controller.git_objects import LINK, PROGRAM, SUBMODULE, Entry
from rigbench.controller.repositories import Local, Remote, Repository, repository_at
from rigbench.errors import InputError
from rigbench.linux.programs import ProgramFailed
from rigbench.masking.logins import without_logins
from rigbench.spec.source_model import is_path
from rigbench.text import SHORT_COMMIT, listed

_DEEPEST = 16  # Submodules within submodules.


@dataclass
class TrackedFiles:
    entries: dict[str, Entry] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, repository: Repository, commit: str) -> TrackedFiles:
        files = cls()
        prefix = repository.prefix if isinstance(repository, Local) else ""
        files._add(repository, commit, prefix, "", 0)
        if prefix and not files.entries:
            raise InputError(
                f"{repository.name} has no tracked file in commit {commit[:SHORT_COMMIT]} of the "
                "repository around it; commit it, or ship it with `files:`"
            )
        return files

    def digest(self) -> str:
        return uploads.digest({path: f"{e.mode}\0{e.oid}" for path, e in self.entries.items()})

    def listing(self) -> uploads.Listing:
        """With each file's place, so that packing needs neither the network nor a login."""
        return {path: " ".join(map(str, entry)) for path, entry in self.entries.items()}

    def _add(self, repository: Repository, commit: str, only: str, at: str, depth: int) -> None:
        tree = git_objects.tree(repository, commit)
        entries = {path: entry for path, entry in tree.items() if path.startswith(only)}
        if pointers := git_lfs.fill_in(repository, commit, entries):
            self.warnings.append(
                f"Git LFS pointers are shipped in place of {listed(pointers)} of "
                f"{repository.name}; unset GIT_LFS_SKIP_SMUDGE to ship the content."
            )
        for path, entry in entries.items():
            name = at + path.removeprefix(only)
            self.entries[name] = entry._replace(place="") if entry.mode == SUBMODULE else entry
            if entry.mode != SUBMODULE:
                continue
            try:
                if depth == _DEEPEST:
                    raise InputError(f"submodules may be nested {_DEEPEST} deep at most")
                if inner := _submodule(repository, commit, path, entry.oid):
                    self._add(inner, inner.commit(entry.oid), "", f"{name}/", depth + 1)
                else:
                    self.warnings.append(
                        f"The submodule {path} of {repository.name} is shipped empty, since "
                        ".gitmodules gives it no URL, or `update = none`. Check it out in a clone "
                        "to ship its files."
                    )
            except (InputError, ProgramFailed) as error:
                raise InputError(f"its submodule {path}: {error}") from None


def _submodule(parent: Repository, commit: str, path: str, wanted: str) -> Repository | None:
    """The parent's own copy if that has the commit, else where the submodule comes from."""
    declared = parent.settings("--blob", f"{commit}:.gitmodules")
    paths = {text.rstrip("/"): key for key, text in declared.items() if key.endswith(".path")}
    section = paths.get(path, f"submodule.{path}.path").removesuffix(".path")
    if isinstance(parent, Local):
        checkout = parent.work_tree and parent.work_tree / path
        copies = [Local.at(checkout)] if checkout and (checkout / ".git").exists() else []
        for top in (parent.git_dir, parent.common_dir):
            folder = top / "modules" / section.removeprefix("submodule.")
            copies.append(Local(str(folder), folder))
        if copy := next((copy for copy in copies if copy.find(wanted)), None):
            return copy
    settings = declared | parent.settings()
    url, origin = settings.get(f"{section}.url"), parent.origin()
    if not url or settings.get(f"{section}.update") == "none":
        return None
    above = origin.name if origin else str(getattr(parent, "work_tree", None) or parent.git_dir)
    if url.startswith(("./", "../")):
        url = _relative_to(above, url)
    # Or someone else's repository could have one of the controller's shipped to the hosts.
    if _is_here(url) and isinstance(parent, Remote) and not _is_here(above):
        raise InputError(f"{without_logins(url)} is on the controller; give it a URL on a server")
    return repository_at(url, *(origin.urls if origin else ()))


def _relative_to(above: str, url: str) -> str:
    above = above.rstrip("/")
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            above = re.sub(r"/[^/:]*$|(?<=:)[^/:]*$", "", above, count=1)
    return above + url if above.endswith(":") else f"{above}/{url}"


def _is_here(url: str) -> bool:
    return is_path(url) or url.startswith("file:")


def pack(listing: uploads.Listing, tar: tarfile.TarFile) -> None:
    with git_objects.Reader() as reader:
        for path, state in listing.items():
            mode, oid, size, place = state.split(" ", 3)
            member = tarfile.TarInfo(f"{CONTENT}/{path}")
            member.mode, member.mtime = 0o755 if mode == PROGRAM else 0o644, int(time.time())
            if mode == SUBMODULE:
                member.type = tarfile.DIRTYPE
                tar.addfile(member)
                continue
            with reader.open(Entry(mode, oid, int(size), place)) as content:
                if mode == LINK:
                    member.type = tarfile.SYMTYPE
                    member.linkname = os.fsdecode(content.read(int(size)))
                else:
                    member.size = int(size)
                tar.addfile(member, content)
