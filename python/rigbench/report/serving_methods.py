"""The method of measuring a server: the load, the window and the definitions."""

from __future__ import annotations

from collections.abc import Iterator

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.serving import Point, has_client, points_of
from rigbench.model.serving import SLO_MET_PERCENT
from rigbench.report.numbers import distinct
from rigbench.report.rows import WITH_CLIENT
from rigbench.report.serving_text import limits_text, requests_text, seconds_text
from rigbench.store.values import Key
from rigbench.text import listed

_MOST_LOADS = 12
_LAUNCHES = (
    "Each round launches a server afresh, and its cases with the same server share that launch. "
    "The time and energy until it was ready are recorded apart."
)
_WINDOW = (
    "The client runs on the server's host, and streams from OpenAI's chat API. The window opens "
    "after a warm-up at the same load, which takes the place of warm-up runs. It closes after its "
    "fixed length while the load goes on, so its time and total energy rank nothing. Throughput "
    "and energy per token count the output tokens that arrived in it, by the server's own usage; "
    "the energy includes the client's. Latencies are of the requests that were due in it and "
    "succeeded, even if they ended later."
)
_DEFINITIONS = (
    "TTFT is the time from when a request was due until its first content, and latency that until "
    "its last. TPOT is (latency - TTFT) / (output tokens - 1) for each request, and ITL the gap "
    "between two chunks. A mean or a percentile is taken within a trial, and its interval comes "
    "from the trials."
)
_GOODPUT = (
    " Goodput is the requests a second that succeeded within every limit. A load meets the limits "
    f"if {SLO_MET_PERCENT:g}% of the requests of all its trials do, none of those trials failed, "
    "and the server kept up. A failed request is a miss."
)


def paragraphs(analysis: Analysis) -> Iterator[str]:
    points = points_of(analysis.measured)
    if any(Key("startup_s") in one.summaries for one in analysis.measured):
        yield _LAUNCHES
    if any(map(has_client, analysis.measured)):
        yield WITH_CLIENT
    if points:
        groups = list(grouped(points, _conditions).values())
        more = " The spec has the other loads." if len(groups) > _MOST_LOADS else ""
        yield " ".join(map(_load, groups[:_MOST_LOADS])) + more
        yield _WINDOW
        yield _DEFINITIONS + (_GOODPUT if any(one.load["slo"] for one in points) else "")


def _conditions(point: Point) -> object:
    return point.series.case["workload"], point.is_open_loop, point.work, point.load["duration_s"]


def _load(points: list[Point]) -> str:
    first, load = points[0], points[0].load
    levels = listed([f"{level:g}" for level in sorted({one.level for one in points})], 12)
    how = f"a closed loop of {levels} user{'' if levels == '1' else 's'}, each sending a request "
    how += "when its last reply ends"
    if first.is_open_loop:
        how = f"Poisson arrivals at a rate of {levels} a second"
    text = f"The load on {first.series.case['workload']} is {how}, for a window of "
    text += f"{seconds_text(load['duration_s'])}, with {requests_text(load)} a request."
    if models := distinct(one.load["model"] or "" for one in points):
        text += f" It asks for {models}."
    return text + (f" Its limits are {limits_text(load)}." if load["slo"] else "")
