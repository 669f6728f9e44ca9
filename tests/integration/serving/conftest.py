import csv
import json

import pytest

from rigbench.store.reader import read_run
from tests.support import chat_server

LOAD = {"concurrency": 2, "input_tokens": 64, "output_tokens": 8, "duration": "0.3s"}


class Serving:
    """Runs one workload against the test's chat server, through a real agent."""

    def __init__(self, rig):
        self.rig, self.log = rig, rig.folder / "truth.jsonl"

    def command(self, **options):
        return chat_server.command(**{"log": self.log, "ttft": 0.02, "tpot": 0.004, **options})

    def plan(self, chat=None, load=None, top=None, **keys):
        workload = {"name": "chat", "server": {"command": self.command(**chat or {})}, **keys}
        if "command" not in keys:
            workload["load"] = {**LOAD, **(load or {})}
        spec = {"name": "x", "repetitions": 1, "idle": 0, "workloads": [workload], **(top or {})}
        (self.rig.folder / "spec.yml").write_text(json.dumps(spec))
        self.rig.open()

    def run(self, *arguments, **keys):
        self.plan(*arguments, **keys)
        self.rig.perform("finished")
        return self.trials()

    def one(self, *arguments, **keys):
        [trial] = self.run(*arguments, **keys)
        return trial

    def trials(self):
        stored = sorted(read_run(self.rig.run.path).trials, key=lambda t: t.record["started"])
        return [{**trial.record, "folder": trial.folder} for trial in stored]

    def logged(self, event="reply"):
        return chat_server.logged(self.log, event)

    def requests(self, trial, stage=None):
        rows = csv.DictReader((trial["folder"] / "requests.csv").read_text().splitlines())
        return [row for row in rows if stage in (None, row["stage"])]


@pytest.fixture
def serving(rig):
    return Serving(rig)
