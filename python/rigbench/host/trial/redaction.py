"""Keeping secrets out of logs, records and artifacts."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigbench.host.request import LaunchError

MASK = b"***"
SHORTEST_SECRET = 4  # Masking anything shorter would alter the numbers in a log.
_SHORTEST_LINE = 16  # Of a secret with several lines, such as a key.
_BLOCK_BYTES = 2**20


class Secrets:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        forms: set[str] = set()
        for name, value in secrets.items():
            if 0 < len(value.strip()) < SHORTEST_SECRET:
                raise LaunchError(
                    f"the secret {name} has fewer than {SHORTEST_SECRET} characters, "
                    "too few to mask; give it under `env:` if it is no secret"
                )
            forms |= _forms(value.strip())
        encoded = sorted(map(os.fsencode, forms - {""}), key=len, reverse=True)
        self.longest = len(encoded[0]) if encoded else 0
        self._pattern = re.compile(b"|".join(map(re.escape, encoded))) if encoded else None

    def mask(self, data: bytes, *, more_follows: bool = False) -> tuple[bytes, bytes]:
        """The masked data, and an end that is held back because a secret may begin in it."""
        if self._pattern is None:
            return data, b""
        safe = len(data) - (self.longest - 1 if more_follows else 0)
        parts, position = [], 0
        for match in self._pattern.finditer(data):
            if match.start() >= safe:
                break
            parts += [data[position : match.start()], MASK]
            position = match.end()
        safe = max(safe, position)
        return b"".join((*parts, data[position:safe])), data[safe:]

    def mask_values(self, value: Any, *, and_keys: bool = False) -> Any:
        """A copy of a record's part, with every text masked."""
        if self._pattern is None:
            return value
        if isinstance(value, str):
            return os.fsdecode(self.mask(os.fsencode(value))[0])
        if isinstance(value, dict):
            return {
                self.mask_values(key) if and_keys else key: self.mask_values(
                    each, and_keys=key == "reported"
                )
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.mask_values(each) for each in value]
        return value

    def mask_files(self, folder: Path) -> None:
        """Rewrite those files under `folder` that hold a secret."""
        for path in list(folder.rglob("*")) if self._pattern else ():
            if path.is_file() and not path.is_symlink() and self._is_in(path):
                self._mask_file(path)

    def _is_in(self, path: Path) -> bool:
        if self._pattern is None or not path.stat().st_size:
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return bool(self._pattern.search(data))

    def _mask_file(self, path: Path) -> None:
        masked = path.with_name(f".{os.getpid()}.masked")
        held = b""
        with path.open("rb") as source, masked.open("wb") as target:
            while (block := source.read(_BLOCK_BYTES)) or held:
                clean, held = self.mask(held + block, more_follows=bool(block))
                target.write(clean)
        masked.replace(path)


def _forms(value: str) -> set[str]:
    """A secret as it is, and as tracebacks, JSON and URLs spell it."""
    import json
    from urllib.parse import quote

    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
    return {
        value,
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        quote(os.fsencode(value), ""),
        *lines,
    }
