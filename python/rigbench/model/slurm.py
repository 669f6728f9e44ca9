"""A cluster's settings, and what a batch job was granted."""

from __future__ import annotations

from typing import TypedDict

# In a batch job it holds a Grant as JSON. Workloads do not inherit it.
GRANT_VARIABLE = "_RIGBENCH_GRANT"
NODE_VARIABLE = "SLURMD_NODENAME"
ONLY_ADMINISTRATORS = "only the cluster's administrators can change that"  # In place of a fix.


class Settings(TypedDict):
    """An inventory's `rigbench_slurm`, checked."""

    partition: str | None
    account: str | None
    minutes: int | None  # A job's time limit. 0 is none, and None the partition's default.
    options: list[str]  # Each is one argument of sbatch, with its value.
    prologue: str
    exclusive: bool
    node_timeout_s: float  # From `rigbench_node_timeout`.


class Grant(TypedDict):
    shared: str | None  # Why the node is not ours alone.
    whole_gpus: bool
