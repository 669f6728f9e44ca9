"""summary.json: a record for each case and host."""

from __future__ import annotations

from collections import Counter
from typing import Any

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.comparisons import Factor
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.nodes import COMMAND, Node, OddNode
from rigbench.analysis.quantities import ENERGY, NET_ENERGY, REST, WALL, WHOLE_MACHINE
from rigbench.analysis.scaling import Scaling, Step
from rigbench.analysis.series import Series, same_versions
from rigbench.analysis.serving import least_energy, like_work
from rigbench.model.reason import gaps, reason_of
from rigbench.report.serving_text import curve_label
from rigbench.store import layout
from rigbench.store.values import Key


def summary_records(analysis: Analysis) -> list[dict[str, Any]]:
    records = {series: series_record(series) for series in analysis.series}
    compared = []
    for factor, family in analysis.comparisons.items():
        compared += [(factor, found, True) for found in family]
        compared += [(factor, found, False) for found in analysis.beside[factor]]
    # Programs that take the comparisons by position find those of the whole process first.
    compared.sort(key=lambda one: bool(one[1].key.phase) and not one[1].key.reported)
    for factor, found, decides in compared:
        records[found.new]["comparisons"].append(_comparison(factor, found) | {"decides": decides})
    for scaling in analysis.scalings:
        for step in scaling.steps:
            record = records[step.series]
            record["scaling"] = _scaling(scaling, step, record["scaling"])
    for series, nodes in analysis.nodes.items():
        records[series]["by_node"] = [_node(node, analysis.odd_nodes) for node in nodes]
    for sweep in analysis.sweeps:
        for key, best in sweep.best.items():
            records[best.series]["best_for"].append(str(sweep.key(best.series, key)))
    for series, record in _serving(analysis).items():
        records[series]["serving"] = record
    return list(records.values())


def _scaling(scaling: Scaling, step: Step, earlier: dict[str, Any] | None) -> dict[str, Any]:
    bases = step.bases or [step.series if scaling.over_nodes else scaling.steps[0].series]
    record = {
        "param": scaling.param,
        "metric": str(step.key),
        "speedup": step.speedup,
        "ci95": step.ci95,
        "efficiency": step.efficiency,
        "same_versions": same_versions((*bases, step.series)),
    }
    if not step.energy_key:
        return record
    energy = step.series.summaries.get(step.energy_key)
    ratio = step.energy.ratio if step.energy else None
    return record | {
        "nodes": step.workers,
        "against": list(map(_identity, bases)),
        "same_hardware": step.same_hardware,
        "energy_metric": str(step.energy_key),
        "energy": energy.mean if energy else None,
        "energy_ratio": 1.0 if energy and not step.bases else ratio,
        "energy_ci95": step.energy.ci95 if step.energy else None,
        "within_nodes": earlier,
    }


def _node(node: Node, odd_nodes: list[OddNode]) -> dict[str, Any]:
    keys = [COMMAND, Key(WALL.name, node.job.span), ENERGY, Key("mean_power_w")]
    keys += [WHOLE_MACHINE] if node.series.has_node_meter else []
    summaries = {str(key): node.series.summaries.get(key) for key in keys}
    odd = {one.is_hungry for one in odd_nodes if one.node is node}
    return {
        "node": node.name,
        "ranks": node.ranks,
        "energy_parts": node.series.energy_parts,
        "metrics": {name: vars(one) if one else None for name, one in summaries.items()},
        "slow": False in odd,
        "hungry": True in odd,
    }


def _serving(analysis: Analysis) -> dict[Series, dict[str, Any]]:
    found = analysis.curves
    least = [one for group in like_work(found) for one in least_energy(group, analysis.too_slow)]
    best = {one.ranked[0] for one in least}
    ties = {point for one in least for point in one.ties}
    return {
        point.series: {
            "curve": curve_label(curve),
            "load_params": curve.params,
            "requests": point.requests,
            "failed_requests": point.failed_requests,
            "slo_met_percent": point.met_percent,
            "outcome": point.outcome,
            "highest_met": point is curve.highest_met,
            "least_energy": point in best,
            "ties_least_energy": point in ties,
        }
        for curve in found
        for point in curve.points
    }


def contrast_record(found: Contrast) -> dict[str, Any]:
    return {
        "ratio": found.difference.ratio,
        "ci95": found.difference.ci95,
        "p": found.difference.p,
        "p_corrected": found.p,
        "significant": found.significant,
        "a12": found.difference.a12,
        "shared_energy_parts": found.shared_parts or None,
    }


def _identity(series: Series) -> dict[str, str]:
    host = series.host
    return {"run": host.run.record["id"], "host": host.name, "case": series.case["case"]}


def _comparison(factor: Factor, found: Contrast) -> dict[str, Any]:
    return {
        "by": factor.name,
        "against": _identity(found.base),
        "metric": str(found.new_key),
        "against_metric": str(found.key),
        **contrast_record(found),
        "same_versions": same_versions((found.base, found.new)),
    }


def series_record(series: Series) -> dict[str, Any]:
    """Its own figures, without what comparing it with others adds."""
    spans: dict[str, Any] = {span: {"metrics": {}, "reported": {}} for span in ("", *series.phases)}
    trials = [trial.record for trial in series.counted]
    missing = {name: why for t in trials for name in t["missing"] if (why := reason_of(t, name))}
    if ENERGY in series.by_repetition and (reason := series.why_null(NET_ENERGY)):
        missing.setdefault(NET_ENERGY.name, reason)
    spans[""]["metrics"] = {name: None for trial in trials for name in trial["metrics"]}
    if series.has_node_meter:
        spans[""]["metrics"][REST.name] = None
        if reason := series.why_null(REST):
            missing[REST.name] = reason
    for key, summary in series.summaries.items():
        spans[key.phase]["reported" if key.reported else "metrics"][key.name] = vars(summary)
    names = dict.fromkeys(key.name for key in series.summaries if not key.reported)
    images = {digest for trial in trials if (digest := trial.get("image", {}).get("digest"))}
    final = [trial for trial in series.trials if trial.is_final]
    return {
        "format": layout.FORMAT,
        **_identity(series),
        "workload": series.case["workload"],
        "task": series.case["task"],
        "params": series.params,
        "source": series.source,
        "earlier": series.earlier,
        "load": series.load,
        "nodes": series.nodes or None,
        "n": len(series.counted),
        "statuses": Counter(trial.record["status"] for trial in final),
        "energy_parts": series.energy_parts,
        "covers": {name: text for name in names if (text := series.covers(Key(name)))},
        "images": sorted(images),
        "work_phase": series.work_phase,
        "start_up_s": vars(series.start_up) if series.start_up else None,
        **spans.pop(""),
        "reductions": {str(key): how for key, how in series.reductions.items()},
        **gaps(missing),
        "phases": spans,
        "flags": Counter(flag for trial in series.counted for flag in trial.record["flags"]),
        "irregularities": {
            str(key): [sign.kind for sign in signs] for key, signs in series.irregularities.items()
        },
        "comparisons": [],
        "scaling": None,
        "best_for": [],
        "serving": None,
        "by_node": [],
    }
