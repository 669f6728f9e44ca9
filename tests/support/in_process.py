"""A controller, a host and its agent in the test's own process: no Ansible and no SSH."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from rigbench.agent.channel import ControlServer
from rigbench.agent.control import Reply, Request, serve
from rigbench.agent.interruption import Interruption
from rigbench.agent.job import ACTIVE
from rigbench.agent.journal import Journal
from rigbench.agent.main import Agent
from rigbench.agent.scheduler import Pause, agent_command
from rigbench.agent.undo import recover
from rigbench.controller import opening, planning
from rigbench.controller.host_run import HostRun
from rigbench.controller.transport import HostAccess
from tests.support.waiting import wait_until

HOST = "localhost"
LOCATION = {"user": "u", "become": False, "rigbench_home": "h", "rigbench_root_home": "r"}
# Counts its runs, and holds the second until the test lets it go.
HELD = """cd "$MARKS"; echo $$ >> runs
if [ $(wc -l < runs) = 2 ]; then echo $$ > held; until [ -e gate ]; do sleep 0.02; done; fi"""


class InProcessTransport:
    """A test injects faults by replacing `deliver` or `fetch`."""

    def __init__(self, home, scheduler):
        self.home, self.scheduler = home, scheduler
        self.requests = []

    def call(self, request):
        self.requests.append(Request(**json.loads(json.dumps(vars(request)))))
        return Reply(**json.loads(json.dumps(vars(self.deliver(self.requests[-1])))))

    def deliver(self, request):
        return serve(request, self.home, self.scheduler)

    def put(self, file):
        return str(file)

    def fetch(self, remote, file):
        shutil.copyfile(remote, file)

    def watching(self, is_cancelled):
        return contextlib.nullcontext()


class _Killed(BaseException):
    pass


class _MortalJournal(Journal):
    """Once killed, its agent can store nothing more."""

    is_killed = False

    def commit(self, trial):
        if self.is_killed:
            raise _Killed
        super().commit(trial)


class ThreadScheduler:
    """Runs one agent at a time, in a thread and with no socket; so it polls the journal."""

    def __init__(self):
        self._thread = None

    def submit(self, journal, job):
        self._journal, self._interruption = _MortalJournal(journal.folder), Interruption()
        agent = Agent(job, self._journal, self._interruption, ControlServer(None))

        def run():
            with contextlib.suppress(_Killed):
                agent.run()

        self._thread = threading.Thread(target=run)
        self._thread.start()

    def is_alive(self, journal):
        return bool(self._thread and self._thread.is_alive())

    def wait(self, journal, patience_s):
        deadline = time.monotonic() + (patience_s or 0)
        while self.is_alive(journal) and not journal.trial_folders():
            if time.monotonic() >= deadline:
                break
            time.sleep(0.01)
        return Pause(None, lambda fetch_bytes: None)

    def cancel(self, journal):
        self._interruption.request()
        self._thread.join()

    def clean_up(self, journal):
        recover(journal)

    def kill(self, journal):
        """During a trial."""
        self._journal.is_killed = True
        self.cancel(journal)


class ChildScheduler(ThreadScheduler):
    """The docs' recipe: the agent's command with the job on stdin, no socket, and polling."""

    def __init__(self, env=None):
        self._agent, self._env = None, env

    def submit(self, journal, job):
        command, env = agent_command(journal), {**os.environ, **(self._env or {})}
        self._agent = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, env=env)
        with self._agent.stdin as pipe:
            json.dump(job, pipe)

    def is_alive(self, journal):
        if self._agent and (progress := journal.progress()) and progress["state"] not in ACTIVE:
            self._agent.wait()  # It has said that it ended, and is only exiting.
        return bool(self._agent and self._agent.poll() is None)

    def cancel(self, journal):
        self._agent.terminate()
        self._agent.wait()

    def kill(self, journal):
        self._agent.kill()


class Rig:
    """One run on one host. Each `perform` is a new invocation of rigbench."""

    def __init__(self, folder, scheduler):
        self.folder, self.scheduler = folder, scheduler
        self.marks = folder / "marks"
        self.marks.mkdir()
        self.transport = InProcessTransport(folder / "home", scheduler)
        self.variables, self.notes, self.progress = {}, [], []
        self.run = None

    def plan(self, command=HELD, **keys):
        workloads = [{"name": "w", "command": command, **keys}]
        spec = {"name": "x", "repetitions": 3, "warmup": 0, "idle": 0, "workloads": workloads}
        (self.folder / "spec.yml").write_text(json.dumps(spec))
        self.open()

    def dry_run(self, resume=None, amend=False, **options):
        spec, results = str(self.folder / "spec.yml"), self.folder / "results"
        choices = planning.Choices(spec, results, resume, options, amend)
        return planning.plan(choices, {HOST: self.variables}, (), with_secrets=True)

    def open(self, resume=None, **choices):
        planned = self.dry_run(resume, **choices)
        self.run = opening.open_run(planned, self.folder / "results", [])
        return planned

    def perform(self, goal, location=LOCATION, **options):
        scratch = Path(tempfile.mkdtemp(dir=self.folder))
        access = HostAccess(self.transport, HOST, self.variables, scratch, self.notes.append)
        options["on_progress"] = self.progress.append
        return HostRun(self.run, HOST, access, location, goal, **options).perform()

    def detach_until_held(self):
        assert self.perform("started", detach=True)["status"] == "running"
        return self.wait_until_held()

    def wait_until_held(self):
        """Returns the pid of the workload."""
        held = self.marks / "held"
        return int(wait_until(lambda: held.exists() and held.read_text(), "a trial is held"))

    def let_go(self):
        (self.marks / "gate").touch()

    def wait_for_agents_end(self):
        wait_until(lambda: not self.scheduler.is_alive(self.journal), "the agent has ended")

    @property
    def journal(self):
        return Journal.of(self.transport.home, HOST, self.run.record()["id"])

    @property
    def times_run(self):
        return len((self.marks / "runs").read_text().split())

    @property
    def collected(self):
        """The status of each attempt, by repetition."""
        trials = sorted(self.run.finished(HOST), key=lambda trial: trial["id"])
        return [(trial["repetition"], trial["status"]) for trial in trials]

    def close(self):
        if self.run and self.scheduler.is_alive(self.journal):
            self.scheduler.cancel(self.journal)
