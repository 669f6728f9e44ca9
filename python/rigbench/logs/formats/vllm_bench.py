"""`vllm bench serve`, `throughput` and `latency`, and the scripts that came before them."""

from __future__ import annotations

import re

from rigbench.logs.format import FIRST_FORMATS, Figures, Format, Match
from rigbench.logs.numbers import ANY_NUMBER, COUNT, NUMBER, from_ms, to_count, to_decimal
from rigbench.logs.search import holds
from rigbench.model.reason import Reason

_TITLE = "Serving Benchmark Result"
_STARTED = "Traffic request rate: "
# By metric: its label in the table, and its key in the file of `--save-result`.
_TOTALS = {
    "requests": ("Successful requests", "completed"),
    "failed_requests": ("Failed requests", "failed"),
    "elapsed_s": ("Benchmark duration", "duration"),
    "input_tokens": ("Total input tokens", "total_input_tokens"),
    "output_tokens": ("Total generated tokens", "total_output_tokens"),
    "requests_per_second": ("Request throughput", "request_throughput"),
    "goodput_per_second": ("Request goodput", "request_goodput"),
    "tokens_per_second": ("Output token throughput", "output_throughput"),
    "total_tokens_per_second": ("Total token throughput", "total_token_throughput"),
}
_NAMES = {word.lower(): name for name, words in _TOTALS.items() for word in words}
_COUNTS = ("requests", "failed_requests", "input_tokens", "output_tokens")
_LABELS = "|".join(label for label, _ in _TOTALS.values()).replace(" token ", " [Tt]oken ")
_KEYS = "|".join(key for _, key in _TOTALS.values())
# Before version 0.4 the unit came after the number.
_ROW = (
    rf"(?:({_LABELS})|(Mean|Median|P[\d.]{{1,8}}) (TTFT|TPOT|ITL|E2EL)"
    rf"(?= \(ms\)|: \S+ ms))(?: \((?:m?s|req/s|tok/s)\))?: +({NUMBER})(?![\d.,/])"
)
_ROW_WORDS = (" requests:", "k duration", " tokens:", " throughput", " goodput", "(ms):", " ms\n")
_SAVED = rf'"(?:({_KEYS})|(mean|median|p[\d.]{{1,8}})_(ttft|tpot|itl|e2el)_ms)": ?({NUMBER})'
_SAVED_WORDS = ('"tokenizer_id":', '"total_input_tokens":')
_THROUGHPUT = (
    rf"Throughput: ({ANY_NUMBER}) requests/s, ({ANY_NUMBER}) (?:total )?tokens/s"
    rf"(?:, ({ANY_NUMBER}) output tokens/s)?"
)
_TOKENS = r"Total num (prompt|output) tokens: +(\d{1,18})\s"
_LATENCY = rf"(?:Avg|(\d\d)% percentile) latency: ({ANY_NUMBER}) seconds"
# The files of `--output-json`. Their `tokens_per_second` counts the input tokens too.
_JSON_WORDS = ('"num_requests":', '"avg_latency":')
_JSON_THROUGHPUT = (
    rf'"elapsed_time": ?(?P<elapsed_s>{NUMBER}),\s*"num_requests": ?(?P<requests>\d{{1,18}}),'
    r'\s*"total_num_tokens": ?\d+,'
    rf'\s*"requests_per_second": ?(?P<requests_per_second>{NUMBER}),'
    rf'\s*"tokens_per_second": ?(?P<total_tokens_per_second>{NUMBER})'
)
_JSON_LATENCY = (
    rf'"avg_latency": ?(?P<latency_mean_s>{NUMBER}),[^{{}}]{{0,100000}}"percentiles": ?\{{'
    + ",".join(rf'\s*"{p}": ?(?P<latency_p{p}_s>{NUMBER})' for p in (10, 25, 50, 75, 90))
    + rf'(?:,\s*"99": ?(?P<latency_p99_s>{NUMBER}))?'
)
_MOST_FIGURES = 200
_ZERO = Reason("not_measured", "vLLM prints 0 where it has no value, or one too small to print")


