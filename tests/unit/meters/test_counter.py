"""One counter that misbehaves, or only seems to, on a clock of the test's own."""

import math
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.meters import counter as counter_module
from rigbench.meters.base import Mark
from rigbench.meters.sources.rapl import RaplMeter
from rigbench.model.reason import Reason
from tests.support.rapl import RANGE_UJ

START_J = 5000
GAPS_S = [0.005, 0.1, 0.25]


def follow(
    joules_at,
    seconds=4.0,
    gap_s=0.1,
    most_w=2000.0,
    range_uj=RANGE_UJ,
    start_j=START_J,
    unread=(0, 0),
):
    """Poll a counter; where `joules_at` gives text, the file holds that. Gives a span's energy."""
    clock = SimpleNamespace(now=0.0, sleep=lambda _: None)
    clock.monotonic = lambda: clock.now
    with tempfile.NamedTemporaryFile("w") as counter, tempfile.TemporaryDirectory() as folder:
        Path(folder, "energy_uj").symlink_to(counter.name)

        def show():
            value = joules_at(clock.now)
            text = value if isinstance(value, str) else round((start_j + value) * 1e6) % range_uj
            counter.seek(0)
            print(f"{text:<30}", file=counter, flush=True)

        with mock.patch.object(counter_module, "time", clock):
            show()
            meter = RaplMeter("cpu", "package-0", Path(folder), range_uj, most_w).start()
            marks = {0: Mark(0, 0.0)}
            for poll in range(1, round(seconds / gap_s) + 1):
                clock.now = round(poll * gap_s, 6)
                if unread[0] < clock.now < unread[1]:
                    continue
                show()
                meter.poll()
                marks[clock.now] = meter.mark(clock.now)
            meter.close()
            meter.release()
    return lambda begin=0, end=seconds: meter.energy_j(marks[begin], marks[end])


def reason(value):
    assert isinstance(value, Reason), value
    return value.text


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 10**9), st.lists(st.integers(1, 10**9), min_size=1, max_size=20))
def test_the_total_is_the_sum_of_the_steps_across_a_wrap(before_wrap, steps):
    range_uj = 65532610987
    start_j = (range_uj - before_wrap) / 1e6
    energy = follow(lambda t: sum(steps[: int(t)]) / 1e6, len(steps), 1, 1000, range_uj, start_j)
    assert energy() == sum(steps) / 1e6


@pytest.mark.parametrize("gap_s", GAPS_S)
@pytest.mark.parametrize(
    ("joules_at", "why"),
    [
        (lambda t: 15 * t + 100_000 * (t > 2), "leapt"),
        (lambda t: 15 * t + 1000 * (t > 2), "impossible"),
        (lambda t: 15 * t + 5000 * (2 < t <= 2.5), "impossible"),
        (lambda t: 15 * t - 20 * (t > 2), "went back"),
        (lambda t: 15 * t - START_J * (t > 2), "was reset"),
        (lambda t: str(2**64 - 1) if 2 < t <= 2.5 else 15 * t, "outside its range"),
        (lambda t: "-1" if 2 < t <= 2.5 else 15 * t, "outside its range"),
        (lambda t: "" if 2 < t <= 2.5 else 15 * t, "could not be read"),
        (lambda t: "nan" if 2 < t <= 2.5 else 15 * t, "could not be read"),
        (lambda t: 15 * (t - min(max(t - 1.9, 0), 1)), "stood still"),
    ],
)
def test_a_fault_voids_the_spans_that_it_touches_and_no_others(joules_at, why, gap_s):
    energy = follow(joules_at, gap_s=gap_s)
    assert why in reason(energy())
    assert why in reason(energy(1.5, 3))
    assert energy(0, 1.5) == pytest.approx(22.5)
    assert energy(3, 4) == pytest.approx(15)


@pytest.mark.parametrize("gap_s", GAPS_S)
def test_a_leap_before_the_first_reading_is_seen(gap_s):
    assert "leapt" in reason(follow(lambda t: 15 * t + 1000 * (t > 0), 0.5, gap_s)())


@pytest.mark.parametrize("gap_s", GAPS_S)
def test_lasting_power_is_believed_up_to_the_bound_and_not_beyond(gap_s):
    assert follow(lambda t: 15 * t + 1885 * max(t - 1, 0), gap_s=gap_s)() == pytest.approx(5715)
    assert "impossible" in reason(follow(lambda t: 2200 * t, gap_s=gap_s)())


def test_a_counter_that_was_held_up_along_with_its_reader_may_catch_up():
    energy = follow(lambda t: 400 * (1.05 if t == 5 else t), 6, unread=(1, 5))
    assert energy() == pytest.approx(2400)


def test_a_known_limit_shows_smaller_leaps():
    assert "over 160 W" in reason(follow(lambda t: 15 * t + 50 * (t > 2), most_w=160)())


@pytest.mark.parametrize(("began", "seconds"), [(0, 1), (0.01, 0.35), (2.03, 0.3), (3.7, 1)])
@pytest.mark.parametrize("gap_s", GAPS_S[:2])
def test_a_freeze_is_seen_in_any_part_of_the_window(began, seconds, gap_s):
    energy = follow(lambda t: 100 * (t - min(max(t - began, 0), seconds)), gap_s=gap_s)
    assert "stood still" in reason(energy())


def test_a_counter_that_never_moves_in_a_short_window_gives_no_zero():
    assert "shorter than a step" in reason(follow(lambda _: 0, 0.001, 0.001)())


@pytest.mark.parametrize("gap_s", GAPS_S)
@pytest.mark.parametrize("step_s", [0.001, 0.05, 0.11, 0.25])
def test_a_large_package_that_counts_in_steps_and_changes_its_load_is_believed(step_s, gap_s):
    def joules_at(t):
        t = math.floor((t + 0.037) / step_s) * step_s
        return 40 * t + 460 * min(max(t - 1, 0), 1.5)

    assert follow(joules_at, gap_s=gap_s)() == pytest.approx(joules_at(4) - joules_at(0))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(0, 2), st.floats(0, 1.4), st.sampled_from([0.02, 0.1, 0.5]))
def test_a_counter_that_is_late_and_catches_up_is_believed(began, seconds, gap_s):
    energy = follow(lambda t: 500 * (began if began < t < began + seconds else t), gap_s=gap_s)
    assert energy() == pytest.approx(2000)


def test_a_span_that_ends_while_the_counter_is_late_has_no_figure():
    energy = follow(lambda t: 100 * (1 if 1 < t < 2 else t))
    assert "was late" in reason(energy(0, 1.5))
    assert "was late" in reason(energy(1.5, 3))
    assert energy(0.5, 3) == pytest.approx(250)
