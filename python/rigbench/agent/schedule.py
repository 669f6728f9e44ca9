"""Which trial comes next, given those that have finished and the cases that cannot run."""

from __future__ import annotations

import contextlib
import json
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from rigbench.agent.job import Finished, Work
from rigbench.agent.launch_key import launch_key
from rigbench.agent.precision import is_precise
from rigbench.model.plan import Plan, PlannedCase
from rigbench.model.records import Trial, TrialStatus
from rigbench.model.serving import BY_REQUEST, BY_TOKEN
from rigbench.model.work import work_phase
from rigbench.store import layout
from rigbench.store.values import phase_value

PROFILE_REPETITION = 0
_GIVE_UP_AFTER = 3


class Obstacle(NamedTuple):
    """Why a case runs no further, and the status that its remaining trials get."""

    status: TrialStatus
    reason: str
    given_up: bool  # It has run, and its last trial failed.


def trial_id(case: str, repetition: int, attempt: int, amendment: int = 0) -> str:
    name = "profile" if repetition == PROFILE_REPETITION else f"r{repetition:03}"
    name += f"-amend{amendment}" if amendment else ""
    return f"{case}-{name}" + (f"-a{attempt}" if attempt > 1 else "")


def summarise(trial: Trial) -> Finished:
    finished: Finished = {
        "id": trial["id"],
        "case": trial["case"],
        "repetition": trial["repetition"],
        "attempt": trial["attempt"],
        "status": trial["status"],
        "wall_s": trial["metrics"].get("wall_s"),
        "energy_j": trial["metrics"].get("energy_j"),
    }
    if "amendment" in trial:
        finished["amendment"] = trial["amendment"]
    if "load" in trial:
        names = BY_REQUEST if trial["metrics"].get(BY_TOKEN.throughput) is None else BY_TOKEN
        finished["load"] = [trial["metrics"].get(name) for name in names]
    if phase := work_phase([trial]):
        finished["work"] = {
            "phase": phase,
            "wall_s": phase_value(trial, phase, "wall_s"),
            "energy_j": phase_value(trial, phase, "energy_j"),
        }
    return finished


def amendment_of(plan: Plan, case: str) -> int:
    """The amendment that added the case or started it afresh; 0 if none has."""
    return plan.get("amendments", {}).get(case, 0)


def last_attempts(trials: list[Finished], plan: Plan) -> dict[tuple[str, int], Finished]:
    """Of the plan's cases, as they are defined now."""
    wanted = {c["case"]: amendment_of(plan, c["case"]) for c in plan["cases"] if c["selected"]}
    current = (trial for trial in trials if trial.get("amendment", 0) == wanted.get(trial["case"]))
    ordered = sorted(current, key=lambda trial: trial["attempt"])
    return {(trial["case"], trial["repetition"]): trial for trial in ordered}


def read_finished(folder: Path, within: str = layout.TRIALS) -> list[Finished]:
    """The trials in a journal, or in a host's folder of a run."""
    found = []
    for path in sorted(folder.glob(f"{within}/*/{layout.TRIAL}")):
        # A damaged one runs again, and one that has gone has just been collected.
        with contextlib.suppress(ValueError, KeyError, TypeError, FileNotFoundError):
            found.append(summarise(json.loads(path.read_bytes())))
    return found


