"""Reads the file that `prompts:` names."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rigbench.loadgen.job import Conversation
from rigbench.text import decode

MOST_BYTES = 64 * 2**20
_FORMS = '{"prompt": "TEXT"} or {"messages": [{"role": "user", "content": "TEXT"}]}'


def read_prompts(path: Path) -> list[Conversation]:
    """JSON Lines, a JSON array, or a line for each prompt in a .txt file. Raises ValueError."""
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path.name} is larger than {MOST_BYTES >> 20} MiB; give a sample of it")
    try:
        text = decode(path.read_bytes())
    except UnicodeDecodeError as error:
        raise ValueError(f"{path.name} is not UTF-8 at byte {error.start}; save it so") from None
    conversations = []
    for place, entry in _entries(text, is_plain=path.suffix.lower() == ".txt"):
        if not (conversation := _conversation(entry)):
            raise ValueError(
                f"{path.name}:{place}: expected {_FORMS} on each line; "
                "plain text needs a name that ends in .txt"
            )
        conversations.append(conversation)
    if not conversations:
        raise ValueError(f"{path.name} holds no prompt")
    return conversations


def _entries(text: str, is_plain: bool) -> Iterator[tuple[str, Any]]:
    whole = None if is_plain else _json(text)
    if isinstance(whole, list) and not _conversation(whole):
        yield from ((f" item {number}", entry) for number, entry in enumerate(whole, 1))
        return
    # Not `splitlines`, which also ends a line at characters that a JSON string may hold.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            yield str(number), line.strip() if is_plain else _json(line)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _conversation(entry: Any) -> Conversation | None:
    if isinstance(entry, dict):
        keys = {name.lower(): value for name, value in entry.items()}
        entry = keys.get("messages") or keys.get("prompt") or keys.get("text")
    if isinstance(entry, str) and entry.strip():
        return [{"role": "user", "content": entry}]
    is_messages = isinstance(entry, list) and all(
        isinstance(message, dict) and isinstance(message.get("role"), str) for message in entry
    )
    if not is_messages or not entry or not isinstance(entry[0].get("content"), (str, list)):
        return None
    return list(entry)
