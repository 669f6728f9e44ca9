"""A gate's verdict, for a terminal or a pull request."""

from __future__ import annotations

import math
from itertools import zip_longest
from typing import Any, get_args

from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import Change, changes, host_changes
from rigbench.analysis.checks import Check, Verdict, change, change_ci95
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.gate import Gate
from rigbench.analysis.load_gaps import needs_more_requests
from rigbench.analysis.pairing import Pairing
from rigbench.analysis.series import Series, started_together
from rigbench.report import numbers
from rigbench.report.comparisons import LOAD_WINDOW, only_parts
from rigbench.report.document import ABSENT, Bullets, Column, Document, Section, Table, columns_of
from rigbench.report.numbers import Scale, count, distinct, percent, sentence
from rigbench.report.verdict_warnings import gate_warnings
from rigbench.store.stored_run import StoredRun
from rigbench.text import SHORT_COMMIT, listed

_MOST_ROWS = 100  # A comment on a pull request holds 65,536 characters.
_LONGEST_VALUE = 80
_CONTEXT = 20  # Characters before the first that differs.
_REST_IN = "the --json output"
_OF_START_UP = ("startup_s", "startup_energy_j")
_VERDICTS = {"regressed": "REGRESSED", "unchanged": "no clear change"}
_UNPROVEN = "The trials are too few or too noisy to confirm it; use more repetitions."
_LONGER = "The windows have too few requests to rule it out; make `duration` longer."


def gate_document(gate: Gate) -> Document:
    # A metric that no case has is said once, and not again for each case.
    unknown = {check.metric for check in gate.checks if check.metric and not check.case}

    def said(verdicts: tuple[Verdict, ...], failing: bool) -> Bullets:
        chosen = [c for c in gate.checks if c.verdict in verdicts and gate.fails(c) == failing]
        chosen = [check for check in chosen if failing or check.metric not in unknown]
        chosen.sort(key=lambda check: verdicts.index(check.verdict))
        lines, advised = [], {""}
        # Cases that went wrong for one reason share a line.
        for same in grouped(chosen, lambda check: check.gap or id(check)).values():
            fix = "" if advice(same[0]) in advised else advice(same[0])
            advised.add(fix)
            lines.append(f"{_subject(gate, same)}: {explain(same[0])} {fix}".strip())
        return Bullets(lines)

    pairing = gate.pairing
    took_turns = all(started_together(p.base, p.new) for p in pairing.pairs if p.base and p.new)
    how = ", interleaved in one run" if pairing.interleaved and took_turns else ""
    warnings = gate_warnings(gate)
    sections = [
        Section("Why it failed", [said(("regressed", "broken", "inconclusive"), True)]),
        Section("Comparison", [_table(gate)]),
        Section("Warnings", [said(("inconclusive",), False), Bullets(warnings)]),
        Section("Not compared", [said(("skipped",), False)]),
        Section("What changed", [_changes_table(pairing)]),
    ]
    new, base = (_commit(side) for side in _sides(pairing)[::-1])
    subtitle = f"{pairing.new_name}{new} against {pairing.base_name}{base}{how}"
    return Document(_headline(gate, len(warnings)), subtitle, sections)


def _sides(pairing: Pairing) -> tuple[list[Series], list[Series]]:
    pairs = pairing.pairs
    return [pair.base for pair in pairs if pair.base], [pair.new for pair in pairs if pair.new]


def _commit(side: list[Series]) -> str:
    """Named if the whole side ran one."""
    commits = {one.source.get("commit") if one.source else None for one in side}
    commit = commits.pop() if len(commits) == 1 else None
    return f" ({commit[:SHORT_COMMIT]})" if commit else ""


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
        return _LONGER if needs_more_requests(check) else _UNPROVEN
    return check.gap.fix if check.gap else ""


def span_name(check: Check) -> str:
    if check.phase is None:
        return ""
    if check.metric in _OF_START_UP:
        return "server's start-up"
    if check.under_load:
        return LOAD_WINDOW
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
    cases = distinct((check.case for check in checks), 3)
    hosts = [check.host for check in checks if gate.pairing.has_several_hosts or not cases]
    subject = " on ".join(filter(None, [cases, distinct(hosts, 3)]))
    return ", ".join(filter(None, [subject, distinct(map(_spanned, checks), 3)])) or "The runs"


def _spanned(check: Check) -> str:
    name = _metric(check).removeprefix(f"{check.phase}/")
    if check.phase is None or check.under_load:
        return name
    return f"{name} of {'' if check.phase else 'the '}{span_name(check)}"


def _metric(check: Check) -> str:
    if not (found := check.contrast):
        return check.metric
    reduction = found.new.reductions.get(found.new_key)
    return check.metric + (f" ({reduction['reduce']})" if reduction else only_parts(found))


