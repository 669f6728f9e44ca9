"""A client and its server as one workload, whose CPU time and memory are the server's."""

from __future__ import annotations

from collections.abc import Mapping

from rigbench.model.reading import Value
from rigbench.model.reason import Reason
from rigbench.runtimes.runtime import Launcher, Usage
from rigbench.serving.server import Server


class Served(Launcher):
    """It begins and ends with the client, which is stopped if the server ends first."""

    def __init__(self, client: Launcher, server: Server) -> None:
        self._client, self._server = client, server
        self.pipes, self.image = client.pipes, server.image
        self._before_s: Value | None = None
        self._cpu_s: Value = 0.0
        # Sampled, since the kernel's mark may be that of the start-up or of an earlier trial.
        self._peak_bytes: Value = Reason("too_short", "the server's memory was never sampled")

    def start(self) -> None:
        self._client.start()
        self._before_s = self._server.usage().cpu_s

    def wait(self) -> int:
        exit_code = self._client.wait()
        self.ended = self._client.ended
        return exit_code

    def usage(self) -> Usage:
        cpu_s, memory_bytes = self._server.usage()[:2]
        if isinstance(cpu_s, Reason) or isinstance(self._before_s, Reason):
            self._cpu_s = cpu_s if isinstance(cpu_s, Reason) else self._before_s or 0.0
        elif self._before_s is not None:
            self._cpu_s = max(cpu_s - self._before_s, 0.0)
        if isinstance(self._peak_bytes, Reason):
            self._peak_bytes = memory_bytes
        elif not isinstance(memory_bytes, Reason):
            self._peak_bytes = max(self._peak_bytes, memory_bytes)
        return Usage(self._cpu_s, memory_bytes)

    def pids(self) -> set[int]:
        return self._server.pids()

    def note_peak(self, memory_bytes: int) -> None:
        """Those that reach us are the client's."""

    def stop(self) -> None:
        self._client.stop()

    def flags(self) -> Mapping[str, str]:
        return self._server.flags()

    def close(self) -> Usage:
        """The totals are those of the last reading, which the window's end takes."""
        client = self._client.close()
        flags = {**client.flags, **self.flags()}
        return Usage(self._cpu_s, self._peak_bytes, flags, client_cpu_s=client.cpu_s)
