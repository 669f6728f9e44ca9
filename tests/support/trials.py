from __future__ import annotations

import csv
import json
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from rigbench.model.plan import main_process
from rigbench.runtimes.request import TrialRequest
from tests.support.waiting import wait_until

MIB = 2**20
# For a workload that waits while the test changes the world.
PAUSE = "touch waiting; until [ -e go ]; do sleep 0.02; done"


class Runner:
    """Runs commands on a bench, with one folder for everything."""

    def __init__(self, bench, folder):
        self.bench, self.folder = bench, folder

    def request(self, command, env=None, **options):
        folders = dict.fromkeys(("folder", "cwd", "out"), self.folder)
        processes = [main_process(command, env)]
        return TrialRequest(processes, **{**folders, "host_env": dict(os.environ), **options})

    def __call__(self, command, **options):
        return self.bench.run(self.request(command, **options))

    def text(self, name="stdout.log"):
        return (self.folder / name).read_text()

    def samples(self):
        return list(csv.DictReader(self.text("samples.csv").splitlines()))


def python(source):
    """Without site-packages, so that `import rigbench` finds nothing installed."""
    return [sys.executable, "-S", "-c", textwrap.dedent(source)]


def rule(pattern=None, least=None, most=None):
    return {"pattern": pattern, "unit": None, "better": None, "min": least, "max": most}


@contextmanager
def paused(folder, function, *arguments, **options):
    """Call `function`; the block runs while its workload is in PAUSE. Yields the future."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function, *arguments, **options)
        try:
            wait_until(lambda: (folder / "waiting").exists() or future.done())
            yield future
        finally:
            (folder / "go").touch()


def rigbench(*arguments, cwd, env=None, **options):
    return subprocess.run(
        [sys.executable, "-m", "rigbench", *arguments],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        errors="replace",
        **options,
    )


def measure(folder, env, command, *options):
    """One trial in a new process, which is what the simulated NVML needs."""
    done = rigbench(
        "measure", "--json", "-", *options, "--", "sh", "-c", command, cwd=folder, env=env
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)[0]
