"""Slurm's programs, and what they print."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from rigbench.errors import RigbenchError
from rigbench.linux import programs

_TIMEOUT_S = 120
# Options by another name. Those of the shell or job that started us are not meant for our jobs.
_INPUTS = re.compile(r"(SLURMD?|SBATCH|SRUN|SALLOC|SQUEUE|SINFO|SCANCEL|SCONTROL|SSTAT)_")
CLUSTER_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")
_FROM_LOGIN_SHELL = ("PATH", "LD_LIBRARY_PATH", *CLUSTER_VARIABLES)
_FIELD = re.compile(r"(?:^|\s)([A-Za-z][\w:/]*)=(\S*)")
_DURATION = re.compile(r"(?:(\d+)-)?(\d+):(\d+):(\d+)")


class Queued(NamedTuple):
    id: str
    state: str
    reason: str
    partition: str


def without_inputs(environment: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in environment.items() if k in CLUSTER_VARIABLES or not _INPUTS.match(k)}


@functools.cache
def client_variables() -> dict[str, str]:
    """What Slurm's programs need beyond our environment: some sites set it only at login."""
    if programs.find("sbatch"):
        return {}
    entries = (programs.output_or_none("bash", "-lc", r"printf '\0'; env -0") or "").split("\0")
    found = {k: v for k, _, v in (e.partition("=") for e in entries) if k in _FROM_LOGIN_SHELL}
    if not programs.find("sbatch", path=found.get("PATH")):
        raise RigbenchError(
            "rigbench_slurm is set, but this host has no sbatch, not even in a login shell. Name "
            "the cluster's login node, or give Slurm's folder in rigbench_env's PATH."
        )
    return found


def run(name: str, *arguments: str) -> str:
    env = {**client_variables(), **without_inputs(os.environ)}
    env["PATH"] = client_variables().get("PATH") or env.get("PATH", os.defpath)
    return programs.run(name, *arguments, inherit_env=False, env=env, timeout=_TIMEOUT_S)


def queued(*filters: str) -> list[Queued]:
    """Asked for by id, a job that Slurm has forgotten would be an error like any other."""
    listed = run("squeue", "--noheader", "--all", "--format=%A|%T|%r|%P", *filters)
    rows = (line.split("|") for line in listed.splitlines())
    return [Queued(*map(str.strip, row)) for row in rows if len(row) == len(Queued._fields)]


def show(kind: str, *name: str) -> list[dict[str, str]]:
    """The fields of each job, node or partition."""
    return parse_records(run("scontrol", "--all", "show", kind, *name))


def parse_records(text: str) -> list[dict[str, str]]:
    """A job's name, comment and paths are its user's text, and may look like further fields."""
    text = re.sub(r"\bJobName=.*", "", text)
    records = (_FIELD.findall(record) for record in re.split(r"\n\s*\n", text))
    return [dict(reversed(fields)) for fields in records if fields]


def seconds(duration: str) -> int | None:
    """Of scontrol's [DAYS-]HH:MM:SS; None for UNLIMITED and the like."""
    if not (found := _DURATION.fullmatch(duration)):
        return None
    return sum(int(part or 0) * scale for part, scale in zip(found.groups(), (86400, 3600, 60, 1)))


def partition_limits(partition: str) -> str:
    """For a message; empty if Slurm does not say."""
    wording = "--format=%R allows a time of %l and %s nodes, and has %D"
    try:
        return "; ".join(
            run("sinfo", "--noheader", f"--partition={partition}", wording).split("\n")
        )
    except programs.ProgramFailed:
        return ""
