"""How `cancel` reaches the controller that follows a run, so that it starts no more hosts."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from rigbench.linux.sysfs import read_text
from rigbench.store.files import write_text
from rigbench.store.layout import folder_name


class CancelRequests:
    """Each request is a new random token in the host's folder. It stops invocations under way.

    An invocation keeps in its `scratch` folder the token that was there when it began.
    """

    def __init__(self, host_folder: Path, scratch: Path) -> None:
        self._request = host_folder / ".cancel"
        self._past = scratch / f"cancel-{folder_name(str(host_folder.resolve()))}"
        if not self._past.exists():
            self.ignore_earlier()

    def add(self) -> None:
        with contextlib.suppress(OSError):  # A full disk must not keep us from stopping the host.
            write_text(self._request, os.urandom(8).hex())
        self.ignore_earlier()

    def ignore_earlier(self) -> None:
        self._past.write_text(read_text(self._request) or "", "utf-8")

    def has_new(self) -> bool:
        return read_text(self._request) not in (None, "", read_text(self._past))
