"""Which cases can share one launch of a server."""

from __future__ import annotations

from rigbench.agent.workspace import fingerprint
from rigbench.model.plan import PlannedCase

# What can change while a server runs. Any other key may make it another server.
_OF_THE_TRIAL = (
    *("case", "task", "params", "selected", "keep_output", "requires", "processes", "load"),
    *("warmup", "cooldown", "timeout_s", "before", "tuning", "monitors", "artifacts"),
    *("parser", "metrics", "work_phase", "phases", "samples", "tokens"),
)


def launch_key(case: PlannedCase) -> str:
    own = {key: value for key, value in case.items() if key not in _OF_THE_TRIAL}
    return fingerprint(own, case["processes"][0])
