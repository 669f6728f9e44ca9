"""Inside a batch job: what Slurm has granted, for how long, and why it is taking it back."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import time
from collections.abc import Mapping
from typing import Literal

from rigbench.errors import RigbenchError
from rigbench.gpu.discovery import open_driver
from rigbench.gpu.selection import give, resolve, sharing
from rigbench.linux.programs import ProgramFailed
from rigbench.model.reading import Value
from rigbench.model.reason import Reason
from rigbench.model.slurm import GRANT_VARIABLE, NODE_VARIABLE, Grant
from rigbench.schedulers.slurm import commands
from rigbench.store.files import utc_now

Fate = Literal["running", "suspended", "requeued", "preempted", "timeout", "node_lost", "cancelled"]

_PATIENCE_S, _RETRY_S = 300, 5  # For a controller that is restarting.
_GPU_SLICES = ("SLURM_SHARDS_ON_NODE", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
_NO_FIGURE = 2**63  # Slurm's NO_VAL64 and INFINITE64 lie above it.


class Allocation:
    def __init__(self) -> None:
        self.id = os.environ["SLURM_JOB_ID"]
        self.restart = int(os.environ.get("SLURM_RESTART_COUNT", "0"))
        self.ends = math.inf  # By the monotonic clock.
        self.started = utc_now()
        fields = self._fields()
        self.partition = fields["Partition"]
        nodes = {node["NodeName"]: node for node in commands.show("node", fields["NodeList"])}
        own = os.environ[NODE_VARIABLE]
        self.nodes = list(dict.fromkeys([own, *nodes]))  # This one is first.
        self.addresses = {name: nodes[name].get("NodeAddr", name) for name in self.nodes}
        self.manages_gpus = any("gpu" in node.get("Gres", "") for node in nodes.values())
        self.gpus_per_node = 0  # Only a job of several nodes needs to know.
        if self.manages_gpus and len(self.nodes) > 1:
            self.gpus_per_node = fewest_gpus(commands.run("scontrol", "-d", "show", "job", self.id))
        others = commands.queued(f"--nodelist={fields['NodeList']}", "--states=RUNNING")
        self.shared = why_shared(fields, [job.id for job in others if job.id != self.id])

    def fate(self) -> Fate:
        """Asks Slurm, which also renews `ends`."""
        return fate_of(self._fields(), self.restart)

    def consumed_energy_j(self) -> Value:
        """Slurm's own figure so far. Ask while the step that spans all nodes still runs."""
        if self.shared:
            return Reason("shared_node", f"Slurm's figure is of whole nodes, and {self.shared}")
        options = ["--allsteps", "--noheader", "--parsable2", "--format=JobID,ConsumedEnergyRaw"]
        try:
            listed = commands.run("sstat", f"--jobs={self.id}", *options)
        except ProgramFailed as error:
            return Reason("unreadable", f"sstat failed: {error}")
        return step_energy_j(listed, "batch" if len(self.nodes) == 1 else r"\d+")

    def _fields(self) -> dict[str, str]:
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            try:
                [fields, *_] = commands.show("job", self.id)
                break
            except ProgramFailed as error:
                if "contact" not in str(error) or time.monotonic() > deadline:
                    raise RigbenchError(f"scontrol failed in job {self.id}: {error}") from error
                time.sleep(_RETRY_S)
        limit_s, used_s = (commands.seconds(fields[key]) for key in ("TimeLimit", "RunTime"))
        self.ends = math.inf if limit_s is None else time.monotonic() + limit_s - (used_s or 0)
        return fields


def why_shared(job: Mapping[str, str], other_jobs: list[str]) -> str | None:
    """A partition can override --exclusive, either way, so only Slurm's answer counts."""
    sharing = job.get("OverSubscribe", "unknown")
    if sharing not in ("NO", "EXCLUSIVE") or job.get("Exclusive", "NODE") not in ("NODE", "TOPO"):
        return f"Slurm lets other jobs use this node (OverSubscribe={sharing})"
    return f"Slurm job {other_jobs[0]} runs on the same node" if other_jobs else None


def fate_of(job: Mapping[str, str], restart: int) -> Fate:
    """A job that is being ended is COMPLETING, whatever the cause."""
    state, reason = job["JobState"], job.get("Reason")
    if int(job.get("Restarts", restart)) > restart or state.startswith(("REQUEUE", "PENDING")):
        return "requeued"
    if state == "TIMEOUT" or reason == "TimeLimit":
        return "timeout"
    if state == "SUSPENDED":
        return "suspended"
    if state == "PREEMPTED" or job.get("PreemptTime", "None") != "None":
        return "preempted"
    if state == "NODE_FAIL" or reason == "NodeDown":
        return "node_lost"
    return "running" if state == "RUNNING" else "cancelled"


def fewest_gpus(details: str) -> int:
    """That any node of a job has, by lines like `Nodes=a CPU_IDs=0 Mem=0 GRES=gpu:v100:2(...)`."""
    granted = re.findall(r"^ +Nodes=\S+ CPU_IDs=.* GRES=(\S*)", details, re.MULTILINE)
    counts = (re.findall(r"(?:^|,)gpu(?::[^:(,]+)?:(\d+)(?:[(,]|$)", each) for each in granted)
    return min((sum(map(int, each)) for each in counts), default=0)


def step_energy_j(listed: str, step: str) -> Value:
    found = re.search(rf"^\d+\.{step}\|(\d+)$", listed, re.MULTILINE)
    if found and 0 < int(found[1]) < _NO_FIGURE:
        return float(found[1])
    return Reason("not_measured", "Slurm gives no figure; the site may have no energy plugin")


def confine(shared: str | None, manages_gpus: bool) -> None:
    """Tell this process's Bench what it may measure. Call it on each node."""
    with contextlib.closing(open_driver()) as driver:
        variable = driver.visibility_variable
        # Slurm may write one list into every vendor's variable, and ROCm would apply it twice.
        for name in driver.further_variables:
            if variable in os.environ and os.environ.get(name) == os.environ[variable]:
                del os.environ[name]
        # Slurm sets none in a job that asked for no GPU.
        if shared and manages_gpus and driver.listed(os.environ) is None:
            give(driver, [], os.environ)
        # Its numbers are this job's own, and UUIDs mean the same to everyone.
        granted = resolve(driver, None, os.environ)
        if granted.ids:
            give(driver, granted.ids, os.environ)
        is_slice = bool(sharing(driver, granted)) or any(map(os.environ.get, _GPU_SLICES))
    os.environ[GRANT_VARIABLE] = json.dumps(Grant(shared=shared, whole_gpus=not is_slice))
