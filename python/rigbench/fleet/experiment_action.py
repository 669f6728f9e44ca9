"""The controller's half of the rigbench_experiment module."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import Any

from rigbench.errors import InputError, RigbenchError
from rigbench.fleet import events
from rigbench.fleet.action import Result, RuntimeAction
from rigbench.fleet.hosts import HostPart
from rigbench.fleet.runs import RunFolder
from rigbench.host.plan import Plan
from rigbench.results.files import utc_now

_ARGUMENTS = {
    "state": {
        "choices": ["planned", "started", "finished", "collected", "cancelled", "reported"],
        "required": True,
    },
    "spec": {"type": "str"},
    "results_dir": {"type": "path"},
    "repetitions": {"type": "raw"},
    "task": {"type": "str"},
    "only": {"type": "list", "elements": "str"},
    "set": {"type": "dict"},
    "no_skip": {"type": "bool"},
    "run": {"type": "str"},
    "resume": {"type": "bool", "default": True},
    "retry_failed": {"type": "bool", "default": False},
    "detach": {"type": "bool", "default": False},
}
_OPTIONS = ("repetitions", "task", "only", "set", "no_skip")
_NOT_GIVEN: tuple[object, ...] = (None, "", [], {})


class ExperimentAction(RuntimeAction):
    def perform(self) -> Result:
        arguments = self.checked_arguments(_ARGUMENTS)
        state = arguments["state"]
        try:
            if state == "planned":
                return self._plan(arguments)
            if self._task.check_mode:
                return {"changed": state in ("started", "finished", "cancelled")}
            if not arguments["run"]:
                raise InputError(f"state: {state} needs `run`, as state: planned returned it")
            run = RunFolder(Path(arguments["run"]))
            return self._report(run) if state == "reported" else self._host_part(run, arguments)
        except InputError as error:
            events.emit("bad_input", "", message=str(error))
            raise
        except OSError as error:
            raise RigbenchError(f"the controller cannot write the results: {error}") from error

    def _plan(self, arguments: dict[str, Any]) -> Result:
        from rigbench.fleet import planning

        hosts = {
            name: self.task_vars["hostvars"][name] for name in self.task_vars["ansible_play_batch"]
        }
        choices = planning.Choices(
            arguments["spec"] or None,
            Path(arguments["results_dir"] or "results"),
            arguments["run"] or None,
            {name: arguments[name] for name in _OPTIONS if arguments[name] not in _NOT_GIVEN},
        )
        if choices.resume and not arguments["resume"]:
            run = RunFolder.find(choices.resume, choices.results_dir)
            plans = {host: run.plan(host) for host in planning.hosts_of(run, hosts)}
        else:
            planned = planning.plan(choices, hosts, with_secrets=not self._task.check_mode)
            if self._task.check_mode:
                events.emit("plan", planned.describe(), plans=planned.plans)
                return {"changed": True, "run": None, "hosts": [], "become": [], "queue": False}
            run, plans = (
                planning.open_run(planned, choices.results_dir, self._inventory()),
                planned.plans,
            )
        events.emit("run", f"Results go to {run.path}", run=str(run.path), hosts=list(plans))
        journals = run.record()["options"].get("journals", {})
        became = [host for host, journal in journals.items() if journal["become"]]
        return {
            "changed": choices.resume is None,
            "run": str(run.path),
            "hosts": list(plans),
            "become": [host for host, plan in plans.items() if _tunes(plan) or host in became],
            "queue": len(plans) > int(self.task_vars["ansible_forks"]),
        }

    def _inventory(self) -> list[str]:
        sources = map(str, self.task_vars["ansible_inventory_sources"])
        return [os.path.abspath(path) if os.path.exists(path) else path for path in sources]

    def _host_part(self, run: RunFolder, arguments: dict[str, Any]) -> Result:
        state = arguments["state"]
        outcome = HostPart(self, run, str(self.task_vars["inventory_hostname"])).perform(
            state, retry_failed=arguments["retry_failed"], detach=arguments["detach"]
        )
        return {"changed": state != "collected", "outcome": outcome}

    def _report(self, run: RunFolder) -> Result:
        from rigbench.report import write_all

        with run.editing() as record:
            statuses = {outcome["status"] for outcome in record["hosts"].values()}
            if not statuses & {"running", "pending"}:
                record["finished"] = record["finished"] or utc_now()
        summary = write_all(run.path)
        if "running" in statuses:
            quoted = shlex.quote(str(run.path))
            if not any(run.finished(host) for host in record["hosts"]):
                summary = ""
            summary += (
                "\nThe run goes on without the controller.\n"
                f"  rigbench status {quoted}\n"
                f"  rigbench run --resume {quoted}\n"
                f"  rigbench cancel {quoted}"
            )
        events.emit("summary", f"\n{summary.strip()}\n")
        return {"changed": True}


def _tunes(plan: Plan) -> bool:
    return any(any(case["tuning"].values()) for case in plan["cases"])
