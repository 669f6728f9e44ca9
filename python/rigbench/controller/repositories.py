"""Finds a revision's commit: in a local repository, which is only read, or in a URL's cache."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rigbench.controller.git import git, git_or_none
from rigbench.controller.locking import locked
from rigbench.errors import InputError
from rigbench.linux.programs import ProgramFailed
from rigbench.masking.logins import git_environment, without_logins
from rigbench.paths import cache_folder
from rigbench.spec.nodes import quote, suggest
from rigbench.spec.source_model import is_path

TRANSFER_S = 3600
_ANSWER_S = 60
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_COMMIT = re.compile(r"(.+-g)?[0-9a-fA-F]{4,64}")  # Also as `git describe` gives it.
_FETCHED = "refs/rigbench/fetched"
_KINDS = ("heads", "tags")


@dataclass
class Repository:
    name: str  # The path, or the URL without its login.
    git_dir: Path

    @property
    def options(self) -> tuple[str, ...]:
        """For a submodule's objects, git would look for a work tree that may be gone."""
        return f"--git-dir={self.git_dir}", f"--work-tree={self.git_dir}"

    def git(self, *arguments: str, **options: Any) -> str:
        return git(self.git_dir, *self.options, *arguments, **options)

    def settings(self, *where: str) -> dict[str, str]:
        """Git's configuration, or that in `--blob NAME`. Empty if there is none."""
        text = git_or_none(self.git_dir, *self.options, "config", *where, "-z", "--list") or ""
        return dict(entry.partition("\n")[::2] for entry in text.split("\0"))

    def find(self, rev: str) -> str | None:
        """Asked on stdin, where a name cannot be taken for an option."""
        if not (self.git_dir / "HEAD").exists():
            return None
        with contextlib.suppress(ProgramFailed):
            found = self.git("cat-file", "--batch-check=%(objectname)", stdin=f"{rev}^{{commit}}\n")
            return found if _COMMIT.fullmatch(found) else None
        return None

    def commit(self, rev: str) -> str:
        raise NotImplementedError

    def origin(self) -> Remote | None:
        """Where what it lacks may be fetched."""
        raise NotImplementedError

    def _unknown(self, rev: str, refs: list[str], fix: str = "") -> InputError:
        names = [re.sub(r"^refs/(heads|tags|remotes)/", "", ref) for ref in refs]
        fix = fix or suggest(rev, names)
        return InputError(f"{self.name} has no revision {quote(rev)}; {fix}")


@dataclass
class Local(Repository):
    prefix: str = ""  # Of the subfolder that the path names.
    work_tree: Path | None = None

    @classmethod
    def at(cls, path: Path) -> Local:
        try:
            git_dir = Path(git(path, "rev-parse", "--absolute-git-dir"))
        except ProgramFailed as error:
            if "not a git repository" in str(error):
                raise InputError(
                    f"{path} is not a git repository; commit it, or ship it with `files:`"
                ) from None
            raise
        if not (top := git_or_none(path, "rev-parse", "--show-toplevel")):
            return cls(str(path), git_dir)
        return cls(str(path), git_dir, git(path, "rev-parse", "--show-prefix"), Path(top))

    @cached_property
    def common_dir(self) -> Path:
        """Which a repository's worktrees share."""
        return self.git_dir / self.git("rev-parse", "--git-common-dir")

    def has_checked_out(self, commit: str) -> bool:
        return bool(self.work_tree) and self.find("HEAD") == commit

    def commit(self, rev: str) -> str:
        # As `git checkout` does, since a fresh clone has only one branch of its own.
        if found := self.find(rev) or self.find(f"refs/remotes/origin/{rev}"):
            return found
        refs = self.git("for-each-ref", "--format=%(refname)").splitlines()
        if self.git("rev-parse", "--is-shallow-repository") == "true":
            fix = "it is a shallow clone, so fetch more of it, as with `git fetch --unshallow`"
            raise self._unknown(rev, refs, fix)
        raise self._unknown(rev, refs, "" if refs else "commit something first")

    def origin(self) -> Remote | None:
        settings = self.settings()
        urls = [text for key, text in settings.items() if re.fullmatch(r"remote\..+\.url", key)]
        url = settings.get("remote.origin.url") or next(iter(urls), None)
        if url and is_path(url):
            url = os.path.abspath((self.work_tree or self.git_dir) / url)
        return Remote.at(url) if url else None


