"""A plan in words, for --dry-run and --check."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from rigbench.model.plan import Command, Container, MetricRule, Plan, PlannedCase, needs_placeholder

_KEY_WIDTH = 11


def describe(plan: Plan) -> str:
    selected = [case for case in plan["cases"] if case["selected"]]
    least, most = plan["repetitions"]["min"], plan["repetitions"]["max"]
    precision = plan["repetitions"]["precision"]
    counts = f"{_count(most, 'repetition')} = {_count(most * len(selected), 'trial')}"
    if precision is not None:
        counts = (
            f"{least} to {most} repetitions (until within {precision * 100:g}%) = "
            f"{least * len(selected)} to {most * len(selected)} trials"
        )
    warmups = _count(sum(case["warmup"] for case in selected), "warm-up run")
    lines = [f"{plan['experiment']}: {_count(len(selected), 'case')} x {counts}, and {warmups}"]
    for case in plan["cases"]:
        note = "" if case["selected"] else "  (only for the cases that need its output)"
        title = f"{case['workload']} [{case['task']}] {_pairs(case['params'])}"
        lines += ["", title.rstrip() + note]
        lines += [_row(key, text, case["needs"]) for key, text in _details(case) if text]
    return "\n".join(lines)


def _row(key: str, text: str, needs: Mapping[str, str]) -> str:
    for name, needed in needs.items():
        text = text.replace(needs_placeholder(needed), f"<output of {name}>")
    return f"  {key:<{_KEY_WIDTH}}" + text.rstrip("\n").replace("\n", "\n  " + " " * _KEY_WIDTH)


def _details(case: PlannedCase) -> Iterator[tuple[str, str]]:
    main = case["processes"][0]
    yield "command", _command(main["command"])
    yield "setup", _command(case["setup"])
    yield "before", _command(case["before"])
    yield "needs", ", ".join(case["needs"].values())
    yield "env", _pairs(main["env"])
    yield "secrets", ", ".join(case["secrets"])
    yield "files", ", ".join(upload["name"] for upload in case["files"])
    yield "pip", " ".join(each if isinstance(each, str) else each["source"] for each in case["pip"])
    if main["container"]:
        yield from _container(main["container"])
    if case["gpu_ids"]:
        yield "gpu_ids", ", ".join(case["gpu_ids"])
    elif case["gpus"] is not None:
        yield "gpus", str(case["gpus"])
    requires = case["requires"]
    asked = {
        "gpus": requires["gpus"] or None,
        "max_gpus": requires["max_gpus"],
        "gpu_memory": f"{size / 2**30:.3g}GiB" if (size := requires["gpu_memory_bytes"]) else None,
        "docker": requires["docker"] or None,
        "python": requires.get("python"),
    }
    yield "requires", _pairs(asked)
    yield "tuning", _pairs(case["tuning"])
    cooldown = case["cooldown"]
    waits = [f"{cooldown['seconds']:g} s"] if cooldown["seconds"] else []
    if cooldown["below_c"] is not None:
        waits.append(f"until below {cooldown['below_c']:g} C, {cooldown['max_s']:g} s at most")
    yield "cooldown", ", then ".join(waits)
    yield "timeout", f"{case['timeout_s']:g} s" if case["timeout_s"] else ""
    yield "monitors", ", ".join(case["monitors"])
    yield "artifacts", ", ".join(case["artifacts"])
    yield "profile", "one more run, under cProfile" if case["profile"] else ""
    yield "parser", "" if case["parser"] == "auto" else case["parser"]
    yield "work_phase", case.get("work_phase", "")
    yield "metrics", ", ".join(_metric(name, rule) for name, rule in case["metrics"].items())


def _metric(name: str, rule: MetricRule) -> str:
    if not (chosen := rule.get("reduction")):
        return name
    skipped = f" after the first {chosen['skip']}" if chosen["skip"] else ""
    return f"{name} ({chosen['reduce']}{skipped})"


def _container(container: Container) -> Iterator[tuple[str, str]]:
    yield "image", container["image"] or ""
    if build := container["build"]:
        folder = build["folder"] and build["folder"]["source"]
        yield "build", _pairs({**build, "folder": folder, "args": _pairs(build["args"]) or None})
    yield "volumes", ", ".join(container["volumes"])
    yield "container", _pairs(container["options"])


def _command(command: Command | None) -> str:
    return shlex.join(command) if isinstance(command, list) else command or ""


def _pairs(values: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in values.items()
        if value is not None
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
