"""Whether a host has what a case `requires:`."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence

import psutil

from rigbench.gpu.base import Gpu
from rigbench.gpu.selection import resolve
from rigbench.measuring.bench import Bench
from rigbench.model.plan import PlannedCase, Requires, containers
from rigbench.model.records import TrialStatus
from rigbench.runtimes.apptainer import program as apptainer
from rigbench.runtimes.docker.engine import engine_problem
from rigbench.runtimes.runtime import uses_apptainer
from rigbench.text import plural

_GIB = 2**30
# A card sold as 8 GiB shows a little less, and ECC takes up to a sixteenth more.
_NOMINAL_SHARE = 0.92


def unmet_for(case: PlannedCase, bench: Bench) -> tuple[TrialStatus, str] | None:
    """If the case cannot run here: the status that its trials get, and why.

    The version of a case's own `python` is checked when the case is prepared.
    """
    requires, python = case["requires"], case.get("python")
    if reason := _missing_equipment(requires, case["gpu_ids"], bench):
        return "skipped", reason
    if requires["docker"] and not _runs_under_apptainer(case) and (problem := engine_problem()):
        return "skipped", f"requires Docker: {problem}"
    if not python and (oldest := wants_newer(requires, platform.python_version())):
        # It bars a whole study, and a run of nothing but skipped cases would exit 0.
        return "failed", (
            f"requires Python {oldest} or later, and this host uses {platform.python_version()}; "
            "install a newer one there, and set ansible_python_interpreter to its path"
        )
    return None


def wants_newer(requires: Requires, version: str) -> str | None:
    """The oldest Python that will do, if this version is older."""
    oldest = requires.get("python", "")
    has, needs = ([int(part) for part in re.findall(r"\d+", each)] for each in (version, oldest))
    return oldest if has < needs else None


def _missing_equipment(requires: Requires, ids: Sequence[str] | None, bench: Bench) -> str | None:
    # The one in a laptop's or desktop's CPU is not what a study means by a GPU.
    offered = [gpu for gpu in bench.gpus if not gpu.is_integrated]
    besides = " besides its integrated one" if len(offered) < len(bench.gpus) else ""
    if requires.get("nvidia") and any(gpu.source != "NVML" for gpu in offered):
        offered, besides = [], " of NVIDIA's, the only kind that will do"
    count = len(offered)
    memory = requires["gpu_memory_bytes"]
    wanted = max(requires["gpus"], 1 if memory else 0)
    gpus = plural(wanted, "GPU")
    if count < wanted:
        return f"requires {gpus}, and this host has {count}{besides}"
    if memory:
        named = ids or resolve(bench.driver, None, os.environ).ids or ()
        sizes = [_memory_bytes(gpu, named) for gpu in offered]
        large = sum(size >= memory * _NOMINAL_SHARE for size in sizes if size is not None)
        if large < wanted:
            has = f"requires {gpus} of {memory / _GIB:g} GiB, and this host has {large}{besides}"
            if unknown := sizes.count(None):
                has += f", and {plural(unknown, 'GPU')} whose memory is unknown"
            if any(gpu.partitions() is not None for gpu in offered):
                has += "; a divided GPU counts by its slice's memory"
            return has
    if (most := requires["max_gpus"]) is not None and count > most:
        return f"is for hosts with at most {plural(most, 'GPU')}, and this one has {count}"
    return None


def _memory_bytes(gpu: Gpu, named: Sequence[str]) -> int | None:
    """The most that a workload can have of it. `named` are the ids that it is confined to."""
    if (slices := gpu.partitions()) is not None:
        ours = [each for each in slices if each.id.startswith(tuple(named))] or slices
        return max(filter(None, (each.memory_bytes for each in ours)), default=None)
    return gpu.memory_bytes or (psutil.virtual_memory().total if gpu.uses_host_memory else None)


def _runs_under_apptainer(case: PlannedCase) -> bool:
    images = [container["image"] for container in containers(case)]
    return bool(images and all(images) and all(map(uses_apptainer, images)) and apptainer.find())
