"""Reads files from a repository as they were committed, with no filter or attribute applied."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from rigbench.controller.git import git_bytes, started
from rigbench.controller.repositories import Repository
from rigbench.linux.programs import ProgramFailed

FILE, PROGRAM, LINK, SUBMODULE = "100644", "100755", "120000", "160000"


class Entry(NamedTuple):
    mode: str
    oid: str
    size: int
    place: str  # The git folder that has it, or for Git LFS the file.


def tree(repository: Repository, commit: str) -> dict[str, Entry]:
    entries = {}
    for line in repository.git("ls-tree", "-r", "-l", "-z", "--full-tree", commit).split("\0")[:-1]:
        about, _, path = line.partition("\t")
        mode, _, oid, size = about.split()
        if {"", ".", "..", ".git"} & set(path.split("/")):
            raise ProgramFailed(f"it holds the path {path!r}, which git would not check out")
        if mode != SUBMODULE and not size.isdigit():
            raise ProgramFailed(f"it lacks the content of {path}; fetch it")
        entries[path] = Entry(mode, oid, int(size.strip("-") or 0), str(repository.git_dir))
    return entries


def small_files(repository: Repository, entries: dict[str, Entry]) -> Iterator[tuple[str, bytes]]:
    asked = "".join(f"{entry.oid}\n" for entry in entries.values())
    batch = (*repository.options, "cat-file", "--batch=")
    output, start = git_bytes(repository.git_dir, *batch, stdin=asked) if asked else b"", 1
    for path, entry in entries.items():
        yield path, output[start : start + entry.size]
        start += entry.size + 2  # A line break ends each file, and the next one's empty heading.


class Reader(contextlib.ExitStack):
    """Streams one file after another, with one git for each repository."""

    def __init__(self) -> None:
        super().__init__()
        self._pipes: dict[str, tuple[IO[bytes], IO[bytes]]] = {}

    @contextlib.contextmanager
    def open(self, entry: Entry) -> Iterator[IO[bytes]]:
        """The caller must read `entry.size` bytes, and no more."""
        place = Path(entry.place)
        if entry.place not in self._pipes:
            if place.is_file():
                with place.open("rb") as file:
                    yield file
                return
            options = Repository(entry.place, place).options
            git = self.enter_context(started(place, *options, "cat-file", "--batch"))
            assert git.stdin and git.stdout
            self._pipes[entry.place] = git.stdin, git.stdout
        requests, answers = self._pipes[entry.place]
        with contextlib.suppress(BrokenPipeError):
            os.write(requests.fileno(), f"{entry.oid}\n".encode())
        if answers.readline() != f"{entry.oid} blob {entry.size}\n".encode():
            raise ProgramFailed(f"{place} no longer has it")
        yield answers
        answers.read(1)