class Reader(Format):
    ID = "vllm-bench"
    MARKERS = (
        *(_TITLE, "Successful requests:", " requests/s, ", "Avg latency: "),
        *_SAVED_WORDS,
        *_JSON_WORDS,
    )
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._printed: dict[str, float] = {}
        self._saved: dict[str, float] = {}
        self._is_foreign = False  # SGLang and LMDeploy print a table like this one.
        self._has_later_run = False

    def feed(self, text: str) -> None:
        self._is_foreign = self._is_foreign or holds(text, "retokenized")
        for row in re.finditer(_SAVED, text) if '"' in text else ():
            _keep(self._saved, row, first="elapsed_s")
        end = 0
        kinds = [_THROUGHPUT, _TOKENS, _LATENCY, _JSON_THROUGHPUT, _JSON_LATENCY]
        kinds += [_ROW] if holds(text, *_ROW_WORDS) else []
        lines = [match for kind in kinds for match in re.finditer(kind, text)]
        for match in sorted(lines, key=lambda line: line.start()):
            end, self._has_later_run = match.end(), False
            if match.re.pattern == _ROW:
                _keep(self._printed, match, first="requests")
            elif match.re.pattern == _THROUGHPUT:
                names = ("requests_per_second", "total_tokens_per_second", "tokens_per_second")
                self._printed = {n: to_decimal(v) for n, v in zip(names, match.groups()) if v}
            elif match.re.pattern == _TOKENS:
                if "total_tokens_per_second" in self._printed:
                    name = "input_tokens" if match[1] == "prompt" else "output_tokens"
                    self._printed[name] = int(match[2])
            elif named := match.groupdict():
                self._printed = {
                    n: int(v) if n in _COUNTS else to_decimal(v) for n, v in named.items() if v
                }
            elif match[1]:
                self._printed[f"latency_p{match[1]}_s"] = to_decimal(match[2])
            else:
                self._printed = {"latency_mean_s": to_decimal(match[2])}
        self._has_later_run = self._has_later_run or text.find(_STARTED, end) >= 0

    def _result(self) -> dict[str, float]:
        is_saved = {"requests_per_second", "input_tokens"} <= self._saved.keys()
        return self._printed or (self._saved if is_saved else {})

    def match(self) -> Match:
        if not (found := self._result()):
            return Match.NO
        # Many load generators print some of these labels.
        tokens = {"input_tokens", "total_tokens_per_second"} & found.keys()
        is_vllm = tokens or {"latency_mean_s", "latency_p25_s"} <= found.keys()
        return Match.YES if is_vllm and not self._is_foreign else Match.IF_NAMED

    def figures(self) -> Figures:
        found = self._result()
        none_served = Reason("not_measured", "no request succeeded")
        figures: dict[str, float | Reason] = {}
        for name, value in found.items():
            if name in _COUNTS or name == "elapsed_s":
                figures[name] = value
            elif found.get("requests") == 0:
                figures[name] = none_served
            else:
                figures[name] = value if value or name == "goodput_per_second" else _ZERO
        if "requests" in found:
            figures.setdefault("requests_per_second", Reason("incomplete_log", "it is cut off"))
        if self._has_later_run and self._printed:
            text = "the last run has no result, so these figures are of the one before"
            figures["last_run"] = Reason("incomplete_log", text)
        return figures


def _keep(result: dict[str, float], row: re.Match[str], first: str) -> None:
    label, statistic, quantity, value = (group and group.lower() for group in row.groups())
    if label:
        name = _NAMES[label]
        if name == first:  # Of several runs in one file, the last counts.
            result.clear()
        is_count = name in _COUNTS and re.fullmatch(rf"{COUNT} ", f"{value} ")
        result[name] = to_count(value) if is_count else to_decimal(value)
    elif len(result) < _MOST_FIGURES:
        statistic = "p50" if statistic == "median" else statistic.replace(".", "_")
        quantity = "latency" if quantity == "e2el" else quantity
        result[f"{quantity}_{statistic}_s"] = from_ms(to_decimal(value))
