"""The regression gate: whether the new side is significantly worse, by more than a limit."""

from __future__ import annotations

import difflib
import math
from dataclasses import dataclass, field
from typing import Literal

from rigbench.analysis.contrast import Contrast, contrast, correct, unlike_units
from rigbench.analysis.limits import Limit
from rigbench.analysis.pairing import Pair, Pairing
from rigbench.analysis.quantities import WALL, Better, parts_text
from rigbench.analysis.series import Series, sums_parts
from rigbench.analysis.statistics import Interval
from rigbench.errors import InputError
from rigbench.results.values import Key

LEAST_TRIALS = 3
_WENT_WRONG = ("failed", "timeout")

Verdict = Literal[
    "regressed",  # Significantly worse, by more than the limit.
    "broken",  # The evidence is missing, which must not pass for good news.
    "inconclusive",  # Worse by more than the limit, but not significantly.
    "worse",  # Significantly, within the limit.
    "improved",
    "unchanged",
    "skipped",
]
FAILING: tuple[Verdict, ...] = ("regressed", "broken")


@dataclass
class Check:
    case: str
    host: str
    metric: str  # Empty if the check is about the case or the host as a whole.
    verdict: Verdict
    reason: str = ""
    limit: float | None = None
    better: Better | None = None
    contrast: Contrast | None = None

    @property
    def change(self) -> float | None:
        """As a share of the base's size; infinite if the base was zero."""
        if not self.contrast:
            return None
        base, new = self.contrast.difference.base_mean, self.contrast.difference.new_mean
        if not base:
            return math.copysign(math.inf, new) if new else 0.0
        return (new - base) / abs(base)

    @property
    def change_ci95(self) -> Interval | None:
        if not self.contrast or not (ends := self.contrast.difference.ci95):
            return None
        rising = self.contrast.difference.base_mean > 0
        return (ends[0] - 1, ends[1] - 1) if rising else (1 - ends[1], 1 - ends[0])


@dataclass
class Gate:
    pairing: Pairing
    checks: list[Check] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not any(check.verdict in FAILING for check in self.checks)


def judge(pairing: Pairing, limits: list[Limit]) -> Gate:
    checks = [
        Check("", site.host, "", "broken", "the new run has no host of this name or hardware")
        for site in pairing.lost_hosts
    ]
    comparable = []
    for pair in pairing.pairs:
        if whole := _judge_case(pair):
            checks.append(Check(pair.case, pair.host, "", *whole))
        elif pair.base and pair.new:
            comparable.append((pair, pair.base, pair.new))

    for limit in limits:
        found = [_measure(*sides, limit, pairing.interleaved) for sides in comparable]
        checks += filter(None, found)
        if limit.named and found and not any(c and c.verdict != "skipped" for c in found):
            checks.append(_unknown(limit, [new for *_, new in comparable]))

    correct([check.contrast for check in checks if check.contrast])
    for check in checks:
        if check.contrast:
            check.verdict = _verdict(check, check.contrast)
    broken = {check.host for check in checks if check.verdict == "broken"}
    checks += _unfinished_hosts(pairing, broken)
    if all(check.verdict == "skipped" for check in checks):
        checks.append(Check("", "", "", "broken", "the two sides have nothing to compare"))
    return Gate(pairing, checks)


def _judge_case(pair: Pair) -> tuple[Verdict, str] | None:
    """What keeps a case from being compared at all."""
    base, new = pair.base, pair.new
    if new and (failed := [t for t in new.with_status(*_WENT_WRONG) if not t.profiled]):
        why = failed[-1].record["error"] or failed[-1].record["status"]
        return "broken", f"{len(failed)} of its new trials failed: {why}"
    if base is None:
        return "skipped", "it is new, so there is nothing to compare it with"
    if not base.counted and (skips := base.with_status("skipped")):
        return "skipped", f"the base skipped it: {skips[0].record['error']}"
    if new is None or not new.counted:
        skips = new.with_status("skipped") if new else []
        why = f"it was skipped: {skips[0].record['error']}" if skips else "no new trial ended well"
        return "broken", f"it vanished: {why if new else 'the new side has no such case'}"
    if not base.counted:
        return "broken", "no trial of the base ended well"
    return None


