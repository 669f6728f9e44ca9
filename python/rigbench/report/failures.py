"""Trials that failed, grouped by their cause."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.series import HostInRun, Series
from rigbench.model.outcome import failure
from rigbench.report import error_lines
from rigbench.report.document import (
    MOST_ROWS,
    Block,
    Bullets,
    CodeBlock,
    Finding,
    Link,
    Section,
    Table,
    columns_of,
    one_line,
)
from rigbench.report.numbers import count, distinct, sentence
from rigbench.report.problems import Placed, cases_text, failed_trials, where_text
from rigbench.store import layout
from rigbench.store.files import read_end
from rigbench.store.stored_run import StoredRun, StoredTrial
from rigbench.text import listed

TITLE = "Failures"
_LOG_BYTES = 32 * 1024  # Enough to reach past torchrun's summary of many ranks.
_LINES, _TERMINAL_LINES = 25, 8
_MOST_LOGS, _MOST_OPEN_LOGS, _MOST_TERMINAL_LOGS = 100, 10, 8
_MOST_HOSTS = 12
_MOST_VARIANTS, _LONGEST_VARIANT = 2, 60
_LONGEST_CAUSE = 160
_CAUSED_BY = "caused by "
_ENDED = re.compile(r"exited with|exit (status|code)|killed by")
_SIGNAL = re.compile(r"killed by (SIG\w+|signal \d+)")
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
_BY_SHELL = re.compile(r"the command exited with code (129|13\d|14[0-3])$")


class Cause(NamedTuple):
    key: tuple[object, ...]  # Equal for trials that failed alike.
    parts: list[str]
    log: str
    place: Path | None  # Of the log, unless the trial's error only quotes one.

    @property
    def text(self) -> str:
        return ("; " if self.parts[-1].startswith(_CAUSED_BY) else ": ").join(self.parts)


class Failure(NamedTuple):
    hits: list[Placed]
    cause: Cause  # Of the last of them.
    variants: list[str]  # How the others word it.

    @property
    def series(self) -> list[Series]:
        return list(dict.fromkeys(series for series, _ in self.hits))


# The page, its findings and the terminal all need them, and each trial's log must be read.
_KNOWN: WeakKeyDictionary[StoredTrial, Cause] = WeakKeyDictionary()


def distinct_failures(analysis: Analysis) -> list[Failure]:
    """The commonest first."""
    hits = sorted(failed_trials(analysis), key=lambda hit: hit[1].record["started"])
    for series, trial in hits:
        if trial not in _KNOWN:
            _KNOWN[trial] = _cause(trial, series.host.run)
    found = []
    for alike in grouped(hits, lambda hit: _KNOWN[hit[1]].key).values():
        cause = _KNOWN[alike[-1][1]]
        texts = dict.fromkeys(_KNOWN[trial].text for _, trial in alike)
        found.append(Failure(alike, cause, [text for text in texts if text != cause.text]))
    return sorted(found, key=lambda one: -len(one.hits))


def findings(analysis: Analysis) -> list[Finding]:
    if not (found := distinct_failures(analysis)):
        return []
    trials = sum(len(one.hits) for one in found)
    claim = f"{count(trials, 'trial')} failed"
    if found[1:]:
        claim += f", with {len(found):,} distinct causes"
    elif trials > 1:
        claim += ", all with the same cause"
    if len(analysis.hosts) > 1:
        hosts = _hosts(analysis, found)
        claim += f", on {distinct((host.label for host in hosts), _MOST_HOSTS)}"
        sound = {series.host for series in analysis.measured}
        broken = (host.label for host in hosts if host not in sound)
        if sound and (named := distinct(broken, _MOST_HOSTS)):
            claim += f". No trial succeeded on {named}"
    commonest = sentence(_short(found[0].cause.text))
    if found[1:]:
        commonest = f"The commonest, in {where_text(analysis, found[0].series)}: {commonest}"
    else:
        commonest = f"In {cases_text(found[0].series)}: {commonest}"
    names = [one.series[-1] for one in found[:_MOST_OPEN_LOGS]]
    return [Finding(f"{claim}.", commonest, [Link("Failures", TITLE)], names)]


def section(analysis: Analysis) -> Section:
    found = distinct_failures(analysis)
    logs = [
        _log(analysis, one, _LINES, f"{at}. " if found[1:] else "", at > _MOST_OPEN_LOGS)
        for at, one in enumerate(found[:_MOST_LOGS], 1)
    ]
    rows = [
        {
            "No.": str(at),
            "Cause": _short(one.cause.text),
            "Trials": f"{len(one.hits):,}",
            "Hosts": distinct((host.label for host in _hosts(analysis, [one])), _MOST_HOSTS),
            "Cases": cases_text(one.series),
            "Log": _place(one) if len(found) > len(logs) else "",
        }
        for at, one in enumerate(found[:MOST_ROWS], 1)
    ]
    table = Table(
        "Causes of failure",
        columns_of(rows, ("Cause", "Hosts", "Cases", "Log")),
        f"The ends of the first {len(logs)} logs follow." if len(found) > len(logs) else "",
        left_out=len(found) - len(rows),
        rest_in=layout.TRIALS_TABLE,
        links=[Link("Log", logs[at].caption if at < len(logs) else "") for at in range(len(rows))],
    )
    return Section(TITLE, [table, *logs])


def short_section(analysis: Analysis) -> Section:
    found = distinct_failures(analysis)
    blocks: list[Block] = [
        _log(analysis, one, _TERMINAL_LINES) for one in found[:_MOST_TERMINAL_LOGS]
    ]
    rest = [
        f"{_extent(analysis, one)}: {sentence(_short(one.cause.text))}"
        for one in found[_MOST_TERMINAL_LOGS:]
    ]
    return Section(TITLE, [*blocks, Bullets(rest)])


def _hosts(analysis: Analysis, found: list[Failure]) -> list[HostInRun]:
    """In the inventory's order."""
    hit = {series.host for one in found for series, _ in one.hits}
    return [host for host in analysis.hosts if host in hit]


