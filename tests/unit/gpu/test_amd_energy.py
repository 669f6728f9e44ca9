"""AMD GPUs' energy against a known truth, on a simulated clock."""

import math
import time
from types import SimpleNamespace

import pytest

from rigbench.gpu import amd_topology
from rigbench.gpu.selection import resolve
from rigbench.gpu.state import GpuState
from rigbench.measuring.energy import Energy
from rigbench.measuring.hardware import Hardware
from rigbench.meters.discovery import summed_parts
from rigbench.model.reason import Reason
from tests.support.amdgpu import SimulatedAmdgpu, integrated, mi250, mi300, radeon

STEP_S = 0.1


class Window:
    """Read as the sampler reads it."""

    def __init__(self, host, clock, gpus):
        self.host, self.clock, self.hardware = host, clock, Hardware()
        uuids = None if gpus is None else [self.hardware.gpus[index].uuid for index in gpus]
        self.energy = Energy(self.hardware, resolve(self.hardware.driver, uuids, {}))
        self.energy.poll()
        self.begin = self.energy.first_marks(clock[0])

    def run(self, seconds, watts=None):
        """`watts` gives the first card's power by time. Returns that card's true energy."""
        truth_j = 0.0
        for _ in range(round(seconds / STEP_S)):
            if watts:
                self.host.set_watts(0, watts(self.clock[0] + STEP_S / 2))
            self.host.advance(STEP_S)
            truth_j += (self.host.cards[0].watts or 0) * STEP_S
            self.clock[0] += STEP_S
            if watts:
                self.host.set_watts(0, watts(self.clock[0]))
            self.energy.poll()
            self.energy.poll_costly(self.clock[0])
        return truth_j

    def edge(self):
        self.energy.poll_costly(self.clock[0], phase_edge=True)
        return self.energy.marks(self.clock[0])

    def close(self):
        self.energy.close()
        span = (self.begin, self.energy.last_marks(self.clock[0]))
        self.flags = dict(self.energy.flags(*span))
        self.devices = self.energy.devices(*span, {})
        self.hardware.close()
        return self.energy.totals(*span)


@pytest.fixture
def window(tmp_path, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path))
    monkeypatch.setattr(amd_topology, "DEVICE_FILES", tmp_path / "dev")
    return lambda cards, gpus=None: Window(SimulatedAmdgpu(tmp_path, cards), clock, gpus)


def waving(moment):
    return 300 + 150 * math.sin(2 * moment)


@pytest.mark.parametrize(
    ("card", "method", "flags"),
    [
        (lambda: radeon(3, 300), "power", set()),
        (lambda: radeon(3, 300, counter_gain=0.014), "power", set()),
        (lambda: mi300(3, 300), "counter", set()),
        (lambda: mi300(3, 300, version=9), "power", set()),
        (lambda: mi300(3, 300, counter_gain=0.5), "power", {"gpu_energy_from_power"}),
        (lambda: mi300(3, 300, counter_gain=1.3), "power", {"gpu_energy_from_power"}),
        (lambda: mi300(3, 300, counter_gain=0), "power", {"gpu_counter_frozen"}),
        (lambda: mi300(3, 300, counter_gain=-1), "power", {"gpu_counter_backwards"}),
    ],
)
def test_a_trial_and_a_phase_of_ten_periods_are_within_two_percent(window, card, method, flags):
    trial = window([card()])
    trial.host.set_watts(0, waving(1000))
    before_j, first = trial.run(1, waving), trial.edge()
    phase_j, second = trial.run(1, waving), trial.edge()
    short_j, third = trial.run(0.1, waving), trial.edge()
    truth_j = before_j + phase_j + short_j + trial.run(1, waving)
    assert trial.close()["energy_j"] == pytest.approx(truth_j, rel=0.02)
    assert trial.energy.totals(first, second)["gpu_energy_j"] == pytest.approx(phase_j, rel=0.02)
    assert trial.energy.totals(second, third)["gpu_energy_j"].code == "too_short"
    assert (trial.devices[0]["energy_method"], set(trial.flags)) == (method, flags)


@pytest.mark.parametrize("outside_w", [60, 500])
@pytest.mark.parametrize("late", [0, 0.5, 1])
def test_a_reading_that_is_late_for_a_phases_edges_costs_it_nothing(window, late, outside_w):
    trial = window([radeon(3, outside_w)])
    trial.run(1)
    begin = trial.edge()
    trial.run(STEP_S, lambda _: late * outside_w + (1 - late) * 300)  # A mean across the edge.
    trial.run(1 - STEP_S, lambda _: 300)
    end = trial.edge()
    trial.run(1, lambda _: outside_w)
    trial.close()
    assert trial.energy.totals(begin, end)["gpu_energy_j"] == pytest.approx(300, rel=0.02)


def test_a_counter_a_little_off_does_not_outvote_steady_power(window):
    trial = window([mi300(3, 300, counter_gain=1.08)])
    trial.run(3)
    assert trial.close()["gpu_energy_j"] == pytest.approx(900)
    assert not trial.flags


