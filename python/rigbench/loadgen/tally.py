"""Adds up the requests of one window, and keeps nothing for the tokens of those that are over."""

from __future__ import annotations

import math
import time
from collections import Counter

from rigbench.loadgen.distribution import Distribution, Histogram
from rigbench.loadgen.job import LoadJob
from rigbench.loadgen.request import Request, Window
from rigbench.loadgen.table import RequestTable
from rigbench.masking.redaction import Secrets

_LONG_REPLY = 1.05  # Some servers count a few tokens of their own.
_LONGEST_ERROR = 300
_MOST_ERRORS = 100  # Distinct ones. Some hold a request's id.


class Tally:
    """Times are those of the requests that were due in the window, however late they end.

    Rates are of the work that arrived in it: a request counts by the share of its chunks that did.
    """

    def __init__(self, job: LoadJob) -> None:
        self.load, self._secrets = job["load"], Secrets(job["secrets"])
        self.window = Window()
        self.table = RequestTable(job["table"], self.window)
        self.template_tokens = 0.0  # What the server adds to every prompt.
        self.open = self.open_counted = self.most_open = 0  # Requests that are not over.
        self.open_at_edges = [0, 0]
        self.cpu_s = 0.0
        self.lags = Histogram("readings")
        self.times = {name: Distribution("requests") for name in ("ttft", "tpot", "latency")}
        self.times["itl"] = Histogram("gaps between chunks")
        self.errors: Counter[str] = Counter()  # Of the requests that were open in the window.
        # Of those that were due in the window.
        self.requests = self.failed = self.met = self.short = self.long = 0
        self.sums: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        # Of the work that arrived in it.
        self.served = self.served_well = self.tokens = 0.0
        self.without_usage = self.with_tpot = self.without_tpot = 0

    def open_window(self) -> None:
        self.window.begin = time.monotonic()
        self.window.end = self.window.begin + self.load["duration_s"]
        self.cpu_s, self.open_at_edges[0] = -time.process_time(), self.open

    def close_window(self) -> None:
        self.cpu_s += time.process_time()
        self.open_at_edges[1] = self.open

    def begin(self, due: float) -> Request:
        request = Request(due, self.window)
        self.open += 1
        self.open_counted += request.is_counted
        self.most_open = max(self.most_open, self.open)
        return request

    def add(self, request: Request) -> None:
        self.open -= 1
        self.open_counted -= request.is_counted
        self.requests += request.is_counted
        request.finish_reason = request.finish_reason and self._shown(request.finish_reason)
        if request.error:
            request.error = self._shown(request.error)
            self.failed += request.is_counted
            is_listed = request.error in self.errors or len(self.errors) < _MOST_ERRORS
            if is_listed and request.due < self.window.end and self.window.begin < math.inf:
                self.errors[request.error] += 1
        elif request.is_counted or request.chunks_in_window:
            self._add_success(request)
        self.table.add(request)

    def _add_success(self, request: Request) -> None:
        times = {"ttft": request.ttft_s, "tpot": request.tpot_s, "latency": request.latency_s}
        met = all((times[name] or 0) <= limit for name, limit in self.load["slo"].items())
        share = request.chunks_in_window / request.chunks
        self.served += share
        self.served_well += share * met
        self.tokens += share * (request.output_tokens or 0)
        self.without_usage += request.output_tokens is None
        self.without_tpot += request.tpot_s is None and request.output_tokens != 1
        self.with_tpot += request.tpot_s is not None
        if not request.is_counted:
            return
        self.met += met
        for name, seconds in times.items():
            if seconds is not None:
                self.times[name].add(seconds)
        for gap_s in request.gaps if request.is_spread else ():
            self.times["itl"].add(gap_s)
        for name in ("input_tokens", "output_tokens", "cached_tokens", "chunks"):
            if (count := getattr(request, name)) is not None:
                self.sums[name] += count
                self.counts[name] += 1
        if request.output_tokens is None:
            self.short += request.finish_reason != "length"
        else:
            self.short += request.output_tokens < self.load["output_tokens"]
            self.long += request.output_tokens > _LONG_REPLY * self.load["output_tokens"] + 1

    def _shown(self, text: str) -> str:
        masked = self._secrets.mask_text(text, within_numbers=True)
        return " ".join(masked.split())[:_LONGEST_ERROR]