class Schedule:
    def __init__(self, plan: Plan, seed: int, finished: list[Finished], retry_failed: bool) -> None:
        self.cases = [case for case in plan["cases"] if case["selected"]]
        self._repetitions = plan["repetitions"]
        self._seed = seed
        self._earlier = last_attempts(finished, plan)
        self._settled: dict[str, dict[int, Finished]] = {case["case"]: {} for case in self.cases}
        self._durations: dict[str, list[float]] = {case["case"]: [] for case in plan["cases"]}
        self._obstacles: dict[str, Obstacle] = {}
        self._failures_in_a_row: Counter[str] = Counter()
        for trial in self._earlier.values():
            if trial["status"] == "ok" or not retry_failed:
                self.record(trial)

    def trials(self) -> Iterator[tuple[PlannedCase, int]]:
        """Round after round, each shuffled; decided lazily, as results come in."""
        keys = {
            case["case"]: launch_key(case) if "server" in case else case["case"]
            for case in self.cases
        }
        for repetition in range(1, self._repetitions["max"] + 1):
            order = list(self.cases)
            random.Random(f"{self._seed}/{repetition}").shuffle(order)
            launches: dict[str, list[PlannedCase]] = {}
            for case in order:  # Those that share a server run together.
                launches.setdefault(keys[case["case"]], []).append(case)
            order = [case for cases in launches.values() for case in cases]
            yield from ((case, repetition) for case in order if self.wants(case, repetition))
        for case in self.cases:
            if self.wants(case, PROFILE_REPETITION):
                yield case, PROFILE_REPETITION

    def wants(self, case: PlannedCase, repetition: int) -> bool:
        if not case["selected"] or repetition in self._settled[case["case"]]:
            return False
        if repetition == PROFILE_REPETITION:
            return case["profile"]
        return repetition <= self._repetitions["min"] or not self._has_enough(case["case"])

    def next_repetition(self, case: PlannedCase) -> int | None:
        repetitions = (*range(1, self._repetitions["max"] + 1), PROFILE_REPETITION)
        return next((number for number in repetitions if self.wants(case, number)), None)

    def is_complete(self) -> bool:
        return all(self.next_repetition(case) is None for case in self.cases)

    def attempt(self, case: PlannedCase, repetition: int) -> int:
        earlier = self._earlier.get((case["case"], repetition))
        return earlier["attempt"] + 1 if earlier else 1

    def record(self, trial: Finished) -> None:
        if trial["status"] != "cancelled" and trial["case"] in self._settled:
            self._settled[trial["case"]][trial["repetition"]] = trial

    def took(self, case: PlannedCase, seconds: float) -> None:
        self._durations[case["case"]].append(seconds)

    def expected_s(self, case: PlannedCase) -> float | None:
        """The longest that one of its trials or warm-ups has taken."""
        earlier = (trial["wall_s"] for trial in self._settled[case["case"]].values())
        return max([*self._durations[case["case"]], *filter(None, earlier)], default=None)

    def block(self, case: PlannedCase, status: TrialStatus, reason: str) -> None:
        """The case cannot run: it takes no more time, and none of the optional rounds."""
        given_up = self._failures_in_a_row[case["case"]] > 0
        self._obstacles[case["case"]] = Obstacle(status, reason, given_up)

    def obstacle(self, case: PlannedCase) -> Obstacle | None:
        return self._obstacles.get(case["case"])

    def count_failures(self, case: PlannedCase, status: TrialStatus) -> None:
        """Call it after each trial that ran. A case that keeps failing is given up."""
        name, failed = case["case"], status in ("failed", "timeout")
        self._failures_in_a_row[name] = self._failures_in_a_row[name] + 1 if failed else 0
        if self._failures_in_a_row[name] >= _GIVE_UP_AFTER:
            self.block(case, "skipped", f"given up after {_GIVE_UP_AFTER} failures in a row")

    def outlook(self) -> tuple[int, int, float | None]:
        """Trials done, trials in all at most, and seconds left once every case has been timed."""
        done = sum(map(len, self._settled.values()))
        total = done
        left_s: float | None = 0.0
        for case in self.cases:
            name = case["case"]
            rounds = self._repetitions["min" if self._has_enough(name) else "max"]
            left = max(0, rounds + case["profile"] - len(self._settled[name]))
            total += left
            if left and name not in self._obstacles and left_s is not None:
                durations = self._durations[name]
                left_s = left_s + left * fmean(durations) if durations else None
        return done, total, left_s

    def _has_enough(self, case: str) -> bool:
        precision = self._repetitions["precision"]
        if precision is None:
            return False
        if case in self._obstacles:
            return True
        good = [
            trial
            for trial in self._settled[case].values()
            if trial["status"] == "ok" and trial["repetition"] != PROFILE_REPETITION
        ]
        if len(good) < self._repetitions["min"]:
            return False
        speed, *others = ([value for value in each if value is not None] for each in _judged(good))
        return all(is_precise(values, precision) for values in (speed, *filter(None, others)))


def _judged(trials: list[Finished]) -> list[Sequence[float | None]]:
    """The values of each metric that must be precise. All but the first may be lacking."""
    if all("load" in trial for trial in trials):
        return list(zip(*(trial["load"] for trial in trials)))
    work = [trial["work"] for trial in trials if "work" in trial]
    spans: Sequence[Work | Finished] = work if len({w["phase"] for w in work}) == 1 else trials
    return [[span["wall_s"] for span in spans], [span["energy_j"] for span in spans]]
