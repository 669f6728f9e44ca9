"""Finding lines in a block. A loop over every line would be ten times too slow for long logs."""

from __future__ import annotations

import re
from collections.abc import Iterator

_LEADING_RANK = re.compile(r" *\d+(?=: )|\[\d+\]")  # srun -l, and MPICH.
_RANK = re.compile(r"\[(?:\d+,\d+\](?=<std)|(?i:rank|default) ?\d+\])")  # Open MPI, torchrun.
_REACH = 4000  # How far from its word a match may extend; keeps a huge line from taking long.
_FEW_WORDS = 8  # Searching a block for more takes longer than listing its kinds of line.
_DIGITS = b"0123456789"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?"
# What launchers and log collectors put before a line: ranks, service names and times.
PREFIX = (
    r"(?:[ \t]*(?:\[(?!N/A|Not |Unknown|GPU )[^\]\n]{1,60}\](?:<std(?:out|err)>)?:?|\d+: "
    rf"|[\w.-]{{1,60}} +\| |(?:\d{{4}}-\d\d-\d\d[T ]|[A-Z][a-z]{{2}} [ \d]\d ){_CLOCK}:? )){{0,4}}"
    r"[ \t]*"
)


def holds(text: str, *words: str) -> bool:
    """Whether any word is in the text. Quicker than `in`: a long log tends to lack some letter."""
    return any(all(letter in text for letter in word) and word in text for word in words)


def words_in(text: str, words: list[str]) -> set[str]:
    """Those of many words that are in the text. A word may end in a newline, but not span one."""
    absent = {letter for letter in set("".join(words)) if letter not in text}
    possible = [word for word in words if absent.isdisjoint(word)]
    if len(possible) > _FEW_WORDS:
        # Without their digits, a long log has only a few different lines.
        lines = b"\n".join([*set(_without_digits(text).split(b"\n")), b""])
        possible = [word for word in possible if _without_digits(word) in lines]
    return {word for word in possible if word in text}


def _without_digits(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, _DIGITS)


def lines_backwards(text: str, word: str) -> Iterator[str]:
    """The lines that hold `word`, with their newlines, last first."""
    at = text.rfind(word) if holds(text, word) else -1
    while at >= 0:
        start = text.rfind("\n", 0, at) + 1
        yield text[start : text.find("\n", at) + 1 or len(text)]
        at = text.rfind(word, 0, start)


def last_match(text: str, word: str, pattern: str) -> re.Match[str] | None:
    """The last match of `pattern` among the lines that hold `word`."""
    for line in lines_backwards(text, word):
        at = line.rfind(word)
        matches = list(re.finditer(pattern, line[max(0, at - _REACH) : at + _REACH]))
        if matches:
            return matches[-1]
    return None


def matching_lines(text: str, pattern: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each line's first match, with the line. Quick if the pattern starts with plain text."""
    search, end = re.compile(pattern).search, 0
    while match := search(text, end):
        end = text.find("\n", match.start()) + 1 or len(text)
        yield match, text[text.rfind("\n", 0, match.start()) + 1 : end]


class OneRank:
    """Accepts only the first rank seen, so that what every rank prints counts once."""

    _rank = ""

    def wrote(self, line: str) -> bool:
        label = _LEADING_RANK.match(line) or _RANK.search(line, 0, 80)
        if label and not self._rank:
            self._rank = label[0]
        return not label or label[0] == self._rank
