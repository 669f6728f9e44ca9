"""Runs the studies' cases for a few steps each, for as long as the time budget lasts."""

from __future__ import annotations

import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib import metadata

from rigbench.gpu.selection import resolve
from rigbench.model.health import FAULTS
from rigbench.paths import project_root
from rigbench.text import plural
from tests.gpu.random_model import SHAPES
from tests.gpu.session import HERE, LONGEST_COMMAND_S, Session, tail
from tests.gpu.table import FAIL, LEFT_OUT, SKIP, Row, broken, judged

_LEAST_LEFT_S = 5
# By option. Those that set a size, such as the batch, stay as they are.
_SHORTER = {
    r"warmup-steps": lambda steps: min(steps, 2),
    r"(?:gpu-)?steps": lambda steps: min(max(steps // 20, 1), 20),
    r"[\w-]*seconds": lambda seconds: min(seconds, 2),
    r"target": lambda _: 0.01,  # An accuracy that the first epoch reaches.
}


def shortened(command: str, device: str = "gpu") -> str:
    on_cpu = {r"(?:warmup-|gpu-)?steps": lambda _: 1} if device == "cpu" else {}
    for option, shorter in (_SHORTER | on_cpu).items():
        command = re.sub(
            rf"(--{option}[ =])([\d.]+)",
            lambda match, shorter=shorter: f"{match[1]}{shorter(float(match[2])):g}",
            command,
        )
    # `auto` would pass on the CPU, with a build of PyTorch that lacks CUDA.
    return re.sub(r"--device (gpu|auto)", f"--device {device}", command)


def in_turns(cases: list[dict]) -> list[dict]:
    """Each study's first case, then each one's second: a short budget then leaves no study out."""
    places, counts = [], defaultdict(int)
    for case in cases:
        counts[case["study"]] += 1
        places.append(counts[case["study"]])
    return [case for _, case in sorted(zip(places, cases), key=lambda pair: pair[0])]


def run(session: Session, cases: list[dict]) -> Iterator[Row]:
    shutil.copytree(project_root() / "experiments/workloads", session.scratch / "workloads")
    not_run = defaultdict(list)
    for case in in_turns(cases):
        try:
            row = _row(session, case)
        except Exception as error:
            row = broken(_label(case), error)
        if row.outcome in (SKIP, LEFT_OUT):
            not_run[case["study"], row.result, row.outcome].append(case.get("name"))
        else:
            yield row
    for (study, why, outcome), names in not_run.items():
        yield Row(f"{study}: {', '.join(names)}" if all(names) else study, why, outcome)


def _row(session: Session, case: dict) -> Row:
    label = _label(case)
    if why := case.get("skip") or _lacking(session, case):
        return Row(label, why, SKIP)
    out_of_time = Row(label, "the time budget was spent", LEFT_OUT)
    for name, make_request in _steps(session, case):
        if session.left_s < _LEAST_LEFT_S:
            return out_of_time
        request = make_request()
        trial, said = session.run(name, request)
        if trial["status"] == "timeout" and request.timeout_s < LONGEST_COMMAND_S:
            return out_of_time
        if trial["status"] != "ok":
            # A study lists the packages of all its cases, and most cases need only some.
            if "ModuleNotFoundError" in said and (absent := _absent(case["packages"])):
                return Row(label, f"needs {' and '.join(absent)}", SKIP)
            return Row(label, trial["error"], FAIL, tail(said))
    return _judged(case, trial, is_on_gpu=session.device == "gpu" and case["gpus"] != 0)


def _label(case: dict) -> str:
    return f"{case['study']}: {case.get('name')}"


def _lacking(session: Session, case: dict) -> str | None:
    requires, has = case["requires"], len(resolve(session.bench.driver, None, session.env).gpus)
    wanted = max(requires["gpus"], case["gpus"] if isinstance(case["gpus"], int) else 0)
    if wanted > has:
        return f"needs {plural(wanted, 'GPU')}, and there {'is' if has == 1 else 'are'} {has}"
    if requires["max_gpus"] is not None and has > requires["max_gpus"]:
        return f"is for hosts with at most {plural(requires['max_gpus'], 'GPU')}"
    if (case["nodes"] or 1) > 1:
        return "needs several nodes"
    if case["nodes"] and _absent(["psutil"]):
        return "needs psutil"
    return None


def _steps(session: Session, case: dict):
    """By name, what makes each request. Its timeout is the time that is left when it is made."""

    def weights():
        return session.request([sys.executable, str(HERE / "random_model.py"), case["model"]])

    def trial():
        request = session.request(
            shortened(case["command"], session.device),
            case["env"],
            gpu_uuids=session.bench.select_gpus(case["gpus"], None, session.env),
            metrics=case["metrics"],
            parser=case["parser"],
        )
        if not case["nodes"]:
            return request
        from rigbench.nodes.variables import Place, with_place  # Only this needs psutil.

        return with_place(request, Place.alone(), request.folder)

    if case["model"] in SHAPES and not (session.scratch / case["model"]).exists():
        yield f"random weights for {case['model']}", weights
    yield _label(case), trial


def _absent(packages: list[str]) -> list[str]:
    return [name for name in packages if not any(metadata.distributions(name=name))]


def _judged(case: dict, trial, *, is_on_gpu: bool) -> Row:
    label, metrics, reported = _label(case), trial["metrics"], trial["reported"]
    energy_j, device = metrics.get("gpu_energy_j"), reported.get("device", "gpu")
    faults = [trial["flag_details"][flag] for flag in trial["flags"] if flag in FAULTS]
    if is_on_gpu and not device.startswith("gpu"):
        faults.append(f"it ran on the {device}")
    if is_on_gpu and energy_j is None:
        faults.append(f"no energy: {trial['missing'].get('gpu_energy_j')}")
    if not trial["phases"]:
        faults.append("it recorded no phase")
    cost = f"{metrics['wall_s']:.1f} s" + ("" if energy_j is None else f", {energy_j:,.0f} J")
    result = "; ".join([_figures(case, reported), f"the trial {cost}", *faults])
    return judged(label, result, not faults)


def _figures(case: dict, reported) -> str:
    for unit in ("tokens", "samples"):
        if rate := reported.get(f"{unit}_per_second"):
            return f"{rate:,.{0 if rate >= 100 else 2}f} {unit}/s"
    shown = []
    # The time to a lowered target would mislead.
    for name in (name for name in case["metrics"] if name != "time_to_accuracy_s"):
        values = reported.get(name)  # A list has a value for each GPU.
        values = values if isinstance(values, list) else [values]
        shown.append(f"{name} {' '.join('null' if v is None else f'{v:.4g}' for v in values)}")
    return ", ".join(shown)
