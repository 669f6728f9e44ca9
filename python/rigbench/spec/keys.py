"""Every key of a spec, with its shape and its help. The JSON Schema is made from these tables."""

from __future__ import annotations

import re
from typing import Any

from rigbench.linux.cpufreq import SHORT_NAMES
from rigbench.model.plan import Cooldown, Repetitions
from rigbench.model.work import WHOLE_PROCESS
from rigbench.spec import container_keys, metric_keys, units, uploads
from rigbench.spec.forms import (
    BOOLEAN,
    DURATION,
    NAME,
    SIZE,
    TEXT,
    check_name,
    check_variable,
    choice,
    matching,
    pick,
    quantity,
    text_like,
    whole,
)
from rigbench.spec.nodes import quote
from rigbench.spec.shapes import (
    Command,
    Either,
    ListOf,
    Local,
    MapOf,
    Record,
    Schema,
    Shape,
    Unrendered,
    Value,
    Verbatim,
)
from rigbench.spec.values import FALSE_WORDS

MAX_REPETITIONS = 1_000_000
DEFAULT_REPETITIONS = 5
_MAX_GPUS = 1024
_LONGEST_COOLING_S = 600.0

TASK_ALIASES = {"training": "train", "inference": "infer", "test": "infer"}
TASKS = ("train", "infer", "other")
TUNING_KEYS = ("governor", "gpu_power_limit", "gpu_clock")
_GOVERNORS = ("performance", "powersave", "ondemand", "conservative", "schedutil", "userspace")


def fixed_repetitions(text: str) -> Repetitions:
    count = units.whole(text, 1, MAX_REPETITIONS)
    return {"min": count, "max": count, "precision": None}


def _adaptive_repetitions(values: dict[str, Any]) -> Repetitions:
    least = values.get("min", min(DEFAULT_REPETITIONS, values["max"]))
    if least > values["max"]:
        raise ValueError(f"min ({least}) is above max ({values['max']})")
    return {"min": least, "max": values["max"], "precision": values["precision"]}


def make_cooldown(values: dict[str, Any]) -> Cooldown:
    if "max_wait" in values and "below" not in values:
        raise ValueError("`max_wait:` limits the wait for a temperature; add `below:`")
    return {
        "seconds": values.get("pause", 0.0),
        "below_c": values.get("below"),
        "max_s": values.get("max_wait", _LONGEST_COOLING_S),
    }


def _short_cooldown(text: str) -> Cooldown:
    if re.search(r"[0-9][\s°º]*[cC℃]$", text):
        return make_cooldown({"below": units.celsius(text)})
    return make_cooldown({"pause": units.seconds(text)})


def _positive_seconds(text: str) -> float:
    if (value := units.seconds(text)) < 0.001:
        raise ValueError(f"expected 1ms or more, not {quote(text)}")
    return value


def _artifact(text: str) -> str:
    pattern = re.sub(r"^\$(RIGBENCH_OUT|\{RIGBENCH_OUT\})/", "", text)
    if pattern.startswith(("/", "~", "$")) or ".." in pattern.split("/"):
        raise ValueError(f"{quote(text)} must lie inside $RIGBENCH_OUT or the working directory")
    return pattern


def _work_phase(text: str) -> str:
    return WHOLE_PROCESS if text.lower() in (WHOLE_PROCESS, "false") else check_name(text)


def _requires(values: dict[str, Any]) -> dict[str, Any]:
    if "max_gpus" in values and values.get("gpus", 0) > values["max_gpus"]:
        raise ValueError("gpus is above max_gpus, so no host could run this")
    return values


def _parser(text: str) -> str:
    from rigbench.logs import format_ids

    names = ("auto", "none", *format_ids())
    spellings = {name.replace(old, new): name for name in names for old, new in ("_-", "-_")}
    return pick(text, {**dict.fromkeys(FALSE_WORDS, "none"), **spellings}, "docs/logs.md")


def _gpu_id(text: str) -> str:
    matching(r"[0-9]{1,4}|(GPU|MIG)-[\w/-]+", "a GPU's index or UUID")(text)
    return str(int(text)) if text.isdigit() else text


_SCALAR: Schema = {"type": ["string", "number", "boolean", "null"]}
_COUNT = whole(2, MAX_REPETITIONS)
_VARIABLE = Value(check_variable, {"type": "string"})

_REPETITIONS = Either(
    Value(fixed_repetitions, whole(1, MAX_REPETITIONS).schema()),
    Record(
        {
            "min": (_COUNT, "Trials before a case may stop. Default 5."),
            "max": (_COUNT, "Trials after which it stops anyway."),
            "precision": (quantity(units.share), "The 95% interval's half-width, such as 2%."),
        },
        _adaptive_repetitions,
        required=("max", "precision"),
    ),
)
_COOLDOWN = Either(
    quantity(_short_cooldown),
    Record(
        {
            "pause": (DURATION, "Always waited."),
            "below": (quantity(units.celsius), "Then wait until the CPU and GPUs are this cool."),
            "max_wait": (DURATION, "The longest wait for that temperature. Default 10m."),
        },
        make_cooldown,
    ),
)
_ELECTRICITY = Record(
    {
        "carbon_g_per_kwh": (quantity(units.not_negative), "Grams of CO2e per kWh."),
        "price_per_kwh": (quantity(units.not_negative), "The price of a kWh."),
        "currency": (NAME, "The price's currency, such as EUR."),
    }
)
# No host has less than 3.9, so 3.1 is a 3.10 that another program has read as a number.
_PYTHON = text_like(r"3\.(9|[1-9][0-9])", "the oldest version that will do, from 3.9 on, as '3.10'")
_REQUIRES = Record(
    {
        "gpus": (whole(0, _MAX_GPUS), "The fewest GPUs."),
        "max_gpus": (whole(0, _MAX_GPUS), "The most GPUs; 0 means only hosts without one."),
        "gpu_memory": (SIZE, "The least memory of a GPU, such as 8GiB."),
        "docker": (BOOLEAN, "A working Docker engine."),
        "python": (_PYTHON, "The host's oldest Python, such as 3.10. An older one fails the case."),
    },
    _requires,
)
_GPU_IDS = ListOf(
    Value(
        lambda text: [_gpu_id(part.strip()) for part in text.split(",")],
        {"type": ["integer", "string"]},
    )
)

