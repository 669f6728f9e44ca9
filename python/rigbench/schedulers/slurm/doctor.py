"""The facts and the doctor's findings of a cluster, from a short job on one of its nodes."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rigbench.agent.channel import require_controller
from rigbench.agent.journal import read_json, writing_in
from rigbench.errors import RigbenchError
from rigbench.linux.folders import remove_tree
from rigbench.linux.lock import HostLock
from rigbench.measuring import doctor, facts
from rigbench.measuring.bench import Bench
from rigbench.measuring.doctor import Diagnosis
from rigbench.model.meters import NamedMeter
from rigbench.model.slurm import ONLY_ADMINISTRATORS, Settings
from rigbench.schedulers.slurm import commands, submitting
from rigbench.schedulers.slurm.allocation import Allocation
from rigbench.schedulers.slurm.journal import SlurmJournal
from rigbench.schedulers.slurm.scheduler import SlurmScheduler
from rigbench.store.files import write_json
from rigbench.text import plural

_PATIENCE_S = 120
_NEEDS_ROOT = ("sudo ", "rigbench ")  # Those of rigbench provision a host, or use become.


def examine_node(journal: SlurmJournal, allocation: Allocation, meters: list[NamedMeter]) -> None:
    """In the job."""
    HostLock("doctor", ancestors=[]).acquire_now()  # Held until this process ends.
    with Bench(meters) as bench:
        described, findings = facts.gather(bench), doctor.examine(bench)
    for finding in findings:
        if (finding["fix"] or "").startswith(_NEEDS_ROOT):
            finding["detail"] += f"; {ONLY_ADMINISTRATORS}"
            finding["fix"] = None
    detail = (
        f"job {allocation.id} ran on {allocation.nodes[0]}, in partition {allocation.partition}"
    )
    own = [_finding("ok", "Slurm", f"{detail}; what follows is of that node")]
    if allocation.shared:
        own.append(_finding("noise", "shared node", allocation.shared))
    write_json(journal.host_file, {"facts": described, "findings": [*own, *findings]})


def examine(
    home: Path, settings: Settings, environment: Mapping[str, str], meters: list[NamedMeter]
) -> dict[str, Any]:
    """On the login node: `facts` and `findings`. The facts are None if no node came free."""
    env = submitting.exported(environment, ())
    submitting.most_nodes(settings, env, ())
    cluster = list(_cluster(settings))
    journal = SlurmJournal.of(home, "doctor", os.urandom(6).hex())
    # A short job fits into gaps of the queue.
    short: Settings = {**settings, "options": [*settings["options"], "--time=1"]}
    scheduler = SlurmScheduler(journal, short, environment)
    with writing_in(home):
        journal.create()
    try:
        journal.say("waiting", "its job has not started")
        scheduler.enqueue(None, meters)
        deadline = time.monotonic() + _PATIENCE_S
        while scheduler.is_alive(journal) and time.monotonic() < deadline:
            require_controller()
            time.sleep(0.5)
        end, found = journal.progress(), read_json(journal.host_file)
    finally:
        with contextlib.suppress(RigbenchError):
            scheduler.cancel(journal)
        remove_tree(journal.folder)
    if found:
        return {**found, "findings": [found["findings"][0], *cluster, *found["findings"][1:]]}
    if not end or end["state"] != "waiting":
        raise RigbenchError((end and end["message"]) or "its Slurm job was cancelled")
    why = f"none came free within {_PATIENCE_S} s: {end['message']}"
    return {"facts": None, "findings": [*cluster, _finding("missing", "compute node", why)]}


def _cluster(settings: Settings) -> Iterator[Diagnosis]:
    config = dict(re.findall(r"^(\w+) += (.*)", commands.run("scontrol", "show", "config"), re.M))
    partitions = commands.show("partition")
    names = (settings["partition"] or "").split(",")
    chosen = [p for p in partitions if p["PartitionName"] in names]
    for each in chosen or [p for p in partitions if p.get("Default") == "YES"]:
        limit_s, wanted = commands.seconds(each["MaxTime"]), settings["minutes"]
        detail = (
            f"{each['PartitionName']} has {plural(int(each['TotalNodes']), 'node')} and allows "
            f"{each['MaxTime']} for a job; preemption is {each.get('PreemptMode', 'OFF')}"
        )
        if limit_s and wanted is not None and not 0 < 60 * wanted <= limit_s:
            yield _finding(
                "missing", "Slurm partition", f"{detail}. Lower `time` in rigbench_slurm"
            )
        else:
            yield _finding("ok", "Slurm partition", detail)
    has_sacct = not config.get("AccountingStorageType", "none").endswith(("none", "(null)"))
    detail = f"{config.get('SLURM_VERSION')}; accounting is {'on' if has_sacct else 'off'}"
    yield _finding("ok", "Slurm version", f"{detail}, and rigbench does not need it")
    plugin = config.get("AcctGatherEnergyType", "none").rpartition("/")[2]
    if plugin in ("none", "(null)"):
        yield _finding(
            "missing", "Slurm's energy figure", "no plugin gathers it; a cross-check only"
        )
    else:
        yield _finding("ok", "Slurm's energy figure", f"by its {plugin} plugin, as a cross-check")


def _finding(state: doctor.State, topic: str, detail: str) -> Diagnosis:
    return {"topic": topic, "state": state, "detail": detail, "fix": None}
