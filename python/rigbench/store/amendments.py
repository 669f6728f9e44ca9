"""Which of an amended run's trials count. docs/amending.md has the rules."""

from __future__ import annotations

import re

from rigbench.model.records import CaseHistory, Run

_TRIAL_ID = re.compile(r"(?P<case>.+)-(r\d+|profile)(-amend(?P<amendment>\d+))?(-a\d+)?")


def case_history(run: Run, host: str, case: str) -> CaseHistory:
    return run.get("history", {}).get(host, {}).get(case, {})


def amendments_by_case(history: dict[str, CaseHistory]) -> dict[str, int]:
    """As a host's plan has them."""
    return {case: one["amendment"] for case, one in history.items() if one.get("amendment")}


def is_replaced(run: Run, host: str, trial_id: str) -> bool:
    """By the id, so that it is also known of a damaged trial."""
    if not (named := _TRIAL_ID.fullmatch(trial_id)):
        return False
    history = case_history(run, host, named["case"])
    return "removed" in history or int(named["amendment"] or 0) != history.get("amendment", 0)
