"""Reads a login node's `rigbench_slurm`, and refuses what cannot be done in a batch job."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from rigbench.controller.host_variables import node_timeout_s
from rigbench.errors import InputError
from rigbench.model.plan import Plan
from rigbench.model.slurm import Settings
from rigbench.spec import units
from rigbench.spec.nodes import quote, suggest

VARIABLE = "rigbench_slurm"
_KEYS = ("partition", "account", "time", "options", "prologue", "exclusive")
_SLURM_TIME = re.compile(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,4}){0,2})")
_OPTION = re.compile(r"(--[A-Za-z][\w-]*|-[A-Za-z])(?:[=\s]\s*)?(.*)", re.DOTALL)
_OWN_OPTIONS = {
    "the number of nodes comes from the spec's `nodes:`": ("--nodes", "-N"),
    "rigbench keeps the job's files in rigbench_home": (
        *("--output", "-o", "--error", "-e", "--input", "-i", "--open-mode", "--chdir", "-D"),
    ),
    "rigbench submits and follows one job of its own script": (
        *("--wrap", "--array", "-a", "--wait", "-W", "--test-only", "--clusters", "-M"),
        *("--help", "-h", "--usage", "--version", "-V", "--quiet", "-Q"),
    ),
}
_T = TypeVar("_T")


def settings(variables: Mapping[str, Any], host: str) -> Settings | None:
    """None unless the host is a login node."""
    given = variables.get(VARIABLE, False)
    if not isinstance(given, Mapping):
        try:
            if not units.boolean(str(given)):
                return None
        except ValueError:
            found = "empty" if given is None else quote(str(given))
            raise InputError(
                f"{VARIABLE} of {host} is {found}; write true, false, or a map such as "
                "{partition: gpu, time: 4h}"
            ) from None
        given = {}
    for key in map(str, given):
        if key not in _KEYS:
            raise InputError(f"{VARIABLE} of {host} has no {quote(key)}; {suggest(key, _KEYS)}")

    def read(key: str, convert: Callable[[Any], _T], default: _T) -> _T:
        try:
            return default if given.get(key) in (None, "") else convert(given[key])
        except ValueError as error:
            raise InputError(f"{VARIABLE}.{key} of {host}: {error}") from None

    options: list[str] = read("options", _options, [])
    partition = read("partition", _names, None)
    for option in options:  # As sbatch does, the last one counts.
        if chosen := re.fullmatch(r"(?:--partition=|-p)(.+)", option):
            partition = chosen[1]
    return Settings(
        partition=partition,
        account=read("account", _names, None),
        minutes=read("time", _minutes, None),
        options=options,
        prologue=read("prologue", _prologue, ""),
        exclusive=read("exclusive", lambda value: units.boolean(str(value)), True),
        node_timeout_s=node_timeout_s(host, variables),
    )


def check(plan: Plan, variables: Mapping[str, Any], host: str) -> None:
    if settings(variables, host) is None:
        return
    for case in plan["cases"]:
        if keys := [key.removesuffix("_mhz") for key, value in case["tuning"].items() if value]:
            raise InputError(
                f"{case['workload']} sets `{keys[0]}`, which needs root, and jobs on {host} run "
                "through Slurm without it. Remove the key, or ask Slurm for the setting in "
                f"{VARIABLE}.options, as with --cpu-freq or --gpu-freq."
            )


def refuse_become(host: str) -> InputError:
    return InputError(
        f"{host} is a Slurm login node, whose jobs run as the user who connects, without root. "
        "Leave out -b and ansible_become, or connect as that user with ansible_user."
    )


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int, float)) or "\0" in str(value):
        raise ValueError(f"expected text, not {quote(str(value))}")
    return str(value)


def _names(value: object) -> str:
    names = [_text(each).strip() for each in (value if isinstance(value, list) else [value])]
    if not names or not all(name and name.isprintable() for name in names):
        raise ValueError(f"expected a name, not {quote(str(value))}")
    return ",".join(names)


def _prologue(value: object) -> str:
    lines = map(_text, value if isinstance(value, list) else [value])
    return "\n".join(lines).replace("\r\n", "\n")


def _minutes(value: object) -> int:
    text = _text(value).strip()
    if text.lower() in ("unlimited", "infinite"):
        return 0
    if isinstance(value, int) and value >= 60:
        # YAML turns an unquoted 1:30:00 into 5400, and 30:00 into 1800.
        if value >= 3600 and value % 900 == 0:
            return value // 60
        hours, minutes, seconds = value // 3600, value // 60 % 60, value % 60
        clock = f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
        raise ValueError(
            f"YAML reads both {value} and {clock} as {value}; write {value}m or '{clock}'"
        )
    if found := _SLURM_TIME.fullmatch(text):
        parts = [int(part) for part in found[2].split(":")]
        scales = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
        total_s = int(found[1] or 0) * 86400.0 + sum(a * b for a, b in zip(parts, scales))
    else:
        try:
            total_s = units.seconds(text) if text[-1:].isalpha() else 0
        except ValueError:
            total_s = 0
    if not total_s:
        raise ValueError(f"expected a time such as 4h, 90m or '1-12:00:00', not {quote(text)}")
    return math.ceil(total_s / 60)


def _options(value: object) -> list[str]:
    """Each with its value attached, so that sbatch takes none for the name of a script."""
    if isinstance(value, Mapping):
        raise ValueError("expected a list such as [--gpus-per-node=4, --mem=0]")
    options: list[str] = []
    lacks_value = False
    for word in map(_text, value) if isinstance(value, list) else shlex.split(_text(value)):
        if found := _OPTION.fullmatch(word.strip()):
            name, given = found.groups()
            for why, names in _OWN_OPTIONS.items():
                if name in names:
                    raise ValueError(f"remove {name}, since {why}")
            options.append(_attached(name, given) if given or "=" in word else name)
            lacks_value = options[-1] == name
        elif lacks_value:
            options[-1], lacks_value = _attached(options[-1], word), False
        else:
            raise ValueError(f"expected an option of sbatch such as --mem=0, not {quote(word)}")
    return options


def _attached(name: str, value: str) -> str:
    return f"{name}={value}" if name.startswith("--") else name + value
