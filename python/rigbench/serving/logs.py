"""A server's logs, of which each trial keeps the start-up's part and its own."""

from __future__ import annotations

import os
from pathlib import Path

from rigbench.store import layout
from rigbench.store.files import last_lines

_BLOCK_BYTES = 2**20


class ServerLogs:
    """It holds the files open, since the folder in which they began serves other steps."""

    def __init__(self, folder: Path) -> None:
        self._files = {name: (folder / name).open("rb") for name in layout.LOGS}
        self._startup = self._saved = self._sizes()

    def end_startup(self) -> None:
        self._startup = self._saved = self._sizes()

    def save(self, trial_folder: Path) -> str:
        """Returns their last lines."""
        folder, sizes = trial_folder / layout.SERVER, self._sizes()
        folder.mkdir()
        for name, file in self._files.items():
            with (folder / name).open("wb") as copy:
                for start, end in (0, self._startup[name]), (self._saved[name], sizes[name]):
                    for offset in range(start, end, _BLOCK_BYTES):
                        copy.write(os.pread(file.fileno(), min(end - offset, _BLOCK_BYTES), offset))
        self._saved = sizes
        return "\n".join(filter(None, (last_lines(folder / name) for name in layout.LOGS)))

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _sizes(self) -> dict[str, int]:
        return {name: os.fstat(file.fileno()).st_size for name, file in self._files.items()}
