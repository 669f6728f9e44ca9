"""A plan in words, for --dry-run and --check."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import Any

from rigbench.linux import cpu_lists
from rigbench.masking.logins import without_logins
from rigbench.model.nodes import job_host
from rigbench.model.plan import (
    Command,
    Container,
    MetricRule,
    PhasePatterns,
    Plan,
    PlannedCase,
    PlannedLoad,
    Server,
    Source,
    needs_placeholder,
)
from rigbench.text import SHORT_COMMIT, plural

_KEY_WIDTH = 11
_IN_HEADINGS = ("case", "workload", "task", "params", "selected", "warmup")
_NO_ROW = (*_IN_HEADINGS, "keep_output", "processes", "timeout_s", "members")


def describe(plan: Plan) -> str:
    selected = [case for case in plan["cases"] if case["selected"] or case.get("members")]
    least, most = plan["repetitions"]["min"], plan["repetitions"]["max"]
    precision = plan["repetitions"]["precision"]
    counts = f"{plural(most, 'repetition')} = {plural(most * len(selected), 'trial')}"
    if precision is not None:
        counts = (
            f"{least} to {most} repetitions (until within {precision * 100:g}%) = "
            f"{least * len(selected)} to {most * len(selected)} trials"
        )
    warmups = plural(
        sum(case["warmup"] for case in selected if "server" not in case), "warm-up run"
    )
    lines = [f"{plan['experiment']}: {plural(len(selected), 'case')} x {counts}, and {warmups}"]
    for case in plan["cases"]:
        if case.get("members") == []:  # This host is left over.
            continue
        note = "" if case["selected"] else "  (only for the cases that need its output)"
        if members := case.get("members"):
            note = f"  (one job on {job_host(members)}, which {members[0]} leads)"
        title = f"{case['workload']} [{case['task']}] {_text(case['params'])}"
        lines += ["", title.rstrip() + note]
        texts = {key: _text(value) for key, value in _details(case).items()}
        lines += [_row(key, text, case["needs"]) for key, text in texts.items() if text]
    return "\n".join(lines)


def _row(key: str, text: str, needs: Mapping[str, str]) -> str:
    for name, needed in needs.items():
        text = text.replace(needs_placeholder(needed), f"<output of {name}>")
    return f"  {key:<{_KEY_WIDTH - 1}} " + text.rstrip("\n").replace(
        "\n", "\n  " + " " * _KEY_WIDTH
    )


def _details(case: PlannedCase) -> dict[str, Any]:
    """The case's keys. One that needs no wording of its own comes last, as the plan has it."""
    main, requires, cooldown = case["processes"][0], case["requires"], case["cooldown"]
    waits = [f"{cooldown['seconds']:g} s"] if cooldown["seconds"] else []
    if cooldown["below_c"] is not None:
        waits.append(f"until below {cooldown['below_c']:g} C, {cooldown['max_s']:g} s at most")
    size = requires["gpu_memory_bytes"]
    worded: dict[str, Any] = {
        "server": _server(case["server"], main["command"]) if "server" in case else None,
        "load": _load(case["load"]) if "load" in case else None,
        "command": None if "load" in case else _command(case["processes"][-1]["command"]),
        "setup": _command(case["setup"]),
        "before": _command(case["before"]),
        "needs": list(case["needs"].values()),
        "env": main["env"],
        "secrets": list(case["secrets"]),
        "source": describe_source(case["source"]) if "source" in case else None,
        "cwd": case.get("cwd"),
        "files": [upload["name"] for upload in case["files"]],
        "ignore": case.get("ignore"),
        "python": case.get("python"),
        "pip": " ".join(each if isinstance(each, str) else each["source"] for each in case["pip"]),
        **(_container(main["container"]) if main["container"] else {}),
        "gpu_ids": case["gpu_ids"],
        "gpus": None if case["gpu_ids"] else case["gpus"],
        "cpus": cpu_lists.text(case.get("cpus", [])),
        "numa": cpu_lists.text(case.get("numa", [])),
        "requires": {
            "gpus": requires["gpus"] or None,
            "max_gpus": requires["max_gpus"],
            "gpu_memory": f"{size / 2**30:.3g}GiB" if size else None,
            "nvidia": requires.get("nvidia"),
            "docker": requires["docker"] or None,
            "python": requires.get("python"),
        },
        "tuning": case["tuning"],
        "cooldown": ", then ".join(waits),
        "timeout": f"{case['timeout_s']:g} s" if case["timeout_s"] else None,
        "profile": "one more run, under cProfile" if case["profile"] else None,
        "parser": None if case["parser"] == "auto" else case["parser"],
        "metrics": [_metric(name, rule) for name, rule in case["metrics"].items()],
        "phases": "\n".join(_phase(name, ends) for name, ends in case.get("phases", {}).items()),
        **{name: f"{case[name]:,.15g}" for name in ("samples", "tokens") if name in case},
    }
    return worded | {key: each for key, each in case.items() if key not in (*worded, *_NO_ROW)}


def describe_source(source: Source) -> str:
    rev, commit = source["rev"], source.get("commit", "")
    named = f"{rev} ({commit[:SHORT_COMMIT]})" if commit and commit != rev else rev
    return f"{without_logins(source['git'])} at {named}"


def _server(server: Server, command: Command) -> str:
    port = f" on port {server['port']}" if server["port"] else ""
    within = f", within {server['start_timeout_s']:g} s" if server["start_timeout_s"] else ""
    return (
        f"{server['url'] or _command(command)}\nready when {server['ready']} answers{port}{within}"
    )


def _load(load: PlannedLoad) -> str:
    users, rate = load["concurrency"], load["rate"]
    prompts = load["prompts"] or f"{load['input_tokens']} tokens"
    lines = [
        f"{plural(users, 'user') if users else f'{rate:g} requests/s'} for "
        f"{load['duration_s']:g} s, {prompts} in and {load['output_tokens']} tokens out",
        ", ".join(f"{name} within {limit:g} s" for name, limit in load["slo"].items()),
        load["model"] and f"model {load['model']}",
        load["body"] and f"body {json.dumps(load['body'], ensure_ascii=False)}",
    ]
    return "\n".join(str(line) for line in lines if line)


def _phase(name: str, patterns: PhasePatterns) -> str:
    begin, end = (f"/{text}/" if text else "" for text in (patterns["begin"], patterns["end"]))
    return f"{name}: from {begin or 'the start'} to {end or 'the end'}"


def _metric(name: str, rule: MetricRule) -> str:
    if not (chosen := rule.get("reduction")):
        return name
    skipped = f" after the first {chosen['skip']}" if chosen["skip"] else ""
    return f"{name} ({chosen['reduce']}{skipped})"


def _container(container: Container) -> dict[str, Any]:
    shown = {"image": container["image"], "build": None, "volumes": container["volumes"]}
    if build := container["build"]:
        folder = build["folder"] and build["folder"]["source"]
        shown["build"] = _text({**build, "folder": folder, "args": _text(build["args"]) or None})
    return {**shown, "container": container["options"]}


def _command(command: Command | None) -> str:
    return shlex.join(command) if isinstance(command, list) else command or ""


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return " ".join(
            f"{name}={str(each).lower() if isinstance(each, bool) else each}"
            for name, each in value.items()
            if each is not None
        )
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
