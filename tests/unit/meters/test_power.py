"""Integrating power, on a clock of the test's own."""

from types import SimpleNamespace

import pytest

from rigbench.meters import power
from rigbench.model.reason import Reason, Unavailable


@pytest.fixture
def follow(monkeypatch):
    """Reads `watts_at` ten times a second for 8 s, and gives a function for a span's energy."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(power, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def follow(watts_at, unread=(0, 0)):
        class Card(power.PowerMeter):
            part, id, most_watts, refresh_s = "fpga", "card0", 300, 0.1

            def read_watts(self):
                return watts_at(clock.now)

        recording = Card().start()
        for tick in range(1, 81):
            clock.now = tick / 10
            if not unread[0] < clock.now < unread[1]:
                recording.poll()
        recording.close()
        return lambda *span: recording.energy_j(*map(recording.mark, span or (0, 8)))

    return follow


def test_a_ramp_is_integrated_exactly(follow):
    energy = follow(lambda t: 100 + 10 * t)
    assert (energy(), energy(1, 2)) == pytest.approx((1120, 115))


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        (lambda: 1 / 0, "unreadable"),
        (lambda: None, "unreadable"),
        (lambda: 0, "impossible_reading"),
        (lambda: 301, "impossible_reading"),
        (lambda: float("nan"), "impossible_reading"),
    ],
)
def test_bad_readings_void_the_spans_that_they_touch_and_no_others(follow, bad, code):
    energy = follow(lambda t: bad() if 2 < t < 3 or t in (5, 8) else 100)
    assert energy().code == energy(2.5, 4).code == energy(7, 8).code == code
    assert (energy(0, 2), energy(3, 7)) == pytest.approx((200, 400))


def test_a_meter_is_not_asked_again_after_a_lasting_failure(follow):
    asked = []

    def watts_at(t):
        asked.append(t)
        if t >= 2:
            raise Unavailable(Reason("unsupported", "it is off", "sudo modprobe fpga"))
        return 100

    energy = follow(watts_at)
    assert (max(asked), energy().fix) == (2, "sudo modprobe fpga")
    assert energy(0, 1) == pytest.approx(100)


def test_a_long_delay_of_the_sampler_is_not_interpolated(follow):
    energy = follow(lambda _: 100, unread=(2, 6))
    assert (energy().code, energy(6, 8)) == ("held_up", pytest.approx(200))


def test_a_span_too_short_for_the_meter_has_no_figure(follow):
    assert follow(lambda _: 100)(1, 1.1).code == "too_short"
