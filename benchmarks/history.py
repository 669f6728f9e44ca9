"""The errors and the speed of `rigbench history`, beside a plain kernel segmentation.

python -m benchmarks.history
"""

from __future__ import annotations

import json
import math
import random
import resource
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np

from benchmarks.table import Row, print_table
from rigbench.analysis.contrast import LEAST_DIFFERENCE
from rigbench.analysis.history.change_points import segment
from rigbench.analysis.history.events import Event, events_of
from rigbench.analysis.history.results import PastRun
from rigbench.analysis.history.trends import Point, Trend
from rigbench.analysis.quantities import WALL
from rigbench.model.metrics import METRICS, metric
from rigbench.report.writing import write_all
from rigbench.store import layout
from tests.support import step_series
from tests.support.nightly import night
from tests.support.runs import noisy, training
from tests.support.step_series import KINDS, Shape, alarm_nights, flat

Detector = Callable[[Any], list[int]]

SEED = 4099  # The detector's constants were chosen on other seeds.
SHAPES = {
    "outliers of +10% to +30%, steps 10 runs apart": Shape(),
    "outliers of ±6% to ±10%": Shape(outlier_sizes=(0.06, 0.1), outlier_signs=(1, -1)),
    "outliers of +10%": Shape(outlier_sizes=(0.1, 0.1)),
    "steps 5 runs apart": Shape(spacing=5),
    "innovations of 2%": Shape(of_innovations=True),
}


def ours(values: Sequence[float], least: float = LEAST_DIFFERENCE) -> list[int]:
    return [change.at for change in segment(values, least).changes]


def kernel(values: Sequence[float]) -> list[int]:
    """Exact segmentation with a Gaussian kernel, a penalty of ln n, and segments of 3 or more."""
    gaps = np.subtract.outer(values, values) ** 2
    length = len(gaps)
    gram = np.exp(-gaps / (np.median(gaps[np.triu_indices(length, 1)]) or 1))
    sums = np.pad(gram.cumsum(axis=0).cumsum(axis=1), (1, 0))
    best, previous = np.full(length + 1, np.inf), np.zeros(length + 1, dtype=int)
    best[0] = 0
    for end in range(3, length + 1):
        starts = np.arange(end - 2)
        within = sums[end, end] - 2 * sums[starts, end] + sums[starts, starts]
        costs = best[starts] + end - starts - within / (end - starts) + math.log(length)
        best[end], previous[end] = costs.min(), costs.argmin()
    places = [length]
    while places[0]:
        places.insert(0, int(previous[places[0]]))
    return places[1:-1]


def percents(shares: Sequence[float], digits: int = 1) -> str:
    return ", ".join(f"{share:.{digits}%}" for share in shares)


def accuracy(_: Path) -> Iterator[Row]:
    for name, shape in SHAPES.items():
        own, peer = (step_series.scores(one, SEED, 300, shape) for one in (ours, kernel))
        texts = (" / ".join(f"{score:.3f}" for score in one) for one in (own, peer))
        yield f"Precision / recall / F1: {name}", next(texts), next(texts), "0.90", own[2] >= 0.9
    for name, shape in SHAPES.items():
        if shape.spacing == Shape().spacing:
            mine, other = (step_series.false_alarms(d, SEED, 500, shape) for d in (ours, kernel))
            title = f"Flat series with an alarm ({', '.join(KINDS)}): {name}"
            yield title, percents(mine), percents(other), "5%", max(mine) <= 0.05


