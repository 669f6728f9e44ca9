"""A systemd service, handled so that systemd reloads only when it is asked to."""

from __future__ import annotations

import time
from pathlib import Path

from rigbench.host.provision import programs

STAYS_UP_S = 3.0


class Service:
    def __init__(self, name: str, folder: Path = Path("/etc/systemd/system")) -> None:
        self.name = name
        self.file = folder / name

    def is_running(self) -> bool:
        return self._property("ActiveState") == "active"

    def stays_running(self) -> bool:
        """systemd calls a service active as soon as it has forked, even if it dies at once."""
        deadline = time.monotonic() + STAYS_UP_S
        while self.is_running():
            if time.monotonic() >= deadline:
                return True
            time.sleep(0.2)
        return False

    def is_enabled(self) -> bool:
        return self._property("UnitFileState") == "enabled"

    def is_outdated(self) -> bool:
        """The file changed since systemd read it, as after a run that was cut short."""
        return self._property("NeedDaemonReload") == "yes"

    def start(self) -> None:
        # Left to themselves, `enable` and `disable` reload.
        self._systemctl("enable", "--no-reload", self.name)
        self._systemctl("start", self.name)

    def stop(self) -> None:
        if self.file.exists():
            self._systemctl("stop", self.name)

    def reload_units(self) -> None:
        """This can take the GPUs from running containers; the caller holds the host's lock."""
        self._systemctl("daemon-reload")

    def remove(self) -> None:
        if self.file.exists():
            self.stop()
            self._systemctl("disable", "--no-reload", self.name)
            self.file.unlink()
            self.reload_units()

    def _property(self, name: str) -> str:
        if not self.file.exists():
            return ""
        return self._systemctl("show", "--value", f"--property={name}", self.name)

    def _systemctl(self, *arguments: str) -> str:
        return programs.run("systemctl", *arguments)


def quoted(text: str | Path) -> str:
    """One word of a unit file, whatever it holds."""
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"}
    return '"' + "".join(escapes.get(letter, letter) for letter in str(text)) + '"'
