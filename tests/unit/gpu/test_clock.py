import pytest

from rigbench.gpu.clock import LockedClock
from rigbench.model.reason import Reason

IDLE, SETTING, POWER_CAP, HEAT = 0x1, 0x2, 0x4, 0x20
HELD, SLOW, CAPPED = (1200, 90, 0), (900, 90, 0), (900, 90, POWER_CAP)
UNREAD = Reason("unreadable", "it gave no clock")


def judged(readings):
    """Each reading is a second's clock, utilisation and reasons, under a lock at 1200 MHz."""
    clock = LockedClock(0, 1200)
    for mhz, utilization, events in readings:
        clock.add(mhz, 1.0, utilization, events)
    return clock


@pytest.mark.parametrize(
    "readings",
    [
        [HELD, (1215, 90, SETTING), (1185, 90, 0), (1185, 90, 0)],
        [(210, 0, 0)] * 5,
        [(210, 40, IDLE)] * 5,
        [CAPPED] * 5,
        [(900, 90, HEAT | SETTING)] * 5,
        [(900, 90, None)] * 5,
        [CAPPED, SLOW, CAPPED, SLOW, CAPPED],  # The cap's bit comes and goes.
        [SLOW, HELD],
        [SLOW, SLOW, *[HELD] * 30],
    ],
)
def test_a_healthy_gpu_is_not_flagged(readings):
    assert judged(readings).flags(UNREAD) == []


@pytest.mark.parametrize(
    ("readings", "said"),
    [
        ([*[HELD] * 99, (1230, 90, 0)], "at up to 1230 MHz, above its lock at 1200 MHz"),
        ([(1410, 0, IDLE)], "at up to 1410 MHz"),
        ([(1300, 90, POWER_CAP)], "at up to 1300 MHz"),
        ([*[HELD] * 8, SLOW, SLOW], "at 900 MHz while busy, below its lock at 1200 MHz"),
        ([(900, None, SETTING)] * 2, "at 900 MHz while busy"),
    ],
)
def test_a_clock_that_is_not_the_locked_one_is_flagged(readings, said):
    ((flag, detail),) = judged(readings).flags(UNREAD)
    assert flag == "gpu_clock_not_held"
    assert said in detail


def test_the_mean_clock_is_that_of_the_busy_time():
    idle = (210, 0, IDLE)
    values = judged([idle, HELD, HELD, CAPPED]).values(UNREAD)
    assert values == {"locked_clock_mhz": 1200, "mean_clock_mhz": 1100}
    assert isinstance(judged([idle]).values(UNREAD)["mean_clock_mhz"], Reason)
