"""What a reader must know before trusting the numbers: gaps, warnings and failures."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rigbench.analysis.analysis import Answers
from rigbench.analysis.changes import changes_on_resuming
from rigbench.analysis.irregularities import Irregularity
from rigbench.analysis.quantities import ENERGY, NET_ENERGY, Quantity, parts_text
from rigbench.analysis.series import Series, case_labels, cases_of, chosen_params, grouped
from rigbench.report import causes
from rigbench.report.causes import FIGURES
from rigbench.report.document import Block, Code, Text, one_line
from rigbench.report.numbers import amount, count, listed, percent, sentence, span_text
from rigbench.store import layout
from rigbench.store.idle import idle_of
from rigbench.store.reader import StoredTrial
from rigbench.store.values import Key

_MOST_FAILURES = 20
_ADVICE = {
    "two_humps": "The mean describes neither; check that every trial did the same work.",
    "drift": "Try more warm-up or a cool-down.",
    "outliers": "Nothing was dropped; see the median.",
    "noisy": "Use more repetitions or a quieter host.",
}
_ONLY_TRIALS = re.compile(r"\d+ of \d+ trials failed")
_DIGITS = re.compile(r"0x[0-9a-f]+|\d+")
_TRACEBACK = "Traceback (most recent call last)"

Placed = tuple[Series, StoredTrial]


def not_measured(answers: Answers, *, net_energy: bool = False) -> list[str]:
    """Each reason once, with everything that it cost."""
    lost: dict[str, tuple[str, dict[Key, None], dict[Series, set[int]]]] = {}
    for series in answers.measured:
        for trial, key, reason in (*causes.gaps(series), *(_no_net(series) if net_energy else ())):
            # Reasons that differ only in a measured figure are one reason.
            _, keys, where = lost.setdefault(FIGURES.sub("", reason), (reason, {}, {}))
            keys[key] = None
            where.setdefault(series, set()).add(trial)
    return [
        f"{causes.metrics_text(list(keys))}{_extent(answers, where)}: {sentence(reason)}"
        for reason, keys, where in lost.values()
    ]


def _no_net(series: Series) -> Iterator[tuple[int, Key, str]]:
    for at, (trial, values) in enumerate(zip(series.trials, series.all_values)):
        if trial.counted and values.get(ENERGY) is not None and values.get(NET_ENERGY) is None:
            why = idle_of(trial.record, series.site.run)["missing"].get("power_w")
            yield at, NET_ENERGY, why or "idle power is not known"


def _extent(answers: Answers, where: dict[Series, set[int]]) -> str:
    sites = list(dict.fromkeys(series.site for series in where))
    there = [series for series in answers.measured if series.site in sites]
    trials, total = sum(map(len, where.values())), sum(len(one.counted) for one in there)
    text = ""
    if trials < total:
        text = f" in {count(trials, 'trial')} ({_cases(list(where))})"
    if len(sites) < len({series.site for series in answers.measured}):
        text += f" on {listed([site.label for site in sites])}"
    return text


def _cases(series: list[Series]) -> str:
    labels = {one.label: one.case["workload"] for one in series}
    if len(labels) <= 2:
        return listed(list(labels))
    names = [
        own[0] if len(own) == 1 else f"{len(own):,} cases of {workload}"
        for workload, own in grouped(labels, labels.__getitem__).items()
    ]
    return listed(names, 3) if len(names) <= 4 else count(len(labels), "case")


def _where(answers: Answers, series: list[Series]) -> str:
    hosts = listed(list(dict.fromkeys(one.site.label for one in series)), 3)
    return _cases(series) + (f" on {hosts}" if len(answers.sites) > 1 else "")


def warnings(answers: Answers) -> list[str]:
    found = [
        line if len(answers.runs) == 1 else f"Run {number}: {line}"
        for number, run in enumerate(answers.runs, 1)
        for line in run.damaged
    ]
    found += _work_troubles(answers) + _changed_hosts(answers) + _unlike_runs(answers)
    found += _unlike_energies(answers) + _flags(answers)
    found += _irregular(answers)
    single = [series for series in answers.measured if len(series.counted) == 1]
    if single:
        which = "Each case" if len(single) == len(answers.measured) else _where(answers, single)
        found.append(f"{which}: one trial gives no interval and no test. Repeat it with -r 5.")
    return found


def _work_troubles(answers: Answers) -> list[str]:
    troubles = [(text, one) for one in answers.measured for text in causes.work_trouble(one)]
    return [
        f"{_where(answers, [one for _, one in hits])}: {text[0].lower()}{text[1:]}"
        for text, hits in grouped(troubles, lambda hit: hit[0]).items()
    ]


def _irregular(answers: Answers) -> list[str]:
    found, noisy = [], {}
    for series in answers.measured:
        # Time, energy and throughput go wrong together; the first clear sign says it for all.
        signs = series.irregularities
        if clear := [key for key in signs if signs[key][0].kind != "noisy"]:
            found.append(f"{answers.name(series)}: {irregularity_text(series, clear[0])}")
        elif of_work := [key for key in signs if key.reported or key.phase == series.span]:
            noisy[series] = max(signs[key][0].values[0] for key in of_work)
    if noisy:
        spans = {series.span for series in noisy}
        span = span_text(*spans) if len(spans) == 1 else "the work"
        found.append(
            f"{_where(answers, list(noisy))}: results of {span} vary by up to "
            f"{max(noisy.values()):.0%} of the mean from trial to trial. {_ADVICE['noisy']}"
        )
    return found


def irregularity_text(series: Series, key: Key) -> str:
    what, signs = series.quantity(key), series.irregularities[key]
    said = ", and ".join(_irregularity(sign, what) for sign in signs)
    label = f"reported {what.label}" if key.reported else what.label
    if series.phases and not key.reported:
        label += f" of {span_text(key.phase)}"
    return f"{label} {said}. {_ADVICE[signs[0].kind]}"


def _irregularity(sign: Irregularity, what: Quantity) -> str:
    if sign.kind == "noisy":
        return f"varies by {percent(sign.values[0])} of its mean from trial to trial"
    values = [amount(value, what) for value in sign.values]
    if sign.kind == "drift":
        return f"drifts from about {values[0]} to {values[1]} over the run"
    if sign.kind == "two_humps":
        return f"falls into two groups, around {values[0]} and {values[1]}"
    return f"has {count(len(values), 'outlier')} ({listed(values, 3)})"


def _flags(answers: Answers) -> list[str]:
    flagged = [(*flag, series) for series in answers.measured for flag in causes.flags(series)]
    errors = {trial.record["error"] or "" for _, trial in failed_trials(answers)}
    found = []
    for flag, hits in grouped(flagged, lambda hit: hit[0]).items():
        if any(hits[0][1] in error for error in errors):
            continue  # It is told beside the failure that it explains.
        where = f"{count(len(hits), 'trial')} of {_where(answers, [one for *_, one in hits])}"
        found.append(causes.flag_text(flag, [detail for _, detail, _ in hits], where))
    return found


def _unlike_energies(answers: Answers) -> list[str]:
    found = []
    with_energy = [series for series in answers.measured if ENERGY in series.by_repetition]
    by_parts = grouped(with_energy, lambda series: series.energy_parts)
    if len(by_parts) > 1:
        covers = [f"{parts_text(p)} for {_where(answers, group)}" for p, group in by_parts.items()]
        found.append(
            f"Energy covers {'; '.join(covers)}. These totals are not alike, so comparisons use "
            "only the parts that both sides have."
        )
    for series in with_energy:
        odd = [t for t in series.counted if set(t.record["energy_parts"]) != {*series.energy_parts}]
        if odd:
            found.append(
                f"{answers.name(series)}: the energy of {count(len(odd), 'trial')} does not cover "
                f"{parts_text(series.energy_parts)} as the others' does, and is left out."
            )
    return found


def _changed_hosts(answers: Answers) -> list[str]:
    return [
        f"{site.label} changed while the run was interrupted: "
        f"{listed([f'{one.what} went from {one.before} to {one.after}' for one in found])}. "
        "Its means mix trials from before and after."
        for site in answers.sites
        if (found := changes_on_resuming(site))
    ]


def _unlike_runs(answers: Answers) -> list[str]:
    unlike = [str(n) for n, run in enumerate(answers.runs, 1) if run.work != answers.runs[0].work]
    if not unlike:
        return []
    return [
        f"The workloads, variables, files, packages or images of run {listed(unlike)} differ from "
        "those of run 1: the same case may not have done the same work."
    ]


def host_outcomes(answers: Answers) -> list[str]:
    """Hosts that did not end well, and cases that they left untouched."""
    found = []
    by_site = grouped(answers.series, lambda series: series.site)
    for site in answers.sites:
        outcome = site.run.record["hosts"].get(site.host)
        ran = {series.case["case"] for series in by_site.get(site, [])}
        planned = [case["case"] for case in site.run.record["cases"] if case["case"] not in ran]
        status = outcome["status"] if outcome else "ok"
        untouched = "" if ran else "no trial was recorded"
        if ran and planned:
            labels = case_labels(list(cases_of(site.run).values()), chosen_params(site.run))
            untouched = f"there is no trial of {listed([labels[case] for case in planned], 3)}"
        state = message = ""
        # That trials failed is told under Failures, with the reason.
        if outcome and status != "ok" and not _ONLY_TRIALS.fullmatch(outcome["message"] or ""):
            state = {"pending": "did not start", "running": "had not finished"}.get(status, status)
            message = outcome["message"] or ""
        # The message comes last, since it may end in a command to copy.
        if what := ", and ".join(filter(None, [state, untouched])):
            if "\n" in message.strip():
                found.append(f"{one_line(site.label)}: {what}:\n{sentence(message)}")
            else:
                found.append(sentence(": ".join(filter(None, [site.label, what, message]))))
    return found


def skipped(answers: Answers) -> list[str]:
    by_reason = grouped(_placed(answers, "skipped"), lambda hit: hit[1].record["error"])
    found = [
        f"{_where(answers, [series for series, _ in hits])}: {sentence(reason or 'skipped')}"
        for reason, hits in by_reason.items()
    ]
    if cancelled := _placed(answers, "cancelled"):
        where = _where(answers, [series for series, _ in cancelled])
        found.append(f"{where}: {count(len(cancelled), 'trial')} cancelled.")
    return found


def failed_trials(answers: Answers) -> list[Placed]:
    return _placed(answers, "failed", "timeout")


def failures(answers: Answers, lines: int) -> list[Block]:
    """One entry for the trials that went wrong in the same way, in whichever cases."""

    def way(hit: Placed) -> tuple[object, ...]:
        record = hit[1].record
        return record["case"], hit[1].profiled, record["status"], FIGURES.sub("", _why(hit[1]))

    by_case = list(grouped(failed_trials(answers), way).values())
    tails = {hits[-1][1]: hits[-1][1].stderr_tail(lines) for hits in by_case}

    def error(hits: list[Placed]) -> tuple[object, ...]:
        # What a case printed before its traceback is its own, as are sizes and addresses.
        return *way(hits[-1])[1:], _DIGITS.sub("", tails[hits[-1][1]].rpartition(_TRACEBACK)[2])

    alike = grouped(by_case, error).values()
    groups = [[hit for hits in cases for hit in hits] for cases in alike]
    blocks: list[Block] = []
    for hits in groups[:_MOST_FAILURES]:
        series, trial = hits[-1]
        members = list(dict.fromkeys(one for one, _ in hits))
        total = sum(not (t.superseded or t.profiled) for one in members for t in one.trials)
        which = "the profiled run" if trial.profiled else f"{len(hits)} of {count(total, 'trial')}"
        verb = "timed out" if trial.record["status"] == "timeout" else "failed"
        caption = f"{_where(answers, members)}: {which} {verb}: {sentence(_why(trial))}"
        tail = tails[trial]
        endings = (tails[one].rpartition("\n")[2] for _, one in hits if one in tails)
        if others := [line for line in dict.fromkeys(endings) if not tail.endswith(line)]:
            caption += f" Other cases end in {listed([repr(line) for line in others], 3)}."
        if tail:
            log = trial.folder.relative_to(series.site.run.folder) / layout.STDERR
            caption += f" The end of {log.as_posix()}:"
        blocks.append(Code(tail, caption))
    if more := len(groups) - len(blocks):
        blocks.append(Text(f"And {more:,} more; {layout.TRIALS_TABLE} lists every trial."))
    return blocks


def _why(trial: StoredTrial) -> str:
    return trial.record["error"] or f"exit status {trial.record['exit_code']}"


def _placed(answers: Answers, *statuses: str) -> list[Placed]:
    return [(series, trial) for series in answers.series for trial in series.with_status(*statuses)]
