"""A trial's temporary folder: the pipe for its events, and `rigbench` for it to import."""

from __future__ import annotations

import marshal
import os
import sys
import time
from collections.abc import Mapping
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from rigbench import probe
from rigbench.linux.pipes import enlarge
from rigbench.measuring import line_hook
from rigbench.runtimes.request import RunAs
from rigbench.runtimes.scratch import Scratch

_SHARED = "rigbench-probe"
_REUSE_S = 10.0  # Only quick trials gain from it, and cleaners of /tmp remove what is old.


class ProbeFolder:
    def __init__(self, user: RunAs | None = None) -> None:
        self._user, self._made = user, time.monotonic()
        # The outer folder keeps other users out. The inner one is open to a container's any user.
        self._scratch = Scratch(user=user)
        self.root = self._scratch.path
        self.shared = self.root / _SHARED
        self.events = str(self.shared / "events")
        try:
            for folder in sorted({(self.shared / name).parent for name in _package()}):
                folder.mkdir()
                folder.chmod(0o755)
            for name, source in _package().items():
                with open(self.shared / name, "wb") as file:
                    file.write(source)
                    os.fchmod(file.fileno(), 0o644)
            for pipe in (self.events, self.events + probe.STAMPED_SUFFIX):
                os.mkfifo(pipe)
                os.chmod(pipe, 0o666)
            # Open for writing too, so that it never reads as closed between writers.
            self.descriptor = os.open(self.events, os.O_RDWR | os.O_NONBLOCK)
        except BaseException:
            self._scratch.close()
            raise
        enlarge(self.descriptor)

    def reuse(self, user: RunAs | None) -> bool:
        """Make it ready for another trial, if it can serve one."""
        needed = [self.events, *(f"{self.shared}/{name}" for name in _package())]
        is_recent = time.monotonic() - self._made < _REUSE_S
        if user != self._user or not is_recent or not all(map(os.path.exists, needed)):
            return False
        try:
            os.read(self.descriptor, 1)  # A process left by the last trial has written since.
        except BlockingIOError:
            return True
        return False

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        python_path = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), str(self.shared))))
        return {**env, "PYTHONPATH": python_path, probe.EVENTS_VARIABLE: self.events}

    def close(self) -> None:
        os.close(self.descriptor)
        self._scratch.close()


@cache
def _package() -> dict[str, bytes]:
    tag = sys.implementation.cache_tag
    return {
        "rigbench/__init__.py": Path(__file__).with_name("probe_package.py").read_bytes(),
        "rigbench/probe.py": Path(probe.__file__).read_bytes(),
        f"rigbench/__pycache__/probe.{tag}.pyc": _bytecode(probe.__file__),
        "sitecustomize.py": Path(line_hook.__file__).read_bytes(),
        f"__pycache__/sitecustomize.{tag}.pyc": _bytecode(line_hook.__file__),
    }


def _bytecode(source: str) -> bytes:
    """Spares a workload with our version of Python the time to compile our modules."""
    code = SourceFileLoader("module", source).get_code("module")
    unchecked = (1).to_bytes(4, "little") + bytes(8)  # The header of PEP 552.
    return MAGIC_NUMBER + unchecked + marshal.dumps(code)
