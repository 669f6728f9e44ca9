import json

from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.action import BundleAction, Result


class ActionModule(BundleAction):
    def perform(self) -> Result:
        # The doctor asks the engine, which takes the docker library.
        self.with_docker = bool(self._task.args.get("examine"))
        self.use_slurm_if_set()
        meters = self.named_meters()
        if self.slurm and self._task.check_mode:
            return {"skipped": True, "msg": "A compute node's facts take a Slurm job to find."}
        return self.call({**self._task.args, "_meters": json.dumps(meters) if meters else None})
