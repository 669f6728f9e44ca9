"""The health figures and flags that a trial under load records."""

from __future__ import annotations

from collections.abc import Iterator

from rigbench.model import health
from tests.gpu.energy import device_of, load_trial
from tests.gpu.session import Session
from tests.gpu.table import FAIL, FIGURE, Row, judged

# The others are flags, or tuples of them.
METRICS = [
    value
    for name, value in vars(health).items()
    if name.isupper() and isinstance(value, str) and value not in health.FAULTS + health.WARNINGS
]


def figures(session: Session) -> Iterator[Row]:
    trial = load_trial(session)
    device = device_of(session, trial)
    metrics, by_reason = device["metrics"], {}
    names = [name for name in dict.fromkeys([*METRICS, *metrics]) if not name.endswith("_j")]
    read = [f"{name} {metrics[name]:.6g}" for name in names if metrics.get(name) is not None]
    yield Row("Health and state under load", ", ".join(read))
    for name in names:
        if metrics.get(name) is None:
            by_reason.setdefault(device["missing"].get(name), []).append(name)
    for reason, nulls in by_reason.items():
        yield Row(f"Null: {', '.join(nulls)}", reason or "no reason", FIGURE if reason else FAIL)
    flags = "; ".join(f"{flag}: {trial['flag_details'].get(flag)}" for flag in trial["flags"])
    yield judged("Flags under load", flags or "none", not set(trial["flags"]) & set(health.FAULTS))
