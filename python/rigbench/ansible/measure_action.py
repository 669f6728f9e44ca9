"""The controller's half of the measure module: a plan of one trial."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from rigbench.ansible.action import BundleAction, Result, documented_options
from rigbench.ansible.transport import host_access
from rigbench.controller.agent_client import AgentClient
from rigbench.controller.transport import Unreachable
from rigbench.errors import RigbenchError
from rigbench.spec.experiment import single_plan
from rigbench.store import layout
from rigbench.store.files import read_end

_ARGUMENTS = documented_options("measure")
_WORKLOAD_KEYS = ("env", "timeout", "gpus", "gpu_ids")
_OUTPUT_BYTES = 2**20


class MeasureAction(BundleAction):
    def perform(self) -> Result:
        either = [("cmd", "argv")]
        given = self.checked_arguments(
            _ARGUMENTS, required_one_of=either, mutually_exclusive=either
        )
        workload = {key: given[key] for key in _WORKLOAD_KEYS if given[key] is not None}
        workload["command"] = given["cmd"] or given["argv"]
        plan = single_plan(workload, given["interval"])
        if self._task.check_mode:
            self.named_meters()
            return {"changed": True, "msg": "The command would have been run and measured."}
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            folder, run = Path(scratch), f"measure-{os.urandom(6).hex()}"
            client = AgentClient(host_access(self, plan), run, self.host, plan, folder, [])
            try:
                job = client.submission(0, followed=True, cwd=given["chdir"] or ".")
                progress = client.follow(job)
                client.close()
            except Unreachable as error:
                return {"unreachable": True, "msg": str(error)}
            trials = list(folder.glob(f"{layout.TRIALS}/*"))
            if not trials:
                raise RigbenchError((progress and progress["message"]) or "cancelled")
            return self._result(trials[0], given["dest"])

    def _result(self, folder: Path, dest: str | None) -> Result:
        trial: dict[str, Any] = json.loads((folder / layout.TRIAL).read_bytes())
        result = {
            "changed": True,
            "failed": trial["status"] != "ok",
            "trial": trial,
            "metrics": trial["metrics"],
            "exit_code": trial["exit_code"],
            "stdout": read_end(folder / layout.STDOUT, _OUTPUT_BYTES).rstrip("\n"),
            "stderr": read_end(folder / layout.STDERR, _OUTPUT_BYTES).rstrip("\n"),
        }
        if trial["error"]:
            result["msg"] = trial["error"]
        if dest:
            kept = Path(dest, layout.folder_name(trial["host"]))
            shutil.copytree(folder, kept, dirs_exist_ok=True)
            result["dest"] = str(kept)
        return result
