"""Every key of a spec, with its type, default and help. The JSON Schema comes from here."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, cast

from pydantic import ConfigDict, Field, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from rigbench.linux.cpufreq import SHORT_NAMES
from rigbench.model import plan
from rigbench.model.work import WHOLE_PROCESS
from rigbench.monitors import NAMES as MONITORS
from rigbench.spec import fields, local_files, pip_entries, placement_model, units
from rigbench.spec.container_model import Build, ContainerKeys, Image, Volumes
from rigbench.spec.fields import Items, Keys, ListOf, Record, Value, choice, key, quantity, whole
from rigbench.spec.matrix_entries import MatrixEntries
from rigbench.spec.metric_model import Metrics
from rigbench.spec.nodes import MapNode, TextNode, quote
from rigbench.spec.parameters import FALSE_WORDS, label
from rigbench.spec.phase_model import Count, Phases
from rigbench.spec.serving_model import Load, Server
from rigbench.spec.source_model import GitSource, Ignored

MAX_REPETITIONS = 1_000_000
TASKS = {name: name for name in ("train", "infer", "other")}  # By spelling.
TASKS |= {"training": "train", "inference": "infer", "test": "infer"}
FOREIGN_KEYS = r"^(x-|\$schema$)"  # At the top: holders of YAML anchors, and an editor's pointer.
# Besides name, task and needs.
SAME_ON_EVERY_HOST = ("metrics", "secrets", "work_phase", "phases", "source", "nodes", "launch")
WHAT_RUNS: tuple[str, ...] = ("command", "server", "load")  # A workload needs one at least.
_ABSENT_UNLESS_GIVEN = (
    *("work_phase", "phases", "samples", "tokens", "source", "ignore"),
    *("cwd", "python", "cpus", "numa", "server", "load", "nodes", "launch"),
)
_GOVERNORS = ("performance", "powersave", "ondemand", "conservative", "schedutil", "userspace")
_MAX_GPUS = 1024
_MAX_NODES = 512
_REPETITIONS = 5

_Trials = Annotated[int, whole(2, MAX_REPETITIONS)]
_GpuCount = Annotated[int, whole(0, _MAX_GPUS)]
_Factor = Annotated[float, quantity(units.not_negative)]


class RepetitionKeys(Keys):
    min: _Trials = key("Trials before a case may stop.", _REPETITIONS)
    max: _Trials = key("Trials after which it stops anyway.", ...)
    precision: Annotated[float | None, quantity(units.share)] = key(
        "The 95% interval's half-width, such as 2%.", ...
    )

    def check(self) -> None:
        if "min" not in self.model_fields_set:
            self.min = min(self.min, self.max)
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")


def fixed_repetitions(text: str = str(_REPETITIONS)) -> RepetitionKeys:
    count = units.whole(text, 1, MAX_REPETITIONS)
    return RepetitionKeys.model_construct(min=count, max=count, precision=None)


class CooldownKeys(Keys):
    pause: fields.Duration = key("Always waited.", 0.0, planned_as="seconds")
    below: Annotated[float | None, quantity(units.celsius)] = key(
        "Then wait until the CPU and GPUs are this cool.", planned_as="below_c"
    )
    max_wait: fields.Duration = key("The longest wait for `below`.", 600.0, planned_as="max_s")

    def check(self) -> None:
        if "max_wait" in self.model_fields_set and self.below is None:
            raise ValueError("`max_wait:` limits the wait for a temperature; add `below:`")


def _short_cooldown(text: str) -> CooldownKeys:
    if re.search(r"[0-9][\s°º]*[cC℃]$", text):
        return CooldownKeys.of(below=units.celsius(text))
    return CooldownKeys.of(pause=units.seconds(text))


class ElectricityKeys(Keys):
    carbon_g_per_kwh: _Factor | None = key("Grams of CO2e per kWh.")
    price_per_kwh: _Factor | None = key("The price of a kWh.")
    currency: fields.Name | None = key("The price's currency, such as EUR.")


# No host has less than 3.9, so 3.1 is a 3.10 that another program has read as a number.
_python = units.matching(
    r"3\.(9|[1-9][0-9])", "the oldest version that will do, from 3.9 on, as '3.10'"
)


class RequiresKeys(Keys):
    gpus: _GpuCount = key("The fewest GPUs.", 0)
    max_gpus: _GpuCount | None = key("The most GPUs; 0 means only hosts without one.")
    gpu_memory: fields.Size = key(
        "The least memory of a GPU, such as 8GiB.", 0, planned_as="gpu_memory_bytes"
    )
    nvidia: fields.Boolean = key("Only NVIDIA's GPUs count.", False)
    docker: fields.Boolean = key("A working Docker engine.", False)
    python: Annotated[str | None, Value(_python)] = key(
        "The oldest Python that will do, such as 3.10. An older one fails the case."
    )

    def check(self) -> None:
        if self.max_gpus is not None and self.gpus > self.max_gpus:
            raise ValueError("gpus is above max_gpus, so no host could run this")


def _artifact(text: str) -> str:
    pattern = re.sub(r"^\$(RIGBENCH_OUT|\{RIGBENCH_OUT\})/", "", text)
    if pattern.startswith(("/", "~", "$")) or ".." in pattern.split("/"):
        raise ValueError(f"{quote(text)} must lie inside $RIGBENCH_OUT or the working directory")
    return pattern


def _work_phase(text: str) -> str:
    return WHOLE_PROCESS if text.lower() in (WHOLE_PROCESS, "false") else fields.check_name(text)


def _parser(text: str) -> str:
    from rigbench.logs.format import format_ids  # Imports every format, which few specs need.

    names = ("auto", "none", *format_ids())
    spellings = {name.replace(old, new): name for name in names for old, new in ("_-", "-_")}
    return units.pick(text, {**dict.fromkeys(FALSE_WORDS, "none"), **spellings}, "docs/logs.md")


def _gpu_ids(text: str) -> list[str]:
    check = units.matching(r"[0-9]{1,4}|(GPU|MIG)-[\w/-]+", "a GPU's index or UUID")
    ids = [check(part.strip()) for part in text.split(",")]
    return [str(int(each)) if each.isdigit() else each for each in ids]


def _as_nodes(values: fields.Schema, **special: fields.Schema) -> WithJsonSchema:
    """For a map that is never rendered, and that the outline keeps as nodes."""
    named = {"properties": special} if special else {}
    return WithJsonSchema({"type": "object", **named, "additionalProperties": values})


_SCALAR: fields.Schema = {"type": ["string", "number", "boolean", "null"]}
_AXIS: fields.Schema = {"anyOf": [{"type": "array", "items": _SCALAR, "minItems": 1}, _SCALAR]}
_ENTRY: fields.Schema = {"type": "object", "additionalProperties": _SCALAR}
_ENTRIES: fields.Schema = {"anyOf": [{"type": "array", "items": _ENTRY}, _ENTRY, *_AXIS["anyOf"]]}
_File = Annotated[plan.Upload, Value(local_files.files, local=True)]
_REPETITIONS_OR_COUNT = Record(fixed_repetitions, whole(1, MAX_REPETITIONS).schemas)
_Governor = Annotated[str, choice(*_GOVERNORS, aliases=SHORT_NAMES, unset=True)]


class Inherited(Keys):
    """Given at the top, these hold for every workload that does not override them."""

    model_config = ConfigDict(defer_build=True)  # Loading needs only each key's own schema.

    written: SkipJsonSchema[MapNode] = Field(exclude=True)  # Its source; not a spec's key.

    warmup: Annotated[int, whole(0, MAX_REPETITIONS)] = key("Unrecorded runs per case.", 1)
    cooldown: Annotated[CooldownKeys, Record(_short_cooldown, quantity(str).schemas)] = key(
        "A pause before each trial (90s), or a temperature to reach (50C).", CooldownKeys.of
    )
    timeout: Annotated[float | None, quantity(units.positive_seconds, unset=True)] = key(
        "The longest trial, or none.", planned_as="timeout_s"
    )
    pip: Annotated[list[pip_entries.Requirement], ListOf(unique=False)] = key(
        "Requirements or local paths, installed in a cached environment on the host.", []
    )
    python: placement_model.Python | None = key("An environment on the host, in place of pip.")


class TuningKeys(Keys):
    """A parameter with one of these names sets that key."""

    governor: _Governor | None = key("The CPU frequency governor during the trials.")
    gpu_power_limit: Annotated[float | str | None, quantity(units.power_limit, unset=True)] = key(
        "Watts, or a share of the default limit such as 70%."
    )
    gpu_clock: Annotated[int | None, quantity(units.megahertz, unset=True)] = key(
        "A locked GPU clock, in MHz.", planned_as="gpu_clock_mhz"
    )


class Workload(Inherited, TuningKeys):
    model_config = ConfigDict(
        json_schema_extra={"anyOf": [{"required": ["command"]}, {"required": ["server", "load"]}]}
    )

    name: fields.Name = key("Unique in the spec.", ..., planned_as="workload")
    command: fields.CommandLine | None = key(
        "A line for sh -c, or a list of arguments with no shell. With a server, its client."
    )
    server: Server | None = key("A server to start, or one that runs, to measure under load.")
    load: Load | None = key("The requests that rigbench sends the server, in place of command.")
    task: Annotated[str, choice(aliases=TASKS)] = key("What kind of work this is.", "train")
    params: Annotated[dict[str, TextNode], _as_nodes(_SCALAR)] = key(
        "Labels by which cases compare across workloads.", {}
    )
    matrix: Annotated[
        dict[str, list[TextNode]], _as_nodes(_AXIS, exclude=_ENTRIES, include=_ENTRIES)
    ] = key("Lists of values. Each combination joins params, and is a case.", {})
    entries: SkipJsonSchema[MatrixEntries] = Field(exclude=True)  # `exclude` and `include`.
    source: GitSource | None = key("A git revision, whose files fill the working directory.")
    files: Items[_File] = key("Files or folders for the working directory.", [])
    ignore: Ignored = key("Patterns of what files leaves out.", [])
    cwd: placement_model.Folder | None = key("The folder in which the commands start.")
    env: fields.Variables = key("Environment variables.", {})
    secrets: fields.Secrets = key(
        "Names, or a map from environment variable to inventory variable.", {}
    )
    gpus: Annotated[int | Literal["all"] | None, whole(0, _MAX_GPUS, word="all")] = key(
        "How many GPUs the workload sees, or all."
    )
    gpu_ids: Items[Annotated[str, Value(_gpu_ids)]] = key(
        "Which GPUs it sees, by index or UUID.", []
    )
    cpus: placement_model.Numbers = key("The CPUs that it may run on, such as 0-3.", [])
    numa: placement_model.Numbers = key("The NUMA nodes whose CPUs and memory it may use.", [])
    nodes: Annotated[int | None, whole(1, _MAX_NODES)] = key("How many hosts run it as one job.")
    launch: Annotated[str | None, choice("each", "first")] = key(
        "Where a job's command runs: on each node, or only on the first, as for mpirun."
    )
    setup: fields.CommandLine | None = key("An unmeasured step, once per host.")
    before: fields.CommandLine | None = key("An unmeasured step ahead of each trial.")
    needs: Items[fields.Name] = key(
        "Workloads whose output this one reads as {{ needs.NAME }}.", []
    )
    requires: Annotated[RequiresKeys, Record()] = key(
        "A host that lacks this skips the case.", RequiresKeys.of
    )
    image: Image | None = key("Run in this image, pulled if absent.")
    build: Build | None = key("Run in an image built from a folder or a git URL.")
    volumes: Volumes = key("HOST_PATH:CONTAINER_PATH, then :ro or not.", [])
    container: Annotated[ContainerKeys, Record()] = key("Container options.", ContainerKeys.of)
    monitors: Items[Annotated[str, choice(*MONITORS)]] = key("Extra observers.", [])
    artifacts: Items[Annotated[str, Value(_artifact)]] = key("Files to fetch per trial.", [])
    profile: fields.Boolean = key("Add one run under cProfile, kept out of the statistics.", False)
    parser: Annotated[str, Value(_parser)] = key("The log's format, auto or none.", "auto")
    work_phase: Annotated[str | None, Value(_work_phase)] = key(
        "The phase by which the case is judged, or none for the whole process."
    )
    phases: Phases = key("By name: the lines of output at which a phase begins and ends.", {})
    samples: Count | None = key("How many samples the work processes.")
    tokens: Count | None = key("How many tokens the work processes.")
    metrics: Metrics = key(
        "By name: a regular expression over the output, or a map of its settings.", {}
    )

    @property
    def in_container(self) -> bool:
        return bool(self.image or self.build)

    @property
    def only_in_container(self) -> bool:
        """A server's client runs on the host."""
        return self.in_container and not (self.command and self.server)

    @property
    def uploads(self) -> list[plan.Upload]:
        """The files for its working directory."""
        prompts = self.load and self.load.prompts
        return [*self.files, *([prompts] if prompts and prompts not in self.files else [])]

    @property
    def used_python(self) -> str | None:
        """One at the top of the spec gives way to a container, and to the workload's own `pip:`."""
        written = self.written.entries
        has_own_pip = self.pip and "pip" in written and "python" not in written
        return None if self.only_in_container or has_own_pip else self.python

    def pip_arguments(self) -> list[str | plan.Upload]:
        """Raises SpecError for a wrong path. A container and `python:` leave `pip:` unused."""
        if self.only_in_container or self.used_python:
            return []
        return pip_entries.arguments(self.pip, self.source.git if self.source else None)

    def planned(self, **others: object) -> plan.PlannedCase:
        """Each key under its name in a plan, with the `others` that no key gives."""
        apart = {"params", "matrix", "container", "metrics", "phases", "source", "pip"}
        apart |= {"server", "load"}
        case = self.model_dump(by_alias=True, exclude=apart)
        container = {name: case.pop(name) for name in ("image", "build", "volumes")}
        command, env = case.pop("command"), case.pop("env")
        main = {"name": plan.MAIN, "command": command, "env": env, "container": None}
        case["processes"] = [main]
        if self.server:
            case["processes"] += [{**main, "name": plan.CLIENT}] if command else []
            main["command"] = self.server.command or []
            # The client's own prompts would fill the server's prefix cache.
            if command and "warmup" not in self.model_fields_set:
                case["warmup"] = 0
        if self.in_container:
            # Other nodes can then reach it, and no proxy adds its delay.
            network = {"network": "host"} if self.server or self.nodes else {}
            main["container"] = {**container, "options": network | self.container.planned()}
        case["server"] = self.server and self.server.planned()
        case["load"] = self.load and self.load.planned()
        case["files"] = self.uploads
        case["python"], case["pip"] = self.used_python, self.pip_arguments()
        case["tuning"] = {name: case.pop(name) for name in plan.Tuning.__annotations__}
        case["params"] = {name: label(node) for name, node in self.params.items()}
        case["metrics"] = {name: metric.planned() for name, metric in self.metrics.items()}
        case["gpus"], case["gpu_ids"] = len(self.gpu_ids) or self.gpus, self.gpu_ids or None
        case["phases"] = {name: phase.planned() for name, phase in self.phases.items()}
        case["source"] = self.source and self.source.planned()
        case["launch"] = self.launch if self.launch == "first" else None
        for name in _ABSENT_UNLESS_GIVEN:
            if case[name] in (None, [], {}):
                del case[name]
        for name in ("python", "nvidia"):
            if not case["requires"][name]:
                del case["requires"][name]
        return cast(plan.PlannedCase, case | others)