def _means(found: Contrast) -> list[str]:
    means = found.difference.base_mean, found.difference.new_mean
    scale = Scale.fitting(found.base.metric(found.key).unit, means)
    return [scale.with_unit(mean) for mean in means]


def _change(found: Contrast) -> str:
    share = change(found)
    return percent(share, "+") if math.isfinite(share) else "away from zero"


def _interval(found: Contrast) -> str:
    return " to ".join(percent(end, "+") for end in change_ci95(found) or ()) or ABSENT


def _limit(check: Check) -> str:
    if check.limit is None:
        return ABSENT
    return f"{'+' if check.better == 'lower' else '-'}{check.limit * 100:g}%"


def _table(gate: Gate) -> Table:
    measured = [(check, check.judged) for check in gate.checks if check.judged]
    measured.sort(key=lambda row: get_args(Verdict).index(row[0].verdict))
    rows = measured[:_MOST_ROWS]
    spans = {span_name(check) for check, _ in rows}
    phased = len(spans) > 1 or any(check.phase for check, _ in rows)

    def row(check: Check, found: Contrast) -> dict[str, str]:
        mark = "" if found is check.contrast else "**" if found.geometric else "*"
        return {
            "Case": check.case,
            "Host": check.host if gate.pairing.has_several_hosts else "",
            "Metric": _metric(check),
            "Span": span_name(check) if phased else "",
            "n": "/".join(map(str, dict.fromkeys(found.counts))) + mark,
            **dict(zip(("Base", "New"), _means(found))),
            "Change": _change(found),
            "95% interval": _interval(found),
            "p": numbers.p_value(found.p),
            "Limit": _limit(check),
            "Verdict": _VERDICTS.get(check.verdict, check.verdict),
        }

    columns = columns_of([row(*one) for one in rows], ("Case", "Host", "Metric", "Span", "Verdict"))
    note = "" if phased else f"The span is the {min(spans, default='whole process')}."
    if len(measured) > 1:
        note += f" p is corrected for {len(measured):,} tests."
    if any(found is not check.contrast and not found.geometric for check, found in rows):
        note += " * Outliers are left out of this row."
    if any(found.geometric for _, found in rows):
        note += " ** The means of this row are geometric."
    return Table("", columns, note, len(measured) - len(rows), rest_in=_REST_IN)


def changed(pairing: Pairing) -> list[tuple[str, Change]]:
    """What differs on each host; and, with no host named, in the experiment."""
    hosts = ((old, now) for old, now in pairing.hosts if not now.is_job)  # Its members are there.
    found = [(now.name, one) for old, now in hosts for one in host_changes(old, now)]
    if not pairing.interleaved:
        base, new = map(_experiment, pairing.runs)
        found += [("", one) for one in changes(base, new)]
    return found


def _experiment(run: StoredRun) -> dict[str, Any]:
    spec = dict(run.record["spec"])
    if isinstance(workloads := spec.pop("workloads", None), list):
        spec["workload"] = {w.get("name"): w for w in workloads if isinstance(w, dict)}
    used = {t.record["workload"]: image for t in run.trials if (image := t.record["image"])}
    images = {name: image.get("digest") for name, image in used.items()}
    runtimes = {name: image.get("runtime", "Docker") for name, image in used.items()}
    files = {name: digest[:12] for name, digest in run.record["files"].items()}
    ran = (trial.record for trial in run.trials if "source" in trial.record)
    commits = {
        f"{workload} at {rev}": sorted({t["source"].get("commit", "")[:SHORT_COMMIT] for t in same})
        for (workload, rev), same in grouped(
            ran, lambda t: (t["workload"], t["source"]["rev"])
        ).items()
    }
    found = {"spec": spec, "file": files, "image of": images, "commit of": commits}
    return {**run.record["versions"], **found, "container runtime of": runtimes}


def _changes_table(pairing: Pairing) -> Table:
    def short(text: str, other: str) -> str:
        """Two long commands often differ only at their ends."""
        same = next((at for at, (a, b) in enumerate(zip_longest(text, other)) if a != b), 0)
        if same > _CONTEXT and max(len(text), len(other)) > _LONGEST_VALUE:
            text = f"…{text[same - _CONTEXT :]}"
        return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"

    every = list(grouped(changed(pairing), lambda row: row[1]).items())
    rows = every[:_MOST_ROWS]
    columns = [
        Column("Host", [listed([host for host, _ in hosts], 3) for _, hosts in rows]),
        Column("What", [one.what for one, _ in rows]),
        Column("Base", [short(one.before, one.after) for one, _ in rows]),
        Column("New", [short(one.after, one.before) for one, _ in rows]),
    ]
    return Table("", columns, "", len(every) - len(rows), rest_in=_REST_IN)
