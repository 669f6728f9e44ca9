"""Which figures of a case say how fast a machine is. Energy, memory and accuracy do not."""

from __future__ import annotations

import re
from collections import Counter

from rigbench.analysis.cases import grouped
from rigbench.analysis.loads import deciding_keys, has_throughput
from rigbench.analysis.quantities import WALL, split_statistic
from rigbench.analysis.series import Series
from rigbench.analysis.spans import rate_keys
from rigbench.model.metrics import PER_COUNT, Metric
from rigbench.store.values import Key

_GPU_PHASE = re.compile(r"(?P<outer>.*/|)gpu(?P<slot>\d{1,3})")
_RATE = re.compile(r"_per_s(ec|econd)?(_per_gpu)?$|throughput|bandwidth|flops|mfu_percent$")
# A metric of the spec with such a name or unit is a rate, even if it does not say `better`.
_RATE_UNIT = re.compile(
    r"(^|_)([kmgt]i?b(it)?(_s|/s|ps)|[gtp]flop(s|/s)|fps|iops|qps|rps|bandwidth)$"
)
_PER_COST = re.compile(r"(_per_|/)(j|joules?|w|watts?|k?wh|dollar)$")
_NO_SPEED = re.compile(
    r"accuracy|bleu|f1$|auc$|top[15]|precision|recall|reward|^valid$|memory_bytes|utili[sz]ation"
    r"|(^|_)(acc|map|free)(_|$)"
)
_DURATION = re.compile(r"latency|^seconds_per_")
_TIME_UNIT = re.compile(r"(s|ms|us|µs|ns|sec|seconds)(/\w+)?")
_TIME_NAME = re.compile(r"(_s|_ms|_us|_ns|seconds|time|duration|elapsed)$")


def gpu_slot(phase: str) -> int | None:
    """Which of the workload's GPUs a phase is named after, as gpu3 is."""
    found = _GPU_PHASE.fullmatch(phase)
    return int(found["slot"]) if found else None


def in_slot(key: Key, slot: int) -> Key:
    """The same figure of another GPU."""
    return key._replace(phase=f"{key.phase.rpartition('gpu')[0]}gpu{slot}")


def speed_keys(group: list[Series], reference: list[Series]) -> list[Key]:
    """What every one of `group` must have. A figure of each GPU is given as that of gpu0."""
    everyone = [*group, *reference]
    if group[0].load:
        served = list(filter(has_throughput, everyone))
        return deciding_keys(served)[:1] if served else [Key(group[0].judged.throughput)]
    keys = list(dict.fromkeys([*_usual(reference), *_usual(group)]))
    stated = (Key(name, "", True) for name in group[0].case["metrics"])
    named = {key.name for key in keys}
    keys += [key for key in stated if key.name not in named and _is_speed(group[0], key)]
    if any(meaning_of(everyone, key)[0] == "higher" for key in keys):
        return keys
    return [*keys, _time_key(everyone)]


def meaning_of(group: list[Series], key: Key) -> tuple[str | None, str, str]:
    """Which way is better, the label, and the unit."""
    meanings = (_meaning(one, key) for one in group)  # Perhaps only a baseline's spec states it.
    found = next((one for one in meanings if one.better), group[0].metric(key))
    # A reported figure goes by its name in trials.csv.
    return found.better, key.name if key.reported else found.label, found.unit


def undirected(group: list[Series], keys: list[Key]) -> list[str]:
    """Where only the time is judged, the spec's metrics that might have been the speed."""
    if group[0].load or any(key.reported for key in keys):
        return []
    stated = (Key(name, "", True) for name in group[0].case["metrics"] if name not in PER_COUNT)
    return [key.name for key in stated if not meaning_of(group, key)[0]]


def _meaning(series: Series, key: Key) -> Metric:
    found = series.metric(key)
    is_open = key.reported and not found.better and key.name in series.case["metrics"]
    if is_open and any(_RATE_UNIT.search(text.lower()) for text in (key.name, found.unit)):
        return found._replace(better="higher")
    return found


def _usual(group: list[Series]) -> list[Key]:
    """The speeds that at least half of them reported."""
    seen = Counter(key for one in group for key in _reported_speeds(one))
    return [key for key, count in seen.items() if 2 * count >= len(group)]


def _reported_speeds(series: Series) -> list[Key]:
    found: list[Key] = []
    speeds = (key for key in series.by_repetition if key.reported and _is_speed(series, key))
    for name, keys in grouped(speeds, lambda key: key.name).items():
        if series.metric(keys[0]).better == "lower" and not all(series.values(keys[0])):
            continue  # A time that was rounded to 0 compares with nothing.
        of_gpus = [in_slot(key, 0) for key in keys if gpu_slot(key.phase) is not None]
        in_phases = [key for key in keys if key.phase]
        if of_gpus and series.nodes < 2:
            found += dict.fromkeys(of_gpus)
        elif series.span and (of_work := series.of_work(name)):
            found.append(of_work)
        elif not series.span or name in series.case["metrics"]:
            found += in_phases or keys
    return found


def _is_speed(series: Series, key: Key) -> bool:
    name, meaning = key.name.lower(), _meaning(series, key)
    is_stated = key.name in series.case["metrics"]
    # A rate that a log merely holds covers another span than the work that the spec declares.
    if not is_stated and (split_statistic(name)[1] or series.has_declared_work):
        return False
    if meaning.better == "higher":
        texts = name, meaning.unit.lower()
        # First, since double_precision_gflops and memory_bytes_per_second are speeds.
        if _RATE.search(name) or any(map(_RATE_UNIT.search, texts)):
            return not any(map(_PER_COST.search, texts))
        return is_stated and not any(_NO_SPEED.search(t) or _PER_COST.search(t) for t in texts)
    is_time = _TIME_UNIT.fullmatch(meaning.unit) or _TIME_NAME.search(split_statistic(name)[0])
    return meaning.better == "lower" and bool(_DURATION.search(name) or (is_stated and is_time))


def _time_key(group: list[Series]) -> Key:
    """The work's time; or its rate, where the amount of work differed."""
    span = Counter(one.work_phase or "" for one in group).most_common(1)[0][0]
    timed = {one: span for one in group if one.values(Key(WALL.name, span))}
    return next(iter(rate_keys(timed).values()), Key(WALL.name, span))
