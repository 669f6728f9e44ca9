"""A run's cases, and the labels that tell them apart."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TypeVar

from rigbench.model.records import Case, Scalar
from rigbench.store.stored_run import StoredRun

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], by: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(by(item), []).append(item)
    return groups


def value_text(value: object) -> str:
    """A parameter as a spec writes it."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def params_text(params: dict[str, Scalar]) -> str:
    return " ".join(f"{name}={value_text(value)}" for name, value in params.items())


def cases_of(run: StoredRun) -> dict[str, Case]:
    """Those planned, and those that ran only because another needed their output."""
    cases = {case["case"]: case for case in run.record["cases"]}
    for trial in (stored.record for stored in run.trials):
        if trial["case"] not in cases:
            cases[trial["case"]] = Case(
                case=trial["case"],
                workload=trial["workload"],
                task=trial["task"],
                params=trial["params"],
                metrics={},
            )
    return cases


def chosen_params(run: StoredRun) -> list[str]:
    """The names that `--set` gave a value."""
    return list(run.record["options"].get("set") or ())


def case_labels(cases: list[Case], chosen: Collection[str] = ()) -> dict[str, str]:
    """A workload's name, with the parameters that vary and those that were `chosen`."""
    labels = {}
    for workload, family in grouped(cases, lambda case: case["workload"]).items():
        tasks = {case["task"] for case in family}
        named = {*varying_params([case["params"] for case in family]), *chosen}
        for case in family:
            own = {name: value for name, value in case["params"].items() if name in named}
            words = [workload, case["task"] if len(tasks) > 1 else "", params_text(own)]
            labels[case["case"]] = " ".join(filter(None, words))
    return labels


def varying_params(all_params: list[dict[str, Scalar]]) -> list[str]:
    names = dict.fromkeys(name for params in all_params for name in params)
    # A case may lack a parameter, which is not the same as null.
    return [name for name in names if len({repr(own.get(name, ...)) for own in all_params}) > 1]