# Given at the top they hold for every workload, and a workload can override them.
INHERITED: dict[str, tuple[Shape, str]] = {
    "warmup": (whole(0, MAX_REPETITIONS), "Unrecorded runs per case. Default 1."),
    "cooldown": (_COOLDOWN, "A pause before each trial (90s), or a temperature to reach (50C)."),
    "timeout": (quantity(_positive_seconds, unset=True), "The longest trial. Default none."),
    "pip": (
        ListOf(Local(uploads.pip_arguments), unique=False),
        "Requirements or local paths, installed in a cached environment on the host.",
    ),
}

WORKLOAD = Record(
    {
        "name": (NAME, "Unique in the spec."),
        "command": (Command(), "A line for sh -c, or a list of arguments with no shell."),
        "task": (choice(*TASKS, aliases=TASK_ALIASES), "Default train."),
        "params": (
            Unrendered({"type": "object", "additionalProperties": _SCALAR}),
            "Labels by which cases compare across workloads.",
        ),
        "matrix": (
            Unrendered(
                {
                    "type": "object",
                    "additionalProperties": {
                        "anyOf": [{"type": "array", "items": _SCALAR, "minItems": 1}, _SCALAR]
                    },
                }
            ),
            "Lists of values. Each combination joins params, and is a case.",
        ),
        "files": (ListOf(Local(uploads.files)), "Files or folders for the working directory."),
        "env": (MapOf(check_variable, Verbatim()), "Environment variables."),
        "secrets": (
            Either(ListOf(_VARIABLE), MapOf(check_variable, Verbatim())),
            "Names, or a map from environment variable to inventory variable.",
        ),
        "gpus": (whole(0, _MAX_GPUS, word="all"), "How many GPUs the workload sees, or all."),
        "gpu_ids": (_GPU_IDS, "Which GPUs it sees, by index or UUID."),
        **INHERITED,
        "setup": (Command(), "An unmeasured step, once per host."),
        "before": (Command(), "An unmeasured step ahead of each trial."),
        "needs": (ListOf(NAME), "Workloads whose output this one reads as {{ needs.NAME }}."),
        "requires": (_REQUIRES, "A host that lacks this skips the case."),
        "governor": (
            choice(*_GOVERNORS, aliases=SHORT_NAMES, unset=True),
            "The CPU frequency governor during the trials.",
        ),
        "gpu_power_limit": (
            quantity(units.power_limit, unset=True),
            "Watts, or a share of the default limit such as 70%.",
        ),
        "gpu_clock": (quantity(units.megahertz, unset=True), "A locked GPU clock, in MHz."),
        "image": (container_keys.IMAGE, "Run in this image, pulled if absent."),
        "build": (container_keys.BUILD, "Run in an image built from a folder or a git URL."),
        "volumes": (container_keys.VOLUMES, "HOST_PATH:CONTAINER_PATH, then :ro or not."),
        "container": (container_keys.CONTAINER, "Options of the container."),
        "monitors": (ListOf(choice("pcm", "sysstat", "top")), "Extra observers."),
        "artifacts": (ListOf(Value(_artifact, {"type": "string"})), "Files to fetch per trial."),
        "profile": (BOOLEAN, "Add one run under cProfile, kept out of the statistics."),
        "parser": (Value(_parser, {"type": "string"}), "The log's format, auto or none."),
        "work_phase": (
            Value(_work_phase, NAME.schema()),
            "The phase by which the case is judged, or none for the whole process.",
        ),
        "metrics": (
            metric_keys.METRICS,
            "By name: a regular expression over the output, or a map of its settings.",
        ),
    },
    required=("name", "command"),
)

_WORKLOAD_REFERENCE = {"$ref": "#/definitions/workload"}
SPEC = Record(
    {
        "name": (NAME, "Names the results folder. Default: the file's name."),
        "description": (TEXT, "What the experiment finds out."),
        "repetitions": (_REPETITIONS, "Trials per case, or {min, max, precision}. Default 5."),
        **INHERITED,
        "idle": (DURATION, "Idle power is measured this long, under each tuning. Default 2s."),
        "interval": (quantity(_positive_seconds), "The sampling period. Default 0.1s."),
        "seed": (whole(0, 2**53 - 1), "Fixes the order of the trials. Default: random."),
        "electricity": (_ELECTRICITY, "Factors for carbon and cost in the report."),
        "vars": (Unrendered({"type": "object"}), "Values for {{ vars.NAME }}; --set changes them."),
        "workloads": (
            Unrendered(
                {
                    "anyOf": [
                        {"type": "array", "items": _WORKLOAD_REFERENCE, "minItems": 1},
                        _WORKLOAD_REFERENCE,
                    ]
                }
            ),
            "What to measure.",
        ),
    },
    required=("workloads",),
)
FOREIGN_KEYS = r"^(x-|\$schema$)"  # At the top: holders of YAML anchors, and an editor's pointer.


def json_schema() -> Schema:
    """The JSON Schema of a spec, for editors."""
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rigbench experiment",
        **SPEC.table_schema(),
        "patternProperties": {FOREIGN_KEYS: {}},
        "definitions": {"workload": WORKLOAD.table_schema()},
    }
