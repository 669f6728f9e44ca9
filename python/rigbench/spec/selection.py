"""Picks the cases that `--task` and `--only` ask for."""

from __future__ import annotations

from collections.abc import Iterable

from rigbench.spec.cases import Case
from rigbench.spec.forms import pick
from rigbench.spec.keys import TASK_ALIASES, TASKS
from rigbench.spec.nodes import Place, quote, suggest
from rigbench.spec.spec import same_name


def select(cases: list[Case], task: str | None, only: Iterable[str], source: str) -> list[Case]:
    known = dict.fromkeys(case.name for case in cases)
    wanted = set()
    for given in map(same_name, [only] if isinstance(only, str) else only):
        for name in [given] if given in known else [part.strip() for part in given.split(",")]:
            if name not in known:
                message = f"{source} has no workload {quote(name)}; {suggest(name, known)}"
                raise Place("--only").error(message)
            wanted.add(name)
    named = [case for case in cases if not wanted or case.name in wanted]
    if not task:
        return named
    try:
        task = pick(task.strip(), {**dict(zip(TASKS, TASKS)), **TASK_ALIASES})
    except ValueError as error:
        raise Place("--task").error(str(error)) from None
    if chosen := [case for case in named if case.task == task]:
        return chosen
    tasks = " and ".join(sorted({case.task for case in named}))
    among = "those that --only names" if wanted else f"the workloads of {source}"
    raise Place("--task").error(f"none of {among} has the task {task}, only {tasks}")
