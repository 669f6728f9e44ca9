"""Gives a plan's cases their nodes, once Slurm has chosen them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from rigbench.agent.job import Job
from rigbench.linux.ports import free_port
from rigbench.model.nodes import Endpoint, Rendezvous
from rigbench.model.plan import PlannedCase

_PER_NODE = ("SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE")
_STRAY = "stray-task-on-"
# Slurm runs it as a child of each task that is about to start.
_TASK_PROLOG = """#!/bin/sh
for node in {nodes}; do [ "$node" = "$SLURMD_NODENAME" ] && exit 0; done
: > {mark}"$SLURMD_NODENAME"
kill -KILL $PPID
"""


def leader_job(job: Job, addresses: Mapping[str, str], timeout_s: float, folder: Path) -> Job:
    """`addresses` has the job's nodes, this one first. A case that needs more gets no members."""
    first, *others = names = list(addresses)
    cases = [case.copy() for case in job["plan"]["cases"]]
    for case in cases:
        if 1 < case.get("nodes", 1) <= len(names):
            case["members"] = names[: case["nodes"]]
    job = {**job, "plan": {**job["plan"], "cases": cases}, "node": first, "slot": 0}
    sizes = {case["case"]: case.get("nodes", 1) for case in cases}
    by_size = {
        size: narrowed(os.environ, names[:size]) | _task_prolog(folder, names[:size])
        for size in set(sizes.values())
        if size < len(names)
    }
    job["variables"] = {case: by_size[size] for case, size in sizes.items() if size in by_size}
    if others:
        port = free_port()
        job["rendezvous"] = Rendezvous(
            key=os.urandom(32).hex(),
            nodes={name: Endpoint(address=addresses[name], port=port) for name in names},
            leaders=[],
            followers=others,
            timeout_s=timeout_s,
        )
    return job


def follower_job(leaders: Job, node: str) -> Job:
    rendezvous = leaders["rendezvous"]
    cases: list[PlannedCase] = [{**case, "selected": False} for case in leaders["plan"]["cases"]]
    return {
        **leaders,
        "plan": {**leaders["plan"], "cases": cases},
        "finished": [],
        "node": node,
        "slot": list(rendezvous["nodes"]).index(node),
        "rendezvous": {**rendezvous, "leaders": [leaders["node"]], "followers": []},
    }


def narrowed(env: Mapping[str, str], nodes: Sequence[str]) -> dict[str, str]:
    """Slurm's variables as in a job of only these nodes, which srun and mpirun go by."""
    variables = dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), ",".join(nodes))
    variables |= dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), str(len(nodes)))
    counts = {name: _expanded(env[name])[: len(nodes)] for name in _PER_NODE if name in env}
    variables |= {name: ",".join(each) for name, each in counts.items()}
    if tasks := sum(map(int, counts.get("SLURM_TASKS_PER_NODE", ()))):
        variables |= {name: str(tasks) for name in ("SLURM_NTASKS", "SLURM_NPROCS") if name in env}
    return variables


def _task_prolog(folder: Path, nodes: Sequence[str]) -> dict[str, str]:
    """srun can still put a step on the job's other nodes, where nobody would measure it."""
    script = folder / f"task-prolog-{len(nodes)}"
    mark = shlex.quote(str(folder / _STRAY))
    script.write_text(_TASK_PROLOG.format(nodes=shlex.join(nodes), mark=mark))
    script.chmod(0o700)
    is_usable = os.access(script, os.X_OK) and "SLURM_TASK_PROLOG" not in os.environ
    return {"SLURM_TASK_PROLOG": str(script)} if is_usable else {}


def take_strays(folder: Path) -> list[str]:
    """The nodes on which the task prolog has killed a task since the last call."""
    marks = sorted(folder.glob(f"{_STRAY}*"))
    for mark in marks:
        mark.unlink()
    return [mark.name.removeprefix(_STRAY) for mark in marks]


def _expanded(counts: str) -> list[str]:
    """Slurm writes 4,4,2 as 4(x2),2."""
    found = re.findall(r"(\d+)(?:\(x(\d+)\))?", counts)
    return [count for count, times in found for _ in range(int(times or 1))]
