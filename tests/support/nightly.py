"""An experiment that ran every night, with numbers chosen in advance."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rigbench.analysis.series import hosts_of, series_of
from rigbench.report.summary import series_record
from rigbench.store import layout
from rigbench.store.reader import read_run
from tests.support.runs import RunBuilder, phase

FIRST_NIGHT = datetime(2026, 1, 1, 2, 17, tzinfo=UTC)
WATTS = {"cpu": 80.0, "gpu": 200.0}


def run_id(number):
    return f"{FIRST_NIGHT + timedelta(number):%Y%m%dt%H%M%Sz}-{number:06x}"


def night(experiment, number, **record):
    """An empty run. Its commit and its label `build` differ from those of every other night."""
    run = RunBuilder(Path(experiment) / run_id(number), "nightly")
    commit = random.Random(number).randbytes(20).hex()
    started = FIRST_NIGHT + timedelta(number)
    run.record |= {
        "started": f"{started:%Y-%m-%dT%H:%M:%S}.000Z",
        "finished": f"{started + timedelta(hours=1):%Y-%m-%dT%H:%M:%S}.000Z",
        "git": {"commit": commit, "branch": "main", "dirty": False},
        "labels": {"build": str(1000 + number)},
        **record,
    }
    run.save()
    return run


def train(run, workload, seconds, *, watts=WATTS, samples=6400, name="train", trials=1, **more):
    """Trials whose work phase takes `seconds`, after two seconds of start-up."""
    phases = [phase(name, 2, seconds, watts, samples=samples)]
    run.series(workload, [seconds + 2] * trials, watts=watts, phases=phases, **more)


def summarise(run):
    """Writes summary.json, without the cost of a report."""
    records = [series_record(one) for one in series_of(hosts_of([read_run(run.folder)]))]
    (run.folder / layout.SUMMARY).write_text(json.dumps(records))
    return records


def nights(experiment, seconds, *, first=0, host=None, **common):
    """A run for each of `seconds`, with one case. `host(number)` gives that night's facts."""
    runs = []
    for number, value in enumerate(seconds, first):
        facts = {"name": "a", **(host(number) if host else {})}
        run = night(experiment, number).host(**facts)
        train(run, "resnet", value, host=facts["name"], **common)
        runs.append(run)
    return runs


def levels(*steps, noise=0.005, seed=0):
    """Values around each level in turn, given as pairs of a level and its number of nights."""
    generator = random.Random(seed)
    return [generator.gauss(level, level * noise) for level, n in steps for _ in range(n)]
