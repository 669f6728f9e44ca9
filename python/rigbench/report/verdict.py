"""A gate's verdict, for a terminal or a pull request."""

from __future__ import annotations

import math
from typing import Any, get_args

from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import Change, changes, host_changes
from rigbench.analysis.checks import Check, Verdict, change, change_ci95
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.gate import Gate
from rigbench.analysis.pairing import Pairing
from rigbench.analysis.quantities import parts_text
from rigbench.report import numbers
from rigbench.report.document import ABSENT, Bullets, Column, Document, Section, Table
from rigbench.report.numbers import Scale, count, listed, percent, sentence
from rigbench.report.verdict_warnings import gate_warnings
from rigbench.store.stored_run import StoredRun

_MOST_ROWS = 100  # A comment on a pull request holds 65,536 characters.
_LONGEST_VALUE = 80
_UNPROVEN = "The trials are too few or too noisy to confirm it; use more repetitions."


def gate_document(gate: Gate) -> Document:
    # A metric that no case has is said once, and not again for each case.
    unknown = {check.metric for check in gate.checks if check.metric and not check.case}

    def said(verdicts: tuple[Verdict, ...], failing: bool) -> list[str]:
        chosen = [c for c in gate.checks if c.verdict in verdicts and gate.fails(c) == failing]
        chosen = [check for check in chosen if failing or check.metric not in unknown]
        chosen.sort(key=lambda check: verdicts.index(check.verdict))
        lines, advised = [], {""}
        # Cases that went wrong for one reason share a line.
        for same in grouped(chosen, lambda check: check.gap or id(check)).values():
            fix = "" if advice(same[0]) in advised else advice(same[0])
            advised.add(fix)
            lines.append(f"{_subject(gate, same)}: {explain(same[0])} {fix}".strip())
        return lines

    pairing = gate.pairing
    how = ", interleaved in one run" if pairing.interleaved else ""
    warnings = gate_warnings(gate)
    return Document(
        _headline(gate, len(warnings)),
        f"{pairing.new_name} against {pairing.base_name}{how}",
        [
            Section(
                "Why it failed", [Bullets(said(("regressed", "broken", "inconclusive"), True))]
            ),
            Section("Comparison", [_table(gate)]),
            Section("Warnings", [Bullets(said(("inconclusive",), False)), Bullets(warnings)]),
            Section("Not compared", [Bullets(said(("skipped",), False))]),
            Section("What changed", [_changes_table(pairing)]),
        ],
    )


def explain(check: Check) -> str:
    """What happened."""
    found = check.judged
    if not found or not check.contrast:
        return sentence(check.gap.reason) if check.gap else ""
    evidence = [f"95% interval {_interval(found)}"] if change_ci95(found) else []
    if found.p is not None:
        evidence.append(numbers.p_clause(found.p))
    if check.limit is not None:
        evidence.append(f"limit {_limit(check)}")
    base, new = _means(found)
    text = f"{_change(found)}, from {base} to {new}"
    text += f" ({'; '.join(evidence)})." if evidence else "."
    if aside := sum(check.contrast.counts) - sum(found.counts):
        text += f" This leaves out {count(aside, 'trial')} because of outliers;"
        text += f" with all, it is {_change(check.contrast)}."
    if found.geometric:
        text += " These are geometric means, since the trials have a long tail;"
        text += f" by the plain ones, it is {_change(check.contrast)}."
    return text


def advice(check: Check) -> str:
    """What to do."""
    if check.verdict == "inconclusive":
        return _UNPROVEN
    return check.gap.fix if check.gap else ""


def span_name(check: Check) -> str:
    if check.phase is None:
        return ""
    return f"phase {check.phase}" if check.phase else "whole process"


def _headline(gate: Gate, warnings: int) -> str:
    def those(verdict: Verdict, noun: str) -> list[str]:
        chosen = (check for check in gate.checks if gate.fails(check) != passed)
        n = sum(check.verdict == verdict for check in chosen)
        return [count(n, noun)] if n else []

    passed = gate.passed
    unproven = those("inconclusive", "inconclusive check")
    if not passed:
        reasons = those("regressed", "regression") + those("broken", "broken check") + unproven
        return f"Failed, with {listed(reasons)}"
    if all(check.limit is None for check in gate.checks):
        return "Compared, with no limit to fail on"
    doubts = unproven + those("skipped", "skipped check")
    doubts += [count(warnings, "warning")] if warnings else []
    return f"Passed, with {listed(doubts)}" if doubts else "Passed"


def _subject(gate: Gate, checks: list[Check]) -> str:
    cases, hosts = (
        listed(list(dict.fromkeys(filter(None, names))), 3)
        for names in zip(*((check.case, check.host) for check in checks))
    )
    if cases and not gate.pairing.has_several_hosts:
        hosts = ""
    subject = " on ".join(filter(None, [cases, hosts]))
    metrics = listed(list(dict.fromkeys(filter(None, map(_spanned, checks)))), 3)
    return ", ".join(filter(None, [subject, metrics])) or "The runs"


