"""A gate's verdict, for programs: JSON and JUnit XML."""

from __future__ import annotations

import json
import math
from typing import Any
from xml.etree import ElementTree

from rigbench.analysis.checks import Check, change, change_ci95
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.gate import Gate
from rigbench.report.document import one_line
from rigbench.report.summary import contrast_record
from rigbench.report.verdict import advice, changed, explain, span_name
from rigbench.report.verdict_warnings import gate_warnings


def to_json(gate: Gate) -> str:
    record = {
        "passed": gate.passed,
        "base": gate.pairing.base_name,
        "new": gate.pairing.new_name,
        "checks": [_check_record(gate, check) for check in gate.checks],
        "warnings": gate_warnings(gate),
        "changes": [
            {"host": host or None, "what": one.what, "base": one.before, "new": one.after}
            for host, one in changed(gate.pairing)
        ],
    }
    return json.dumps(record, indent=1, allow_nan=False) + "\n"


def _check_record(gate: Gate, check: Check) -> dict[str, Any]:
    record: dict[str, Any] = {
        "case": check.case or None,
        "host": check.host or None,
        "metric": check.metric or None,
        "span": span_name(check) or None,
        "verdict": check.verdict,
        "fails": gate.fails(check),
        "message": explain(check),
        "fix": advice(check) or None,
        "limit_percent": _percent(check.limit),
    }
    if (found := check.contrast) and (judged := check.judged):
        ends = change_ci95(judged)
        record |= {
            "better": check.better,
            **_sides(found),
            **contrast_record(found),
            # The test is the one behind the verdict.
            "p": judged.difference.p,
            "p_corrected": judged.p,
            "significant": judged.significant,
            "judged": {
                **_sides(judged),
                "ci95_percent": [_percent(end) for end in ends] if ends else None,
                "outliers_left_out": judged.counts != found.counts,
                "geometric": judged.geometric,
            },
        }
    return record


def _sides(found: Contrast) -> dict[str, Any]:
    return {
        "base": {"n": found.counts[0], "mean": found.difference.base_mean},
        "new": {"n": found.counts[1], "mean": found.difference.new_mean},
        "change_percent": _percent(change(found)),
        "paired": found.paired,
    }


def _percent(share: float | None) -> float | None:
    return round(share * 100, 9) if share is not None and math.isfinite(share) else None


def to_junit(gate: Gate) -> str:
    counts = {
        "tests": str(len(gate.checks)),
        "failures": str(sum(map(gate.fails, gate.checks))),
        "errors": "0",
        "skipped": str(sum(check.verdict == "skipped" for check in gate.checks)),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="rigbench compare")
    for check in gate.checks:
        name = one_line(": ".join(filter(None, [check.case, check.metric]))) or "run"
        host = one_line(check.host) or "rigbench"
        case = ElementTree.SubElement(suite, "testcase", classname=host, name=name)
        span = f"{span_name(check)}: " if check.phase is not None else ""
        message = one_line(f"{span}{explain(check)} {advice(check)}".strip())
        if gate.fails(check):
            failure = ElementTree.SubElement(case, "failure", message=message, type=check.verdict)
            failure.text = message
        elif check.verdict == "skipped":
            ElementTree.SubElement(case, "skipped", message=message)
        else:
            ElementTree.SubElement(case, "system-out").text = message
    if warnings := gate_warnings(gate):
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(one_line, warnings))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
