"""Regular expressions for a secret as URLs, shells, HTML, JSON and tracebacks spell it."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterator
from html.entities import codepoint2name
from typing import NamedTuple

_SHORTEST_PART = 8  # A shorter line or encoded part of a secret would turn up by chance.
_MOST_QUOTING = 8  # The quotes and backslashes that escaping twice can add to one character.
_LONGEST_ESCAPE = 32
_OPENING_PIECES = 12  # After the first word. Enough to tell a secret from ordinary output.
_LETTER_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f", "\v": "v", "\x1b": "eE"}
# Shells quote anew at each of these, and fold white space, so a run of them is taken as one.
_QUOTING = r"""[\s\\'"]+"""


class Opening(NamedTuple):
    """The beginning of a secret with white space, which may go on in a line yet to be printed."""

    expression: bytes  # It also matches where the text ends after the first word.
    anchor: bytes


class Spelling(NamedTuple):
    pieces: list[bytes]  # Expressions that match one after another.
    anchors: list[bytes]  # One is in every match, and far quicker to look for.
    longest: int
    opening: Opening | None  # None if no match can hold a line break.


def spellings(secret: str) -> Iterator[Spelling]:
    lines = {line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_PART}
    for text in dict.fromkeys((secret, *sorted(lines), *_in_base64(os.fsencode(secret)))):
        yield _escaped(text)
    for encoding in ("utf-16-le", "utf-32-le"):  # NumPy keeps text in the second.
        wide = secret.encode(encoding, "replace").rstrip(b"\0")
        first, *others = re.split(rb"[\r\n]", wide)
        opening = Opening(re.escape(first) + rb"[\r\n]", first) if others else None
        yield Spelling([re.escape(wide)], [wide], len(wide), opening)


def _in_base64(secret: bytes) -> Iterator[str]:
    """The characters that depend on the secret alone, wherever it starts in the encoded text."""
    for shift in range(3):
        encoded = base64.b64encode(bytes(shift) + secret).decode()
        part = encoded[-(-shift * 4 // 3) : (shift + len(secret)) * 4 // 3]
        if len(part) >= _SHORTEST_PART:
            yield part


def _escaped(text: str) -> Spelling:
    pieces: list[str] = []
    longest, parts = 0, re.findall(f"{_QUOTING}|.", text, re.ASCII | re.DOTALL)
    for part in parts:
        if part.isascii() and part.isalnum():
            pieces.append(part)
            longest += 1
            continue
        if re.match(_QUOTING, part, re.ASCII):
            pieces.append(_run_of_quoting(part))
        else:
            backslashes = rf"\\{{0,{_MOST_QUOTING}}}" if pieces else r"\\?"
            pieces.append(f"{backslashes}(?:{'|'.join((re.escape(part), *_escapes(part)))})")
        longest += len(part) * (_MOST_QUOTING + _LONGEST_ESCAPE)
    anchors = [_anchor(text)]
    if not anchors[0] and not text.isascii():
        anchors = [max(text), "%", "\\", "&"]
    opening = _opening(parts, pieces)
    return Spelling([*map(os.fsencode, pieces)], [*map(os.fsencode, anchors)], longest, opening)


def _anchor(text: str) -> str:
    """The longest stretch that no escaping changes."""
    return str(max(re.findall("[A-Za-z0-9]*", text), key=len))


def _opening(parts: list[str], pieces: list[str]) -> Opening | None:
    space = next((n for n, part in enumerate(parts) if re.search(r"\s", part, re.ASCII)), None)
    if space is None:
        return None
    expression = "".join(pieces[:space])
    for part, piece in zip(parts[space : space + _OPENING_PIECES], pieces[space:]):
        is_run = re.match(_QUOTING, part, re.ASCII)
        expression += rf"(?:{piece}|{_run_of_quoting(part, is_cut=True) if is_run else ''}\Z)"
    return Opening(os.fsencode(expression), _anchor("".join(parts[:space])).encode())


def _run_of_quoting(run: str, *, is_cut: bool = False) -> str:
    choices = [r"""[\\'"]""", *(each for one in sorted(set(run)) for each in _escapes(one))]
    least = len("".join(run.split()))
    if least < len(run):
        choices += [r"\s", r"\+", "%20"]
    least = 0 if is_cut else max(least, 1)
    return f"(?:{'|'.join(dict.fromkeys(choices))}){{{least},{len(run) * _MOST_QUOTING}}}?"


def _escapes(character: str) -> list[str]:
    code, data = ord(character), os.fsencode(character)
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    names = [name for name in (codepoint2name.get(code), "apos" * (character == "'")) if name]
    in_any_case = [
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        r"\\" + r"\\{1,2}".join(f"(?:x{byte:02x}|{byte:03o})" for byte in data),
        r"\\" + r"\\{1,2}".join(f"u{unit}" for unit in units),
        rf"\\(?:x|u0000|u000){code:02x}",
        f"&(?:amp;)?(?:{'|'.join((f'#0{{0,3}}{code}', f'#x0{{0,3}}{code:x}', *names))});",
    ]
    letters = [rf"\\{letter}" for letter in _LETTER_ESCAPES.get(character, "")]
    return [f"(?i:{'|'.join(in_any_case)})", *letters]
