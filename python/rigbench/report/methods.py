"""The hosts, and the method: what it takes to repeat a run."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import cast

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import FACT_LABELS
from rigbench.analysis.quantities import ENERGY, WHOLE_MACHINE, parts_text
from rigbench.analysis.series import HostInRun, Series
from rigbench.model.metrics import MODULE, NODE, part_energy, part_label
from rigbench.model.records import Facts, IdlePower, RunOptions
from rigbench.report import nodes, serving_methods, whole_machine
from rigbench.report.document import ABSENT, MOST_ROWS, Block, CodeBlock, Column, Section, Table
from rigbench.report.numbers import count, distinct, number, span_text
from rigbench.store import layout
from rigbench.store.idle import idle_by_part
from rigbench.store.stored_run import StoredRun
from rigbench.text import listed

_STATISTICS = (
    "The trial is the unit. Only trials that ended well enter statistics, and none is dropped as "
    "an outlier. Intervals of means are Student's t at 95%; where that of a positive amount would "
    "reach zero, its lower end is a bound that holds for any distribution. Two series are compared "
    "by the ratio of their means with Fieller's interval, Welch's t-test with Holm's correction at "
    "0.05, and the Vargha-Delaney effect size A12."
)
_TOTAL_ENERGY = (
    "Energy is read from the hardware ({sources}). It covers the whole of each part, whatever else "
    "ran there, and is not power at the wall. Net energy is that less the idle power of the same "
    "parts over the same time and under the same settings, and its interval includes the error of "
    "the idle reading."
)
_FIRST_SOURCES = {"cpu": "RAPL", "dram": "RAPL", "gpu": "NVML"}  # Version 0.1 stored none.
_LONGEST_SPEC = 100_000
_MOST_SPANS = 12
_MOST_ENVIRONMENTS = 100


def hosts_section(analysis: Analysis) -> Section:
    every = [one for host in analysis.hosts for one in _machines(host)]
    machines = every[:MOST_ROWS]

    def columns(describe: Callable[[Facts], dict[str, object]]) -> list[Column]:
        rows = [describe(facts) if facts else {} for *_, facts in machines]
        # Hosts with GPUs of different vendors each have their own drivers.
        titles = dict.fromkeys(t for row in sorted(rows, key=len, reverse=True) for t in row)
        return [Column(title, [_fact_text(row.get(title)) for row in rows]) for title in titles]

    name = Column("Host", [label for _, label, _ in machines])
    outcomes = (host.run.record["hosts"].get(host.name) for host, *_ in machines)
    outcome = Column("Outcome", [one["status"] if one else ABSENT for one in outcomes])
    metered = (one for one in analysis.measured if WHOLE_MACHINE in one.by_repetition)
    by_host = grouped(metered, lambda one: one.host)
    meters = [distinct(map(whole_machine.sources, by_host.get(host, []))) for host, *_ in machines]
    meter = Column("Node meter", list(map(_fact_text, meters)))
    hardware = Table("Hardware", [name, outcome, *columns(_hardware), meter])
    software = columns(_software)
    settings = Table("Software and settings", [name, *software] if software else [])
    for table in (hardware, settings):
        table.left_out, table.rest_in = len(every) - len(machines), f"each {layout.HOST}"
    tables = [hardware, settings, _environments(analysis), nodes.slurm_energy(analysis)]
    return Section("Hosts", [*tables])


def _machines(host: HostInRun) -> list[tuple[HostInRun, str, Facts | None]]:
    """A login node stands for its compute nodes, and a job's members have rows of their own."""
    if host.facts and (used := host.facts.get("nodes")):
        return [(host, f"{host.label}: {name}", facts) for name, facts in sorted(used.items())]
    return [] if host.is_job else [(host, host.label, host.facts)]


def _hardware(host: Facts) -> dict[str, object]:
    hardware = host["hardware"]
    memory = hardware["memory_bytes"]
    models = Counter(str(gpu.get("name")) for gpu in hardware["gpus"])
    reading = cast("IdlePower | None", host.get("idle"))  # A compute node's facts have none.
    idle = idle_by_part(reading) if reading else {}
    return {
        "CPU": hardware.get("cpu_model"),
        "Cores": hardware.get("cpu_cores"),
        "Threads": hardware.get("cpu_threads"),
        "Memory": f"{number(memory / 2**30, 3)} GiB" if memory else None,
        "GPUs": ", ".join(f"{n} × {model}" for model, n in models.items()),
        "Energy counters": parts_text(host["energy_parts"]) if host["energy_parts"] else "none",
        "Idle power": ", ".join(f"{part_label(p)} {number(w, 3)} W" for p, w in idle.items()),
    }


