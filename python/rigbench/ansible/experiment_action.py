"""The controller's half of the experiment module."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import psutil
from ansible import constants

from rigbench.ansible import interrupt, messages
from rigbench.ansible.action import BundleAction, Result, documented_options
from rigbench.ansible.transport import host_access
from rigbench.controller import meeting, secrets
from rigbench.controller.cancelling import CancelRequests
from rigbench.controller.host_run import HostRun
from rigbench.controller.locking import announcing_start
from rigbench.controller.output_view import OutputView
from rigbench.controller.own_output import output_files
from rigbench.controller.reporting import write_report
from rigbench.controller.runs import RunFolder
from rigbench.controller.transport import Interrupted
from rigbench.controller.watching import WARNING, Watcher
from rigbench.errors import InputError, RigbenchError
from rigbench.model.plan import Plan
from rigbench.model.records import RunOptions

_ARGUMENTS = documented_options("experiment")
_OPTIONS = ("repetitions", "task", "only", "set", "python", "no_skip")
_NOT_GIVEN: tuple[object, ...] = (None, "", [], {})


class ExperimentAction(BundleAction):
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
            return self._report(run) if state == "reported" else self._host_run(run, arguments)
        except InputError as error:
            messages.emit("bad_input", "", message=str(error))
            raise
        except OSError as error:
            raise RigbenchError(
                f"the controller cannot write the results: {error}. Make room, or choose another "
                "results folder."
            ) from error

    def _plan(self, arguments: dict[str, Any]) -> Result:
        from rigbench.controller import opening, planning, provenance

        variables = self.task_vars["hostvars"]
        hosts = {name: variables[name] for name in self.task_vars["ansible_play_batch"]}
        given = {name: arguments[name] for name in _OPTIONS if arguments[name] not in _NOT_GIVEN}
        choices = planning.Choices(
            arguments["spec"] or None,
            Path(arguments["results_dir"] or "results"),
            arguments["run"] or None,
            cast(RunOptions, given),
            amend=arguments["amend"],
            labels=provenance.labels_of_variable(arguments["label"]),
            inventory=variables,
        )
        together = []
        if choices.resume and not arguments["resume"]:
            # `rigbench cancel` has waited already, and `rigbench run` would wait for itself.
            if arguments["cancel"] and interrupt.COMMAND_VARIABLE not in os.environ:
                say = messages.emit_note
                run = RunFolder.find_to_cancel(choices.resume, choices.results_dir, say)
            else:
                run = RunFolder.find(choices.resume, choices.results_dir)
            plans = {host: run.plan(host) for host in planning.hosts_of(run, hosts)}
            if arguments["cancel"] and not self._task.check_mode:
                for host in plans:  # All at once, however few forks there are.
                    CancelRequests(run.host_folder(host), self.scratch).add()
        elif self._task.check_mode:
            with _until_ctrl_c():
                planned = planning.plan(choices, hosts, _own_output(), with_secrets=False)
            messages.emit("plan", planned.describe(), plans=planned.plans)
            for note in planned.notes():
                messages.emit_note(note)
            become = [host for host, plan in planned.plans.items() if _tunes(plan)]
            nothing: Result = {"run": None, "hosts": [], "together": [], "queue": False}
            return {"changed": True, "become": become, **nothing}
        else:
            resumed = choices.resume and RunFolder.find(choices.resume, choices.results_dir)
            with announcing_start(resumed.results_dir if resumed else choices.results_dir):
                with _until_ctrl_c():
                    planned = planning.plan(choices, hosts, _own_output(), with_secrets=True)
                run = opening.open_run(planned, choices.results_dir, self._inventory())
                secrets.hand_over(planned.logins, run.path, self.scratch)
                meeting.hand_over(planned.rendezvous, run, self.scratch)
                plans, together = planned.plans, list(planned.rendezvous)
                for note in planned.notes():
                    messages.emit_note(note)
                for host in plans:
                    CancelRequests(run.host_folder(host), self.scratch).ignore_earlier()
        messages.emit("run", f"Results go to {run.path}", run=str(run.path), hosts=list(plans))
        if arguments["show_output"]:
            messages.emit_note(WARNING)
        if arguments["resume"] and not interrupt.is_caught():
            messages.emit_note(
                "In this playbook Ctrl-C ends only Ansible, and the hosts go on. To stop them, run "
                f"`{run.command('cancel')}`, or set callbacks_enabled to rigbench.lab.interrupt."
            )
        journals = run.record()["options"].get("journals", {})
        became = [host for host, journal in journals.items() if journal["become"]]
        return {
            "changed": choices.resume is None,
            "run": str(run.path),
            "hosts": list(plans),
            "become": [host for host, plan in plans.items() if _tunes(plan) or host in became],
            "together": together,
            "queue": len(plans) > int(self.task_vars["ansible_forks"]),
        }

    def _inventory(self) -> list[str]:
        sources = map(str, self.task_vars["ansible_inventory_sources"])
        return [os.path.abspath(path) if os.path.exists(path) else path for path in sources]

    def _host_run(self, run: RunFolder, arguments: dict[str, Any]) -> Result:
        state, host = arguments["state"], str(self.task_vars["inventory_hostname"])
        host_run = HostRun(
            run,
            host,
            host_access(self, run.plan(host)),
            self.journal_location(),
            state,
            retry_failed=arguments["retry_failed"],
            detach=arguments["detach"],
            on_progress=functools.partial(messages.emit_progress, host),
            is_interrupted=interrupt.is_raised,
            watcher=self._watcher(run, host, arguments),
        )
        if state == "shown":
            with contextlib.suppress(Interrupted):
                host_run.show()
            return {"changed": False}
        if state == "staged":
            host_run.stage()
            return {"changed": False}
        outcome = host_run.perform()
        if host_run.current and outcome["status"] == "running":
            messages.emit_current(host, host_run.current)
        messages.emit("outcome", "", host=host, outcome=outcome)
        return {"changed": state != "collected", "outcome": outcome}

    def _watcher(self, run: RunFolder, host: str, arguments: dict[str, Any]) -> Watcher | None:
        is_logs = arguments["state"] == "shown"
        if not is_logs and not arguments["show_output"]:
            return None
        hosts = set(self.task_vars["ansible_play_hosts_all"]) & set(run.record()["hosts"])
        view = OutputView(host, len(hosts) > 1, messages.emit_output)
        began = psutil.Process(interrupt.command_pid()).create_time()  # It may have had no fork.
        return Watcher(run.host_folder(host), view, arguments["follow"] or not is_logs, began)

    def _report(self, run: RunFolder) -> Result:
        try:
            messages.emit("summary", f"\n{write_report(run)}\n")
        except RigbenchError:
            messages.emit("unwritten", "")
            raise
        # A host that --limit leaves out was left out on purpose.
        known = {*self.task_vars["groups"]["all"], *self.task_vars["ansible_play_hosts_all"]}
        unsettled = ("pending", "running", "unreachable")
        hosts = run.record()["hosts"]
        if lost := [h for h in hosts if h not in known and hosts[h]["status"] in unsettled]:
            raise RigbenchError(
                f"the inventory lacks {', '.join(lost)}, where this run is unfinished and may be "
                "going on. Give the run's own inventory with -i."
            )
        return {"changed": True}


@contextlib.contextmanager
def _until_ctrl_c() -> Iterator[None]:
    """Fetching a `source:` can take minutes."""
    try:
        with interrupt.watching(lambda: False):
            yield
    except Interrupted:
        raise RigbenchError("stopped while planning; no host was started") from None


def _own_output() -> set[str]:
    files = output_files(interrupt.command_pid())
    if constants.DEFAULT_LOG_PATH:
        files.add(os.path.realpath(constants.DEFAULT_LOG_PATH))
    return files


def _tunes(plan: Plan) -> bool:
    return any(any(case["tuning"].values()) for case in plan["cases"])
