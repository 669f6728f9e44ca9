from __future__ import annotations

DOCUMENTATION = """
name: interrupt
type: aggregate
short_description: Make Ctrl-C stop measurements on the hosts
description:
  - While a rigbench measurement is the current task, Ctrl-C cancels it on every host and collects
    what finished. The playbook then exits 130. A second Ctrl-C leaves at once.
  - Meanwhile Ansible polls its workers less often, as the controller may be a measured host.
  - rigbench's playbooks load it by themselves. For your own, add it to C(callbacks_enabled).
"""

import sys
from typing import Any

from ansible import constants
from ansible.plugins.callback import CallbackBase
from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible import interrupt

EXIT_INTERRUPTED = 130
_USUAL_POLL_S = constants.DEFAULT_INTERNAL_POLL_INTERVAL
_QUIET_POLL_S = 0.05
_MEASURING = {
    prefix + name
    for prefix in ("rigbench.lab.", "rigbench_", "ansible.legacy.rigbench_")
    for name in ("experiment", "measure")
}


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "rigbench_interrupt"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        if task.action.endswith(("experiment", "measure")) and task.resolved_action in _MEASURING:
            only_watches = task.args.get("state") == "shown"
            interrupt.catch((lambda: None) if only_watches else self._say_stopping)
            interval_s = _USUAL_POLL_S if task.run_once else max(_USUAL_POLL_S, _QUIET_POLL_S)
        else:
            interrupt.release()
            interval_s = _USUAL_POLL_S
        # Only ansible.cfg can set this, and that file may be the user's.
        constants.DEFAULT_INTERNAL_POLL_INTERVAL = interval_s

    def v2_playbook_on_stats(self, stats: Any) -> None:
        if interrupt.is_raised():
            sys.exit(EXIT_INTERRUPTED)

    def _say_stopping(self) -> None:
        self._display.display("\nStopping every host. Ctrl-C again leaves them running.")
