"""What the trials' flags say of the GPUs' health, by host and GPU."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.series import Series
from rigbench.model.health import FAULTS, WARNINGS
from rigbench.report.numbers import count, distinct, sentence

FLAGS = (*FAULTS, *WARNINGS)
_GPU = re.compile(r"\bGPU[ -][\w-]*\d[\w-]*")


class _Sign(NamedTuple):
    flag: str
    host: str
    detail: str
    case: str


def problems(series: list[Series], whose: str = "") -> list[str]:
    """The faults, then the warnings. `whose` says which side of a comparison the trials are."""
    signs = sorted(
        (sign for one in series for sign in _signs(one)), key=lambda s: s.flag in WARNINGS
    )
    found = []
    for same in grouped(signs, lambda s: (s.flag, s.host, *_GPU.findall(s.detail))).values():
        flag, host, detail, _ = same[0]
        what = "GPU fault" if flag in FAULTS else "GPU warning"
        trials = count(len(same), f"{whose} trial".strip())
        cases = distinct((sign.case for sign in same), 3)
        lead = "An example from" if len({sign.detail for sign in same}) > 1 else "In"
        found.append(
            f"{what}{host and f' on {host}'}: {sentence(detail)} "
            f"({lead} {trials}{cases and f' of {cases}'}; flag {flag}.)"
        )
    return found


def _signs(series: Series) -> Iterator[_Sign]:
    """Of every attempt, since a fault often ends its trial. A job's are in its nodes' records."""
    host = series.host
    run = host.label.removeprefix(host.name) if not host.is_job else ""
    for trial in series.trials:
        for record in (own.record for own in trial.nodes or [trial]):
            machine = (record.get("node") or record["host"]) + run if host.name else ""
            for flag in (flag for flag in record["flags"] if flag in FLAGS):
                detail = record["flag_details"].get(flag) or "a GPU was flagged, with no detail"
                yield _Sign(flag, machine, detail, series.label)
