"""The rules that tie a workload's keys to each other."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from rigbench.model.metrics import PER_COUNT
from rigbench.model.requirement_files import IN_SOURCE
from rigbench.runtimes.runtime import is_shipped_image
from rigbench.spec.model import Workload
from rigbench.spec.nodes import quote

Conflicts = Iterator[tuple[str, str]]  # A key that does not fit the others, and why.


def conflicts(workload: Workload, waiting: Collection[str]) -> Conflicts:
    """The keys that are `waiting` depend on the host, and are not read yet."""
    yield from _of_server(workload, waiting)
    yield from _of_nodes(workload, waiting)
    yield from _of_files(workload)
    yield from _of_container(workload, waiting)
    yield from _of_environment(workload)
    yield from _of_counts(workload, waiting)


def _of_server(workload: Workload, waiting: Collection[str]) -> Conflicts:
    def has(name: str) -> bool:
        return bool(getattr(workload, name)) or name in waiting

    server, load = workload.server, workload.load
    if load and not has("server"):
        yield "load", "there is no server to send it to; add `server:`, with `command:` or `url:`"
    if server and not has("load") and not has("command"):
        yield "server", "it needs a client; add `load:`, or a `command:` that uses $RIGBENCH_URL"
    if load and workload.command:
        yield (
            "command",
            "give either `load:` or a client's `command:`; the server's goes in `server:`",
        )
    if server and workload.profile:
        yield "profile", "a server outlives the trial, so it cannot be profiled"
    for name in ("image", "build", "cpus", "numa") if server and server.url else ():
        if has(name):
            yield name, "this is for a server that rigbench starts, and `url:` names one that runs"
    if server and workload.in_container and workload.container.network == "none":
        yield "container", "no client could reach a server without a network; remove `network:`"
    for name in ("phases", "work_phase", *PER_COUNT) if load else ():
        if has(name):
            yield name, "under `load:`, the work is the window and the server counts the tokens"
    if load and workload.timeout and workload.timeout <= load.duration:
        yield "load", f"`timeout:` would end it after {workload.timeout:g} s, within its duration"


def _of_nodes(workload: Workload, waiting: Collection[str]) -> Conflicts:
    if workload.launch and not workload.nodes:
        yield "launch", "this is for a job on several nodes; add `nodes:`"
    if workload.nodes and (workload.server or "server" in waiting):
        yield "nodes", "a server is measured on one host; remove `nodes:` or `server:`"
    if (workload.nodes or 1) > 1 and workload.in_container and workload.container.network == "none":
        yield "container", "the ranks could not reach each other; remove `network:`"


def _of_files(workload: Workload) -> Conflicts:
    installs_source = any(str(each).startswith(IN_SOURCE) for each in workload.pip_arguments())
    on_host = (workload.cwd or "").startswith(("/", "~")) and not workload.in_container
    if workload.source and on_host and not installs_source:
        yield "cwd", "the commands would not see the revision; name a folder inside it"
    sources: dict[str, str] = {}
    for upload in workload.uploads:
        if sources.setdefault(upload["name"], upload["source"]) != upload["source"]:
            yield "files", f"two of them would arrive as {quote(upload['name'])}"


def _of_container(workload: Workload, waiting: Collection[str]) -> Conflicts:
    written = workload.written.entries
    if workload.image and workload.build:
        yield "build", "give either `image:` or `build:`"
    if is_shipped_image(workload.image) and not {"files", "source"} & written.keys():
        yield "image", "add this SIF to `files:`, or give its path on the host, from / or ~/"
    is_alone = workload.in_container and not {"server", "command"} <= written.keys()
    if is_alone and workload.pip and "pip" in written:
        yield "pip", "a container brings its own packages; install them in its image"
    if is_alone and workload.python and "python" in written:
        yield "python", "a container brings its own Python; name it in `command:`"
    for name, given in ("volumes", workload.volumes), ("container", workload.container.planned()):
        # A template that leaves the image out, as for a quick local run, leaves these unused.
        if (given or name in waiting) and not {"image", "build"} & written.keys():
            yield name, "this is for containers; add `image:` or `build:`"


def _of_environment(workload: Workload) -> Conflicts:
    if workload.gpu_ids and workload.gpus not in (None, "all", len(workload.gpu_ids)):
        yield "gpu_ids", f"this picks {len(workload.gpu_ids)}, but gpus is {workload.gpus}"
    for name in sorted(workload.secrets.keys() & workload.env.keys()):
        yield "secrets", f"{name} is set in `env:` too; keep one"


def _of_counts(workload: Workload, waiting: Collection[str]) -> Conflicts:
    """`samples` and `tokens`."""
    for name in PER_COUNT:
        metric = workload.metrics.get(name)
        if getattr(workload, name) is not None or name in waiting:
            if metric and metric.pattern:
                yield name, "a pattern under `metrics:` finds it too; keep one"
            if len(workload.phases) > 1 and not workload.work_phase:
                yield name, "there are several phases; say whose it is with `work_phase:`"
        if metric and not metric.pattern and (metric.skip or metric.reduce not in ("sum", "last")):
            yield "metrics", f"reported {name} are added up; remove `reduce:` and `skip:`"
