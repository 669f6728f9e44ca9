from __future__ import annotations

DOCUMENTATION = """
name: rigbench_interrupt
type: aggregate
short_description: Make Ctrl-C stop measurements on the hosts
description:
  - While a rigbench measurement is the current task, Ctrl-C cancels it on every host and collects
    what finished. The playbook then exits 130. A second Ctrl-C leaves at once.
"""

import sys
from typing import Any

from ansible.plugins.callback import CallbackBase

from rigbench.fleet import interrupt

EXIT_INTERRUPTED = 130


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "rigbench_interrupt"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        if task.action.rpartition(".")[2] in ("rigbench_experiment", "rigbench_measure"):
            interrupt.catch(self._say_stopping)
        else:
            interrupt.release()

    def v2_playbook_on_stats(self, stats: Any) -> None:
        if interrupt.is_raised():
            sys.exit(EXIT_INTERRUPTED)

    def _say_stopping(self) -> None:
        self._display.display("\nStopping every host. Ctrl-C again leaves them running.")
