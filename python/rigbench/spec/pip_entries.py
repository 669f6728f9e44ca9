"""The entries of `pip:`, and the arguments of `pip install` that they stand for in a plan."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from rigbench.model import requirement_files as files
from rigbench.model.plan import Upload
from rigbench.model.requirement_files import Missing, Reference
from rigbench.spec.fields import Inner, Schema, Value
from rigbench.spec.local_files import upload
from rigbench.spec.nodes import Node, Place, TextNode, mismatch, quote
from rigbench.spec.scope import Scope

Argument = str | Upload
_PINNED = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?(==[0-9]+(\.[0-9]+)*)?", re.ASCII)


@dataclass(repr=False)
class LocalEntry:
    """Where its path leads depends on the workload's `source:`, which is read apart from it."""

    given: Reference  # Its option is as typed, which an earlier run's plan has too.
    folder: Path  # The spec's.
    place: Place
    _found: dict[str | None, list[Argument]] = field(default_factory=dict)

    def arguments(self, repository: str | None) -> list[Argument]:
        """`repository` is the path or URL of the workload's `source:`."""
        if repository not in self._found:
            top = self.given._replace(option=files.OPTIONS.get(self.given.option, ""))
            path = posixpath.normpath(top.path.replace("\\", "/"))
            try:
                if repository and not re.match(r"[/~]|\.\.(/|$)", path):
                    found = list(self._in_source(top._replace(path=path), repository))
                else:
                    found = list(self._beside_spec(top, repository))
            except (ValueError, OSError) as error:
                raise self.place.error(f"pip: {error}") from None
            self._found[repository] = [self.given.option, *found[1:]] if top.option else found
        return self._found[repository]

    def _beside_spec(self, top: Reference, repository: str | None) -> Iterator[Argument]:
        if top.option == files.LINKS and not (self.folder / top.path).exists():
            yield from (top.option, top.path)
            return
        if os.path.exists(self.folder / (top.path + top.rest)):  # Its name has the brackets.
            top = Reference(top.option, top.path + top.rest)
        top = top._replace(path=upload(top.path, self.folder)["source"])
        for option, path, rest in files.expand(top, self.folder, _refuse):
            if option != files.LINKS and self._is_checked_out(path, repository):
                raise ValueError(
                    f"{path} is the working copy, which would stand in for every revision; "
                    "with `source:`, start the path at the top of the repository, as in `pip: [.]`"
                )
            yield from filter(None, (option, path and self._upload(option, path), rest))

    def _in_source(self, top: Reference, repository: str) -> Iterator[Argument]:
        yield from filter(None, (top.option, files.IN_SOURCE + top.path, top.rest))
        if not files.fits(top, beside := self.folder / top.path):
            return
        found = files.expand(top._replace(path=str(beside)), self.folder, lambda _: None)
        for option, path, _ in found:
            if self.folder in Path(path).parents and not self._is_checked_out(path, repository):
                yield from (files.FALLBACK, self._upload(option, path))

    def _upload(self, option: str, path: str) -> Upload:
        shipped = upload(path, self.folder)
        if option != files.LINKS and os.path.isdir(path):
            shipped["project_of"] = os.path.basename(self.place.source)
        return shipped

    def _is_checked_out(self, path: str, repository: str | None) -> bool:
        if not repository or not os.path.isdir(path):
            return False
        top = repository.removeprefix("file://").removesuffix("/.git")
        return Path(path).resolve().is_relative_to(os.path.realpath(self.folder / top))


def arguments(entries: list[str | LocalEntry], repository: str | None) -> list[Argument]:
    lists = ([each] if isinstance(each, str) else each.arguments(repository) for each in entries)
    return [argument for each in lists for argument in each]


def _refuse(error: Missing) -> None:
    raise error


def _parse(text: str) -> list[str] | Reference:
    if text.startswith("-"):
        option, *values = re.split(r"\s*=\s*|\s+|(?<=^-[rce])(?=.)", text, maxsplit=1)
        if not values or option not in files.OPTIONS or re.match(r"[\w+]+://", values[0]):
            return [option, *values]
        if files.OPTIONS[option] == files.EDITABLE:
            return Reference(files.EDITABLE, *files.split_extras(values[0].strip("'\"")))
        if files.OPTIONS[option] == files.LINKS and values[0].startswith(("/", "~", "file:")):
            return [option, *values]  # The host's.
        return Reference(option, values[0])
    if re.match(r"[\w+]+://", text):
        return [text]
    if not re.search(r"[@;]", text) or text.startswith((".", "/", "~")):
        if text.endswith(".txt"):
            return Reference("-r", text)
        path, extras = files.split_extras(text)
        if text.startswith((".", "~")) or "/" in text or path.endswith(files.ARCHIVES):
            return Reference("", path, extras)
    if not _PINNED.fullmatch(text):
        from packaging.requirements import InvalidRequirement, Requirement  # Slow to import.

        try:
            Requirement(text)
        except InvalidRequirement:
            raise ValueError(
                f"{quote(text)} is not a requirement; write one an entry, "
                "as in [torch==2.13.0, 'numpy>=1.26,<3', ./my_package]"
            ) from None
    return [text]


class _Entry(Value):
    def read(self, node: Node, inner: Inner, scope: Scope) -> list[str] | LocalEntry:
        if not isinstance(node, TextNode):
            raise mismatch("expected one value", node)
        given = _parse(node.text.strip())
        return given if isinstance(given, list) else LocalEntry(given, scope.folder, node.place)

    def inner_schemas(self, schema: Schema) -> list[Schema]:
        return list(self.schemas)


Requirement = Annotated[str | LocalEntry, _Entry()]
