"""The regression gate: whether the new side is significantly worse, by more than a limit."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rigbench.analysis import evidence, load_gaps
from rigbench.analysis.checks import Check, Gap, decide
from rigbench.analysis.contrast import Contrast, contrast, shared_parts
from rigbench.analysis.default_metrics import default_keys, work_gaps, work_rate_keys
from rigbench.analysis.limits import Limit
from rigbench.analysis.pairing import Pair, Pairing
from rigbench.analysis.quantities import (
    ENERGY,
    WALL,
    energy_key,
    is_energy,
    is_of_machine,
    sums_parts,
)
from rigbench.analysis.series import Series, started_together
from rigbench.errors import InputError
from rigbench.model.metrics import Better
from rigbench.store.values import Key

LEAST_TRIALS = 3


@dataclass
class Gate:
    pairing: Pairing
    checks: list[Check] = field(default_factory=list)
    fail_inconclusive: bool = False

    def fails(self, check: Check) -> bool:
        if check.verdict == "inconclusive":
            is_over = not check.judged or check.is_over_limit(check.judged)
            return is_over and (self.fail_inconclusive or load_gaps.needs_more_requests(check))
        return check.verdict in ("regressed", "broken")

    @property
    def passed(self) -> bool:
        return not any(map(self.fails, self.checks))


def judge(pairing: Pairing, limits: list[Limit], fail_inconclusive: bool = False) -> Gate:
    checks = [Check("", host, "", "broken", gap) for host, gap in evidence.run_gaps(pairing)]
    unfinished = {check.host for check in checks}
    comparable = []
    for at, pair in enumerate([*pairing.pairs, *pairing.added]):
        hosts = pair.new.host.members if pair.new else []
        gaps = list(evidence.trial_gaps(pair, unfinished.isdisjoint(hosts)))
        if gap := evidence.case_gap(pair):
            # An added host is named once, among the warnings.
            gaps += [gap] if at < len(pairing.pairs) or gap.verdict == "broken" else []
        elif pair.base and pair.new:
            comparable.append((pair, pair.base, pair.new))
            gaps += filter(None, [load_gaps.failed_requests_gap(pair.base, pair.new)])
            if not any(limit.named for limit in limits):
                gaps += work_gaps(pair.base, pair.new)
        checks += [Check(pair.case, pair.host, "", gap.verdict, gap) for gap in gaps]

    asked = {limit.metric for limit in limits}
    for limit in limits:
        found = [c for sides in comparable for c in _checks(*sides, limit, pairing.interleaved)]
        # A phase's rate that is also named has its own limit.
        found = [c for c in found if c.metric == limit.metric or c.metric not in asked]
        checks += found
        if limit.named and found and all(check.verdict == "skipped" for check in found):
            checks.append(_unknown(limit, [new for *_, new in comparable]))

    # Programs that take the checks by position find those of the whole process first.
    checks.sort(key=lambda check: bool(check.phase) and check.metric not in asked)
    decide(checks)
    if all(check.verdict == "skipped" for check in checks):
        gap = Gap("the two sides have nothing to compare", "Give runs of the same experiment.")
        checks.append(Check("", "", "", "broken", gap))
    return Gate(pairing, checks, fail_inconclusive)


def _checks(
    pair: Pair, base: Series, new: Series, limit: Limit, interleaved: bool
) -> Iterator[Check]:
    """A check with a contrast gets its verdict later, from `decide`."""

    def check(metric: str, phase: str | None, found: Gap | Contrast) -> Check:
        made = Check(pair.case, pair.host, metric, "unchanged", phase=phase, limit=limit.share)
        made.under_load = bool(new.load)
        if isinstance(found, Gap):
            return replace(made, verdict=found.verdict, gap=found)
        return replace(made, contrast=found, better=_direction(limit, found))

    if new.load and limit.named and limit.metric == WALL.name:
        reason = "under load it is fixed, so throughput and latency are judged in its place"
        yield check(limit.metric, "", Gap(reason, verdict="skipped"))
        limit = replace(limit, named=False, better=None)
    if limit.named:
        if key := limit.key_in(base, new):
            yield check(limit.metric, key.phase, _measure(base, new, key, key, limit, interleaved))
            if work := work_rate_keys(base, new, key):
                yield check(
                    str(work[1]), work[1].phase, _measure(base, new, *work, limit, interleaved)
                )
        else:
            yield check(limit.metric, None, Gap("there is no such metric here", verdict="skipped"))
        return
    for key, new_key in default_keys(base, new, limit.metric):
        if limit.metric != ENERGY.name or base.values(key) or new.values(new_key):
            found = _measure(base, new, key, new_key, limit, interleaved)
            yield check(str(new_key), new_key.phase, found)
    if limit.metric == ENERGY.name and shared_parts(base, new):
        for part in (part for part in base.energy_parts if part not in new.energy_parts):
            lost = energy_key(part)
            reason = (
                f"the base has it, and the new trials do not: {evidence.null_reason(new, lost)}"
            )
            if new.values(lost):
                reason = f"the base's energy covers {base.covers()}, the new {new.covers()}"
            yield check(lost.name, "", Gap(reason, evidence.TIME_ONLY))


def _measure(
    base: Series, new: Series, key: Key, new_key: Key, limit: Limit, interleaved: bool
) -> Gap | Contrast:
    by_default = not limit.named and is_energy(key)
    fix = evidence.TIME_ONLY if by_default else evidence.AGAIN
    if by_default and len(base.values(key)) < min(LEAST_TRIALS, len(base.counted)):
        return Gap(f"the base lacks it: {evidence.null_reason(base, key)}", verdict="skipped")
    if gap := load_gaps.metric_gap(base, new, key, limit.named):
        return gap
    for name, side, own in (("new", new, new_key), ("base", base, key)):
        if not side.values(own):
            fix = load_gaps.null_fix(side, own) or fix
            return Gap(f"it is null in the {name} trials: {evidence.null_reason(side, own)}", fix)
    # The trials that are left, such as those whose loss did not diverge, are the good ones.
    if nulls := len(new.counted) - len(new.values(new_key)):
        reason, fix = evidence.null_reason(new, new_key), load_gaps.null_fix(new, new_key) or fix
        return Gap(f"it is null in {nulls} of the new trials: {reason}", fix)
    if gap := evidence.meaning_gap(base, new, key, new_key):
        return gap
    took_turns = interleaved and started_together(base, new)
    found = contrast(base, new, key, new_key, interleaved=took_turns)
    if not found or (limit.named and found.shared_parts):
        shared = shared_parts(base, new) if sums_parts(key) and not is_of_machine(key) else ()
        fix = "Measure both with the same meters, or take a new base."
        if shared:
            fix = f"Judge a part, as in --metric {energy_key(shared[0])}."
        gap = Gap(f"the base's energy covers {base.covers(key)}, the new {new.covers(key)}", fix)
        return replace(gap, verdict="skipped") if by_default and shared else gap
    if min(found.counts) < LEAST_TRIALS and limit.share is not None:
        counts = f"{found.counts[0]} base and {found.counts[1]} new"
        reason = f"too few trials: {counts}, and each side needs {LEAST_TRIALS}"
        return Gap(reason, "Measure with more repetitions.")
    # An idle reading of unknown error would leave no test; a warning says that it is left out.
    first, second = (e if e and math.isfinite(e.standard_error) else None for e in found.errors)
    if (first, second) != found.errors:
        found = replace(found, errors=(first, second)).without(set(), set())
    return found


def _direction(limit: Limit, found: Contrast) -> Better:
    known = found.new.metric(found.new_key).better or found.base.metric(found.key).better
    if known and limit.better and known != limit.better:
        raise InputError(f"--metric {limit.metric}: {known} is better here, so drop the sign")
    if better := known or limit.better:
        return better
    raise InputError(
        f"--metric {limit.metric}: which way is worse? Write {limit.metric}=+5 to fail on a rise "
        f"of 5%, or {limit.metric}=-5 on a fall; or give it `better:` in the spec's `metrics:`"
    )


def _unknown(limit: Limit, series: list[Series]) -> Check:
    names = {str(key._replace(reported=False)) for one in series for key in one.by_repetition}
    near = difflib.get_close_matches(limit.metric, sorted(names), n=1)
    hint = f"; did you mean {near[0]}?" if near else ""
    gap = Gap(f"no case has this metric{hint}", "" if near else "Name a column of trials.csv.")
    return Check("", "", limit.metric, "broken", gap, limit=limit.share)
