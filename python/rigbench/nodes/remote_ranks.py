"""`launch: first`, where a launcher such as mpirun starts ranks that are not our descendants."""

from __future__ import annotations

from rigbench.linux.process_tree import all_pids
from rigbench.model.reason import Reason
from rigbench.runtimes.runtime import Launcher, Usage

NO_COMMAND = Reason("not_measured", "under `launch: first`, the command runs on the first node")
_UNSEEN = Reason(
    "not_measured", "under `launch: first`, the other nodes' ranks are outside our processes"
)
# Open MPI hands this on to its daemons and ranks. Other launchers hand on every variable.
MARK_VARIABLE = "OMPI_MCA_rigbench_trial"


class WholeNode(Launcher):
    """A node on which any process may be a rank. Only the first has a command of ours."""

    def __init__(self, command: Launcher | None) -> None:
        self._command = command
        if command:
            self.pipes, self.image = command.pipes, command.image

    def start(self) -> None:
        if self._command:
            self._command.start()

    def wait(self) -> int:
        if not self._command:
            return 0
        exit_code = self._command.wait()
        self.ended = self._command.ended
        return exit_code

    def usage(self) -> Usage:
        return Usage(_UNSEEN, _UNSEEN)

    def pids(self) -> set[int]:
        return all_pids()

    def note_peak(self, memory_bytes: int) -> None:
        """No peak is given."""

    def stop(self) -> None:
        if self._command:
            self._command.stop()

    def close(self) -> Usage:
        flags = dict(self._command.close().flags) if self._command else {}
        flags.pop("work_outside", None)  # Those nodes are measured too.
        return Usage(_UNSEEN, _UNSEEN, flags)
