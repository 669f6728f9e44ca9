"""Finding secrets in bytes, and keeping them out of logs and records."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from rigbench.logs.transcript import MASK
from rigbench.model.metrics import PER_COUNT
from rigbench.model.reason import Reason, gaps
from rigbench.model.records import Measurement
from rigbench.probe import LONGEST_TEXT
from rigbench.runtimes.runtime import LaunchError

SHORTEST_SECRET = 4  # Anything shorter would be masked all over a log.
_NUMBER = re.compile(rb"[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?")
_NUMBER_REACH = 40
_DIGITS_BESIDE = re.compile(rb"(?:[.,]?\d)*")
_WITHHELD = Reason("withheld", "its value is one of the secrets, so it is not stored")
_BEYOND_CHANCE = 8  # A number that equals a secret of this many digits is that secret.
_SHORTEST_BEGINNING = 3
_LONGEST_HELD = 2**16
# Where a text was cut short, perhaps inside an escape: at its end, or at a closing quote.
_CUT = rb"""(?:[%&\\][#\w\\]{0,8})?(?=\Z|['"](?!\w))"""

Span = tuple[int, int]


def check_lengths(secrets: Mapping[str, str]) -> None:
    for name, value in secrets.items():
        if 0 < len(value.strip()) < SHORTEST_SECRET:
            raise LaunchError(
                f"the secret {name} has fewer than {SHORTEST_SECRET} characters, "
                "too few to mask; give it under `env:` if it is no secret"
            )


class Secrets:
    def __init__(self, values: Mapping[str, str] | Iterable[str]) -> None:
        values = values.values() if isinstance(values, Mapping) else values
        secrets = sorted({each for each in map(str.strip, values) if len(each) >= SHORTEST_SECRET})
        self.numbers = [each for each in secrets if _NUMBER.fullmatch(os.fsencode(each))]
        self._spellings = []
        if secrets:
            from rigbench.masking.spellings import spellings

            self._spellings = [spelling for each in secrets for spelling in spellings(each)]
        self._patterns: dict[int, re.Pattern[bytes]] = {}
        # How far from its first byte a masked stretch can end.
        self.reach = max((each.longest + 2 * _NUMBER_REACH for each in self._spellings), default=0)

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def spans(self, data: bytes, *, within_numbers: bool = True) -> list[Span]:
        """Where the secrets are. One that is part of a number takes all of that number."""
        found = []
        for index, spelling in enumerate(self._spellings):
            if not any(anchor in data for anchor in spelling.anchors):
                continue
            for match in self._pattern(index).finditer(data):
                span = _whole_number(match) if is_number(match[0]) else match.span()
                if within_numbers or span == match.span():
                    found.append(span)
        return _joined(found)

    def split(self, data: bytes, *, more_follows: bool = False) -> tuple[list[Span], int]:
        """The secrets in a stream's next bytes, and where to stop, since one may begin there."""
        safe = len(data)
        if more_follows:
            safe = max(safe - self.reach, self._end_of_safe_lines(data))
        spans = self.spans(data)
        for start, end in spans:
            if start < safe < end:
                # Secrets may run into one another without end, as 0000 does in a row of zeros.
                safe = end if end - start > _LONGEST_HELD + self.reach else start
        return [span for span in spans if span[1] <= safe], safe

    def _end_of_safe_lines(self, data: bytes) -> int:
        """The end of the last line that no secret can go on from. A watcher is waiting for it."""
        end = hold_from = _end_of_lines(data, len(data))
        for index, spelling in enumerate(self._spellings):
            start, opening = max(len(data) - spelling.longest, 0), spelling.opening
            if not opening or data.find(opening.anchor, start, end) < 0:
                continue
            while found := re.compile(opening.expression).search(data, start, end):
                if found.start() >= hold_from:
                    break
                if not self._pattern(index).match(data, found.start()):
                    hold_from = found.start()
                start = found.start() + 1
        return _end_of_lines(data, hold_from)

    def _pattern(self, index: int) -> re.Pattern[bytes]:
        if index not in self._patterns:
            self._patterns[index] = re.compile(b"".join(self._spellings[index].pieces))
        return self._patterns[index]

    def mask_text(self, text: str, *, within_numbers: bool = False, is_cut: bool = False) -> str:
        data = text.encode(errors="backslashreplace")
        spans = self.spans(data, within_numbers=within_numbers)
        for spelling in self._spellings if is_cut else ():
            for match in _beginnings(spelling.pieces, data):
                is_ours = is_number(match[0]) and _whole_number(match) != match.span()
                if not is_ours:
                    spans.append(match.span())
        return masked(data, _joined(spans)).decode(errors="replace") if spans else text


def _end_of_lines(data: bytes, before: int) -> int:
    return max(data.rfind(b"\n", 0, before), data.rfind(b"\r", 0, before)) + 1


def is_number(data: bytes) -> bool:
    return bool(_NUMBER.fullmatch(data))


def masked(data: bytes, spans: Iterable[Span]) -> bytes:
    parts, position = [], 0
    for start, end in spans:
        parts.append(data[position:start])
        position = end
    return MASK.join((*parts, data[position:]))


def mask_record(measurement: Measurement, secrets: Secrets, declared: Collection[str]) -> None:
    """Only the text that the workload gave: a secret such as `failed` must not alter a status.

    `declared` names are in the spec, and so no secret.
    """
    if not secrets:
        return
    known = (*declared, *PER_COUNT, *measurement["metrics"], "parser", "artifacts", "profile")
    names = {name: name for name in known}

    def name_for(name: str) -> str:
        if name not in names:
            shown = secrets.mask_text(name)
            # Names that differ stay apart, or their figures would be taken together.
            while shown != name and shown in names.values():
                shown += "*"
            names[name] = shown
        return names[name]

    def mask_part(part: Any) -> None:
        reported, reasons = {}, {}
        for name, text in part["missing"].items():
            code = part.get("missing_codes", {}).get(name, "unknown")
            reasons[name_for(name)] = Reason(code, _in_sentences(text, secrets))
        for name, value in part["reported"].items():
            if isinstance(value, str):
                is_cut = len(value) >= LONGEST_TEXT - 1
                reported[name_for(name)] = secrets.mask_text(
                    value, within_numbers=True, is_cut=is_cut
                )
            elif beyond_chance.isdisjoint(value if isinstance(value, list) else [value]):
                reported[name_for(name)] = value
            else:
                reasons[name_for(name)] = _WITHHELD
        part.update(gaps(reasons), reported=reported)

    beyond_chance = {
        float(number)
        for number in secrets.numbers
        if len(number) >= _BEYOND_CHANCE and number.isdigit()
    }
    mask_part(measurement)
    for phase in measurement["phases"]:
        mask_part(phase)
        phase["name"] = "/".join(map(name_for, _nested_names(phase["name"], secrets)))
    measurement["error"] = measurement["error"] and _in_sentences(measurement["error"], secrets)
    details = measurement["flag_details"]
    details.update({flag: _in_sentences(text, secrets) for flag, text in details.items()})
    for function in measurement["profile"]["functions"] if "profile" in measurement else ():
        file, colon, line = function["location"].rpartition(":")
        function["name"] = secrets.mask_text(function["name"])
        function["location"] = secrets.mask_text(file) + colon + line


def _nested_names(path: str, secrets: Secrets) -> list[str]:
    """The names of a nested phase. A slash within a secret divides nothing."""
    data = path.encode(errors="backslashreplace")
    spans = secrets.spans(data)
    cuts = [m.start() for m in re.finditer(b"/", data)]
    cuts = [cut for cut in cuts if not any(start <= cut < end for start, end in spans)]
    return [data[a + 1 : b].decode() for a, b in zip((-1, *cuts), (*cuts, len(data)))]


def _in_sentences(text: str, secrets: Secrets) -> str:
    """Our reasons quote the workload, and only the beginning of a long quotation."""
    return secrets.mask_text(text, is_cut="'" in text or '"' in text)


def _beginnings(pieces: list[bytes], data: bytes) -> Iterable[re.Match[bytes]]:
    opening = b"".join(pieces[:_SHORTEST_BEGINNING])
    if not re.search(opening, data):  # The whole expression is slow to compile.
        return ()
    rest = (b"(?:%s|%s)" % (piece, _CUT) for piece in pieces[_SHORTEST_BEGINNING:LONGEST_TEXT])
    return re.finditer(b"".join((opening, *rest, _CUT)), data)


def _whole_number(match: re.Match[bytes]) -> Span:
    data, (start, end) = match.string, match.span()
    before, after = data[max(start - _NUMBER_REACH, 0) : start], data[end : end + _NUMBER_REACH]
    left, right = (_DIGITS_BESIDE.match(beside) for beside in (before[::-1], after))
    assert left and right
    return start - left.end(), end + right.end()


def _joined(spans: list[Span]) -> list[Span]:
    """Secrets may overlap, and no part of either may be left."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end))
        else:
            joined.append((start, end))
    return joined
