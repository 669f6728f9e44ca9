"""The idle reading: its error, and what keeps it from being used."""

import contextlib
import math
import random
from types import SimpleNamespace

import pytest
from scipy import stats

from rigbench.agent.idle_power import UNTUNED, Baselines
from rigbench.measuring.idle import IdleEnergy, IdleReading
from rigbench.model.reason import Reason

TRIAL = {"energy_parts": ["cpu"], "devices": []}
CALM = SimpleNamespace(check=lambda: None, allowed=contextlib.nullcontext)


def reading(watts, unrest=None):
    joules = [each * 0.25 for each in watts]
    return IdleReading(
        [0.25] * 8, {"cpu": IdleEnergy(math.fsum(joules), joules, 0.001)}, None, unrest
    )


def coverage(readings, name, true_w):
    found = [each.over([name]) for each in readings]
    factor = stats.t.ppf(0.975, 7)
    return sum(abs(i["power_w"] - true_w) <= factor * i["standard_error_w"] for i in found) / 1000


def test_the_error_covers_noise():
    noise = random.Random(1)
    readings = [reading([noise.gauss(100, 5) for _ in range(8)]) for _ in range(1000)]
    assert 0.93 <= coverage(readings, "cpu", 100) <= 0.97


def test_the_error_covers_a_counters_step():
    def counted(lag):  # With no reading of power, the step is all that is known of the error.
        joules = 300 * (2 + lag.uniform(0, 0.1) - lag.uniform(0, 0.1))
        return IdleReading([0.25] * 8, {"GPU-a": IdleEnergy(joules, [0.0] * 8, 0.1)}, None)

    lag = random.Random(1)
    assert coverage([counted(lag) for _ in range(1000)], "GPU-a", 300) >= 0.95


def test_power_that_still_falls_is_no_rest():
    assert reading([200, 180, 150, 120, 100, 100, 100, 100]).drift() == (
        "its power went from 162 to 100 W"
    )
    assert reading([104, 96] * 4).drift() is None


def baselines(*readings, seconds=2, part="cpu"):
    left, settings = list(readings), {"cpu": ["schedutil"]}
    bench = SimpleNamespace(energy_parts=["cpu"], metered=[part], settings=settings.copy)
    bench.read_idle = lambda _: left.pop(0)
    taken = Baselines(bench, seconds, CALM)
    if taken.lacks(UNTUNED, None):
        taken.measure(UNTUNED, None)
    assert not left
    return taken, settings


def test_a_disturbed_or_failed_reading_is_taken_again():
    failed = IdleReading(
        [0.25] * 8, {"cpu": IdleEnergy(Reason("impossible_reading", "it leapt"), [], 0)}, None
    )
    taken, _ = baselines(reading([150] * 8, "busy"), failed, reading([100] * 8))
    idle, unrest = taken.of(TRIAL, UNTUNED, None)
    assert (idle["power_w"], unrest) == (100, None)


@pytest.mark.parametrize("code", ["unreadable", "too_short"])
def test_a_node_meter_that_gives_no_figure_is_not_tried_again(code):
    none = {"node": IdleEnergy(Reason(code, "the BMC gave none"), [], 0)}
    taken, _ = baselines(IdleReading([0.25] * 8, none, None, "busy"), part="node")
    assert not taken.lacks(UNTUNED, None)


def test_a_host_that_never_rests_gives_its_lowest_reading_and_says_so():
    taken, _ = baselines(*(reading([watts] * 8, "busy") for watts in (150, 120, 170)))
    idle, unrest = taken.of(TRIAL, UNTUNED, None)
    assert (idle["power_w"], unrest) == (120, "busy")


def test_no_reading_is_lent_to_other_settings():
    taken, settings = baselines(reading([100] * 8))
    tuned = taken.of(TRIAL, {**UNTUNED, "governor": "performance"}, None)[0]
    assert (tuned["power_w"], "could not be set" in tuned["missing"]["power_w"]) == (None, True)
    settings["cpu"] = ["performance"]
    assert (
        "governor or power limit changed" in taken.of(TRIAL, UNTUNED, None)[0]["missing"]["power_w"]
    )


def test_a_spec_can_turn_it_off():
    idle, _ = baselines(seconds=0)[0].of(TRIAL, UNTUNED, None)
    assert "was not measured" in idle["missing"]["power_w"]


def test_a_trial_with_no_energy_has_no_idle_power():
    assert reading([100] * 8).over([])["power_w"] is None
