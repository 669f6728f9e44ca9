"""Whether this process is one of several ranks on its node, as its launcher's variables tell."""

from __future__ import annotations

import re
from collections.abc import Mapping

# For each launcher: how many ranks the node has, and which of them this is, from 0.
_LOCAL = (
    ("LOCAL_WORLD_SIZE", "LOCAL_RANK"),  # torchrun
    ("LOCAL_SIZE", "LOCAL_RANK"),  # DeepSpeed
    ("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),  # Open MPI
    ("MPI_LOCALNRANKS", "MPI_LOCALRANKID"),  # MPICH and Intel MPI
    ("MV2_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),  # MVAPICH
    ("PALS_LOCAL_SIZE", "PALS_LOCAL_RANKID"),  # HPE Cray
    ("HOROVOD_LOCAL_SIZE", "HOROVOD_LOCAL_RANK"),
    # A batch script is one process, whatever SLURM_TASKS_PER_NODE says; only srun makes a step.
    ("SLURM_STEP_TASKS_PER_NODE", "SLURM_LOCALID"),
)
RANK_VARIABLES = frozenset({rank for _, rank in _LOCAL} | {"PMI_RANK", "PMIX_RANK"})


def shared_node_flags(env: Mapping[str, str]) -> dict[str, str]:
    sizes = [size for size, _ in _LOCAL]
    if env.get("MASTER_ADDR") in ("localhost", "127.0.0.1", "::1"):  # So no rank is elsewhere.
        sizes.append("WORLD_SIZE")
    node = _number(env.get("SLURM_NODEID", ""))
    signs = [name for name in sizes if _on_node(env.get(name, ""), node) > 1]
    signs += [name for _, name in _LOCAL if _number(env.get(name, "")) > 0]
    if not signs:
        return {}
    return {
        "shared_node": (
            f"this is one of several ranks on its node ({signs[0]}={env[signs[0]]}), and each is "
            "charged the whole energy of the CPUs and of the GPUs that it can see; do not add the "
            "ranks up, but measure their launcher, once for each node"
        )
    }


def _on_node(counts: str, node: int) -> int:
    """From one count, or from Slurm's list of them, in which 2(x3),1 is 2, 2, 2, 1."""
    count = "0"
    for count, repeats in re.findall(r"(\d{1,9})(?:\(x(\d{1,9})\))?", counts):
        node -= int(repeats or 1)
        if node < 0:
            return int(count)
    return int(count)


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 else 0
