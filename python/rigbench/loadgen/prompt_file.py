"""Reads the file that `prompts:` names."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from rigbench.loadgen.job import Conversation
from rigbench.text import decode

MOST_BYTES = 64 * 2**20
_FORMS = '{"prompt": "TEXT"} or {"messages": [{"role": "user", "content": "TEXT"}]}'


def read_prompts(path: Path) -> list[Conversation]:
    """JSON Lines, or a line for each prompt in a .txt file. Raises ValueError."""
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path.name} is larger than {MOST_BYTES >> 20} MiB; give a sample of it")
    try:
        text = decode(path.read_bytes())
    except UnicodeDecodeError as error:
        raise ValueError(f"{path.name} is not UTF-8 at byte {error.start}; save it so") from None
    conversations = []
    # Not `splitlines`, which also ends a line at characters that a JSON string may hold.
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not line.strip():
            continue
        try:
            entry = line if path.suffix.lower() == ".txt" else json.loads(line)
            conversations.append(_conversation(entry))
        except (ValueError, RecursionError):
            raise ValueError(
                f"{path.name}:{number}: expected {_FORMS} on each line; "
                "plain text needs a name that ends in .txt"
            ) from None
    if not conversations:
        raise ValueError(f"{path.name} holds no prompt")
    return conversations


def _conversation(entry: Any) -> Conversation:
    if isinstance(entry, dict):
        keys = {name.lower(): value for name, value in entry.items()}
        entry = keys.get("messages") or keys.get("prompt") or keys.get("text")
    if isinstance(entry, str) and entry.strip():
        return [{"role": "user", "content": entry}]
    is_messages = isinstance(entry, list) and all(
        isinstance(message, dict) and isinstance(message.get("role"), str) for message in entry
    )
    if not is_messages or not entry or not isinstance(entry[0].get("content"), (str, list)):
        raise ValueError
    return list(entry)
