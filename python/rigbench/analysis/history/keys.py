"""Which metrics of a case are followed, and what must be equal for two values to share a series."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rigbench.analysis.cases import params_text
from rigbench.analysis.history.results import Result, Statistics, statistics_of
from rigbench.analysis.loads import (
    FAILED,
    FEW_FAILURES,
    GOODPUT,
    LATENCY,
    REQUESTS,
    SLO_MET,
    TPOT,
    TTFT,
    is_total,
)
from rigbench.analysis.named_metric import WORK
from rigbench.analysis.quantities import ENERGY, RATES, WALL, derived_rate, node_key
from rigbench.analysis.spans import same_amount
from rigbench.model.metrics import PER_COUNT
from rigbench.model.records import Scalar
from rigbench.model.serving import BY_REQUEST, BY_TOKEN, OVERLOADED
from rigbench.store.values import Key


def counts(result: Result) -> dict[Key, Statistics]:
    """The samples and tokens that it did: in its work phase, else in the trial."""
    for span in () if result.get("load") else (result.get("work_phase") or "", ""):
        keys = (Key(item, span, True) for item in PER_COUNT)
        if found := {key: one for key in keys if (one := statistics_of(result, key))}:
            return found
    return {}


def varying_item(results: Sequence[Result]) -> str | None:
    """Tokens or samples, if these runs of a case did different numbers of them."""
    done = [(key.name, one["mean"]) for result in results for key, one in counts(result).items()]
    for item in reversed(PER_COUNT):
        means = [mean for name, mean in done if name == item]
        if means and not same_amount(means):
            return item
    return None


def default_keys(results: Sequence[Result]) -> Iterator[list[Key]]:
    """For each of a case's results, the speed and the energy of its work."""
    item = varying_item(results)
    fell_short = any(map(_falls_short, results))
    for result in results:
        if result.get("load"):
            speeds, energies = _under_load(result, fell_short)
        else:
            speeds, energies = _of_work(result, item)
        yield [*speeds, *(energies if result["energy_parts"] else map(node_key, energies))]


def _falls_short(result: Result) -> bool:
    """Of the rate that was offered. A server that refuses requests answers the rest sooner."""
    failed, requests = (statistics_of(result, key) for key in (FAILED, REQUESTS))
    refuses = failed and requests and failed["mean"] > FEW_FAILURES * requests["mean"]
    return bool(refuses) or OVERLOADED in result["flags"]


def _under_load(result: Result, fell_short: bool) -> tuple[list[Key], list[Key]]:
    judged = BY_TOKEN if statistics_of(result, Key(BY_TOKEN.throughput)) else BY_REQUEST
    is_offered = (result.get("load") or {}).get("rate") and not fell_short
    throughput = [] if is_offered else [Key(judged.throughput)]
    return [*throughput, LATENCY, TPOT, TTFT, SLO_MET], [Key(judged.energy)]


def _of_work(result: Result, item: str | None) -> tuple[list[Key], list[Key]]:
    span = result.get("work_phase") or ""
    speeds, energies = [Key(WALL.name, span)], [Key(ENERGY.name, span)]
    for key, count in counts(result).items():
        if key.name == item:
            # A number that varies between trials is an outcome, as in training to an accuracy.
            if same_amount([count["min"], count["max"]]):
                speeds, energies = [], []
            speeds.append(derived_rate(key.name, key.phase))
            energies.append(Key(PER_COUNT[key.name], key.phase))
    return speeds, energies


def named_key(result: Result, text: str) -> Key | None:
    """As in the gate, a measurement goes before a reported value, but a derived rate does not."""
    work = result.get("work_phase")
    if work and text.startswith(f"{WORK}/") and WORK not in result["phases"]:
        text = work + text.removeprefix(WORK)
    phase, _, name = text.rpartition("/")
    measured = Key(name, phase)
    if name in RATES and not result.get("load") and (said := reported_key(result, name, phase)):
        return said
    span = result["phases"].get(phase) if phase else result
    if span and name in span["metrics"]:
        return measured
    # A reported name may have a slash of its own, as in eval/loss.
    own = reported_key(result, name.removeprefix("reported."), phase)
    return own or reported_key(result, text.removeprefix("reported."))


def reported_key(result: Result, name: str, phase: str = "") -> Key | None:
    """With no phase: in the trial, else in the one phase that has it."""
    if statistics_of(result, key := Key(name, phase, True)):
        return key
    phases = [at for at, span in result["phases"].items() if span["reported"].get(name)]
    return Key(name, phases[0], True) if len(phases) == 1 and not phase else None


def reported_rate(result: Result, name: str) -> Key | None:
    """In a benchmark that runs for a fixed time, nothing else may show a slowdown."""
    if result.get("load"):
        return None
    return reported_key(result, name, result.get("work_phase") or "") or reported_key(result, name)


def conditions(result: Result, key: Key, unit: str | None) -> str:
    """In words, what a value means beyond its name and its meters. `unit` is the spec's."""
    found: dict[str, Scalar] = {"nodes": result.get("nodes"), "unit": unit}
    reduction = result.get("reductions", {}).get(str(key), {})
    found |= {name: value for name, value in reduction.items() if value not in ("last", 0)}
    if load := result.get("load"):
        ignored = ["model", "body"]
        ignored += [] if key in (SLO_MET, GOODPUT) else ["slo"]
        ignored += [] if is_total(key) else ["duration_s"]
        found |= {name: value for name, value in load.items() if name not in ignored}
    return params_text({name: value for name, value in found.items() if value})
