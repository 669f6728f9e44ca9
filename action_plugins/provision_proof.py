from __future__ import annotations

from rigbench.fleet.action import Result
from rigbench.fleet.provisioning import ProvisionAction


class ActionModule(ProvisionAction):
    def perform(self) -> Result:
        if self._task.check_mode:
            return self.record("ready", "")
        result = self.call(self._task.args)
        return result if result.get("failed") else self.record(result["state"], result["detail"])
