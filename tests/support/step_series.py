"""Seeded series with steps at known places, and the scores of a detector on them."""

import json
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rigbench.analysis.contrast import LEAST_DIFFERENCE
from rigbench.analysis.history.alarms import Alarms
from rigbench.paths import project_root

RECORDINGS = project_root().parent / "shared/recordings/series"
KINDS = ("plain", "outliers", "correlated")
NEAR = 5  # A place this close to a true one is a hit.


@dataclass(frozen=True)
class Shape:
    runs: int = 100
    noise: float = 0.02
    outlier_sizes: tuple[float, float] = (0.1, 0.3)
    outlier_signs: tuple[int, ...] = (1,)
    spacing: int = 10  # The least between two steps, and from either end.
    of_innovations: bool = False  # Whether `noise` is their sd, or that of the values.


def flat(generator, kind, shape):
    noise = generator.normal(0, shape.noise, shape.runs)
    if kind == "correlated":
        for at in range(1, shape.runs):
            noise[at] = 0.5 * noise[at - 1] + noise[at] * 0.75**0.5
        noise /= 0.75**0.5 if shape.of_innovations else 1
    if kind == "outliers":
        sizes = generator.uniform(*shape.outlier_sizes, shape.runs)
        signs = generator.choice(shape.outlier_signs, shape.runs)
        noise += (generator.random(shape.runs) < 0.05) * sizes * signs
    return 100 * (1 + noise)


def stepped(generator, kind, shape):
    """With 1 to 3 steps of 5% or 10%, up or down, and their places."""
    values, count = flat(generator, kind, shape), generator.integers(1, 4)
    while True:
        places = sorted(generator.integers(1, shape.runs, count).tolist())
        if all(b - a >= shape.spacing for a, b in pairwise([0, *places, shape.runs])):
            break
    for at in places:
        values[at:] *= 1 + generator.choice([-0.1, -0.05, 0.05, 0.1])
    return values, places


def hits(found, true):
    """Each found place is a hit for at most one true one."""
    left = list(found)
    for place in true:
        if near := [at for at in left if abs(at - place) <= NEAR]:
            left.remove(min(near, key=lambda at: abs(at - place)))
    return len(found) - len(left)


def scores(detect, seed, each, shape):
    """Precision, recall and F1 on `each` series of each kind."""
    generator = np.random.default_rng(seed)
    series = [stepped(generator, kind, shape) for kind in KINDS for _ in range(each)]
    pairs = [(detect(values), true) for values, true in series]
    right = sum(hits(*pair) for pair in pairs)
    found, true = (sum(map(len, side)) for side in zip(*pairs))
    return right / found, right / true, 2 * right / (found + true)


def false_alarms(detect, seed, each, shape):
    """For each kind, the share of flat series in which it finds a change."""
    generator = np.random.default_rng(seed)
    return [
        sum(bool(detect(flat(generator, kind, shape))) for _ in range(each)) / each
        for kind in KINDS
    ]


def on_recordings(detect):
    """Of the public series: the marks that it finds, all marks, and all that it finds."""
    series = [one for file in RECORDINGS.glob("*.json") for one in json.loads(file.read_text())]
    pairs = [(detect(one["values"]), one["labels"][0]) for one in series]
    found, marks = (sum(map(len, side)) for side in zip(*pairs))
    return sum(hits(*pair) for pair in pairs), marks, found


def alarm_nights(values, first, cases=1):
    """The nights on which `--fail-on-change` would fail, were a rise worse."""
    alarms = Alarms(values, LEAST_DIFFERENCE, [cases] * len(values))
    return [
        night
        for night in range(first, len(values) + 1)
        if any(
            change.rose and alarms.is_raised([night], night, change)
            for change in alarms.segmentation(night).changes
        )
    ]