def _log(
    analysis: Analysis, one: Failure, lines: int, number: str = "", folded: bool = False
) -> CodeBlock:
    trial, shown = one.hits[-1][1], one.cause.log.split("\n")[-lines:]
    caption = f"{number}{_extent(analysis, one)}: {sentence(_said(trial)[0])}"
    # The cause may lie above the lines that are shown, or come from a launcher's summary.
    visible = "\n".join([caption, *shown])
    if any(part.removeprefix(_CAUSED_BY) not in visible for part in one.cause.parts):
        caption += f" The cause: {sentence(_short(one.cause.text))}"
    if variants := [repr(text) for text in one.variants if len(text) <= _LONGEST_VARIANT]:
        caption += f" Other trials end in {listed(variants, _MOST_VARIANTS)}."
    elif one.variants:
        caption += " The trials' messages differ in details such as numbers and paths."
    if one.cause.log and one.cause.place:
        caption += f" The end of {'its log, in ' if _is_of_server(trial) else ''}{_place(one)}:"
    return CodeBlock("\n".join(shown), caption, folded)


def _extent(analysis: Analysis, one: Failure) -> str:
    trial = one.hits[-1][1]
    total = sum(t.is_final for series in one.series for t in series.trials)
    which = f"{len(one.hits):,} of {count(total, 'trial')}"
    verb = "timed out" if trial.record["status"] == "timeout" else "failed"
    which = "the profiled run" if trial.profiled else which
    return f"{where_text(analysis, one.series)}: {which} {verb}"


def _place(one: Failure) -> str:
    series, trial = one.hits[-1]
    return (one.cause.place or trial.folder).relative_to(series.host.run.folder).as_posix()


def _short(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _LONGEST_CAUSE else f"{text[: _LONGEST_CAUSE - 1]}…"


def _cause(trial: StoredTrial, run: StoredRun) -> Cause:
    how, quoted = _said(trial)
    place: Path | None = None
    if _is_of_server(trial):
        place = trial.folder / layout.SERVER
    elif trial.nodes or not quoted:
        place = _stderr(trial)
        quoted = read_end(place, _LOG_BYTES)
    reading = error_lines.read(quoted)
    if place and place.name == layout.STDERR and not reading.errors:
        # Some programs print their errors to stdout, and `2>&1` sends them there.
        printed = error_lines.read(read_end(stdout := place.with_name(layout.STDOUT), _LOG_BYTES))
        if printed.errors and (printed.has_traceback or not reading.last_line):
            place, reading = stdout, printed
    for node in trial.nodes:
        how = how.removeprefix(f"on {node.record['host']}: ")
    texts = _texts(trial, how, reading, is_quoted=place is None or _is_of_server(trial))
    hosts = _host_names(run)
    key = (error_lines.essence(hosts.sub("0", text)) for text in texts)
    return Cause((trial.profiled, trial.record["status"], *key), texts, reading.log, place)


def _texts(
    trial: StoredTrial, how: str, reading: error_lines.Reading, is_quoted: bool
) -> list[str]:
    """What tells its cause from others: how it ended, what its log says, or both."""
    if any("out_of_memory" in one.record["flags"] for one in (trial, *trial.nodes)):
        return ["the kernel killed a process for lack of memory"]
    if (code := reading.worker_exit) is not None:
        how = failure(code).replace("the command", "a worker")
    elif by_shell := _BY_SHELL.fullmatch(how):  # A shell exits with 128 plus its child's signal.
        how = failure(128 - int(by_shell[1]))
    signal = _SIGNAL.search(how)
    # One that hangs, or is killed from outside, stops at any line.
    if (signal and signal[1] in _FROM_OUTSIDE) or not (is_quoted or _ENDED.search(how)):
        return [how]
    if not reading.errors:
        is_last_word = _ENDED.search(how) and not signal and reading.last_line
        return [how, reading.last_line] if is_last_word else [how]
    if signal or is_quoted:
        return [how, *reading.errors[-1:]]
    return [reading.errors[0], *(_CAUSED_BY + root for root in reading.errors[1:])]


@lru_cache(maxsize=1)
def _host_names(run: StoredRun) -> re.Pattern[str]:
    names = {*run.host_names}
    names |= {str(facts["software"].get("hostname") or name) for name, facts in run.hosts.items()}
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.compile(rf"(?<!\w)(?:{any_name})(?!\w)")


def _is_of_server(trial: StoredTrial) -> bool:
    return "load" in trial.record or _said(trial)[0].startswith("the server ")


def _said(trial: StoredTrial) -> tuple[str, str]:
    """Its error is a line, and then perhaps the end of a log."""
    error = trial.record["error"] or f"exit status {trial.record['exit_code']}"
    how, _, quoted = error.partition("\n")
    return how, quoted


def _stderr(trial: StoredTrial) -> Path:
    """Of a job, that of the node which its error names, or else of one that was stopped."""
    ended = [node for node in trial.nodes if node.record["status"] != "ok"]
    named = [node for node in ended if _said(trial)[0].startswith(f"on {node.record['host']}: ")]
    return [*named, *ended, trial][0].folder / layout.STDERR
