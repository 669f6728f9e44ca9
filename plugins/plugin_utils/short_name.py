"""The action behind each short name in action_plugins/, such as cpu_governor.

Ansible prefers any action plugin to a module of the same name, so this one looks at the module
that the name leads to. A user's own is run as if rigbench were not there.
"""

from __future__ import annotations

import contextlib
import importlib
from pathlib import Path
from typing import Any

from ansible.plugins.action import normal

# Ansible loads this file before it forks, and the real action in each worker. These two import
# pydantic, which would cost every host's task a fifth of a second.
_SLOW_TO_IMPORT = {"rigbench_experiment": "experiment_action", "rigbench_measure": "measure_action"}
if _slow := _SLOW_TO_IMPORT.get(Path(__file__).stem):
    with contextlib.suppress(ImportError):  # The real action says what to install.
        importlib.import_module(f"rigbench.ansible.{_slow}")


class ActionModule(normal.ActionModule):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        loaders, name = self._shared_loader_obj, self._task.action
        module = loaders.module_loader.find_plugin(name, collection_list=self._task.collections)
        ours = "rigbench.lab." + name.rpartition(".")[2].removeprefix("rigbench_")
        # Each of our modules has a task of that name in its EXAMPLES.
        if not module or f"\n  {ours}:".encode() not in Path(module).read_bytes():
            return super().run(tmp, task_vars)
        action = loaders.action_loader.get(
            loaders.module_loader.find_plugin_with_context(ours).action_plugin or ours,
            task=self._task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
            shared_loader_obj=loaders,
        )
        return action.run(tmp, task_vars)
