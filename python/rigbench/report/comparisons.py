"""The tables of comparisons."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import params_text
from rigbench.analysis.comparisons import (
    HOSTS,
    WORKLOADS,
    Factor,
    is_clear,
    new_is_better,
    too_few_trials,
)
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.loads import REPLY_LENGTH, failed_share, is_flagged, replies_differ, shedding
from rigbench.analysis.quantities import parts_text
from rigbench.analysis.series import EARLIER_MARK, Series, same_versions
from rigbench.model.serving import BY_REQUEST, CLIENT_LAG, PREFIX_CACHED
from rigbench.report import numbers
from rigbench.report.document import ABSENT, MOST_ROWS, Block, Link, Section, Table, columns_of
from rigbench.report.numbers import Scale
from rigbench.report.rows import heading
from rigbench.text import listed

_MOST_ROWS_IN_ALL = 1_000
_MOST_ROWS_OF_A_FLEET = 8_000
MODELS = Factor("model")
LOAD_WINDOW = "load window"
_TASKS = {"train": "training", "infer": "inference"}
_TEXTS = ("For", "Host", "A", "B", "Metric", "Span", "Verdict")
_OVER_HOSTS = (
    "A row of hosts together has the geometric means of hosts with the same hardware, and tests "
    "their ratios. It can show a difference for which each host alone has too few trials."
)
_HOW_TO_READ = (
    "The ratio is A's mean over B's. p is corrected for all the tests of its table. A12 is the "
    "chance that a trial of A gives a larger value than a trial of B."
)


def section(analysis: Analysis, cited: Sequence[tuple[Factor, Contrast]] = ()) -> Section:
    """The tests that findings cite are kept, however many others a table has to leave out.

    Those that were made only for a finding come first.
    """
    families = [*analysis.comparisons.values(), *analysis.beside.values()]
    sizes, known = list(map(len, families)), {one for tests in families for one in tests}
    room = _MOST_ROWS_OF_A_FLEET if len(analysis.series) <= MOST_ROWS else _MOST_ROWS_IN_ALL
    most = room if sum(sizes) <= room else room // sum(map(bool, sizes))
    kept = {one for _, one in cited}

    def table(factor: Factor, family: list[Contrast], whole: bool) -> Table:
        shown = family
        if len(family) > most:
            shown = [one for one in family if one in kept]
            shown += [one for one in family if one not in kept][: max(0, most - len(shown))]
        further = [] if whole else [one for by, one in cited if by == factor and one not in known]
        further = list(dict.fromkeys(further))
        columns = columns_of([_row(analysis, factor, one) for one in further + shown], _TEXTS)
        note, folded = _OVER_HOSTS * any(one.geometric for one in further), whole or len(shown) > 24
        return Table(title(factor, whole=whole), columns, note, len(family) - len(shown), folded)

    blocks: list[Block] = []
    for factor, family in in_order(analysis):
        blocks.append(table(factor, family, False))
        blocks.append(table(factor, analysis.beside[factor], True))
    return Section("Comparisons", [_HOW_TO_READ, *blocks] if blocks else [])


def title(factor: Factor, *, whole: bool = False) -> str:
    """Links go by it, so a parameter named `host` must not take that of the hosts' table."""
    name = "Workloads with equal parameters" if factor == WORKLOADS else f"By {factor.name}"
    if factor.is_param and factor.name == HOSTS.name:
        name = f"By the parameter {factor.name}"
    return f"{name}: the whole process" if whole else name


def link(
    analysis: Analysis, factor: Factor, tests: Iterable[Contrast], *, whole: bool = False
) -> Link:
    """To the rows of these tests, as narrowly as the cells that they all share allow."""
    first, *others = (_place(analysis, factor, one).items() for one in tests)
    cells = (cell for name, cell in first if cell and all((name, cell) in row for row in others))
    text = "Tests of the whole process" if whole else "Tests"
    return Link(text, title(factor, whole=whole), cells=tuple(cells))


def in_order(analysis: Analysis) -> list[tuple[Factor, list[Contrast]]]:
    """Frameworks first, and models last: that two models differ in speed is no surprise."""
    rank = {Factor("framework"): -2, HOSTS: -1, MODELS: 1}
    return sorted(analysis.comparisons.items(), key=lambda item: rank.get(item[0], 0))


def only_parts(found: Contrast) -> str:
    return f" ({parts_text(found.shared_parts)} only)" if found.shared_parts else ""


