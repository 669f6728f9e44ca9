"""The scripts that start rigbench on a job's nodes, each after the prologue."""

from __future__ import annotations

import base64
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from shlex import join, quote

from rigbench.agent.scheduler import bundle_command
from rigbench.linux import programs
from rigbench.schedulers.slurm import commands
from rigbench.schedulers.slurm.journal import SlurmJournal
from rigbench.schedulers.slurm.order import Order, OrderFiles

# Of the inventory's variables, these are set before the prologue, which may add to them.
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
_SET_BY_SLURM = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "SLURM")
READY = "rigbench is ready"

# bash applies the trap inside sourced files too, where a failing command is often no fault.
_PREPARATION = """_rigbench_fail() {{ echo "$1" >&2; rm -f {files}; exit 1; }}
{exports}
trap '_rc=$?; [ ${{#BASH_SOURCE[@]}} -gt 1 ] ||
  _rigbench_fail "on $SLURMD_NODENAME, rigbench_slurm.prologue failed with exit code $_rc"' ERR
eval {prologue} </dev/null
trap - ERR
set +eux
command -v srun >/dev/null || PATH=$PATH:{slurm_folder}
[ -x {python} ] && [ "$(uname -m)" = {machine} ] || _rigbench_fail "$SLURMD_NODENAME "{unlike}
"""


def batch_script(journal: SlurmJournal, order: Order, files: OrderFiles) -> str:
    """Its program reads from stdin the environment as it was before the profile and prologue."""
    command = join([*bundle_command("rigbench.schedulers.slurm.batch", journal), files.name])
    start = f'exec {command} <<<"$(command -p base64 </proc/$$/environ)"'
    return f"#!/bin/bash -l\n{_preparation(order, files.order, files.secrets)}{start}\n"


def enter_environment(inventory: Mapping[str, str]) -> None:
    """After the prologue."""
    for name, value in inventory.items():
        is_slurms = name.startswith(_SET_BY_SLURM) and name in os.environ
        if name not in _SEARCH_PATHS and not is_slurms:
            os.environ[name] = value


def first_environment() -> dict[str, str]:
    """In the batch script's program."""
    entries = os.fsdecode(base64.b64decode(sys.stdin.buffer.read())).split("\0")
    return {name: value for name, _, value in (e.partition("=") for e in entries) if name}


def follower_script(journal: SlurmJournal, order: Order, first_node: str) -> str:
    """For `bash -l` on each node. The first node's task only lasts as long as the others."""
    idle = f"{{ echo {quote(READY)}; exec cat >/dev/null; }}"
    command = join(bundle_command("rigbench.schedulers.slurm.followers", journal))
    return (
        f'[ "$SLURMD_NODENAME" = {quote(first_node)} ] && {idle}\n'
        f"{_preparation(order)}exec {command}\n"
    )


def _preparation(order: Order, *removed_on_failure: Path) -> str:
    given, machine = order["environment"], os.uname().machine
    sbatch = programs.find("sbatch", path=commands.client_variables().get("PATH"))
    unlike = (
        f"cannot run {sys.executable} for {machine}, as the login node does. Use a login node of "
        "the nodes' kind, and set ansible_python_interpreter to a Python that both have"
    )
    return _PREPARATION.format(
        files=join(map(str, removed_on_failure)),
        exports="\n".join(f"export {k}={quote(given[k])}" for k in _SEARCH_PATHS if k in given),
        prologue=quote(order["settings"]["prologue"] + "\n:"),
        slurm_folder=quote(os.path.dirname(sbatch or "")),
        python=quote(sys.executable),
        machine=quote(machine),
        unlike=quote(unlike),
    )