def _software(host: Facts) -> dict[str, object]:
    software, settings = host["software"], host["settings"]
    limits = (gpu.get("power_limit_w") for gpu in (settings.get("gpus") or {}).values())
    return {
        "System": software.get("os"),
        "Kernel": software.get("kernel"),
        "Python": software.get("python"),
        **{FACT_LABELS.get(k, k): v for k, v in software.items() if k.endswith("_driver")},
        "Governor": settings.get("governor"),
        "Turbo": settings.get("turbo"),
        "SMT": settings.get("smt"),
        "GPU power limit": ", ".join(dict.fromkeys(f"{w:g} W" for w in limits if w is not None)),
    }


def _fact_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return ABSENT if value in (None, "") else str(value)


def _environments(analysis: Analysis) -> Table:
    """Hosts and workloads with the same packages or image share a row."""
    used: list[tuple[str, str, str]] = []
    for host in analysis.hosts:
        for workload, packages in host.facts["packages"].items() if host.facts else ():
            pins = ", ".join(f"{name} {version}" for name, version in packages.items())
            used += [(pins, workload, host.label)] if pins else []
    for series in analysis.measured:
        for image in (trial.record.get("image") or {} for trial in series.counted):
            under = f"under {image['runtime']}" if "runtime" in image else None
            if name := " ".join(filter(None, (image.get("name"), image.get("digest"), under))):
                used.append((f"image {name}", series.case["workload"], series.host.label))
    every = list(grouped(used, lambda use: use[0]).items())
    rows = every[:_MOST_ENVIRONMENTS]
    columns = [
        Column("Workloads", [distinct(workload for _, workload, _ in uses) for _, uses in rows]),
        Column("Hosts", [distinct(host for *_, host in uses) for _, uses in rows]),
        Column("Packages or image", [content for content, _ in rows]),
    ]
    files = f"each {layout.HOST} and {layout.TRIAL}"
    return Table("Environments", columns, "", len(every) - len(rows), folded=True, rest_in=files)


def methods_section(analysis: Analysis) -> Section:
    blocks: list[Block] = []
    for number_, run in enumerate(analysis.runs, 1):
        prefix = f"Run {number_}. " if len(analysis.runs) > 1 else ""
        blocks += [prefix + _protocol(run), _provenance(run)]
        blocks.append(CodeBlock(_command(run), "To repeat it:"))
    blocks += [
        _spans(analysis),
        *nodes.methods(analysis),
        *serving_methods.paragraphs(analysis),
        _STATISTICS,
        *_energy(analysis.measured),
        *whole_machine.methods(analysis.measured),
    ]
    for number_, run in enumerate(analysis.runs, 1):
        whose = f"Run {number_}: the" if len(analysis.runs) > 1 else "The"
        spec = json.dumps(run.record["spec"], indent=1, ensure_ascii=False)
        if len(spec) > _LONGEST_SPEC:
            blocks.append(f"{whose} spec as resolved is too long to show. It is in {layout.RUN}.")
        elif run.record["spec"]:
            blocks.append(CodeBlock(spec, f"{whose} spec as resolved", folded=True))
        digests = [f"{digest}  {name}" for name, digest in run.record["files"].items()]
        if more := len(digests[MOST_ROWS:]):
            digests[MOST_ROWS:] = [f"And {more:,} more, in {layout.RUN}."]
        if digests:
            blocks.append(CodeBlock("\n".join(digests), f"{whose} files' digests", folded=True))
    return Section("Methods", blocks)


def _energy(series: list[Series]) -> Iterator[str]:
    devices = [d for one in series for trial in one.counted for d in trial.record["devices"]]

    def source(part: str) -> str:
        stored = distinct(d.get("source", "") for d in devices if d["kind"] == part)
        return stored or _FIRST_SOURCES.get(part, "a meter")

    def included(part: str) -> str:
        covers = (other for d in devices if d["kind"] == part for other in d.get("covers") or ())
        return distinct(part_label(other) for other in covers if other != part)

    summed = (part for one in series if ENERGY in one.by_repetition for part in one.energy_parts)
    if sources := [f"{source(part)} for the {part_label(part)}" for part in dict.fromkeys(summed)]:
        yield _TOTAL_ENERGY.format(sources=", ".join(sources))
    for part in dict.fromkeys(part for one in series for part in one.energy_parts):
        if others := included(part):
            yield f"The {part_energy(part).label} includes that of the {others}, and replaces it."
    for part in dict.fromkeys(p for one in series for p in one.other_parts if p != NODE):
        inside = any(part in d.get("covers", ()) for d in devices if d["kind"] == MODULE)
        includes = included(part) and f", and includes that of the {included(part)}"
        yield (
            f"The {part_energy(part).label} is read from {source(part)}{includes}. "
            f"{'Inside a module it' if inside else 'It'} is shown beside the total energy, and "
            "never added to it."
        )