def load_doubts(names: dict[Series, str]) -> Iterator[str]:
    """What, other than their speed, may set servers under load apart."""
    group = list(names)

    def those(chosen: Iterable[Series]) -> str:
        return listed([names[one] for one in chosen], 3)

    if len({one.judged for one in group}) > 1:
        uncounted = those(one for one in group if one.judged == BY_REQUEST)
        yield f"no tokens were counted for {uncounted}, so requests of unknown length are compared"
    if replies_differ(group):
        lengths = (one.summaries[REPLY_LENGTH].mean for one in group if one.values(REPLY_LENGTH))
        shortest, *_, longest = (numbers.number(length, 3) for length in sorted(lengths))
        yield f"the replies differ in length, from {shortest} to {longest} tokens on average"
    if failing := shedding(group):
        shares = [f"{numbers.percent(failed_share(one))} for {names[one]}" for one in failing]
        yield f"requests failed ({listed(shares, 3)}), and latencies leave those out"
    if cached := those(one for one in group if is_flagged(one, PREFIX_CACHED)):
        yield f"the prefix cache served prompts for {cached}, which flatters the server"
    if lagged := those(one for one in group if is_flagged(one, CLIENT_LAG)):
        yield f"the client lagged for {lagged}, so some of the latency is not the server's"


def load_caveat(group: Sequence[Series], name: Callable[[Series], str] | None = None) -> str:
    """Sentences to add to a finding; by default, a series is named by what sets it apart."""
    if not all(one.load for one in group):
        return ""
    one_case = len({one.label for one in group}) == 1
    name = name or (HOSTS if one_case else WORKLOADS).side
    doubts = load_doubts({one: name(one) for one in group})
    return "".join(f" {numbers.capital(doubt)}." for doubt in doubts)


def span_label(series: Series, phase: str) -> str:
    return phase or (LOAD_WINDOW if series.load else "whole process")


def context(factor: Factor, found: Contrast) -> str:
    if factor == HOSTS:
        return (found.new if found.base.earlier else found.base).label
    return shared_label([found.base, found.new])


def shared_label(group: list[Series]) -> str:
    """What a group of series have in common."""
    first = group[0]
    same = {
        name: value
        for name, value in first.params.items()
        if all(one.params.get(name, ...) == value for one in group)
    }
    if all(one.case["workload"] == first.case["workload"] for one in group):
        named = {name: value for name, value in same.items() if f" {name}=" in first.label}
        return f"{first.case['workload']} {params_text(named)}".strip()
    same.pop("size", None)
    words = [str(same.pop(name, "")) for name in ("model", "framework")]
    words += [_TASKS.get(first.case["task"], ""), params_text(same)]
    return " ".join(filter(None, words))


def _place(analysis: Analysis, factor: Factor, found: Contrast) -> dict[str, str]:
    prefix = f"{factor.name}=" if factor.is_param else ""
    host = f"{found.counts[0]} together" if found.geometric else found.base.host.label
    return {
        "For": context(factor, found),
        "Host": host if factor != HOSTS and len(analysis.hosts) > 1 else "",
        "A": factor.side(found.new).removeprefix(prefix),
        "B": factor.side(found.base).removeprefix(prefix),
    }


def _row(analysis: Analysis, factor: Factor, found: Contrast) -> dict[str, str]:
    difference = found.difference
    scale = Scale.fitting(found.base.metric(found.key).unit, [difference.base_mean])
    phases = " / ".join(dict.fromkeys(filter(None, [found.new_key.phase, found.key.phase])))
    unbounded = found.p is not None and difference.ci95 is None
    verdict = f"A is {'better' if new_is_better(found) else 'worse'}"
    if too_few_trials(found):
        verdict = "too few trials"
    elif not found.significant:
        verdict = "not significant"
    elif not is_clear(found):
        verdict = f"A is slightly {'better' if new_is_better(found) else 'worse'}"
    if not same_versions((found.base, found.new)):
        verdict = f"different versions {EARLIER_MARK}"
    return {
        **_place(analysis, factor, found),
        "Metric": heading(found.base, found.key) + only_parts(found),
        "Span": phases or ("as reported" if found.key.reported else span_label(found.base, "")),
        "Mean of A": scale.with_unit(difference.new_mean, 3),
        "Mean of B": scale.with_unit(difference.base_mean, 3),
        "Ratio": numbers.ratio(difference.ratio, difference.ci95),
        "95% interval": "unbounded" if unbounded else numbers.ratio_interval(difference.ci95),
        "p": numbers.p_value(found.p),
        "A12": ABSENT if found.geometric else f"{difference.a12:.2f}",
        "Verdict": verdict,
    }
