"""A temporary folder that is removed however its owner ends."""

from __future__ import annotations

import os
import subprocess
import tempfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from rigbench.linux.folders import remove_tree
from rigbench.runtimes.request import RunAs

# A detached shell waits on a pipe, and removes the folder if that closes as we are killed.
_REMOVER = """trap '' HUP INT TERM; exec 3<&0
{ read -r _ <&3 || command -p rm -rf -- "$FOLDER"; } >/dev/null &
echo $!"""


class Scratch(AbstractContextManager["Scratch"]):
    """Only we may enter `path`, and `user`, who cannot change it."""

    def __init__(self, prefix: str = "rigbench-", user: RunAs | None = None) -> None:
        self.path = Path(tempfile.gettempdir(), prefix + os.urandom(6).hex())
        self._pipe, self._remover = os.pipe(), 0
        try:
            with suppress(OSError, ValueError):  # Then only `close` removes it.
                started = subprocess.run(
                    ["/bin/sh", "-c", _REMOVER],
                    stdin=self._pipe[0],
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={"FOLDER": str(self.path)},
                    start_new_session=True,
                )
                self._remover = int(started.stdout)
            self.path.mkdir(0o700)
            if user and user.uid != os.geteuid():
                # By group, since an owner could swap what is inside under our feet.
                os.chown(self.path, -1, user.gid)
                self.path.chmod(0o710)
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        remove_tree(self.path)
        reader, writer = self._pipe
        if writer >= 0:
            self._pipe = -1, -1
            os.write(writer, b"\n")
            os.close(writer)
            os.close(reader)
            if self._remover:
                with suppress(ChildProcessError):  # As a container's first process, we adopt it.
                    os.waitpid(self._remover, 0)
