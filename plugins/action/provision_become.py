from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.action import BundleAction, Result


class ActionModule(BundleAction):
    def perform(self) -> Result:
        if self.has_become_password():
            self._low_level_execute_command("true")
        return {"changed": False}
