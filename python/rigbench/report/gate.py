"""A gate's verdict, for a terminal or a pull request."""

from __future__ import annotations

import math
from typing import Any, get_args

from rigbench.analysis.changes import Change, changes, hardware_of, host_changes
from rigbench.analysis.comparisons import same_work
from rigbench.analysis.gate import Check, Gate, Verdict
from rigbench.analysis.pairing import Pairing
from rigbench.analysis.quantities import WALL, parts_text
from rigbench.analysis.series import grouped
from rigbench.report import numbers
from rigbench.report.document import ABSENT, Column, Document, Items, Section, Table
from rigbench.report.numbers import Scale, count, listed, percent, sentence
from rigbench.report.problems import irregularity_text
from rigbench.results.reader import StoredRun

_MOST_ROWS = 100  # A comment on a pull request holds 65,536 characters.
_LONGEST_VALUE = 80


def gate_document(gate: Gate) -> Document:
    def said(*verdicts: Verdict) -> list[str]:
        chosen = [check for check in gate.checks if check.verdict in verdicts]
        return [f"{_subject(gate, same)}: {explain(same[0])}" for same in _alike(chosen)]

    pairing = gate.pairing
    how = ", interleaved in one run" if pairing.interleaved else ""
    return Document(
        _headline(gate),
        f"{pairing.new_name} against {pairing.base_name}{how}",
        [
            Section("Why it failed", [Items(said("regressed") + said("broken"))]),
            Section("Comparison", [_table(gate)]),
            Section("Warnings", [Items(said("inconclusive") + gate_warnings(gate))]),
            Section("Not compared", [Items(said("skipped"))]),
            Section("What changed", [_changes_table(pairing)]),
        ],
    )


def explain(check: Check) -> str:
    if not check.contrast:
        return sentence(check.reason)
    found = check.contrast
    evidence = [f"95% interval {_interval(check)}"] if check.change_ci95 else []
    if found.p is not None:
        evidence.append(numbers.p_clause(found.p))
    if check.limit is not None:
        evidence.append(f"limit {_limit(check)}")
    base, new = _means(check)
    text = f"{_change(check)}, from {base} to {new}"
    text += f" ({'; '.join(evidence)})." if evidence else "."
    if check.verdict == "inconclusive":
        text += " The trials are too few or too noisy to confirm it; use more repetitions."
    return text


def _headline(gate: Gate) -> str:
    def those(verdict: Verdict, noun: str) -> list[str]:
        n = sum(check.verdict == verdict for check in gate.checks)
        return [count(n, noun)] if n else []

    if not gate.passed:
        reasons = those("regressed", "regression") + those("broken", "broken check")
        return f"Failed, with {listed(reasons)}"
    if all(check.limit is None for check in gate.checks):
        return "Compared, with no limit to fail on"
    return ", with ".join(["Passed", *those("inconclusive", "inconclusive check")])


def _alike(checks: list[Check]) -> list[list[Check]]:
    """Cases that went wrong for one reason are told in one line."""
    return list(grouped(checks, lambda c: (c.metric, c.reason or id(c))).values())


def _subject(gate: Gate, checks: list[Check]) -> str:
    cases, hosts = (
        listed(list(dict.fromkeys(filter(None, names))), 3)
        for names in zip(*((check.case, check.host) for check in checks))
    )
    if cases and not _several_hosts(gate):
        hosts = ""
    subject = " on ".join(filter(None, [cases, hosts]))
    return ", ".join(filter(None, [subject, _metric(checks[0])])) or "The runs"


def _several_hosts(gate: Gate) -> bool:
    return any(pair.host != gate.pairing.pairs[0].host for pair in gate.pairing.pairs)


def _metric(check: Check) -> str:
    shared = check.contrast.shared_parts if check.contrast else ()
    return f"{check.metric} ({parts_text(shared)} only)" if shared else check.metric


def _means(check: Check) -> list[str]:
    found = check.contrast
    assert found
    means = found.difference.base_mean, found.difference.new_mean
    scale = Scale.fitting(found.base.quantity(found.key).unit, means)
    return [f"{scale.plain(mean)} {scale.unit}".strip() for mean in means]


