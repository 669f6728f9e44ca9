"""What a comparison means for a machine: too slow, sound, or too uncertain to say."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from rigbench.analysis.acceptance.comparing import Comparison, figure_text
from rigbench.analysis.acceptance.health import DISTURBANCES, gpus_text
from rigbench.analysis.acceptance.machines import Level
from rigbench.analysis.acceptance.noise import middle
from rigbench.analysis.cases import grouped
from rigbench.text import listed, plural

_ROUNDING = 1e-9  # A figure that is exactly at the limit is within it.
_BY_DESIGN = "if its slot is slower by design, judge it against a baseline"
_UNCERTAIN = "uncertain"
_MORE = "measure again with more repetitions"


class _Outcome(NamedTuple):
    level: Level
    code: str
    remark: str = ""


def judge_speed(comparisons: list[Comparison], within: float) -> None:
    """Figures with one outcome share a note, which gives the worst of them."""
    found = {
        one: outcome
        for one in comparisons
        if (outcome := _outcome(one, within + _ROUNDING, len(comparisons)))
    }

    def topic(one: Comparison) -> Hashable:
        level, code, _ = found[one]
        # Noise has one cause and one fix, however many figures it blurs.
        return tuple(one.sample.test.machines), level, code, code == _UNCERTAIN or _figure(one)

    for same in grouped(found, topic).values():
        worst = max(same, key=lambda one: one.worse)
        gpus = sorted({gpu for one in same if (gpu := one.sample.gpu) is not None})
        if len(set(map(_figure, same))) > 1:
            others = plural(len(same) - 1, "other figure")
        else:
            others = gpus_text([gpu for gpu in gpus if gpu != worst.sample.gpu])
        level, code, remark = found[worst]
        parts = (_described(worst, within), remark, f"likewise {others}" if same[1:] else "")
        worst.sample.test.note(level, code, "; ".join(filter(None, parts)), tuple(gpus))


def reference_text(one: Comparison) -> str:
    noun, reference = "job" if one.sample.test.is_job else "host", one.reference
    if reference.against == "baseline":
        return f"the baseline's {plural(reference.count, noun)}"
    if reference.against == "own_gpus":
        return f"its own {reference.count} GPUs"
    return f"the other like {noun}" if reference.is_one_peer else f"{reference.count} like {noun}s"


def _figure(one: Comparison) -> Hashable:
    """The same for each GPU of a test."""
    return one.sample.test, one.label, one.sample.key.phase if one.sample.slot is None else ""


def _outcome(one: Comparison, within: float, comparisons: int) -> _Outcome | None:
    sample, noise = one.sample, one.noise
    is_clear = not noise or one.gap > noise.by_chance(one.error, comparisons)
    if one.worse > within:
        return _over_the_limit(one, within, is_clear)
    most = sample.share(one.gap + noise.margin(one.error)) if noise else one.worse
    # Among hundreds of sound figures, some have a bound over the limit: that alone is no doubt.
    is_coarse = most - one.worse > within / 2
    if noise and most > within and (is_clear or is_coarse):
        remark = f"its trials scatter so that it may be {most:.1%} worse: {_MORE}"
        return _Outcome("doubt", _UNCERTAIN, remark)
    outlier = sample.middle + (noise.outlier if noise else 0)
    slow = {
        at: worse
        for at, log in sample.logs.items()
        if log > outlier and (worse := sample.share(log - one.reference.middle)) > within
    }
    if slow:
        flags = _disturbances(one)
        were = "were up to" if len(slow) > 1 else "was"
        remark = f"but {len(slow)} of its {len(sample.logs)} trials {were} "
        remark += f"{max(slow.values()):.1%} worse"
        is_repeated = len(slow.keys() - flags.keys()) > 1
        return _Outcome("doubt" if is_repeated else "warning", "unsteady", remark)
    is_ahead = not noise or -one.gap > noise.by_chance(one.error, comparisons)
    if is_ahead and sample.share(-one.gap) > within and one.reference.against != "baseline":
        return _Outcome("warning", "ahead", "so the median may itself be slow")
    return None


def _over_the_limit(one: Comparison, within: float, is_clear: bool) -> _Outcome:
    sample, flags = one.sample, _disturbances(one)
    named = listed(dict.fromkeys(flag for own in flags.values() for flag in own))
    trials = f"{len(flags)} of its {len(sample.logs)} trials" if len(sample.logs) > 1 else "it"
    disturbed = f"{trials} had {named}"
    quiet = [log for at, log in sample.logs.items() if at not in flags]
    if quiet and sample.share(middle(quiet) - one.reference.middle) <= within:
        remark = f"{disturbed}, and the rest are within the limit: measure again on a quiet host"
        return _Outcome("doubt", "disturbed", remark)
    if not is_clear:
        return _Outcome("doubt", _UNCERTAIN, f"noise could explain that: {_MORE}")
    remarks = (
        disturbed if flags else "",
        "" if one.noise else "there are too few trials to tell their noise",
        "any of its nodes, or the network, may be the cause" if sample.test.is_job else "",
        _BY_DESIGN if one.reference.against == "own_gpus" else "",
    )
    return _Outcome("reason", "slow", "; ".join(filter(None, remarks)))


def _disturbances(one: Comparison) -> dict[int, list[str]]:
    """By repetition."""
    records = (trial.record for trial in one.sample.test.series.counted)
    flags = {t["repetition"]: [f for f in t["flags"] if f in DISTURBANCES] for t in records}
    return {at: own for at, own in flags.items() if own and at in one.sample.logs}


def _described(one: Comparison, within: float) -> str:
    sample = one.sample
    what = figure_text(sample.key, one.label)
    if sample.gpu is not None:
        what += f" of GPU {sample.gpu}" + (f" ({sample.uuid})" if sample.uuid else "")
    own, theirs = (_amount(sample.number(of.middle), one.unit) for of in (sample, one.reference))
    if one.reference.is_one_peer and not one.gap:
        return f"{what} is {own}, the better of two"
    whose = ("the median of " if one.reference.count > 2 else "") + reference_text(one)
    # Just over the limit must not read as the limit itself.
    digits = 3 if abs(one.worse - within) < 0.0005 else 1
    gap = f"{abs(one.worse):.{digits}%} {'better' if one.worse < 0 else 'worse'} than"
    return f"{what} is {own}, {gap if one.gap else 'the same as'} {whose} ({theirs})"


def _amount(value: float, unit: str) -> str:
    return f"{value:{',.0f' if 1e3 <= value < 1e12 else '.4g'}} {unit}".strip()
