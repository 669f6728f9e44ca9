"""A job on several nodes: its names, and how its nodes find each other."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict

from rigbench.model.plan import PlannedCase

WINDOW_ERROR = "window_error_s"  # The most by which a node's edge can be from the first node's.
COMMAND_TIME = "command_s"  # In a node's own record: how long its command ran.
PARTIAL_COUNT = "partial_count"  # A flag.
TIMEOUT_S = 30.0


class Endpoint(TypedDict):
    address: str
    port: int  # Only a node that others connect to listens there.


class Rendezvous(TypedDict):
    """One node's view of the nodes that share jobs with it. It holds a secret."""

    key: str
    nodes: dict[str, Endpoint]  # By name. The first tells the others when to take their locks.
    leaders: list[str]  # Those that this node connects to, and runs ranks for.
    followers: list[str]  # Those that connect to it.
    timeout_s: float  # For the others to appear, and for one that has gone silent.


def is_job(case: PlannedCase) -> bool:
    return case.get("nodes", 1) > 1


def follows(case: PlannedCase, node: str) -> bool:
    return node in case.get("members", [])[1:]


def job_host(members: Iterable[str]) -> str:
    return "+".join(sorted(members))
