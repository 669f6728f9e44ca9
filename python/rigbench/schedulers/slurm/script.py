"""The batch script. It reaches sbatch on a pipe, and is on no disk but Slurm's."""

from __future__ import annotations

import os
import sys
from shlex import join, quote

from rigbench.agent.scheduler import bundle_command
from rigbench.linux import programs
from rigbench.schedulers.slurm import commands
from rigbench.schedulers.slurm.journal import SlurmJournal
from rigbench.schedulers.slurm.order import Order, OrderFiles

# Of the inventory's variables, these are set before the prologue, which may add to them.
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")

# bash applies the trap inside sourced files too, where a failing command is often no fault.
_SCRIPT = """#!/bin/bash -l
_rigbench_fail() {{ echo "$1" >&2; rm -f {files}; exit 1; }}
{exports}
trap '_rigbench_code=$?; [ ${{#BASH_SOURCE[@]}} -gt 1 ] ||
  _rigbench_fail "rigbench_slurm.prologue failed with exit code $_rigbench_code"' ERR
eval {prologue}
trap - ERR
set +eux
command -v srun >/dev/null || PATH=$PATH:{slurm_folder}
[ -x {python} ] && [ "$(uname -m)" = {machine} ] || _rigbench_fail "$SLURMD_NODENAME "{unlike}
exec {command} {order_name}
"""


def batch_script(journal: SlurmJournal, order: Order, files: OrderFiles) -> str:
    given, machine = order["environment"], os.uname().machine
    sbatch = programs.find("sbatch", path=commands.client_variables().get("PATH"))
    unlike = (
        f"cannot run {sys.executable} for {machine}, as the login node does. Use a login node of "
        "the nodes' kind, and set ansible_python_interpreter to a Python that both have"
    )
    return _SCRIPT.format(
        files=join([str(files.order), str(files.secrets)]),
        exports="\n".join(f"export {k}={quote(given[k])}" for k in SEARCH_PATHS if k in given),
        prologue=quote(order["settings"]["prologue"] + "\n:"),
        slurm_folder=quote(os.path.dirname(sbatch or "")),
        python=quote(sys.executable),
        machine=quote(machine),
        unlike=quote(unlike),
        order_name=quote(files.name),
        command=join(bundle_command("rigbench.schedulers.slurm.batch", journal)),
    )
