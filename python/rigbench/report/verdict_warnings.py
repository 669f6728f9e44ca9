"""What a gate's reader should know, although it does not fail the gate."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from rigbench.analysis import evidence
from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import changes_on_resuming, hardware_of, hardware_used
from rigbench.analysis.checks import Check
from rigbench.analysis.contrast import contrast
from rigbench.analysis.default_metrics import amounts, matched_phases
from rigbench.analysis.evidence import is_of_node
from rigbench.analysis.gate import Gate
from rigbench.analysis.load_gaps import has_few_requests, load_changes
from rigbench.analysis.loads import FAILED, is_offered_rate, is_percentile, is_total
from rigbench.analysis.pairing import Pair, Pairing
from rigbench.analysis.quantities import parts_text, split_statistic
from rigbench.analysis.series import Series, hosts_of, same_versions, started_together
from rigbench.analysis.statistics import mean, significant
from rigbench.model.serving import BY_REQUEST, BY_TOKEN
from rigbench.model.work import outer_phases
from rigbench.report import gpu_health
from rigbench.report.causes import flag_text
from rigbench.report.comparisons import load_doubts
from rigbench.report.nodes import node_names
from rigbench.report.numbers import count, distinct, number, sentence
from rigbench.report.problems import irregularity_text
from rigbench.store.values import Key
from rigbench.text import listed


def gate_warnings(gate: Gate) -> list[str]:
    """What several cases have in common is said once."""
    pairing = gate.pairing
    said = [(_name(pairing, pair), text) for pair in pairing.pairs for text in _of_case(pair)]
    for name, checks in grouped(gate.checks, lambda check: _name(pairing, check)).items():
        said += [(name, text) for check in checks for text in _of_check(check)]
        for find in (_unjudged_phases, _unjudged_nulls, _irregular):
            said += [(name, text) for text in find(checks)]
    of_cases = [
        f"{distinct((name for name, _ in same), 3)}: {sentence(text)}"
        for text, same in grouped(said, lambda row: row[1]).items()
    ]
    health = gpu_health.problems([pair.new for pair in pairing.pairs if pair.new], "new")
    health += gpu_health.problems([pair.base for pair in pairing.pairs if pair.base], "base")
    return [*health, *_of_runs(pairing), *of_cases, *_flags(pairing)]


def _name(pairing: Pairing, of: Pair | Check) -> str:
    return f"{of.case} on {of.host}" if pairing.has_several_hosts else of.case


def _of_runs(pairing: Pairing) -> Iterator[str]:
    base, new = pairing.runs[0], pairing.runs[-1]
    failing = evidence.new_damage(pairing) if pairing.interleaved else {}
    yield from (f"{base.folder.name}: {t}" for at, t in base.damage.items() if at not in failing)
    if not pairing.interleaved:
        yield from (f"{new.folder.name}: {t}" for at, t in new.damage.items() if is_of_node(at))
        for name, outcome in base.record["hosts"].items():
            if outcome["status"] != "ok":
                why = outcome["message"] or outcome["status"]
                yield sentence(f"The base's run did not end well on {name}: {why}")
    hosts = new.record["hosts"].values()
    if not new.record["finished"] and all(outcome["status"] == "ok" for outcome in hosts):
        yield "The new run was never closed, but each of its hosts ran to the end."
    if added := distinct(pair.host for pair in pairing.added):
        yield f"The base lacks {added}, so the trials there were not compared."
    for old, now in pairing.hosts:
        if old.facts and now.facts and hardware_of(old) != hardware_of(now):
            yield f"{now.name} has other hardware than in the base, which may explain any change."
    sides = [side for pair in pairing.pairs for side in (pair.base, pair.new) if side]
    used = {(side.host.run, name) for side in sides for name in side.host.members}
    for host in (one for one in hosts_of(pairing.runs) if (one.run, one.name) in used):
        if changed := [one.what for one in changes_on_resuming(host)]:
            yield f"{host.name} changed while {host.run.folder.name} was paused: {listed(changed)}."
    if pairing.interleaved:
        judged = {trial for side in sides for trial in side.trials}
        others = (trial for trial in new.trials if trial not in judged and not trial.superseded)
        if n := sum(trial.record["status"] in evidence.WENT_WRONG for trial in others):
            yield f"{count(n, 'trial')} failed in cases that are on neither side."


def _of_case(pair: Pair) -> Iterator[str]:
    base, new = pair.base, pair.new
    if not (base and new and base.counted and new.counted):
        return
    left_out = Counter(trial.record["status"] for trial in base.trials if not trial.superseded)
    left_out -= Counter(trial.record["status"] for trial in base.trials if trial.profiled)
    failed = left_out["failed"] + left_out["timeout"]
    absent = evidence.absent_trials(base, new) + left_out["cancelled"] + left_out["skipped"]
    if failed:
        yield f"left out {count(failed, 'failed trial')} of the base"
    if absent:
        yield f"the base lacks {count(absent, 'planned trial')}"
    if again := evidence.retried(base):
        yield f"{count(len(again), 'trial')} of the base passed only when run again"
    if any(t.profiled and not t.superseded for t in new.with_status(*evidence.WENT_WRONG)):
        yield "the new side's profiled run failed; it enters no statistic"
    if stopped := sum(t.superseded and t.record["status"] == "cancelled" for t in new.trials):
        yield f"the new side was interrupted, and ran {count(stopped, 'trial')} again"
    for side, series in (("base", base), ("new side", new)):
        if series.earlier and (base.host.run is not new.host.run or same_versions((base, new))):
            yield f"the {side} is from before its run was amended, and ran {listed(series.earlier)}"
    if base.host.run is new.host.run and not started_together(base, new):
        yield (
            "an amendment started one side without the other, so their trials did not take turns "
            "and the host's drift is not cancelled"
        )
    yield from _of_load(base, new) if base.load and new.load else _of_work(base, new)
    if len({*base.compute_nodes, *new.compute_nodes}) > 1:
        where = f"the base ran on {node_names([base])}, and the new side on {node_names([new])}"
        if (hardware := hardware_used(base)) and hardware == hardware_used(new):
            yield f"the compute nodes vary, and even like ones differ by some percent: {where}"
        else:
            yield f"the compute nodes' hardware varies, which may explain any change: {where}"
    devices = base.said("device"), new.said("device")
    if all(devices) and devices[0] != devices[1]:
        yield f"the device went from {devices[0]} to {devices[1]}"


def _unjudged_phases(checks: list[Check]) -> Iterator[str]:
    """Of one case: work that is over the limit, where only the whole process is held to it."""
    said = {check.phase for check in checks}
    for check in checks:
        whole = check.contrast
        if not whole or whole.key.reported or check.phase or check.verdict == "regressed":
            continue
        for phase in [whole.new.span] if whole.new.span else outer_phases(whole.new.phases):
            key = Key(whole.key.name, phase)
            found = None if phase in said else contrast(whole.base, whole.new, key)
            if found and check.is_over_limit(found) and significant(found.difference.p):
                said.add(phase)
                yield (
                    f"the {phase} phase got worse by more than the limit, but only the whole "
                    f"process is judged; to judge the phase, use --metric {key}"
                )


def _unjudged_nulls(checks: list[Check]) -> Iterator[str]:
    """Of one case: what the base has and the new side lacks, such as a loss that diverged."""
    found = next((check.contrast for check in checks if check.contrast), None)
    if not found or any(check.verdict == "broken" for check in checks):
        return
    base, new = found.base, found.new
    if new.load and base.judged != new.judged:  # Another warning names the cause.
        return
    lost = [
        key
        for key in base.by_repetition
        if len(base.values(key)) == len(base.counted)
        and len(new.values(key)) < len(new.counted)
        and (not key.phase or key.phase in new.phases)
        and not split_statistic(key.name)[1]
        and not (new.load and is_percentile(key))
    ]
    if base.case["workload"] == new.case["workload"]:
        for reason, keys in grouped(lost, lambda key: evidence.null_reason(new, key)).items():
            yield f"the new side lacks {listed(list(map(str, keys)), 3)} (not judged): {reason}"


def _irregular(checks: list[Check]) -> Iterator[str]:
    """Of one case. Outliers that were left out are told with their check."""
    found = next((check.contrast for check in checks if check.contrast), None)
    if found and all(check.judged is check.contrast for check in checks):
        for side, series in (("base", found.base), ("new", found.new)):
            key = next(iter(series.irregularities), None)
            if key and series.irregularities[key][0].kind == "noisy":
                yield "the trials vary enough to hide a small change; use more repetitions"
            elif key:
                yield f"in the {side} trials, {irregularity_text(series, key)}"


def _flags(pairing: Pairing) -> Iterator[str]:
    hits = [
        (flag, side, _name(pairing, pair), trial.record["flag_details"].get(flag))
        for pair in pairing.pairs
        for side, series in (("new", pair.new), ("base", pair.base))
        for trial in (series.counted if series else ())
        for flag in trial.record["flags"]
        if flag not in gpu_health.FLAGS
    ]
    for flag, same in grouped(hits, lambda hit: hit[0]).items():
        _, sides, names, details = zip(*same)
        counts = [count(n, f"{side} trial") for side, n in Counter(sides).items()]
        where = f"{listed(counts)} of {distinct(names, 3)}"
        yield flag_text(flag, [detail or "a trial was flagged" for detail in details], where)


def _of_load(base: Series, new: Series) -> Iterator[str]:
    if base.host.run is new.host.run and (changed := load_changes(base, new)):
        yield f"the load differs ({changed}), so a change need not be the server's"
    if has_few_requests(base) or has_few_requests(new):
        yield "the windows have so few requests that a change may not show; make `duration` longer"
    yield from load_doubts({base: "the base", new: "the new side"})


def _of_work(base: Series, new: Series) -> Iterator[str]:
    for one in amounts(base, new):
        if one.differs:
            before, after = (number(mean(side), 3) for side in (one.base, one.new))
            yield f"the two sides did different amounts of work: {before} and {after} {one.item}"
    if isinstance(phases := matched_phases(base, new), tuple):
        if phases[0] != phases[1]:
            yield f"the work phase is {phases[0]} in the base, and {phases[1]} on the new side"
        elif new.work_phase not in (None, phases[1]):
            yield f"{phases[1]} is judged, although the new side's work phase is {new.work_phase}"
        old, now = (
            {sum(phase["name"] == name for phase in t.record["phases"]) for t in side.counted}
            for side, name in zip((base, new), phases)
        )
        if len(old) == len(now) == 1 and old != now:
            yield f"the work phase ran {count(min(now), 'time')} a trial, against {min(old)}"


def _of_check(check: Check) -> Iterator[str]:
    if not (found := check.contrast):
        return
    if check.under_load and is_total(found.key) and found.key != FAILED:
        yield f"{check.metric} is a total over a fixed time, in which a quicker server does more"
    is_throughput = check.metric in (BY_TOKEN.throughput, BY_REQUEST.throughput)
    if is_throughput and is_offered_rate((found.base, found.new)):
        yield f"both sides kept up with the rate, so {check.metric} cannot show a slower server"
    if nulls := len(found.base.counted) - found.counts[0]:
        reason = evidence.null_reason(found.base, found.key)
        yield f"{check.metric} is null in {nulls} of the base's trials: {reason}"
    if found.shared_parts and set(found.base.energy_parts) < set(found.new.energy_parts):
        yield f"the base's energy covers only {parts_text(found.shared_parts)}, so that is compared"
    errors = found.base.shared_error(found.key), found.new.shared_error(found.new_key)
    if any(error and math.isinf(error.standard_error) for error in errors):
        yield (
            "the error of the idle reading is not known, so net energy is less certain than shown; "
            "measure again, or judge energy_j"
        )