def _spanned(check: Check) -> str:
    name = _metric(check).removeprefix(f"{check.phase}/")
    if check.phase is None:
        return name
    return f"{name} of {'' if check.phase else 'the '}{span_name(check)}"


def _metric(check: Check) -> str:
    if not (found := check.contrast):
        return check.metric
    if found.shared_parts:
        return f"{check.metric} ({parts_text(found.shared_parts)} only)"
    reduction = found.new.reductions.get(found.new_key)
    return f"{check.metric} ({reduction['reduce']})" if reduction else check.metric


def _means(found: Contrast) -> list[str]:
    means = found.difference.base_mean, found.difference.new_mean
    scale = Scale.fitting(found.base.metric(found.key).unit, means)
    return [f"{scale.plain(mean)} {scale.unit}".strip() for mean in means]


def _change(found: Contrast) -> str:
    share = change(found)
    return percent(share, "+") if math.isfinite(share) else "away from zero"


def _interval(found: Contrast) -> str:
    return " to ".join(percent(end, "+") for end in change_ci95(found) or ()) or ABSENT


def _counts(check: Check, found: Contrast) -> str:
    mark = "" if found is check.contrast else "**" if found.geometric else "*"
    return "/".join(map(str, dict.fromkeys(found.counts))) + mark


def _limit(check: Check) -> str:
    if check.limit is None:
        return ABSENT
    return f"{'+' if check.better == 'lower' else '-'}{check.limit * 100:g}%"


def _table(gate: Gate) -> Table:
    measured = [(check, check.judged) for check in gate.checks if check.judged]
    measured.sort(key=lambda row: get_args(Verdict).index(row[0].verdict))
    rows = measured[:_MOST_ROWS]
    checks = [check for check, _ in rows]
    several = gate.pairing.has_several_hosts
    phased = any(check.phase for check in checks)
    words = {"regressed": "REGRESSED", "unchanged": "no clear change"}
    columns = [
        Column("Case", [check.case for check in checks]),
        Column("Host", [check.host if several else "" for check in checks]),
        Column("Metric", [_metric(check) for check in checks]),
        Column("Span", [span_name(check) if phased else "" for check in checks]),
        Column("n", [_counts(*row) for row in rows], True),
        Column("Base", [_means(found)[0] for _, found in rows], True),
        Column("New", [_means(found)[1] for _, found in rows], True),
        Column("Change", [_change(found) for _, found in rows], True),
        Column("95% interval", [_interval(found) for _, found in rows], True),
        Column("p", [numbers.p_value(found.p) for _, found in rows], True),
        Column("Limit", [_limit(check) for check in checks], True),
        Column("Verdict", [words.get(check.verdict, check.verdict) for check in checks]),
    ]
    note = "" if phased else "The span is the whole process."
    if len(measured) > 1:
        note += f" p is corrected for {len(measured):,} tests."
    if any(found is not check.contrast and not found.geometric for check, found in rows):
        note += " * Outliers are left out of this row."
    if any(found.geometric for _, found in rows):
        note += " ** The means of this row are geometric."
    if more := len(measured) - len(rows):
        note += f" {more:,} more rows are in the --json output."
    return Table("", columns, note.strip())


def changed(pairing: Pairing) -> list[tuple[str, Change]]:
    """What differs on each host; and, with no host named, in the experiment."""
    found = [(now.name, one) for old, now in pairing.hosts for one in host_changes(old, now)]
    if not pairing.interleaved:
        base, new = map(_experiment, pairing.runs)
        found += [("", one) for one in changes(base, new)]
    return found


def _experiment(run: StoredRun) -> dict[str, Any]:
    spec = dict(run.record["spec"])
    if isinstance(workloads := spec.pop("workloads", None), list):
        spec["workload"] = {w.get("name"): w for w in workloads if isinstance(w, dict)}
    images = {
        trial.record["workload"]: image.get("digest")
        for trial in run.trials
        if (image := trial.record["image"])
    }
    files = {name: digest[:12] for name, digest in run.record["files"].items()}
    return {**run.record["versions"], "spec": spec, "file": files, "image of": images}


def _changes_table(pairing: Pairing) -> Table:
    def short(text: str) -> str:
        return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"

    every = list(grouped(changed(pairing), lambda row: row[1]).items())
    rows = every[:_MOST_ROWS]
    columns = [
        Column("Host", [listed([host for host, _ in hosts], 3) for _, hosts in rows]),
        Column("What", [one.what for one, _ in rows]),
        Column("Base", [short(one.before) for one, _ in rows]),
        Column("New", [short(one.after) for one, _ in rows]),
    ]
    more = len(every) - len(rows)
    return Table("", columns, f"{more:,} more are in the --json output." if more else "")
