"""What a report says, and in which order."""

from __future__ import annotations

from rigbench.analysis.analysis import Answers
from rigbench.analysis.quantities import ENERGY, WALL, parts_text
from rigbench.analysis.series import Series, grouped
from rigbench.report import comparisons, dots, methods, problems, scaling, sweeps, tables
from rigbench.report.document import Block, Document, Finding, Items, Section
from rigbench.report.findings import comparison_findings
from rigbench.report.numbers import Scale, count, listed, span_text
from rigbench.report.overview import overview
from rigbench.report.profiles import profiles_section
from rigbench.report.timelines import timelines_section
from rigbench.store.values import Key

_STDERR_LINES = 25
_TERMINAL_STDERR_LINES = 8
_TERMINAL_ITEMS = 6
_TERMINAL_ROWS = 200
_TERMINAL_ROWS_A_HOST = 24
_MOST_FINDINGS = 12
_NOTHING = "No trial ended well, so there is nothing to conclude."


def full_report(answers: Answers) -> Document:
    results: list[Block] = [
        dots.every_trial(answers),
        tables.work_table(answers),
        tables.time_table(answers),
        tables.throughput_table(answers),
        tables.stated_table(answers, "The spec's metrics"),
        tables.resource_table(answers),
        tables.phase_table(answers),
        tables.other_table(answers),
    ]
    findings: list[str | Finding] = [*sweeps.findings(answers), *scaling.findings(answers)]
    findings += comparison_findings(answers)
    failed = len(problems.failed_trials(answers))
    warnings = [f"{count(failed, 'trial')} failed; see Failures."] if failed else []
    warnings += problems.host_outcomes(answers) + problems.warnings(answers)
    return Document(
        _title(answers),
        _subtitle(answers),
        [
            Section("Findings", [Items(findings or _means(answers), _MOST_FINDINGS)], "findings"),
            Section("Warnings", [Items(warnings)], "warning"),
            Section(
                "Not measured", [Items(problems.not_measured(answers, net_energy=True))], "note"
            ),
            Section("Not run", [Items(problems.skipped(answers))], "note"),
            Section("Results", results),
            Section("Energy", [dots.energy_by_part(answers), *tables.energy_tables(answers)]),
            comparisons.section(answers),
            scaling.section(answers),
            sweeps.section(answers),
            timelines_section(answers),
            profiles_section(answers),
            Section("Failures", problems.failures(answers, _STDERR_LINES)),
            methods.hosts_section(answers),
            methods.methods_section(answers),
        ],
    )


def short_report(answers: Answers) -> Document:
    """For the terminal, where what comes last is what stays in sight."""
    by_site = grouped(answers.attempted, lambda series: series.site)
    claims = [finding.claim for finding in comparison_findings(answers)]
    claims += [] if answers.measured else [_NOTHING]
    rows = max(_TERMINAL_ROWS // max(1, len(by_site)), _TERMINAL_ROWS_A_HOST)
    hosts = [
        Section(site.label, overview(by_site[site], rows))
        for site in answers.sites
        if site in by_site
    ]
    return Document(
        _title(answers),
        _subtitle(answers),
        [
            *hosts,
            Section("Metrics", [tables.stated_table(answers)]),
            Section("Scaling", [scaling.table(answers)]),
            Section("Findings", [Items(claims, _TERMINAL_ITEMS)]),
            Section("Not measured", [Items(problems.not_measured(answers))]),
            Section("Not run", [Items(problems.skipped(answers))]),
            Section("Warnings", [Items(problems.warnings(answers), _TERMINAL_ITEMS)]),
            Section("Failures", problems.failures(answers, _TERMINAL_STDERR_LINES)),
            Section("Hosts", [Items(problems.host_outcomes(answers))]),
            Section("Sweeps", [Items(sweeps.findings(answers))]),
        ],
    )


def _means(answers: Answers) -> list[str]:
    """With nothing to compare, the findings are the measurements themselves."""
    timed = [series for series in answers.measured if WALL in series.summaries]
    return [_mean(answers, series) for series in timed] or [_NOTHING]


def _mean(answers: Answers, series: Series) -> str:
    def said(key: Key) -> str:
        what, summary = series.quantity(key), series.summaries[key]
        scale = Scale.fitting(what.unit, [summary.mean])
        return f"{scale.plus_minus(summary)} {scale.unit or what.label}"

    def cost(span: str) -> str:
        text = f"takes {said(Key(WALL.name, span))}"
        if (energy := Key(ENERGY.name, span)) in series.summaries:
            text += f" and {said(energy)} ({parts_text(series.energy_parts)})"
        if (rate := series.throughput(span)) and not rate.reported and span == counted:
            text += f", at {said(rate)}"
        return text

    counted = tables.counting_span(series)
    trials = count(series.summaries[Key(WALL.name, series.span)].n, "trial")
    text = f"{answers.name(series)} {cost(series.span)}, over {trials}."
    if series.span:
        text = f"In {span_text(series.span)}, {text} The whole process {cost('')}."
    return f"{text} It reports {said(series.rate)}." if series.rate else text


def _title(answers: Answers) -> str:
    return listed(list(dict.fromkeys(run.record["experiment"] for run in answers.runs)))


def _subtitle(answers: Answers) -> str:
    final = [t for run in answers.runs for t in run.trials if not t.superseded and not t.profiled]
    counted = sum(trial.counted for trial in final)
    trials = count(len(final), "trial") + (f" ({counted:,} ok)" if counted < len(final) else "")
    cases = count(len({series.case["case"] for series in answers.series}), "case")
    hosts = count(len({site.host for site in answers.sites}), "host")
    starts = [methods.when(run.record["started"]) for run in answers.runs]
    if len(starts) > 1:
        starts = [f"run {number} from {start}" for number, start in enumerate(starts, 1)]
    return f"{trials} of {cases} on {hosts}, {listed(starts)}"
