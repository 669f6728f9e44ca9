"""The metrics in a trial's output, by a log format and by the spec's patterns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rigbench.errors import InputError
from rigbench.logs.lines import UnreadableLog
from rigbench.logs.parsing import AUTO, LogReader, UnknownFormat
from rigbench.logs.rules import Rule, short_lines
from rigbench.logs.transcript import Transcript
from rigbench.model.reason import Code, Reason

NO_PARSER = "none"
_UNRECOGNISED = "the output is in no known format; give `metrics:` patterns, or set `parser: none`"
_PARSER_KEY = "parser"
_UNORDERED = Reason(
    "bad_value",
    "its values came on stdout and stderr too close together to tell their order; "
    "print them on one of the two, or add 2>&1 to the command",
)


class TrialLogs(NamedTuple):
    reported: dict[str, Any]
    reasons: dict[str, Reason]  # By metric, or under "parser" when the format gave nothing.


def read_transcript(
    transcript: Transcript,
    parser: str,
    rules: Mapping[str, str],
    counted_from: Mapping[str, int] | None = None,
) -> tuple[TrialLogs, dict[str, str]]:
    """The metrics, and the flags for the trial. Nothing in the output makes this raise.

    `parser` is a format's id, "auto" or "none". A rule wins over the format's metric of its name.
    `counted_from` gives the first index that counts, for each series not reduced to its last value.
    """
    # A pattern can match part of a secret, which masking would then not recognise.
    may_quote = not any(log.masked for log in transcript.logs)
    figures = _read(transcript.blocks(), parser, rules, may_quote)
    result = TrialLogs(
        {name: value for name, value in figures.items() if not isinstance(value, Reason)},
        {name: value for name, value in figures.items() if isinstance(value, Reason)},
    )
    if not transcript.has_ties or not result.reported:
        return result, {}
    other = _read(transcript.blocks(stderr_first=True), parser, rules, may_quote)
    unordered = []
    for name, value in list(result.reported.items()):
        start = (counted_from or {}).get(name, -1)
        if _counted(value, start) != _counted(other.get(name), start):
            del result.reported[name]
            result.reasons[name] = _UNORDERED
        elif value != other.get(name):
            unordered.append(name)
    detail = (
        f"Some values of {', '.join(unordered)} came on stdout and stderr too close together "
        "to tell their order. The value that counts is not affected; 2>&1 keeps the order."
    )
    return result, {"series_order_unknown": detail} if unordered else {}


def _counted(value: Any, start: int) -> Counter[Any]:
    return Counter(value[start:] if isinstance(value, list) else [value])


def _read(
    blocks: Iterable[str], parser: str, rules: Mapping[str, str], may_quote: bool
) -> dict[str, Any]:
    """Each figure's value, or the Reason why it has none."""
    patterns = {name: Rule(pattern, may_quote=may_quote) for name, pattern in rules.items()}
    if parser == NO_PARSER and not patterns:
        return {}
    reader = None
    for text in blocks:
        if parser != NO_PARSER:
            reader = reader or LogReader(parser)
            reader.feed(text)
        if patterns:
            lines = short_lines(text)
            for rule in patterns.values():
                rule.feed(lines)
    by_format = _format_figures(reader, parser, has_rules=bool(patterns))
    return {**by_format, **{name: rule.value() for name, rule in patterns.items()}}


def _format_figures(reader: LogReader | None, parser: str, has_rules: bool) -> dict[str, Any]:
    if not reader:
        silent = Reason("not_reported", f"the workload printed nothing for the {parser} parser")
        return {} if parser in (AUTO, NO_PARSER) else {_PARSER_KEY: silent}
    try:
        log = reader.result()
    except UnknownFormat as error:
        if error.candidates:
            text = f"the output was not read: {error}; set `parser:`"
            return {_PARSER_KEY: Reason("ambiguous_log", text)}
        # Most workloads print in no known format, so reports leave this code out.
        return {} if has_rules else {_PARSER_KEY: Reason("unrecognised_log", _UNRECOGNISED)}
    except InputError as error:
        check = "" if parser == AUTO else "; check `parser:`"
        code: Code = "bad_value" if isinstance(error, UnreadableLog) else "not_reported"
        return {_PARSER_KEY: Reason(code, f"the output was read, but {error}{check}")}
    return {**log.metrics, **log.missing}
