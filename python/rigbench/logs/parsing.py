"""Reads a log once, offering each block to every format, and settles which format it is in."""

from __future__ import annotations

import copy
import io
import math
from collections.abc import Callable, Sequence
from itertools import permutations
from typing import IO, NamedTuple, Union, cast

from rigbench.errors import InputError
from rigbench.logs.format import Format, Match, all_formats, format_ids
from rigbench.logs.lines import UnreadableLog, text_blocks
from rigbench.logs.search import words_in
from rigbench.model.reason import Reason

AUTO = "auto"
# Looking for every format costs more than reading one. So once a long log's format is certain,
# the formats that cannot replace it see only samples and the end: enough to notice ambiguity.
_DETECT_AFTER_CHARS = 1 << 20
_SAMPLE_ONE_BLOCK_IN = 32
_UNFINISHED = Reason(
    "incomplete_log",
    "it has no newline, so its last number may be cut off and is left out; "
    "add a newline if the log is complete",
)

Values = dict[str, Union[float, str, list[float]]]


class ParsedLog(NamedTuple):
    format: str
    metrics: Values
    missing: dict[str, Reason]  # By metric: why this log does not give it.


class UnknownFormat(InputError):
    """The log is in no format that is known, or could be in several."""

    def __init__(self, candidates: Sequence[str]) -> None:
        self.candidates = list(candidates)
        if len(candidates) > 1:
            message = f"the format is ambiguous: it could be {' or '.join(candidates)}"
        elif candidates:
            message = f"the format is not certain: it could be {candidates[0]}"
        else:
            message = f"the format is not recognised; the known ones are {', '.join(format_ids())}"
        super().__init__(message)


class LogReader:
    """Takes the blocks of one log, in the named format or in whichever it turns out to be."""

    def __init__(self, format_id: str = AUTO) -> None:
        known = all_formats()
        if format_id != AUTO and format_id not in known:
            raise InputError(f"{format_id!r} is no log format; choose {', '.join(format_ids())}")
        self._chosen = None if format_id == AUTO else known[format_id]()
        self._waiting = [] if self._chosen else list(known.values())
        self._candidates: list[Format] = []
        self._blocks = self._characters = 0
        self._unseen = ""  # The latest block, if some candidates did not get it.
        # By format: an error counts only if the log turns out to be in that format.
        self._errors: dict[str, UnreadableLog] = {}

    def feed(self, text: str) -> None:
        self._blocks += 1
        self._characters += len(text)
        if self._chosen:
            self._offer(self._chosen, text)
            if self._blocks % _SAMPLE_ONE_BLOCK_IN:
                self._offer_to_candidates(text, self._may_replace_chosen)
                self._unseen = text
                return
        self._offer_to_candidates(text, lambda _: True)
        self._unseen = ""
        if not self._chosen and self._characters > _DETECT_AFTER_CHARS:
            self._chosen = next(iter(self._leading(self._matching(Match.YES))), None)
            self._candidates = [each for each in self._candidates if each is not self._chosen]

    def _may_replace_chosen(self, format_id: str) -> bool:
        return self._chosen is not None and format_id in self._chosen.gives_way_to

    def _offer_to_candidates(self, text: str, wanted: Callable[[str], bool]) -> None:
        waiting = [kind for kind in self._waiting if wanted(kind.ID)]
        found = words_in(text, [marker for kind in waiting for marker in kind.MARKERS])
        for kind in waiting:
            if not found.isdisjoint(kind.MARKERS):
                self._waiting.remove(kind)
                self._candidates.append(kind())
        for reader in self._candidates:
            if wanted(reader.ID):
                self._offer(reader, text)

    def _offer(self, reader: Format, text: str) -> None:
        try:
            reader.feed(text)
        except UnreadableLog as error:
            self._errors.setdefault(reader.ID, error)

    def result(self) -> ParsedLog:
        """Raises UnknownFormat, or InputError if the log gives no figure."""
        self._offer_to_candidates(self._unseen, lambda name: not self._may_replace_chosen(name))
        self._unseen = ""
        certain = self._matching(Match.YES) + ([self._chosen] if self._chosen else [])
        reader = self._detected(certain)
        if reader.ID in self._errors:
            raise self._errors[reader.ID]
        if reader.match() is Match.NO:
            raise InputError(f"it holds no {reader.ID} figures")
        log = _parsed(reader)
        if not log.metrics:
            reasons = "".join(f"; {reason}" for reason in dict.fromkeys(log.missing.values()))
            raise InputError(f"it holds no {reader.ID} figures{reasons}")
        if others := sorted(each.ID for each in certain if reader.ID in each.gives_way_to):
            text = f"the log also holds {' and '.join(others)} lines, which are read only if named"
            log.missing["other_format"] = Reason("ambiguous_log", text)
        return log

    def _detected(self, certain: list[Format]) -> Format:
        leading = self._leading(certain)
        if len(leading) == 1:
            return leading[0]
        possible = leading or self._matching(Match.MAYBE)
        raise UnknownFormat(sorted(reader.ID for reader in possible))

    def _leading(self, certain: list[Format]) -> list[Format]:
        """Those that are left when each has given way, which it does only to one with figures."""
        beaten = []
        for inner, outer in permutations(certain, 2):
            if outer.ID in inner.gives_way_to:
                # What gives way to the chosen format has seen only samples.
                counts = outer is self._chosen or _parsed(outer).metrics
                beaten.append(inner if counts else outer)
        return [reader for reader in certain if reader not in beaten]

    def _matching(self, match: Match) -> list[Format]:
        return [reader for reader in self._candidates if reader.match() is match]


def _parsed(reader: Format) -> ParsedLog:
    log = ParsedLog(reader.ID, {}, {})
    for name, value in reader.figures().items():
        if value is None or value == []:
            continue
        if isinstance(value, Reason):
            log.missing[name] = value
        elif isinstance(value, str) or all(
            map(math.isfinite, value if isinstance(value, list) else [value])
        ):
            log.metrics[name] = value
        else:
            log.missing[name] = Reason("bad_value", "the log gives NaN or infinity for it")
    return log


def read_log(stream: IO[bytes], format_id: str = AUTO) -> ParsedLog:
    """The format and the metrics of a log. Raises InputError, which does not name the file."""
    reader = LogReader(format_id)
    text = if_whole = None
    # A pipe's own `peek` may give a single byte; this one's waits for more.
    buffered: io.BufferedReader = io.BufferedReader(cast(io.RawIOBase, stream))
    try:
        for text in text_blocks(buffered):
            if not text.endswith("\n"):
                if_whole = _with_last_line(reader, text)
            reader.feed(text)
    finally:
        buffered.detach()  # Or it would close the caller's stream.
    if text is None:
        raise InputError("it is empty")
    try:
        log = reader.result()
    except InputError as error:
        if if_whole:
            raise InputError(f"its only figure is on the last line: {_UNFINISHED}") from error
        raise
    if if_whole and if_whole != log.metrics:
        log.missing["last_line"] = _UNFINISHED
    return log


def _with_last_line(reader: LogReader, line: str) -> Values | None:
    """What the log would give if its last line were known to be whole."""
    completed = copy.deepcopy(reader)
    completed.feed(line + "\n")
    try:
        return completed.result().metrics
    except InputError:
        return None
