"""What a reader must know before trusting the numbers: gaps and warnings."""

from __future__ import annotations

from functools import partial

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import case_labels, cases_of, chosen_params, grouped
from rigbench.analysis.changes import changes_on_resuming
from rigbench.analysis.evidence import WENT_WRONG
from rigbench.analysis.irregularities import Irregularity
from rigbench.analysis.quantities import ENERGY, WHOLE_MACHINE, energy_key, parts_text
from rigbench.analysis.series import Series
from rigbench.model.metrics import Metric
from rigbench.report import causes, nodes
from rigbench.report.document import one_line
from rigbench.report.numbers import amount, count, distinct, percent, sentence, span_text
from rigbench.store.stored_run import StoredTrial
from rigbench.store.values import Key
from rigbench.text import listed

_ADVICE = {
    "two_humps": "The mean describes neither; check that every trial did the same work.",
    "drift": "Try more warm-up or a cool-down.",
    "outliers": "Nothing was dropped; see the median.",
    "noisy": "Use more repetitions or a quieter host.",
}
_UNFINISHED = {"pending": "did not start", "running": "had not finished"}

Placed = tuple[Series, StoredTrial]


def not_measured(analysis: Analysis, *, net_energy: bool = False) -> list[str]:
    def extent(where: dict[Series, set[int]]) -> str:
        hosts = list(dict.fromkeys(series.host for series in where))
        there = [series for series in analysis.measured if series.host in hosts]
        trials, total = sum(map(len, where.values())), sum(len(one.counted) for one in there)
        text = f" in {count(trials, 'trial')} ({cases_text(list(where))})" if trials < total else ""
        if len(hosts) < len({series.host for series in analysis.measured}):
            text += f" on {listed([host.label for host in hosts])}"
        return text

    return causes.not_measured(analysis.measured, extent, net_energy)


def cases_text(series: list[Series]) -> str:
    labels = {one.label: one.case["workload"] for one in series}
    if len(labels) <= 2:
        return listed(list(labels))
    names = [
        own[0] if len(own) == 1 else f"{len(own):,} cases of {workload}"
        for workload, own in grouped(labels, labels.__getitem__).items()
    ]
    return listed(names, 3) if len(names) <= 4 else count(len(labels), "case")


def where_text(analysis: Analysis, series: list[Series]) -> str:
    hosts = distinct((one.host.label for one in series), 3)
    return cases_text(series) + (f" on {hosts}" if len(analysis.hosts) > 1 else "")


def warnings(analysis: Analysis) -> list[str]:
    found = [
        line if len(analysis.runs) == 1 else f"Run {number}: {line}"
        for number, run in enumerate(analysis.runs, 1)
        for line in run.damaged
    ]
    found += _work_troubles(analysis) + _changed_hosts(analysis) + _unlike_runs(analysis)
    found += nodes.warnings(analysis)
    found += _unlike_energies(analysis) + _unlike_meters(analysis)
    found += _flags(analysis) + _irregular(analysis)
    if single := [series for series in analysis.measured if len(series.counted) == 1]:
        which = (
            "Each case" if len(single) == len(analysis.measured) else where_text(analysis, single)
        )
        found.append(f"{which}: one trial gives no interval and no test. Repeat it with -r 5.")
    return found


def _work_troubles(analysis: Analysis) -> list[str]:
    troubles = [(text, one) for one in analysis.measured for text in causes.work_trouble(one)]
    return [
        f"{where_text(analysis, [one for _, one in hits])}: {text[0].lower()}{text[1:]}"
        for text, hits in grouped(troubles, lambda hit: hit[0]).items()
    ]


def _irregular(analysis: Analysis) -> list[str]:
    found, noisy = [], {}
    for series in analysis.measured:
        # Time, energy and throughput go wrong together; the first clear sign says it for all.
        signs = series.irregularities
        if clear := [key for key in signs if signs[key][0].kind != "noisy"]:
            found.append(f"{analysis.name(series)}: {irregularity_text(series, clear[0])}")
        elif of_work := [key for key in signs if key.reported or key.phase == series.span]:
            noisy[series] = max(signs[key][0].values[0] for key in of_work)
    if noisy:
        spans = {series.span for series in noisy}
        span = span_text(*spans) if len(spans) == 1 else "the work"
        advice = _ADVICE["noisy"]
        if any(series.load for series in noisy):
            span = "the work"
            advice += " Under load, a longer `duration` helps too."
        found.append(
            f"{where_text(analysis, list(noisy))}: results of {span} vary by up to "
            f"{max(noisy.values()):.0%} of the mean from trial to trial. {advice}"
        )
    return found


def irregularity_text(series: Series, key: Key) -> str:
    what, signs = series.metric(key), series.irregularities[key]
    said = ", and ".join(_irregularity(sign, what) for sign in signs)
    label = f"reported {what.label}" if key.reported else what.label
    if series.phases and not key.reported:
        label += f" of {span_text(key.phase)}"
    return f"{label} {said}. {_ADVICE[signs[0].kind]}"


def _irregularity(sign: Irregularity, what: Metric) -> str:
    if sign.kind == "noisy":
        return f"varies by {percent(sign.values[0])} of its mean from trial to trial"
    values = [amount(value, what) for value in sign.values]
    if sign.kind == "drift":
        return f"drifts from about {values[0]} to {values[1]} over the run"
    if sign.kind == "two_humps":
        return f"falls into two groups, around {values[0]} and {values[1]}"
    return f"has {count(len(values), 'outlier')} ({listed(values, 3)})"


def _flags(analysis: Analysis) -> list[str]:
    def where(hits: list[Series]) -> str:
        return f"{count(len(hits), 'trial')} of {where_text(analysis, hits)}"

    errors = {trial.record["error"] or "" for _, trial in failed_trials(analysis)}
    return causes.flag_warnings(analysis.measured, where, errors)