def _change(check: Check) -> str:
    change = check.change or 0.0
    return percent(change, "+") if math.isfinite(change) else "away from zero"


def _interval(check: Check) -> str:
    return " to ".join(percent(end, "+") for end in check.change_ci95 or ()) or ABSENT


def _limit(check: Check) -> str:
    if check.limit is None:
        return ABSENT
    return f"{'+' if check.better == 'lower' else '-'}{check.limit * 100:g}%"


def _table(gate: Gate) -> Table:
    measured = [(check, check.contrast) for check in gate.checks if check.contrast]
    measured.sort(key=lambda row: get_args(Verdict).index(row[0].verdict))
    rows = measured[:_MOST_ROWS]
    checks = [check for check, _ in rows]
    several = _several_hosts(gate)
    words = {"regressed": "REGRESSED", "unchanged": "no clear change"}
    columns = [
        Column("Case", [check.case for check in checks]),
        Column("Host", [check.host if several else "" for check in checks]),
        Column("Metric", [_metric(check) for check in checks]),
        Column("n", ["/".join(map(str, dict.fromkeys(f.counts))) for _, f in rows], True),
        Column("Base", [_means(check)[0] for check in checks], True),
        Column("New", [_means(check)[1] for check in checks], True),
        Column("Change", [_change(check) for check in checks], True),
        Column("95% interval", [_interval(check) for check in checks], True),
        Column("p", [numbers.p_value(found.p) for _, found in rows], True),
        Column("Limit", [_limit(check) for check in checks], True),
        Column("Verdict", [words.get(check.verdict, check.verdict) for check in checks]),
    ]
    note = f"p is corrected for {len(measured):,} tests." if len(measured) > 1 else ""
    if more := len(measured) - len(rows):
        note += f" {more:,} more rows are in the --json output."
    return Table("", columns, note)


def gate_warnings(gate: Gate) -> list[str]:
    pairing = gate.pairing
    found = [f"{run.folder.name}: {line}" for run in pairing.runs for line in run.damaged]
    if not pairing.interleaved and pairing.runs[0].folder == pairing.runs[1].folder:
        found.append("Both sides are the same run, so no change can show.")
    found += [
        f"{site.host} is not in the base, and was not compared." for site in pairing.added_hosts
    ]
    found += [
        f"{now.host} has other hardware than in the base, which may explain any change."
        for old, now in pairing.hosts
        if old.facts and now.facts and hardware_of(old) != hardware_of(now)
    ]
    several = _several_hosts(gate)
    for pair in pairing.pairs:
        if not (pair.base and pair.new):
            continue
        name = f"{pair.case} on {pair.host}" if several else pair.case
        if failed := pair.base.with_status("failed", "timeout"):
            found.append(f"{name}, base: left out {count(len(failed), 'failed trial')}.")
        if not same_work(pair.base, pair.new):
            found.append(f"{name}: the two sides reported different amounts of work.")
        devices = pair.base.said("device"), pair.new.said("device")
        if all(devices) and devices[0] != devices[1]:
            found.append(f"{name}: the device went from {devices[0]} to {devices[1]}.")
        for side, series in (("base", pair.base), ("new", pair.new)):
            if WALL in series.irregularities:
                found.append(f"{name}, {side}: {irregularity_text(series, WALL)}")
            if flags := [flag for trial in series.counted for flag in trial.record["flags"]]:
                found.append(f"{name}, {side}: trials were flagged {listed(sorted(set(flags)))}.")
    return found


def changed(pairing: Pairing) -> list[tuple[str, Change]]:
    """What differs on each host; and, with no host named, in the experiment."""
    found = [(now.host, one) for old, now in pairing.hosts for one in host_changes(old, now)]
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
        Column("What", [change.what for change, _ in rows]),
        Column("Base", [short(change.before) for change, _ in rows]),
        Column("New", [short(change.after) for change, _ in rows]),
    ]
    more = len(every) - len(rows)
    return Table("", columns, f"{more:,} more are in the --json output." if more else "")