class Spec(Inherited):
    model_config = ConfigDict(
        title="rigbench experiment", json_schema_extra={"patternProperties": {FOREIGN_KEYS: {}}}
    )

    name: fields.Name | None = key("Names the results folder. Default: the file's name.")
    description: fields.AnyText | None = key("What the experiment finds out.")
    idle: fields.Duration = key("Idle power is measured this long, under each tuning.", 2.0)
    interval: Annotated[float, quantity(units.positive_seconds)] = key("The sampling period.", 0.1)
    seed: Annotated[int | None, whole(0, 2**53 - 1)] = key(
        "Fixes the order of the trials. Default: random."
    )
    electricity: Annotated[ElectricityKeys, Record()] = key(
        "Factors for carbon and cost in the report.", ElectricityKeys.of
    )
    max_slowdown: Annotated[float | None, quantity(units.slowdown, unset=True)] = key(
        "How much slower than the fastest a sweep's best setting may be, such as 5%."
    )
    repetitions: Annotated[RepetitionKeys, _REPETITIONS_OR_COUNT] = key(
        f"Trials per case, or {{min, max, precision}}. Default {_REPETITIONS}.", fixed_repetitions
    )
    vars: Annotated[MapNode, _as_nodes({})] = key("Values for {{ vars.NAME }}, and for --set.")
    workloads: Annotated[list[Workload], Field(min_length=1), ListOf()] = key("What to run.", ...)


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a spec, for editors."""
    return {"$schema": "http://json-schema.org/draft-07/schema#", **Spec.model_json_schema()}