@dataclass
class Remote(Repository):
    urls: list[str] = field(default_factory=list, repr=False)  # Whose logins may serve.

    @classmethod
    def at(cls, url: str, *others: str) -> Remote:
        name = without_logins(url)
        digest = hashlib.sha256(os.fsencode(name)).hexdigest()
        folder = cache_folder() / "repositories" / digest[:16]
        return cls(name, folder, [url, *others])

    def origin(self) -> Remote:
        return self

    def commit(self, rev: str) -> str:
        if _COMMIT.fullmatch(rev) and (found := self.find(f"refs/rigbench/{rev}")):
            return found
        name, steps = re.split(r"(?=[~^]|$)", rev, maxsplit=1)  # As in main~2.
        ref = self._ref_named(name)
        known = [each for each in self._refs if each.startswith("refs/")]
        if not ref and not _SHORT_COMMIT.fullmatch(name):
            raise self._unknown(rev, known)
        if ref and not steps and (found := self.find(f"refs/rigbench/{self._refs[ref]}")):
            return found
        with self.cache(sha256=any(len(oid) == 64 for oid in self._refs.values())):
            found = None
            if not steps and (ref or _COMMIT.fullmatch(name)):
                with contextlib.suppress(ProgramFailed):  # Not every server can give so little.
                    self._fetch(["--depth=1"], f"+{ref or name}:{_FETCHED}")
                    found = self.find(_FETCHED)
            if not found:
                whole = ["--unshallow"] if (self.git_dir / "shallow").exists() else []
                own = [f"+{ref}:{_FETCHED}"] if ref else []
                self._fetch(whole, *own, *(f"+refs/{of}/*:refs/all/{of}/*" for of in _KINDS))
                found = self.find(_FETCHED + steps if ref else rev)
            if not found:
                raise self._unknown(rev, known)
            self.git("update-ref", f"refs/rigbench/{found}", found)  # The branch may be rewritten.
        return found

    @contextlib.contextmanager
    def cache(self, *, sha256: bool = False) -> Iterator[None]:
        """The bare repository at `git_dir`, which one process writes at a time."""
        try:
            self.git_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot create {self.git_dir}: {error.strerror}; "
                "set RIGBENCH_HOME to a folder that you can write"
            ) from error
        with locked(self.git_dir):
            if not (self.git_dir / "HEAD").exists():
                kind = ["--object-format=sha256"] * sha256
                git(self.git_dir, "init", "--quiet", "--bare", "--template=", *kind)
            yield

    @property
    def login(self) -> dict[str, str]:
        return git_environment(self.urls)

    @cached_property
    def _refs(self) -> dict[str, str]:
        try:
            asked = ("ls-remote", "--", self.name)
            listed = git(Path("/"), *asked, env=self.login, timeout_s=_ANSWER_S)
        except ProgramFailed as error:
            raise InputError(
                f"cannot read {self.name}: {str(error).rstrip('.')}. "
                "Check that `git ls-remote` reads it here without asking anything"
            ) from None
        # A tag's commit follows the tag, as NAME^{}.
        lines = (line.split("\t") for line in listed.split("\n") if line)
        return {ref.removesuffix("^{}"): oid for oid, ref in lines}

    def _ref_named(self, name: str) -> str | None:
        """In git's own order, and then as a clone would name it."""
        branch = re.sub(r"^((refs/)?remotes/)?origin/", "", "HEAD" if name == "@" else name)
        names = [name, f"refs/{name}", f"refs/tags/{name}", f"refs/heads/{name}"]
        names.append(branch if branch == "HEAD" else f"refs/heads/{branch}")
        return next((each for each in names if each in self._refs), None)

    def _fetch(self, depth: list[str], *refspecs: str) -> None:
        stall = ("-c", "http.lowSpeedLimit=1", "-c", f"http.lowSpeedTime={5 * _ANSWER_S}")
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--update-shallow")
        asked = (*stall, *fetch, "--prune", *depth, "--", self.name, *refspecs)
        self.git(*asked, env=self.login, timeout_s=TRANSFER_S)


def repository_at(location: str, *other_urls: str) -> Repository:
    if is_path(location) and not os.path.isfile(location):  # A file is a bundle.
        return Local.at(Path(location))
    return Remote.at(location, *other_urls)