@pytest.mark.parametrize(
    ("gpus", "watts", "is_shared"),
    [
        (None, 1600, False),
        ([0, 1], 500, False),
        ([1, 0], 500, False),
        ([0], 500, True),
        ([1], 500, True),
        ([1, 2], 900, True),
        ([5], 700, True),
    ],
)
def test_a_meter_of_several_dies_or_partitions_is_counted_once(window, gpus, watts, is_shared):
    trial = window([*mi250(0xC1, 500), *mi250(0xD1, 400), mi300(5, 700, partitions=2)], gpus)
    trial.run(0.6)
    assert trial.close()["energy_j"] == pytest.approx(watts * 0.6)
    assert set(trial.flags) == ({"gpu_shared"} if is_shared else set())
    joules = [device["metrics"]["energy_j"] for device in trial.devices]
    assert len(joules) == len(gpus or range(6)) and 0 not in joules
    assert sum(filter(None, joules)) == pytest.approx(watts * 0.6)


def test_mi300as_are_modules_whichever_the_workload_has(window):
    cards = [mi300(1, 500, chip=0x74A0, partitions=2), mi300(2, 300, chip=0x74A0)]
    trial = window(cards, [2])
    trial.run(1)
    totals = trial.close()
    assert totals["energy_j"] == totals["module_energy_j"] == pytest.approx(800)
    assert isinstance(totals["gpu_energy_j"], Reason)


def test_a_hidden_mi300a_leaves_no_partial_total(window):
    trial = window([mi300(1, 500, chip=0x74A0), mi300(2, 300, chip=0x74A0)])
    trial.host.hide(0)
    assert "only 1 of the 2" in Hardware().missing["module_energy_j"].text


def test_a_laptops_apu_is_its_energy_where_rapl_cannot_be_read(window):
    trial = window([integrated(0x64, 20)])
    trial.run(1)
    totals = trial.close()
    assert totals["energy_j"] == totals["module_energy_j"] == pytest.approx(20)
    assert "see module_energy_j" in totals["gpu_energy_j"].text


def test_a_card_without_a_power_file_has_a_reason_and_is_not_in_energy_j(window):
    trial = window([radeon(3, None)])
    trial.run(1)
    assert trial.close()["gpu_energy_j"].code == "unsupported"
    assert trial.energy.parts == []


@pytest.mark.parametrize("wakes", [True, False])
def test_a_card_that_sleeps_in_a_trial_gives_null_and_is_not_called_lost(window, wakes):
    trial = window([radeon(3, 30)])
    trial.run(1)
    file = trial.host.file(0, "hwmon/power1_average")
    file.unlink()
    file.mkdir()  # It is listed, and cannot be read.
    trial.host.write(0, "power/runtime_status", "suspended")
    trial.run(1)
    if wakes:
        file.rmdir()
        trial.host.set_watts(0, 30)
        trial.run(1)
    assert "power/control" in trial.close()["energy_j"].fix
    assert not trial.flags


def with_cpu(hardware):
    """The parts of energy_j without `gpus`, and with `gpus: 1`."""
    cpu = SimpleNamespace(part="cpu", id="cpu", covers=(), is_device_only=False)
    hardware._meters.append(cpu)
    asked = resolve(hardware.driver, [hardware.gpus[0].uuid], {})
    return [summed_parts(hardware.readable_parts(each)) for each in (hardware.all_gpus, asked)]


@pytest.mark.parametrize(
    ("power", "unasked"),
    [
        ({"runtime_status": "suspended"}, ["cpu"]),
        ({"runtime_suspended_time": 9000, "control": "auto"}, ["cpu"]),  # Something just woke it.
        ({"runtime_suspended_time": 9000, "control": "on"}, ["cpu", "gpu"]),
        ({"runtime_suspended_time": 0, "control": "auto"}, ["cpu", "gpu"]),  # It drives a display.
    ],
)
def test_a_card_that_the_kernel_suspends_is_in_energy_j_only_if_asked_for(window, power, unasked):
    files = {f"power/{name}": value for name, value in power.items()}
    hardware = window([radeon(3, 30, files=files), radeon(4, 40)]).hardware
    assert with_cpu(hardware) == [unasked, ["cpu", "gpu"]]
    if "gpu" not in unasked:
        assert "power/control" in hardware.missing["gpu_energy_j"].fix


def test_readings_from_before_a_sleep_do_not_stand_for_the_trial(window):
    trial = window([radeon(3, 30, busy_percent=0)])
    state = GpuState(trial.hardware.gpus[0])
    trial.run(1)
    state.poll()
    (file := trial.host.file(0, "gpu_busy_percent")).unlink()
    file.mkdir()
    trial.host.write(0, "power/runtime_status", "suspended")
    state.poll()
    for name in ("utilization_percent", "memory_utilization_percent"):
        assert "suspends the card" in state.values()[name].text
