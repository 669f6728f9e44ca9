"""Reading and pruning apt's source files, in both the one-line and the deb822 format."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

_LINE = re.compile(r"\s*(deb|deb-src)\s+(?:\[([^\]]*)\]\s*)?([^\s#]+)\s+([^\s#]+)([^#]*)")
_FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t].*)*)", re.MULTILINE)
_STANZA_END = re.compile(r"(\n(?:[ \t\r]*\n)+)")
# apt stops if two entries for one repository differ in these.
_SHARED_OPTIONS = ("signed-by", "trusted", "check-valid-until", "check-date", "allow-insecure")


@dataclass(frozen=True)
class SourceEntry:
    kind: str
    url: str
    suite: str
    components: tuple[str, ...]
    options: dict[str, str]


def source_files(apt_folder: Path) -> list[Path]:
    parts = apt_folder / "sources.list.d"
    files = [apt_folder / "sources.list", *parts.glob("*.list"), *parts.glob("*.sources")]
    return sorted(file for file in files if file.is_file())


def entries(file: Path, text: str) -> Iterator[SourceEntry]:
    if file.suffix == ".sources":
        for stanza in _STANZA_END.split(text):
            yield from _stanza_entries(stanza)
        return
    for match in filter(None, map(_LINE.match, text.splitlines())):
        kind, options, url, suite, components = match.groups("")
        pairs = (option.partition("=") for option in options.split())
        shared = {name: value for name, _, value in pairs if name in _SHARED_OPTIONS}
        yield SourceEntry(kind, url, suite, tuple(components.split()), shared)


def without(file: Path, text: str, is_unwanted: Callable[[str], bool]) -> str:
    """The file's text, less every entry whose URL is unwanted. All else stays as it is."""
    if file.suffix != ".sources":
        lines = text.splitlines(keepends=True)
        return "".join(x for x in lines if not any(is_unwanted(e.url) for e in entries(file, x)))
    return "".join(_pruned_stanza(stanza, is_unwanted) for stanza in _STANZA_END.split(text))


def _stanza_entries(stanza: str) -> Iterator[SourceEntry]:
    uncommented = re.sub(r"^#.*\n?", "", stanza, flags=re.MULTILINE)
    fields = {name.lower(): value.split() for name, value in _FIELD.findall(uncommented)}
    if "".join(fields.get("enabled", ())).lower() in ("no", "false"):
        return
    options = {name: ",".join(fields[name]) for name in _SHARED_OPTIONS if name in fields}
    for kind in fields.get("types", ()):
        for url in fields.get("uris", ()):
            for suite in fields.get("suites", ()):
                yield SourceEntry(kind, url, suite, tuple(fields.get("components", ())), options)


def _pruned_stanza(stanza: str, is_unwanted: Callable[[str], bool]) -> str:
    urls = dict.fromkeys(entry.url for entry in _stanza_entries(stanza))
    kept = [url for url in urls if not is_unwanted(url)]
    if len(kept) == len(urls):
        return stanza
    if not kept:
        return ""
    return _FIELD.sub(
        lambda field: f"URIs: {' '.join(kept)}" if field[1].lower() == "uris" else field[0], stanza
    )
