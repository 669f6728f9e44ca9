"""What a trial under `load:` is judged by, since its length is fixed."""

from __future__ import annotations

import math
from typing import NamedTuple

# Flags.
FAILED_REQUESTS = "failed_requests"
OVERLOADED = "server_overloaded"
PREFIX_CACHED = "prefix_cached"
PROMPTS_MAY_REPEAT = "prompts_may_repeat"
SHORT_REPLIES = "short_replies"
LONG_REPLIES = "long_replies"
CLIENT_LAG = "client_lag"
CLIENT_BUSY = "client_busy"

SLO_MET_PERCENT = 99.0  # A load meets its limits if this share of its requests does.


def fewest_for(percent: float) -> int:
    """With so many values, the largest is above the true percentile 95 times in 100."""
    return math.ceil(math.log(0.05) / math.log(percent / 100))


class Judged(NamedTuple):
    """Names of metrics."""

    throughput: str
    latency: str
    energy: str


BY_TOKEN = Judged("tokens_per_second", "latency_mean_s", "energy_per_token_j")
# For a server that counts no tokens.
BY_REQUEST = Judged("requests_per_second", "latency_mean_s", "energy_per_request_j")
