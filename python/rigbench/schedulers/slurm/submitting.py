"""Asks Slurm for a batch job: the first from the login node, and each further one from the last."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Iterable, Mapping

from rigbench.agent.job import Job
from rigbench.agent.schedule import Schedule
from rigbench.errors import RigbenchError
from rigbench.linux import programs
from rigbench.model.slurm import Settings
from rigbench.schedulers.slurm import commands
from rigbench.schedulers.slurm.journal import SlurmJournal
from rigbench.schedulers.slurm.order import Order, OrderFiles, withdraw_orders
from rigbench.schedulers.slurm.script import batch_script

_TIMEOUT_S = 300
_NEEDED = ("PATH", "LD_LIBRARY_PATH", "HOME", "USER", "LOGNAME", *commands.CLUSTER_VARIABLES)
# They describe the login node, or a job in which rigbench itself was started.
_NOT_FOR_THE_JOB = re.compile(
    r"_RIGBENCH_|RIGBENCH_LOCK_TOKEN|PMIX?_|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
    r"|XDG_(RUNTIME_DIR|SESSION)|SSH_|HOSTNAME$"
)
_NO_ANSWER = re.compile("Unable to contact|timed out|temporarily|communication", re.IGNORECASE)
_NOT_NOW = re.compile("node configuration is not available|node not available")
_USABLE = re.compile(r"(idle|alloc|mix|comp|plnd)[~#%!+-]?")


def exported(inventory: Mapping[str, str], secrets: Iterable[str]) -> dict[str, str]:
    """Slurm stores the environment of sbatch, and may show it, so it gets nothing secret."""
    hidden = [secret for secret in secrets if secret]
    own = {**commands.without_inputs(os.environ), **commands.client_variables()}
    return {
        name: value
        for name, value in own.items()
        if name in _NEEDED
        or not (
            name in inventory or _NOT_FOR_THE_JOB.match(name) or any(s in value for s in hidden)
        )
    }


def node_counts(job: Job) -> set[int]:
    """Of the cases that have trials left, and of those that they need."""
    schedule = Schedule(job["plan"], job["seed"], job["finished"], False)
    cases = {case["case"]: case for case in job["plan"]["cases"]}
    left = [case["case"] for case in schedule.cases if schedule.next_repetition(case) is not None]
    for name in left:
        left += [needed for needed in cases[name]["needs"].values() if needed not in left]
    return {cases[name].get("nodes", 1) for name in left}


def most_nodes(settings: Settings, env: Mapping[str, str], wanted: Iterable[int]) -> int:
    """The largest of these counts that Slurm would accept. Raises if it refuses even one node."""
    for count in sorted({*wanted, 1}, reverse=True):
        try:
            _sbatch([*_options(settings, count), "--test-only"], "#!/bin/sh\n", env)
        except programs.ProgramFailed as error:
            if _NOT_NOW.search(str(error)) and _awaits_repair(settings, count):
                return count
            if count == 1 or _NO_ANSWER.search(str(error)):
                raise _refusal(error) from error
        else:
            return count
    raise AssertionError


def submit(journal: SlurmJournal, order: Order, after: str | None = None) -> str:
    """Returns the job's id. It takes the place of the journal's earlier jobs."""
    counts = node_counts(order["job"]) if order["job"] else ()
    nodes = max((count for count in counts if count <= order["most_nodes"]), default=1)
    name = order["job"]["plan"]["experiment"] if order["job"] else "doctor"
    log = str(journal.log)
    options = [
        "--job-name=rigbench-" + re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:40],
        *_options(order["settings"], nodes),
        *([f"--dependency=afterany:{after}"] if after else []),
        f"--chdir={journal.folder}",
        # Slurm expands % unless the path has a backslash, which it then takes for an escape.
        "--output=" + (log.replace("\\", "\\\\") if "\\" in log else log.replace("%", "%%")),
        "--open-mode=append",
        "--parsable",
    ]
    files = OrderFiles(journal.folder, os.urandom(8).hex())
    stops = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, stops)  # A job must not go unrecorded.
    try:
        files.write(order)
        said = _sbatch(options, batch_script(journal, order, files), order["exported"])
        if not (ids := re.findall(r"^(\d+)(?:;\S+)?$", said, re.MULTILINE)):
            raise programs.ProgramFailed(f"sbatch printed no job id, but {said!r}")
        journal.add_job(ids[-1])
        withdraw_orders(journal.folder, but=files)
    except programs.ProgramFailed as error:
        files.remove()
        raise _refusal(error) from error
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return str(ids[-1])


def _options(settings: Settings, nodes: int) -> list[str]:
    """The user's come later, and so count. Slurm refuses --exclusive beside --oversubscribe."""
    named = {
        "partition": settings["partition"],
        "account": settings["account"],
        "time": settings["minutes"],
    }
    shares = {"-s", "--oversubscribe"} & set(settings["options"])
    return [
        *(f"--{name}={value}" for name, value in named.items() if value is not None),
        *(["--exclusive"] if settings["exclusive"] and not shares else []),
        "--requeue",
        *settings["options"],
        f"--nodes={nodes}",
    ]


def _sbatch(options: list[str], script: str, env: Mapping[str, str]) -> str:
    given = os.fsencode(script)
    return programs.run(
        "sbatch", *options, inherit_env=False, env=env, input=given, timeout=_TIMEOUT_S, cwd="/"
    )


def _refusal(error: programs.ProgramFailed) -> RigbenchError:
    said = str(error).replace("sbatch: error: ", "").replace("sbatch: ", "").rstrip(".")
    if _NO_ANSWER.search(said):
        return RigbenchError(f"Slurm does not answer: {said}. Try again later.")
    return RigbenchError(f"Slurm refuses the job: {said}. Check rigbench_slurm in the inventory.")


def _awaits_repair(settings: Settings, count: int) -> bool:
    """--test-only words a lack of nodes that are up like a lack of nodes."""
    chosen = [f"--partition={settings['partition']}"] if settings["partition"] else []
    listed = commands.run("sinfo", "--noheader", "--Node", "--format=%N %t %s %P", *chosen)
    rows = [row for row in map(str.split, listed.splitlines()) if chosen or row[-1].endswith("*")]
    limits = [size.rpartition("-")[2] for _, _, size, _ in rows]
    is_allowed = any(not most.isdecimal() or int(most) >= count for most in limits)
    usable = {node for node, state, _, _ in rows if _USABLE.fullmatch(state)}
    return is_allowed and len(usable) < count <= len({row[0] for row in rows})
