from __future__ import annotations

from rigbench.fleet.action import Result
from rigbench.fleet.provisioning import ProvisionAction, describe_failure


class ActionModule(ProvisionAction):
    _requires_connection = False

    def perform(self) -> Result:
        _, arguments = self.validate_argument_spec(
            {
                "state": {"required": True, "choices": ["ready", "skipped", "failed"]},
                "detail": {"type": "str"},
                "role": {"type": "str"},
            }
        )
        detail = arguments["detail"] or describe_failure(
            self.task_vars["ansible_failed_task"], self.task_vars["ansible_failed_result"]
        )
        return self.record(arguments["state"], detail, arguments["role"])