def short_histories(_: Path) -> Iterator[Row]:
    for runs in (6, 10, 20):
        generator = np.random.default_rng(SEED)
        step = np.where(np.arange(runs) < runs // 2, 1, 1.1)
        series = [flat(generator, "plain", Shape(runs)) * step for _ in range(500)]
        texts = []
        for detect in (ours, kernel):
            exact = np.mean([detect(values) == [runs // 2] for values in series])
            alarms = step_series.false_alarms(detect, SEED, 500, Shape(runs))
            texts.append(f"{exact:.0%}; {percents(alarms)}")
        title = f"{runs} runs: a 10% step put on its exact run; flat series with an alarm"
        yield title, texts[0], texts[1], "", True


def every_night(_: Path) -> Iterator[Row]:
    for step, cases in product((1.1, 1.05), (1, 40)):
        generator, factor = np.random.default_rng(SEED), np.where(np.arange(70) < 40, 1, step)
        series = [flat(generator, kind, Shape(70)) * factor for kind in KINDS for _ in range(50)]
        nights = [alarm_nights(values, 41, cases) for values in series]
        delays = [found[0] - 40 if found else math.inf for found in nights]
        of_peer = [
            next((n - 40 for n in range(41, 71) if max(kernel(v[:n]), default=0) >= 35), math.inf)
            for v in series
        ]
        own, peer = (
            " / ".join(f"{q:g}" for q in np.quantile(one, (0.5, 0.9), method="higher"))
            for one in (delays, of_peer)
        )
        title = f"Runs to confirm a step of {step - 1:.0%} in 1 case of {cases}: median / 90%"
        yield title, own, peer, "", True
        counts = np.bincount([min(len(found), 2) for found in nights], minlength=3) / len(nights)
        yield "Such steps that fail no night, one, several", percents(counts), "", "", True


def false_failures(_: Path) -> Iterator[Row]:
    """As if no two cases failed on one night, so these are upper bounds."""
    for cases in (1, 40):
        generator, early, late = np.random.default_rng(SEED), [], []
        for kind in KINDS:
            series = [flat(generator, kind, Shape(90)) for _ in range(200)]
            failed = [n for values in series for n in alarm_nights(values, 6, cases)]
            early.append(cases * sum(n <= 30 for n in failed) / len(series))
            late.append(cases * sum(n > 30 for n in failed) / (2 * len(series)))
        for name, rates in (("the first 30 nights", early), ("30 later nights", late)):
            title = f"False failures of a job with {cases} flat series in {name}"
            yield title, ", ".join(f"{rate:.2f}" for rate in rates), "", "", True


def many_series(_: Path) -> Iterator[Row]:
    """One commit slows 12 cases at once, and the job runs on each of the next 15 nights."""
    generator, runs = np.random.default_rng(SEED), cast(list[PastRun], list(range(45)))

    def events(series: list[Any], length: int) -> list[Event]:
        trends = [
            Trend(str(case), str(case), "a", WALL, "", "", metric(WALL.name), LEAST_DIFFERENCE)
            for case in range(len(series))
        ]
        for trend, values in zip(trends, series):
            trend.points = [Point(run, cast(Any, {}), v) for run, v in zip(runs[:length], values)]
            trend.cases = Counter(dict.fromkeys(runs, len(series)))
        return events_of(runs[:length], trends, runs[length - 1])

    for step in (1.1, 1.05):
        factor, failures, exact = np.where(np.arange(45) < 30, 1, step), [], 0
        for _trial in range(25):
            series = [flat(generator, kind, Shape(45)) * factor for kind in KINDS * 4]
            nights = [events(series, length) for length in range(31, 46)]
            failures.append(sum(any(one.is_new_regression for one in own) for own in nights))
            exact += max(nights[-1], key=lambda event: len(event.shifts)).at == 30
        counts = ", ".join(map(str, np.bincount(np.minimum(failures, 2), minlength=3)))
        title = f"25 steps of {step - 1:.0%} in 12 series: fail no night, one, several; exact run"
        yield title, f"{counts}; {exact}", "", "", True


def public_series(_: Path) -> Iterator[Row]:
    if not step_series.RECORDINGS.is_dir():
        return
    detectors: list[Detector] = [ours, lambda values: ours(values, 0.01), kernel]
    own, finer, peer = ("{} of {}; {}".format(*step_series.on_recordings(one)) for one in detectors)
    yield "Public series: marks found; all alarms", own, peer, "", True
    yield "The same, with a least change of 1%", finer, peer, "", True


def a_year(experiment: Path) -> None:
    """One night's real files, copied with other times. Trials are there only as folders."""
    packages = {f"package-{number}": "1.2.3" for number in range(150)}
    names = [f"model{number}" for number in range(20)]
    model = night(experiment.with_name("model"), 0).host(packages=dict.fromkeys(names, packages))
    watts = {"cpu": 80.0, "dram": 8.0, "gpu": 200.0}

    def trial(wall: float) -> dict[str, Any]:
        given: dict[str, Any] = training(wall, watts)
        rest = {name: wall for name in METRICS if not name.endswith("_j") and name != "wall_s"}
        for span in (given, *given["phases"]):
            span["metrics"] |= rest
        return given

    for number, name in enumerate(names):
        model.series(name, noisy(10 + number, 5), each=trial)
    write_all(model.folder)
    summary, generator = (model.folder / layout.SUMMARY).read_text(), random.Random(SEED)
    host = layout.host_folder(model.folder, "a")
    for number in range(365):
        run = night(experiment, number, **{key: model.record[key] for key in ("cases", "hosts")})
        records = json.loads(summary)
        for case, record in enumerate(records):
            record["run"] = run.record["id"]
            factor = generator.gauss(1.1 if number > 18 * case + 10 else 1, 0.02)
            for name in ("wall_s", "energy_j"):
                record["phases"]["train"]["metrics"][name]["mean"] *= factor
        (run.folder / layout.SUMMARY).write_text(json.dumps(records))
        own = layout.host_folder(run.folder, "a")
        for folder in (host / layout.TRIALS).iterdir():
            (own / layout.TRIALS / folder.name).mkdir(parents=True)
        (own / layout.HOST).write_bytes((host / layout.HOST).read_bytes())


def speed(folder: Path) -> Iterator[Row]:
    a_year(experiment := folder / "nightly")
    command = [str(Path(sys.executable).with_name("rigbench")), "history", str(experiment)]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    own = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    files, start = list(experiment.glob(f"*/{layout.SUMMARY}")), time.process_time()
    for file in files:
        json.loads(file.read_bytes())
    peer, size = time.process_time() - start, sum(file.stat().st_size for file in files)
    title = f"CPU time for 365 runs of 20 cases, with {size / 1e6:.0f} MB of summaries"
    yield title, f"{own:.1f} s", f"json.loads alone: {peer:.1f} s", "5 s", own < 5


if __name__ == "__main__":
    parts = (speed, accuracy, short_histories, public_series, many_series, every_night)
    sys.exit(not print_table((*parts, false_failures), "Kernel method"))
