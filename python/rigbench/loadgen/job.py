"""What the load generator is told, and what it answers."""

from __future__ import annotations

from typing import TypedDict

from rigbench.errors import RigbenchError
from rigbench.model.plan import PlannedLoad
from rigbench.model.records import Figures

Conversation = list[dict[str, object]]  # A request's `messages`.


class LoadError(RigbenchError):
    """No window can be measured."""


class LoadJob(TypedDict):
    load: PlannedLoad
    url: str
    api_key: str | None
    prompts: list[Conversation]  # Empty for random words.
    warmup: int
    seed: str  # Of the arrivals and the order of `prompts`, which a round's cases share.
    table: str  # The path of requests.csv.
    secrets: list[str]  # A server's error may quote one.


class LoadResult(Figures):
    """Its metrics include `tokens`, those that arrived in the window."""

    flags: dict[str, str]
    model: str | None
    error: str | None
