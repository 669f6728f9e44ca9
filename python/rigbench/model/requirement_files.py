"""The relative paths in pip's requirements files, which mean nothing once a file is moved.

In a plan's `pip`, each such path is an argument of its own: its option if it has one, then an
Upload or `IN_SOURCE` and the path, then its extras, marker and options if it has any.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from rigbench.text import decode

IN_SOURCE = "source:"
FALLBACK = "--or-else"  # Before an Upload that stands in where the revision lacks its path.
REST = ("[", ";", " ")  # How the argument after a path starts, if it belongs to that path.

NESTED, EDITABLE, LINKS = ("-r", "-c"), "-e", "-f"
OPTIONS = {"--requirement": "-r", "--constraint": "-c", "--editable": "-e", "--find-links": "-f"}
OPTIONS |= {short: short for short in OPTIONS.values()}
ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip", ".tar.bz2", ".tar.xz", ".tar")
PROJECT_FILES = ("pyproject.toml", "setup.py")
_DEEPEST = 32
_LARGEST_BYTES = 2**24
_COMMENT = re.compile(r"(^|\s)#.*")
_NAMED = re.compile(r"[\w.-]+\s*(\[[^\]]*\])?\s*@\s*")  # As in `name[extra] @ ./path`.


class Reference(NamedTuple):
    option: str  # One of the short options, or "" for a plain requirement.
    path: str
    rest: str = ""


class Missing(ValueError):
    """A file names a path that is not there."""


def split_extras(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"(.+)(\[[\w\s,.-]*\])", text)
    return (found[1], found[2]) if found else (text, "")


def read(file: Path) -> tuple[str, list[tuple[int, Reference]]]:
    """Its text without the relative paths, and those with their lines. Raises ValueError."""
    with file.open("rb") as stream:
        if len(data := stream.read(_LARGEST_BYTES + 1)) > _LARGEST_BYTES:
            raise ValueError(f"{file.name} is over 16 MiB, which no requirements file is")
    try:
        text = decode(data)
    except UnicodeError:
        text = data.decode("latin-1")  # Only a comment is likely to be affected.
    kept: list[str] = []
    found: list[tuple[int, Reference]] = []
    joined = ""
    for number, line in enumerate([*text.splitlines(), ""], start=1):
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            joined += line[:-1]
            kept.append("")  # So that pip's errors name the right line.
            continue
        whole, joined = _COMMENT.sub("", joined + line).strip(), ""
        left, references = (_options if whole.startswith("-") else _requirement)(whole)
        found += [(number, each) for each in references]
        kept.append(left)
    return "\n".join(kept), found


def expand(top: Reference, root: Path, missing: Callable[[Missing], None]) -> Iterator[Reference]:
    """`top`, whose path is absolute, and all that it names. `root` is where pip would be run."""
    seen: set[tuple[str, str]] = set()
    home = Path(top.path).parent

    def visit(reference: Reference, depth: int) -> Iterator[Reference]:
        file = Path(reference.path)
        if reference.option not in NESTED:
            yield reference
            return
        if (reference.option, os.path.realpath(file)) in seen:
            return
        if depth > _DEEPEST:
            raise ValueError(f"{file.name}: requirements files are nested over {_DEEPEST} deep")
        seen.add((reference.option, os.path.realpath(file)))
        yield reference
        for number, inner in read(file)[1]:
            folders = [file.parent]
            if inner.option not in NESTED:
                if reference.option == "-c" and inner.option != LINKS:
                    continue  # A constraint installs nothing.
                # pip starts these where it is run, which a file such as requirements/dev.txt
                # expects to be the folder above.
                folders = [home, root, file.parent, *([home.parent] if home != root else [])]
            if path := _first(inner, folders):
                yield from visit(inner._replace(path=path), depth + 1)
            elif inner.rest.rpartition("]")[2].startswith(";"):
                yield Reference("", "", inner.path + inner.rest)  # Its marker may rule it out.
            elif inner.option != LINKS:
                place = f"{os.path.relpath(file, root)}:{number}"
                missing(Missing(f"{place}: {inner.path} is not {kind(inner)} here"))

    return visit(top, 0)


def kind(reference: Reference) -> str:
    if reference.option in NESTED or reference.path.endswith(ARCHIVES):
        return "a file"
    return "a folder" if reference.option == LINKS else "a folder with pyproject.toml or setup.py"


def fits(reference: Reference, path: str | Path) -> bool:
    if reference.option == LINKS:
        return os.path.exists(path)
    if kind(reference) == "a file":
        return os.path.isfile(path)
    return any(os.path.isfile(os.path.join(path, name)) for name in PROJECT_FILES)


def _first(reference: Reference, folders: list[Path]) -> str | None:
    paths = (os.path.abspath(folder / reference.path) for folder in folders)
    return next((path for path in paths if fits(reference, path)), None)


def _relative(text: str) -> tuple[str, str] | None:
    """The path and its extras. A URL, an absolute path and a variable are pip's own affair."""
    text, extras = split_extras(text.replace("\\", "/"))
    text, inner_extras = split_extras(re.sub(r"#egg=.*", "", text))
    if text.startswith("file:"):
        text = unquote(re.sub(r"^file:(//(?=\.))?", "", text))
    if not text or re.match(r"[/~]|[\w+]+:|.*\$\{", text):
        return None
    return text, extras or inner_extras


def _requirement(line: str) -> tuple[str, list[Reference]]:
    named = _NAMED.match(line)
    text = line[named.end() :] if named else line
    end = re.search(r";|\s--?[a-zA-Z]", text)
    text, rest = (text[: end.start()].strip(), text[end.start() :]) if end else (text, "")
    if not (found := _relative(text)):
        return line, []
    path, extras = found
    if not (text.startswith((".", "file:")) or "/" in path or path.endswith(ARCHIVES)):
        return line, []
    return "", [Reference("", path, (extras or (named and named[1]) or "") + rest)]


def _options(line: str) -> tuple[str, list[Reference]]:
    try:
        words = shlex.split(line.replace("\\", "/"))
    except ValueError:
        return line, []  # pip will say what is wrong with it.
    kept: list[str] = []
    references: list[Reference] = []
    while words:
        word = words.pop(0)
        name, value = word.partition("=")[::2] if word.startswith("--") else (word[:2], word[2:])
        if name not in OPTIONS or not (value or words):
            kept.append(word)
        elif found := _relative(value := value or words.pop(0)):
            references.append(Reference(OPTIONS[name], *found))
        else:
            kept += [name, value]
    if not references:
        return line, []
    if references[0].option == EDITABLE:  # Of the rest of its line, pip heeds only the options.
        start = next((n for n, word in enumerate(kept) if word.startswith("-")), len(kept))
        options = "".join(f" {shlex.quote(word)}" for word in kept[start:])
        return "", [references[0]._replace(rest=references[0].rest + options)]
    return shlex.join(kept), references