def _spans(analysis: Analysis) -> str:
    plain = [series for series in analysis.measured if not series.load]
    by_span = grouped(plain, lambda series: series.span)
    if analysis.measured and not plain:
        return ""
    if not any(by_span):
        which = "Time" if len(plain) == len(analysis.measured) else "For cases not under load, time"
        return f"{which} and energy are those of the whole process, from its start to its exit."
    judged = [
        f"{span_text(span)} for {distinct(one.case['workload'] for one in group)}"
        for span, group in by_span.items()
    ]
    if more := len(judged[_MOST_SPANS:]):
        judged[_MOST_SPANS:] = [f"and {more:,} more, which {layout.SUMMARY} names"]
    return (
        f"Each case is judged by its work: {'; '.join(judged)}. Cases are compared by their work "
        "phases only where all have one, and otherwise by the whole process, from its start to its "
        "exit. Start-up is the time before the work phase first began."
    )


def _protocol(run: StoredRun) -> str:
    record, spec = run.record, run.record["spec"]
    versions = listed([f"{n.replace('_', '-')} {v}" for n, v in record["versions"].items()])
    text = f"The experiment {record['experiment']} started on {when(record['started'])}"
    text += f", driven by {versions}. " if versions else ". "
    text += f"It has {count(len(record['cases']), 'case')}, each run"
    has_servers = any("startup_s" in trial.record["metrics"] for trial in run.trials)
    text += "" if has_servers else " in a fresh process"
    repetitions = spec.get("repetitions")
    if isinstance(repetitions, dict) and repetitions.get("min") == repetitions.get("max"):
        repetitions = repetitions.get("max")
    if isinstance(repetitions, int):
        text += f" {count(repetitions, 'time')} on each host"
        text += ", or on each group of hosts that forms a job" if run.placement.jobs else ""
    elif isinstance(repetitions, dict):
        text += f" {repetitions.get('min')} to {repetitions.get('max')} times"
        text += ", until its mean was precise enough"
    text += f", in rounds shuffled from seed {record['seed']}"
    text += " (give that as the spec's seed for the same order)."
    settings = []
    if isinstance(warmup := spec.get("warmup"), int):
        settings.append(count(warmup, "unrecorded warm-up run") if warmup else "no warm-up run")
    if (cooldown := spec.get("cooldown")) is not None:
        settings.append(f"a cool-down of {_setting(cooldown)}" if cooldown else "no cool-down")
    if settings:
        text += f" Unless its workload says otherwise, a case has {listed(settings)}."
    if spec.get("interval"):
        text += f" Sensors were sampled every {_setting(spec['interval'])}."
    if spec.get("idle") and any(host["idle"] for host in run.hosts.values()):
        text += f" Idle power was measured before the trials, for {_setting(spec['idle'])}."
    if factors := {k: v for k, v in (spec.get("electricity") or {}).items() if v is not None}:
        text += f" Carbon and cost use the factors given: {_setting(factors)}."
    return text


def labels(run: StoredRun) -> str:
    return ", ".join(f"{name}={value}" for name, value in run.record.get("labels", {}).items())


def _provenance(run: StoredRun) -> str:
    said = [f"Its labels are {given}."] if (given := labels(run)) else []
    if checkout := run.record.get("git"):
        branch = f" of {checkout['branch']}" if checkout["branch"] else ""
        dirty = ", with changes that were not committed" if checkout["dirty"] else ""
        said.append(f"The spec's folder was at commit {checkout['commit']}{branch}{dirty}.")
    if amendments := run.record.get("amendments"):
        times = distinct(when(amendment["time"]) for amendment in amendments)
        said.append(
            f"The run was amended on {times}. The command and spec below are the amended ones. "
            "Cases that were kept did not run in the same rounds as the others."
        )
        if run.replaced:
            said.append(
                f"Of earlier definitions and removed cases, {layout.TRIALS_TABLE} lists "
                f"{count(len(run.replaced), 'trial')} that no figure counts."
            )
    return " ".join(said)


def _setting(value: object) -> str:
    """A bare number is seconds."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {inner}" for name, inner in value.items() if inner is not None)
    return f"{value:g} s" if isinstance(value, (int, float)) else str(value)


def _command(run: StoredRun) -> str:
    words = ["rigbench", "run", PurePath(run.record["spec_file"]).name or run.record["experiment"]]
    words += option_words(run.record["options"])
    if run.inventory_names not in ([], ["localhost"]):
        words += ["-i", "INVENTORY", "-l", ",".join(run.inventory_names)]
    return shlex.join(words)


def option_words(options: RunOptions) -> list[str]:
    """As on the command line."""
    words = []
    for flag, name in (("-r", "repetitions"), ("-t", "task"), ("--python", "python")):
        words += [flag, str(given)] if (given := options.get(name)) else []
    words += ["--no-skip"] if options.get("no_skip") else []
    words += [word for workload in options.get("only") or () for word in ("--only", workload)]
    for name, value in (options.get("set") or {}).items():
        words += ["--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    return words


def when(stamp: str) -> str:
    return f"{stamp[:10]} at {stamp[11:16]} UTC" if stamp else "an unknown date"
