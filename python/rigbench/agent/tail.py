"""A host's answer to `logs` and `status`: the current step, and output that is new to a watcher.

It reads the journal and never talks to the agent, so it can hold up no trial.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypedDict

from rigbench.agent.channel import require_controller
from rigbench.agent.journal import Journal
from rigbench.agent.steps import Step
from rigbench.linux.sysfs import read_text
from rigbench.store import layout

MOST_BYTES = 4 * 2**20  # Of a log at one time. A watcher that is further behind skips ahead.
_LONGEST_LINE_BYTES = 2**16  # Of a step.
_TICK_S = 0.2
_GATHER_S = 1.0  # Each reply costs the host another start of Python.
_NEXT_REQUEST_S = 5.0  # That start comes before the next request can say that it is here.

Offsets = dict[str, int]


class Cursor(TypedDict):
    invocation: str | None  # Each agent begins the steps anew.
    position: int
    offsets: Offsets


class Watch(TypedDict):
    cursor: Cursor | None
    since_s: float  # Without a cursor, begin with the step that ran so long ago.
    follow: bool


class Chunk(TypedDict):
    log: str
    skipped: int  # Bytes left out before these.
    data: str  # In base64, so that nothing on the way takes it for a template or a prompt.


class Piece(TypedDict):
    """The next part of one program's output."""

    step: Step
    chunks: list[Chunk]
    offsets: Offsets  # After the chunks.
    is_over: bool
    is_gone: bool  # If it is a trial's, the rest has been collected.


class Tail(TypedDict):
    pieces: list[Piece]
    cursor: Cursor
    is_active: bool


class Current(Step):
    elapsed_s: float


class _Line(NamedTuple):
    start: int
    end: int
    step: Step | None


def read_logs(folder: Path, offsets: Offsets) -> tuple[list[Chunk], Offsets]:
    """Raises FileNotFoundError unless both logs are there."""
    chunks, after = [], {}
    for name in layout.LOGS:
        with (folder / name).open("rb") as file:
            size, offset = os.fstat(file.fileno()).st_size, offsets.get(name, 0)
            start = file.seek(max(offset, size - MOST_BYTES))
            data = file.read(max(size - start, 0))
        after[name] = start + len(data)
        if start > offset:
            data = data[data.find(b"\n") + 1 :] or data
        if data:
            skipped = after[name] - len(data) - offset
            chunks.append(Chunk(log=name, skipped=skipped, data=base64.b64encode(data).decode()))
    return chunks, after


def current(journal: Journal) -> Current | None:
    if (line := _last_line(journal)) and (step := line.step):
        return {**step, "elapsed_s": round(max(journal.steps.clock() - step["clock_s"], 0), 3)}
    return None


def watch(
    journal: Journal, wanted: Watch, patience_s: float, is_active: Callable[[], bool]
) -> Tail:
    """Following, it returns when there is news, the agent has ended, or patience has run out."""
    began, progress, follow = time.monotonic(), journal.progress(), wanted["follow"]
    invocation = read_text(journal.invocation_file)
    since = journal.steps.clock() - wanted["since_s"]
    cursor = wanted["cursor"] or Cursor(
        invocation=invocation, position=_position(journal, since), offsets={}
    )
    if cursor["invocation"] != invocation:
        cursor = Cursor(invocation=invocation, position=0, offsets={})
    pieces: list[Piece] = []
    size, has_news = 0, False
    while True:
        if active := is_active():  # Before reading, so that the last read misses nothing.
            journal.steps.note_watcher(2 * _TICK_S if follow else 0)
        is_behind = False
        for piece in _read(journal, cursor):
            step, chunks = piece["step"], piece["chunks"]
            if is_behind := size > MOST_BYTES:
                break
            if chunks or piece["is_over"] or not pieces or pieces[-1]["step"] != step:
                pieces.append(piece)
            size += sum(len(chunk["data"]) for chunk in chunks)
            has_news |= bool(chunks) or (piece["is_over"] and "trial" in step)
        now = journal.progress()
        has_news |= now != progress
        is_due = time.monotonic() - began >= (_GATHER_S if has_news else patience_s)
        # Idle power is measured before any case begins, and another start of Python would spoil it.
        if is_due and now and now["state"] == "running":
            is_due = _has_begun_cases(journal)
        if is_behind or is_due or not active or not follow:
            break
        require_controller()
        time.sleep(_TICK_S)
    if active and follow:
        journal.steps.note_watcher(_NEXT_REQUEST_S)
    return {"pieces": pieces, "cursor": cursor, "is_active": active or is_behind}


def _lines(journal: Journal, position: int) -> Iterator[_Line]:
    with contextlib.suppress(FileNotFoundError), journal.steps.file.open("rb") as file:
        file.seek(position)
        for text in file:
            if not text.endswith(b"\n"):  # It is being written.
                return
            start, position = position, position + len(text)
            with contextlib.suppress(ValueError):  # A full disk has cut it.
                if isinstance(step := json.loads(text), (dict, type(None))):
                    yield _Line(start, position, step)  # type: ignore[arg-type]


def _last_line(journal: Journal) -> _Line | None:
    with contextlib.suppress(OSError):
        recent = max(journal.steps.file.stat().st_size - _LONGEST_LINE_BYTES, 0)
        return max(_lines(journal, recent), default=None)
    return None


def _has_begun_cases(journal: Journal) -> bool:
    if line := _last_line(journal):
        return line.step is None or "case" in line.step
    return os.path.exists(journal.steps.file) and journal.steps.file.stat().st_size > 0


def _position(journal: Journal, moment: float) -> int:
    """Of the last step that had begun by then."""
    position, last = 0, None
    for line in _lines(journal, 0):
        if line.step and line.step["clock_s"] > moment:
            break
        if line.step and line.step != last:
            position, last = line.start, line.step
    return position


def _read(journal: Journal, cursor: Cursor) -> Iterator[Piece]:
    """The cursor moves past a piece when the next one is asked for."""
    lines = _lines(journal, cursor["position"])
    line = next(lines, None)
    while line:
        following, offsets = next(lines, None), cursor["offsets"]
        if step := line.step:
            folders = [journal.steps.partial]
            if following:
                folders = [journal.steps.kept_output(line.end)]
                folders += [journal.trials / step["trial"]] if "trial" in step else []
            found = _first_logs(folders, offsets)
            if not following and next(_lines(journal, line.end), None):
                return  # The partial folder may have passed to the next step as we read.
            chunks, offsets = found or ([], offsets)
            is_over = following is not None
            yield Piece(
                step=step,
                chunks=chunks,
                offsets=offsets,
                is_over=is_over,
                is_gone=is_over and not found,
            )
        if following:
            cursor["position"], offsets = following.start, {}
        cursor["offsets"], line = offsets, following


def _first_logs(folders: list[Path], offsets: Offsets) -> tuple[list[Chunk], Offsets] | None:
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):
            return read_logs(folder, offsets)
    return None