def _measure(
    pair: Pair, base: Series, new: Series, limit: Limit, interleaved: bool
) -> Check | None:
    """A check with a contrast has its verdict still to come."""

    def without(verdict: Verdict, reason: str) -> Check:
        return Check(pair.case, pair.host, limit.metric, verdict, reason, limit.share)

    key = limit.key_in(base) or limit.key_in(new)
    if key is None:
        phase, _, name = limit.metric.rpartition("/")
        absent = Key(name.removeprefix("reported."), phase, name.startswith("reported."))
        if (not phase or phase in new.phases) and (reason := _why_null(new, absent)):
            return without("broken", f"it is null: {reason}") if limit.named else None
        return without("skipped", "this case has no such metric") if limit.named else None

    better = _direction(limit, key, base, new)
    if unlike_units(base, new, key):
        units = f"{base.quantity(key).unit} to {new.quantity(key).unit}"
        return without("broken", f"its unit went from {units}")
    found = contrast(base, new, key, interleaved=interleaved)
    unlike = sums_parts(key) and base.energy_parts != new.energy_parts
    if unlike and (limit.named or not found):
        covers = f"{parts_text(base.energy_parts)}, the new {parts_text(new.energy_parts)}"
        return without("broken" if limit.named else "skipped", f"the base's energy covers {covers}")
    if (
        not limit.named
        and key != WALL
        and len(base.values(key)) < min(LEAST_TRIALS, len(base.counted))
    ):
        return None  # Energy counts only where it is measured.
    if not found:
        side, name = (base, "base") if new.values(key) else (new, "new")
        reason = _why_null(side, key) or "it was not reported, or is too large to compute with"
        return without("broken", f"it is null in the {name} trials: {reason}")
    if limit.named and (nulls := len(new.counted) - found.counts[1]):
        # The trials that are left, such as those whose loss did not diverge, are the good ones.
        reason = _why_null(new, key) or "it was not reported"
        return without("broken", f"it is null in {nulls} of the new trials: {reason}")
    if min(found.counts) < LEAST_TRIALS and limit.share is not None:
        counts = f"{found.counts[0]} base and {found.counts[1]} new"
        return without("broken", f"too few trials: {counts}, and each side needs {LEAST_TRIALS}")
    return Check(pair.case, pair.host, limit.metric, "unchanged", "", limit.share, better, found)


def _why_null(series: Series, key: Key) -> str | None:
    for trial in series.counted:
        phases = [phase for phase in trial.record["phases"] if phase["name"] == key.phase]
        for missing in [*(phase["missing"] for phase in phases), trial.record["missing"]]:
            total = missing.get("energy_j") if sums_parts(key) else None
            if reason := missing.get(key.name) or total:
                return reason
    return None


def _direction(limit: Limit, key: Key, base: Series, new: Series) -> Better:
    known = new.quantity(key).better or base.quantity(key).better
    if known and limit.better and known != limit.better:
        raise InputError(f"--metric {limit.metric}: {known} is better here, so drop the sign")
    if better := known or limit.better:
        return better
    raise InputError(
        f"--metric {limit.metric}: which way is worse? Write {limit.metric}=+5 to fail on a rise "
        f"of 5%, or {limit.metric}=-5 on a fall; or give it `better:` in the spec's `metrics:`"
    )


def _verdict(check: Check, found: Contrast) -> Verdict:
    # Rounded, so that a change of exactly the limit is not above it by a float's last bit.
    worse_by = round((check.change or 0.0) * (1 if check.better == "lower" else -1), 12)
    if check.limit is not None and worse_by > round(check.limit, 12):
        return "regressed" if found.significant else "inconclusive"
    if found.p is None:
        return "inconclusive"
    if found.significant:
        return "worse" if worse_by > 0 else "improved"
    return "unchanged"


def _unknown(limit: Limit, series: list[Series]) -> Check:
    names = {str(key._replace(reported=False)) for one in series for key in one.by_repetition}
    near = difflib.get_close_matches(limit.metric, sorted(names), n=1)
    hint = f"; did you mean {near[0]}?" if near else ""
    return Check("", "", limit.metric, "broken", f"no case has this metric{hint}", limit.share)


def _unfinished_hosts(pairing: Pairing, explained: set[str]) -> list[Check]:
    """A run that broke off may have stopped just short of its worst trials."""
    run = pairing.runs[-1]
    final = (trial.record for trial in run.trials if not trial.superseded)
    with_failures = {trial["host"] for trial in final if trial["status"] in _WENT_WRONG}
    # A failed trial explains a host's failure only if the other cases ran to their end.
    planned = run.record["spec"].get("repetitions")
    planned = planned.get("min") if isinstance(planned, dict) else planned
    with_failures -= {
        pair.new.site.host
        for pair in pairing.pairs
        if pair.new and isinstance(planned, int) and 0 < len(pair.new.counted) < planned
    }
    return [
        Check("", host, "", "broken", f"its run did not finish: {outcome['message'] or status}")
        for host, outcome in run.record["hosts"].items()
        if (status := outcome["status"]) != "ok"
        and host not in explained
        and not (status == "failed" and host in with_failures)
    ]
