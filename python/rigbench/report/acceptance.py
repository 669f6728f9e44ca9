"""The hosts' verdicts, as a document and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from rigbench.analysis.acceptance.comparing import Comparison, figure_text
from rigbench.analysis.acceptance.machines import Level, Machine
from rigbench.analysis.acceptance.speed import reference_text
from rigbench.analysis.acceptance.verdicts import Acceptance
from rigbench.report.document import ABSENT, Bullets, Column, Document, Section, Table
from rigbench.report.numbers import count, distinct, percent, sentence
from rigbench.text import listed

# For each level of note: its section, and its key in JSON.
_LEVELS: dict[Level, tuple[str, str]] = {
    "reason": ("Rejected", "reasons"),
    "doubt": ("Inconclusive", "doubts"),
    "warning": ("Warnings", "warnings"),
    "not_judged": ("Not judged", "not_judged"),
}
_MOST_OF_A_HOST = 8


def acceptance_document(acceptance: Acceptance) -> Document:
    machines = acceptance.machines
    verdicts = Counter(machine.verdict for machine in machines)
    tally = ", ".join(f"{n:,} {verdict}" for verdict, n in sorted(verdicts.items(), reverse=True))
    sections = [Section("Verdicts", [_table(acceptance)])]
    for level, (title, _) in _LEVELS.items():
        items = [*(acceptance.warnings if level == "warning" else []), *_items(machines, level)]
        sections.append(Section(title, [Bullets(items, len(items))]))
    record = acceptance.run.record
    title = f"{record['experiment']} {record['id']}"
    return Document(title, f"of {count(len(machines), 'host')}, {tally}", sections)


def _table(acceptance: Acceptance) -> Table:
    machines, compared = acceptance.machines, acceptance.comparisons.values()
    worst = [max(own, key=lambda one: one.worse, default=None) for own in compared]
    verdicts = [m.verdict.upper() if m.verdict == "rejected" else m.verdict for m in machines]
    columns = [
        Column("Host", [machine.name for machine in machines]),
        Column("Verdict", verdicts),
        Column("Why", list(map(_codes, machines))),
        Column("Worst", [_worse(one) for one in worst], numeric=True),
        Column("In", [_figure(one) if one and one.worse > 0 else ABSENT for one in worst]),
        Column("Compared with", [reference_text(one) if one else "nothing" for one in worst]),
    ]
    note = f"A figure may be {acceptance.within * 100:g}% worse."
    return Table("Each host, and how much worse than the median its worst figure is", columns, note)


def _codes(machine: Machine) -> str:
    notes = (note for note in machine.notes if _is_decisive(machine, note.level))
    return distinct((note.code for note in notes), 2) or ABSENT


def _is_decisive(machine: Machine, level: Level) -> bool:
    return level == ("reason" if machine.verdict == "rejected" else "doubt")


def _worse(one: Comparison | None) -> str:
    return percent(max(0.0, one.worse)) if one else ABSENT


def _figure(one: Comparison) -> str:
    sample = one.sample
    gpu = "" if sample.gpu is None else f" of GPU {sample.gpu}"
    return f"{sample.test.series.label}: {figure_text(sample.key, one.label)}{gpu}"


def _items(machines: list[Machine], level: Level) -> list[str]:
    """Each text once, after the hosts that it is said of."""
    hosts: dict[str, list[str]] = {}
    for machine in machines:
        if level == "doubt" and not _is_decisive(machine, level):
            continue
        texts = [note.text for note in machine.notes if note.level == level]
        if len(texts) > _MOST_OF_A_HOST + 1:
            texts[_MOST_OF_A_HOST:] = [f"{len(texts) - _MOST_OF_A_HOST} more, which --json lists"]
        for text in texts:
            hosts.setdefault(text, []).append(machine.name)
    return [
        sentence(f"{'Every host' if len(names) == len(machines) > 1 else listed(names, 8)}: {text}")
        for text, names in hosts.items()
    ]


def to_json(acceptance: Acceptance) -> str:
    record = {
        "run": str(acceptance.run.folder),
        "baseline": str(acceptance.baseline.folder) if acceptance.baseline else None,
        "within_percent": round(acceptance.within * 100, 9),
        "passed": acceptance.passed,
        "warnings": acceptance.warnings,
        "hosts": [_host(machine, own) for machine, own in acceptance.comparisons.items()],
    }
    return json.dumps(record, indent=1, allow_nan=False) + "\n"


def _host(machine: Machine, comparisons: list[Comparison]) -> dict[str, Any]:
    notes = {
        key: [
            {"code": note.code, "text": note.text, "case": note.case, "gpus": note.gpus}
            for note in machine.notes
            if note.level == level
        ]
        for level, (_, key) in _LEVELS.items()
    }
    named = {"host": machine.host.name, "node": machine.node, "verdict": machine.verdict}
    return {**named, **notes, "figures": list(map(_compared, comparisons))}


def _compared(one: Comparison) -> dict[str, Any]:
    sample = one.sample
    return {
        "case": sample.test.case,
        "metric": str(sample.key),
        "unit": one.unit,
        "gpu": sample.gpu,
        "gpu_uuid": sample.uuid,
        "trials": len(sample.logs),
        # Twelve digits undo the rounding of the logarithms.
        "value": float(f"{sample.number(sample.middle):.12g}"),
        "reference": float(f"{sample.number(one.reference.middle):.12g}"),
        "against": one.reference.against,
        "against_count": one.reference.count,
        "worse_percent": round(one.worse * 100, 6) + 0.0,
        "noise_percent": round(one.noise.sd * 100, 6) if one.noise else None,
    }
