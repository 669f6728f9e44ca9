"""Turns what programs print into metrics. Each log format is one file in `formats/`."""

from rigbench.logs.format import format_ids
from rigbench.logs.parsing import ParsedLog, UnknownFormat, read_log
from rigbench.logs.transcript import Transcript
from rigbench.logs.trial_metrics import TrialLogs, read_transcript

__all__ = [
    "ParsedLog",
    "Transcript",
    "TrialLogs",
    "UnknownFormat",
    "format_ids",
    "read_log",
    "read_transcript",
]
