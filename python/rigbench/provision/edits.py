"""Changes to configuration files that can be shown, made and undone."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def read(path: Path, encoding: str = "utf-8") -> str | None:
    """The text, with invalid bytes escaped so that they survive; None if there is no file."""
    try:
        return path.read_bytes().decode(encoding, "surrogateescape")
    except FileNotFoundError:
        return None


class Edits:
    """The difference between files as they are and as `wanted`, where None means no file."""

    def __init__(self, wanted: Mapping[Path, str | None]) -> None:
        found = {path: read(path) for path in wanted}
        self._before = {path: text for path, text in found.items() if text != wanted[path]}
        self._after = {path: wanted[path] for path in self._before}

    def __bool__(self) -> bool:
        return bool(self._after)

    def diff(self) -> list[dict[str, str]]:
        """In the form that Ansible shows under --diff."""
        return [
            {
                "before_header": str(path),
                "after_header": str(path),
                "before": _printable(self._before[path]),
                "after": _printable(text),
            }
            for path, text in self._after.items()
        ]

    @contextmanager
    def applied_or_rolled_back(self) -> Iterator[None]:
        """Make the changes, and undo them all if the body fails."""
        try:
            _write(self._after)
            yield
        except BaseException:
            _write(self._before)
            raise


def _printable(text: str | None) -> str:
    return (text or "").encode(errors="replace").decode()


def _write(texts: Mapping[Path, str | None]) -> None:
    for path, text in texts.items():
        if text is None:
            path.unlink(missing_ok=True)
            continue
        target = path.resolve()  # A link, as configuration managers make, stays a link.
        if not target.parent.exists():
            target.parent.mkdir(parents=True)
            target.parent.chmod(0o755)
        partial = target.with_name(f".{target.name}.partial")
        partial.touch()
        if target.exists():
            status = target.stat()
            os.chown(partial, status.st_uid, status.st_gid)
            partial.chmod(status.st_mode)
        else:
            partial.chmod(0o644)
        partial.write_bytes(text.encode(errors="surrogateescape"))
        partial.replace(target)
