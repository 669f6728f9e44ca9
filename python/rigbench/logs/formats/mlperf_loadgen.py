"""MLPerf Inference's LoadGen: mlperf_log_summary.txt, and the results in mlperf_log_detail.txt."""

from __future__ import annotations

import re

from rigbench.logs.format import FIRST_FORMATS, Figures, Format
from rigbench.logs.numbers import COUNT, NUMBER, to_count, to_decimal
from rigbench.logs.search import holds, matching_lines
from rigbench.model.reason import Reason

_TITLE = "MLPerf Results Summary"
# By metric: its labels in the summary and its keys in the detailed log. The scheduled rate is
# what LoadGen asked for, and is not among them.
_RATES = {
    "samples_per_second": (
        *("Samples per second", "Completed samples per second", "QPS w/ loadgen overhead"),
        *("samples_per_second", "completed_samples_per_sec", "qps_with_loadgen_overhead"),
    ),
    "tokens_per_second": (
        *("Tokens per second", "Completed tokens per second", "TPS w/ loadgen overhead"),
        *("tokens_per_second", "completed_tokens_per_second"),
        "token_throughput_with_loadgen_overhead",
    ),
    # The rate of samples times a factor from the settings.
    "inferred_tokens_per_second": (
        *("Tokens per second (inferred)", "Completed tokens per second (inferred)"),
        *("inferred_tokens_per_second", "inferred_completed_tokens_per_second"),
    ),
}
_NAMES = {label: name for name, labels in _RATES.items() for label in labels}
_LABELS = "|".join(re.escape(label) for label in _NAMES if label[0].isupper())
_STATISTIC = r"Min|Max|Mean|\d\d(?:\.\d\d?)?(?:th)?(?= (?:first token )?percentile)"
_LINE = (
    rf"{_TITLE}|SUT name : |Scenario : (?P<scenario>[A-Z][\w ]{{1,30}})(?=\n)"
    r"|Result is : (?P<status>VALID|INVALID)"
    rf"|(?P<label>{_LABELS}) *: +(?P<rate>{NUMBER})"
    rf"|(?P<latency>(?:{_STATISTIC}) [A-Za-z ]{{1,40}}) \(ns\) *: +(?P<ns>{COUNT})(?!\d)"
)
_LINE_WORDS = (_TITLE, "SUT name", "Scenario :", "Result is", "per second", "w/ loadgen", "(ns)")
_DETAIL = (
    r':::MLLOG \{"key": "(effective_scenario|result_[\w.]{1,80})", "value": "?([-+\w.]{1,40})"?,'
)
_MOST_FIGURES = 200
_CUT_OFF = Reason("incomplete_log", "the results are cut off")


class Reader(Format):
    ID = "mlperf-loadgen"
    MARKERS = (_TITLE, "SUT name : ", "Result is : ", "mlperf::logging")
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._figures: dict[str, float | str | Reason] = {}

    def feed(self, text: str) -> None:
        for key, _ in matching_lines(text, _DETAIL):
            self._read_detail(key[1].removeprefix("result_"), key[2])
        for line in re.finditer(_LINE, text) if holds(text, *_LINE_WORDS) else ():
            if line["label"]:
                self._keep(_NAMES[line["label"]], to_decimal(line["rate"]))
            elif line["latency"]:
                self._keep_latency(line["latency"].lower(), to_count(line["ns"]))
            elif line["status"]:
                self._keep_status(line["status"])
            elif line["scenario"]:
                self._figures["scenario"] = line["scenario"].replace(" ", "")
            else:  # Of several runs in one file, the last counts.
                self._figures, self.recognised = {}, True

    def _read_detail(self, key: str, value: str) -> None:
        self.recognised = True
        if key == "effective_scenario":
            self._figures = {"scenario": value}
        elif key == "validity":
            self._keep_status(value)
        elif not re.fullmatch(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?", value):
            return
        elif key in _NAMES:
            self._keep(_NAMES[key], float(value))
        # As in the summary, a query of several samples has one latency.
        elif self._figures.get("scenario") != "MultiStream" or "query_latency" in key:
            self._keep_latency(key.replace("_", " "), float(value))

    def _keep_status(self, status: str) -> None:
        self._figures |= {"run_status": status, "valid": int(status == "VALID")}
        self.recognised = True

    def _keep_latency(self, label: str, nanoseconds: float) -> None:
        kinds = {"first token": "ttft", "output token": "tpot", "latency": "latency"}
        kind = next((name for word, name in kinds.items() if word in label), None)
        if kind and (statistic := re.search(r"\b(?:min|max|mean)\b|(\d\d(?:\.\d+)?)", label)):
            name = f"p{float(statistic[1]):g}".replace(".", "_") if statistic[1] else statistic[0]
            self._keep(f"{kind}_{name}_s", nanoseconds / 1e9)

    def _keep(self, name: str, value: float) -> None:
        if len(self._figures) < _MOST_FIGURES:
            unmeasured = Reason("not_measured", "LoadGen has no reading for it")
            self._figures[name] = unmeasured if value <= 0 else value

    def figures(self) -> Figures:
        if self._figures.keys() <= {"scenario"}:
            return {"samples_per_second": Reason("incomplete_log", "the run has no results")}
        expected = ["run_status", "latency_mean_s"]
        if self._figures.get("scenario") in ("Offline", "Server", "SingleStream"):
            expected.append("samples_per_second")
        return {**self._figures, **{n: _CUT_OFF for n in expected if n not in self._figures}}
