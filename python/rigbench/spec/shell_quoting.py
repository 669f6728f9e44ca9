"""Puts values into a shell command so that each stays one word, whatever quotes surround it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from rigbench.model.plan import needs_placeholder
from rigbench.spec.nodes import quote

_NEEDS = needs_placeholder("\0").partition("\0")[0]
HARMLESS = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_HEREDOC = re.compile(r"""<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()])+)""")
_WORD_EDGE = " \t\n;&|()<>"
_CODE = ("top", "$(", "(", "case")  # Where words are split and commands are run.
_CLOSERS = {
    "'": "'",
    "$'": "'",
    '"': '"',
    "`": "`",
    "${": "}",
    "$(": ")",
    "(": ")",
    "$((": ")",
    "#": "\n",
}


@dataclass
class _Frame:
    kind: str  # What opened it: a quote, a bracket, "#", "case" or "<<".
    delimiter: str = ""  # The rest is for here-documents.
    tabs: bool = False
    expands: bool = True


def join_command(texts: Sequence[str], values: Sequence[list[str]]) -> str:
    """The writer's texts with a value's words between each two. Raises ValueError."""
    scanner = _Scanner()
    command = texts[0]
    scanner.read(texts[0], starts_line=True)
    for words, text in zip(values, texts[1:]):
        if words:
            command += _insert(words, scanner, command, text)
        scanner.read(text, starts_line=command.endswith("\n"))
        command += text
    return command


def _insert(words: list[str], scanner: _Scanner, before: str, after: str) -> str:
    frame = scanner.frames[-1]
    kinds = {each.kind for each in scanner.frames}
    text = " ".join(words)
    harmless = bool(HARMLESS.fullmatch(text)) and _NEEDS not in text
    # In `$HOME{{ x }}` the value must not lengthen the variable's name.
    after_name = bool(re.search(r"\$\w*\Z", before[-200:]))
    if frame.kind == "#":
        return text.replace("\n", " ")
    if frame.kind != "'" and frame.expands and re.search(r"(?<![\\$])\$\Z", before[-2:]):
        raise ValueError("remove the $ before {{, or write \\$ for a dollar sign")
    if scanner.escaping or {"`", "$((", "$'"} & kinds:
        if harmless:
            return text
        where = "after a backslash" if scanner.escaping else "inside backticks, $(( )) or $' '"
        raise ValueError(f"{quote(text)} cannot be kept as one word {where}; pass it in `env:`")
    if frame.kind == "<<":
        if frame.delimiter in (line.lstrip("\t") for line in text.split("\n")):
            raise ValueError(f"{quote(text)} would end the here-document; pass it in `env:`")
        if not frame.expands:
            return text
        return ("${0+}" if after_name else "") + re.sub(r"([\\$`])", r"\\\1", text)
    if frame.kind == "'":
        return text.replace("'", "'\\''")
    if scanner.in_quoted_braces():
        if re.search(r"""[\\$`"'}]""", text) or _NEEDS in text or after_name:
            raise ValueError(f"{quote(text)} cannot be kept whole inside ${{ }}; pass it in `env:`")
        return text
    if frame.kind == '"':
        plain = not re.search(r'[\\$`"]', text) and _NEEDS not in text and not after_name
        return text if plain else f'"{_single_quoted(text)}"'
    if harmless and not after_name and not after.startswith(("<", ">")):  # 2> names a stream.
        return text
    quoted = " ".join(
        _single_quoted(word) if _NEEDS in word or len(words) == 1 else shlex.quote(word)
        for word in words
    )
    return f'""{quoted}' if after_name else quoted


def _single_quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


class _Scanner:
    """Follows POSIX sh far enough to know which quotes and brackets are open."""

    def __init__(self) -> None:
        self.frames = [_Frame("top")]
        self.escaping = False
        self._heredocs: list[_Frame] = []  # Announced on this line; they begin on the next.

    def in_quoted_braces(self) -> bool:
        outer = next(frame for frame in reversed(self.frames) if frame.kind != "${")
        return self.frames[-1].kind == "${" and outer.kind in ('"', "<<")

    def read(self, text: str, *, starts_line: bool) -> None:
        self.escaping = False
        at = 0
        while at < len(text):
            previous = text[at - 1] if at else "\n" if starts_line else "x"
            at += self._step(text, at, previous)

    def _step(self, text: str, at: int, previous: str) -> int:
        """Take in the token at `at`, and return its length."""
        if previous not in _WORD_EDGE and (rest_of_word := HARMLESS.match(text, at)):
            return len(rest_of_word[0])
        frame, char = self.frames[-1], text[at]
        if frame.kind == "<<" and previous == "\n":
            line = text[at:].partition("\n")[0]
            if (line.lstrip("\t") if frame.tabs else line) == frame.delimiter:
                self.frames.pop()
                return len(line) + 1
        if char == _CLOSERS.get(frame.kind):
            self.frames.pop()
            if frame.kind == "$(" and text[at + 1 : at + 2] == "#":
                return 2  # Still inside a word, so no comment begins.
            return 0 if frame.kind == "#" else 1
        if frame.kind in ("'", "#") or not frame.expands:
            return 1
        if char == "\\":
            self.escaping = at + 1 == len(text)
            return 3 if text[at + 1 : at + 3] in (" #", ";#") else 2  # That # begins no comment.
        if frame.kind in ("`", "$'"):
            return 1
        if text.startswith("$((", at):
            self.frames += [_Frame("$(("), _Frame("$((")]
            return 3
        for opener in ("$(", "${", "`"):
            if text.startswith(opener, at):
                self.frames.append(_Frame(opener))
                return len(opener)
        if frame.kind == "$((" and char == "(":
            self.frames.append(_Frame("$(("))
        elif frame.kind == "${" and (char == '"' or (char == "'" and not self.in_quoted_braces())):
            self.frames.append(_Frame(char))
        elif frame.kind in _CODE:
            return self._step_in_code(text, at, starts_word=previous in _WORD_EDGE)
        return 1

    def _step_in_code(self, text: str, at: int, *, starts_word: bool) -> int:
        char = text[at]
        if char in "'\"(" or (char == "#" and starts_word):
            self.frames.append(_Frame(char))
        elif text.startswith("$'", at):
            self.frames.append(_Frame("$'"))
            return 2
        elif char == "\n":
            self.frames += reversed(self._heredocs)
            self._heredocs = []
        elif text.startswith("<<<", at):
            return 3
        elif char == "<" and (found := _HEREDOC.match(text, at)):
            delimiter = re.sub(r"""['"\\]""", "", found[2])
            self._heredocs.append(_Frame("<<", delimiter, bool(found[1]), delimiter == found[2]))
            return len(found[0])
        elif starts_word and text.startswith("case ", at) and _starts_command(text[:at]):
            self.frames.append(_Frame("case"))  # Its patterns end in a `)` that closes nothing.
        elif starts_word and text.startswith("esac", at) and self.frames[-1].kind == "case":
            self.frames.pop()
        return 1


def _starts_command(before: str) -> bool:
    return bool(re.search(r"(\A|[\n;&|(){]|\b(then|else|do))[ \t]*\Z", before[-200:]))
