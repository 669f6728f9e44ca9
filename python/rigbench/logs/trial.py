"""What a trial's workload said in its output."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rigbench.errors import InputError
from rigbench.logs.format import Missing
from rigbench.logs.reading import AUTO, LogReader, UnknownFormat, Values
from rigbench.logs.rules import Rule, short_lines
from rigbench.logs.source import UnreadableLog, text_blocks

NO_PARSER = "none"
# Most workloads print in no known format, so a report may well leave this reason out.
UNRECOGNISED = "the output is in no known format; give `metrics:` patterns, or set `parser: none`"
_PARSER_KEY = "parser"


class TrialLogs(NamedTuple):
    reported: Values
    missing: dict[str, str]  # By metric, or under "parser" when the format gave nothing.


def read_trial(
    paths: Iterable[str | os.PathLike[str]], parser: str, rules: Mapping[str, str]
) -> TrialLogs:
    """Read stdout and stderr as one log. Nothing that a workload prints makes this raise.

    `parser` is a format's id, "auto" or "none". A rule wins over the format's metric of its name.
    """
    result = TrialLogs({}, {})
    patterns = {name: Rule(pattern) for name, pattern in rules.items()}
    if parser == NO_PARSER and not patterns:
        return result
    reader = None
    for text in _blocks(paths):
        if parser != NO_PARSER:
            reader = reader or LogReader(parser)
            reader.feed(text)
        if patterns:
            lines = short_lines(text)
            for rule in patterns.values():
                rule.feed(lines)

    if reader:
        _add_format(result, reader, parser, has_rules=bool(patterns))
    elif parser not in (AUTO, NO_PARSER):
        result.missing[_PARSER_KEY] = f"the workload printed nothing for the {parser} parser"
    for name, rule in patterns.items():
        value = rule.value()
        if isinstance(value, Missing):
            result.reported.pop(name, None)
            result.missing[name] = value.reason
        else:
            result.missing.pop(name, None)
            result.reported[name] = value
    return result


def _blocks(paths: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    for path in paths:
        try:
            if not os.stat(path).st_size:
                continue
            with open(path, "rb") as stream:
                for text in text_blocks(stream):
                    # The workload has ended, so a last line without its newline is whole.
                    yield text if text.endswith("\n") else text + "\n"
        except (FileNotFoundError, UnreadableLog):
            continue  # Such as an archive on stdout. Whatever was expected is reported missing.


def _add_format(result: TrialLogs, reader: LogReader, parser: str, has_rules: bool) -> None:
    try:
        log = reader.result()
    except UnknownFormat as error:
        if error.candidates:
            result.missing[_PARSER_KEY] = f"the output was not read: {error}; set `parser:`"
        elif not has_rules:
            result.missing[_PARSER_KEY] = UNRECOGNISED
    except InputError as error:
        check = "" if parser == AUTO else "; check `parser:`"
        result.missing[_PARSER_KEY] = f"the output was read, but {error}{check}"
    else:
        result.reported.update(log.metrics)
        result.missing.update(log.missing)
