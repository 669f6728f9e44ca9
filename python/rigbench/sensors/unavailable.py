"""The error of a tool that cannot be used here, with its fix kept apart for the doctor."""

from __future__ import annotations

from rigbench.errors import RigbenchError


class Unavailable(RigbenchError):
    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(f"{problem}; fix: {fix}" if fix else problem)
        self.problem = problem
        self.fix = fix
