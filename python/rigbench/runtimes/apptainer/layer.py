"""The folder over an image that takes one trial's writes, as Docker's top layer does."""

from __future__ import annotations

import os
import shutil
from pathlib import Path, PurePath

from rigbench.linux.folders import walk
from rigbench.runtimes.request import RunAs
from rigbench.runtimes.scratch import Scratch


class Layer(Scratch):
    """In the temporary folder, since a network file system cannot hold an overlay."""

    def __init__(self, user: RunAs | None) -> None:
        super().__init__("rigbench-layer-", user)
        self._user, self._overlay = user, self.path / "overlay"
        self.options = ["--overlay", str(self._overlay)]
        self.folder(PurePath("/"))

    def of(self, path: PurePath) -> Path:
        """Where the host has what is written at this path of the container."""
        return self._overlay / "upper" / path.relative_to("/")

    def folder(self, path: PurePath) -> Path:
        self.of(path).mkdir(parents=True, exist_ok=True)
        return self.of(path)

    def copy(self, source: Path, path: PurePath) -> None:
        self.folder(path.parent)
        shutil.copy2(source, self.of(path), follow_symlinks=False)

    def hand_over(self) -> None:
        """Once it is filled."""
        if self._user:
            for path, _ in walk(self.path):
                os.lchown(path, self._user.uid, self._user.gid)
