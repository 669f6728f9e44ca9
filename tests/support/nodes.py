"""Several hosts for jobs: a real agent for each, on loopback, and a controller with no Ansible."""

import functools
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rigbench.agent.journal import Journal
from rigbench.controller import meeting, meters, opening, planning
from rigbench.controller.host_run import HostRun
from rigbench.controller.transport import HostAccess
from tests.support.in_process import LOCATION, ChildScheduler, InProcessTransport
from tests.support.waiting import wait_until

# Each rank leaves its pid, and stays until the test opens the gate.
HELD = """cd "$MARKS"; echo $$ > new-$$; mv new-$$ $RIGBENCH_NODE_RANK
until [ -e gate ]; do sleep 0.02; done"""


class Nodes:
    def __init__(self, folder, names="ab"):
        self.folder, self.marks = folder, folder / "marks"
        self.marks.mkdir(parents=True)
        self.variables = {n: {"ansible_host": f"127.0.0.{i}"} for i, n in enumerate(names, 1)}
        self.env = {
            name: {"RIGBENCH_LOCK": str(folder / f"lock-{name}"), "MARKS": str(self.marks)}
            for name in names
        }
        self.transports = {
            name: InProcessTransport(folder / "home", ChildScheduler(self.env[name]))
            for name in names
        }
        self.run, self.progress = None, []

    def write(self, *workloads, **top):
        named = [{"name": f"w{number}", **keys} for number, keys in enumerate(workloads)]
        spec = {"name": "x", "repetitions": 1, "warmup": 0, "idle": 0, "workloads": named, **top}
        (self.folder / "spec.yml").write_text(json.dumps(spec))

    def plan(self, limit=None, amend=False):
        resume = self.run and str(self.run.path)
        spec, results = str(self.folder / "spec.yml"), self.folder / "results"
        choices = planning.Choices(spec, results, resume, {}, amend, inventory=self.variables)
        hosts = {name: self.variables[name] for name in limit or self.variables}
        return planning.plan(choices, hosts, (), with_secrets=True)

    def perform(self, goal="finished", limit=None, amend=False, **options):
        """One invocation, which resumes the run if there is one. Returns each host's outcome."""
        scratch, hosts = Path(tempfile.mkdtemp(dir=self.folder)), limit or list(self.variables)

        def host_run(host, goal):
            variables = self.variables[host]
            named = functools.partial(meters.named, variables, host)
            access = HostAccess(self.transports[host], host, variables, scratch, print, named)
            more = {"on_progress": self.progress.append, **options}
            return HostRun(self.run, host, access, LOCATION, goal, **more)

        if goal in ("started", "finished"):
            planned = self.plan(limit, amend)
            self.run = opening.open_run(planned, self.folder / "results", [])
            meeting.hand_over(planned.rendezvous, self.run, scratch)
            for host in planned.rendezvous:
                host_run(host, "staged").stage()
        with ThreadPoolExecutor(len(hosts)) as pool:
            return dict(zip(hosts, pool.map(lambda host: host_run(host, goal).perform(), hosts)))

    def finish(self, expect="ok", **options):
        outcomes = self.perform(**options)
        assert next(iter(outcomes.values()))["status"] == expect, outcomes
        return outcomes

    def detach_until_held(self, ranks=2):
        """Returns the pids of the ranks."""
        self.perform("started", detach=True)
        marks = [self.marks / str(rank) for rank in range(ranks)]
        wait_until(lambda: all(mark.exists() for mark in marks), "every rank runs")
        return [int(mark.read_text()) for mark in marks]

    def let_go(self):
        (self.marks / "gate").touch()

    def journal(self, host):
        return Journal.of(self.folder / "home", host, self.run.record()["id"])

    def is_alive(self, host):
        return self.transports[host].scheduler.is_alive(self.journal(host))

    def agent(self, host):
        return self.transports[host].scheduler._agent

    def wait_for_the_end(self):
        wait_until(lambda: not any(map(self.is_alive, self.variables)), "the agents have ended")

    def folder_of(self, trial):
        return (
            self.run.host_folder(trial.get("members", [trial["host"]])[0]) / "trials" / trial["id"]
        )

    def trials(self):
        files = self.run.path.glob("hosts/*/trials/*/trial.json")
        return sorted(
            (json.loads(f.read_text()) for f in files), key=lambda t: (t["host"], t["id"])
        )

    def records_of(self, job):
        folders = (self.folder_of(job) / "nodes" / str(rank) for rank in range(job["nodes"]))
        return [json.loads((folder / "trial.json").read_text()) for folder in folders]

    def close(self):
        for host in self.variables if self.run else ():
            if self.is_alive(host):
                self.transports[host].scheduler.cancel(self.journal(host))