def _unlike_energies(analysis: Analysis) -> list[str]:
    found = []
    with_energy = [series for series in analysis.measured if ENERGY in series.by_repetition]
    by_parts = grouped(with_energy, Series.covers)
    if len(by_parts) > 1:
        covers = [f"{p} for {where_text(analysis, group)}" for p, group in by_parts.items()]
        found.append(
            f"Energy covers {'; '.join(covers)}. These totals are not alike, so comparisons use "
            "only the parts that both sides have, where those cover the same hardware."
        )
    for series in with_energy:
        odd = [t for t in series.counted if set(t.record["energy_parts"]) != {*series.energy_parts}]
        if odd:
            found.append(
                f"{analysis.name(series)}: the energy of {count(len(odd), 'trial')} does not cover "
                f"{parts_text(series.energy_parts)} as the others' does, and is left out."
            )
    return found


def _unlike_meters(analysis: Analysis) -> list[str]:
    """Of the parts that are compared on their own."""
    found, measured = [], analysis.measured
    for part in dict.fromkeys(part for one in measured for part in one.other_parts):
        key = energy_key(part)
        having = [one for one in measured if part in one.parts]
        label = having[0].metric(key).label
        if len(kinds := grouped(having, partial(Series.covers, key=key))) > 1:
            covers = [f"{kind} for {where_text(analysis, group)}" for kind, group in kinds.items()]
            found.append(
                f"The {label} covers {'; '.join(covers)}. These are not alike, so they are not "
                "compared with each other."
            )
        found += [
            f"{analysis.name(one)}: the {label} of {count(len(odd), 'trial')} does not cover the "
            f"{one.covers(key)} as the others' does, and is left out."
            for one in having
            if (odd := one.of_other_coverage(key))
        ]
    only_node = [s for s in measured if WHOLE_MACHINE in s.by_repetition and not s.energy_parts]
    only_parts = [one for one in measured if one.energy_parts and not one.has_node_meter]
    if only_node and only_parts:
        found.append(
            f"There is only the node's energy for {where_text(analysis, only_node)}, and only "
            f"that of parts for {where_text(analysis, only_parts)}. The two are never compared."
        )
    return found


def _changed_hosts(analysis: Analysis) -> list[str]:
    return [
        f"{host.label} changed while the run was interrupted: "
        f"{listed([f'{one.what} went from {one.before} to {one.after}' for one in found])}. "
        "Its means mix trials from before and after."
        for host in analysis.hosts
        if (found := changes_on_resuming(host))
    ]


def _unlike_runs(analysis: Analysis) -> list[str]:
    unlike = [str(n) for n, run in enumerate(analysis.runs, 1) if run.work != analysis.runs[0].work]
    if not unlike:
        return []
    return [
        f"The workloads, variables, files, packages or images of run {listed(unlike)} differ from "
        "those of run 1: the same case may not have done the same work."
    ]


def host_outcomes(analysis: Analysis) -> list[str]:
    """Hosts that did not end well, and cases that they left untouched."""
    found = []
    by_host = grouped(analysis.series, lambda series: series.host)
    for host in analysis.hosts:
        outcome = host.run.record["hosts"].get(host.name)
        ran = {series.case["case"] for series in by_host.get(host, [])}
        planned = [case["case"] for case in host.planned if case["case"] not in ran]
        only_in_jobs = host.run.record["cases"] and not host.planned
        untouched = "" if ran or only_in_jobs else "no trial was recorded"
        if ran and planned:
            labels = case_labels(list(cases_of(host.run).values()), chosen_params(host.run))
            untouched = f"there is no trial of {listed([labels[case] for case in planned], 3)}"
        state = message = ""
        # That trials failed is told under Failures, with the reason.
        if outcome and outcome["status"] != "ok" and outcome.get("code") != "trials_failed":
            state = _UNFINISHED.get(outcome["status"], outcome["status"])
            if outcome["status"] == "pending" and ran:  # As after an amendment.
                state = "has trials left for the next --resume"
            message = outcome["message"] or ""
        # The message comes last, since it may end in a command to copy.
        if what := ", and ".join(filter(None, [state, untouched])):
            if "\n" in message.strip():
                found.append(f"{one_line(host.label)}: {what}:\n{sentence(message)}")
            else:
                found.append(sentence(": ".join(filter(None, [host.label, what, message]))))
    return found


def skipped(analysis: Analysis) -> list[str]:
    by_reason = grouped(_placed(analysis, "skipped"), lambda hit: hit[1].record["error"])
    found = [
        f"{where_text(analysis, [series for series, _ in hits])}: {sentence(reason or 'skipped')}"
        for reason, hits in by_reason.items()
    ]
    for run in analysis.runs:
        labels = case_labels(list(cases_of(run).values()), chosen_params(run))
        left = {case: listed(hosts) for case, hosts in run.placement.left_over.items()}
        for hosts, cases in grouped(filter(left.get, labels), left.get).items():
            names = listed([labels[case] for case in cases], 3)
            found.append(f"{names} on {hosts}: too few hosts are left for one more job.")
    if cancelled := _placed(analysis, "cancelled"):
        where = where_text(analysis, [series for series, _ in cancelled])
        found.append(f"{where}: {count(len(cancelled), 'trial')} cancelled.")
    return found


def failed_trials(analysis: Analysis) -> list[Placed]:
    return _placed(analysis, *WENT_WRONG)


def _placed(analysis: Analysis, *statuses: str) -> list[Placed]:
    return [(one, trial) for one in analysis.series for trial in one.with_status(*statuses)]
