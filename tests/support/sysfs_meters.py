"""Sysfs trees with ACPI, Cray, Grace and Jetson meters, which follow a known load.

    with SimulatedMeters(tmp_path / "sys").cray() as host:   # A thread keeps the files fresh.
        run(..., env=host.env)
        truth_j = CRAY_W["energy"] * wall_s

Every meter draws its watts times the load, which is 1 until `set_load` or a workload changes it.
Without `with`, a test calls `advance` on a clock of its own.
"""

from __future__ import annotations

import math
import os
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from rigbench.meters import counter, lagging, power
from rigbench.meters.base import Machine
from rigbench.meters.discovery import discover
from rigbench.meters.sources import cray

CRAY_W = {"energy": 1903, "cpu_energy": 257, "memory_energy": 113}
ACCELERATOR_W = 350
GRACE_W = {"Module": 620, "Grace": 210, "CPU": 150, "SysIO": 12}
ORIN_NX_W = {"VDD_IN": 18, "VDD_CPU_GPU_CV": 9, "VDD_SOC": 4}
NANO_W = {"POM_5V_IN": 9, "POM_5V_GPU": 4, "POM_5V_CPU": 3}
AGX_ORIN_W = {"VDD_GPU_SOC": 30, "VDD_CPU_CV": 9, "VIN_SYS_5V0": 8, "VDDQ_VDD2_1V8AO": 3}
AGX_XAVIER_W = {"GPU": 14, "CPU": 6, "SOC": 4, "CV": 0, "VDDRQ": 2, "SYS5V": 3}
THOR_W = {"VDD_GPU": 60, "VDD_CPU_SOC_MSS": 25, "VIN_SYS_5V0": 10}
_EPOCH_S = 1_733_000_000
_SINCE_S = 1e5  # How long the counters have run when the clock reads 0.


class SimulatedMeters:
    def __init__(self, root, offset_s=0.0):
        """The meters refresh `offset_s` after each multiple of their period."""
        self.root, self._offset_s = Path(root), offset_s
        self.env = {"RIGBENCH_SYSFS": str(self.root)}
        self.load_file = self.root / ".load"  # Lines of `MONOTONIC_TIME LOAD`.
        self._steps = [(-_SINCE_S, 1.0)]
        self._files = {}  # By path: its period, and its text as a function of the time.
        self._refreshes = {}
        self._hwmons = 0
        self.put(self.load_file, "")

    def __enter__(self):
        self.advance(time.monotonic())
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def set_load(self, moment, load):
        self._steps.append((moment, load))

    def load_s(self, begin, end):
        """The integral of the load: times a meter's watts, its true energy."""
        ends = [*(moment for moment, _ in self._steps[1:]), math.inf]
        return sum(
            load * max(min(until, end) - max(since, begin), 0)
            for (since, load), until in zip(self._steps, ends)
        )

    def advance(self, now):
        for path, (period_s, text_at) in list(self._files.items()):
            refresh = math.floor((now - self._offset_s) / period_s)
            if self._refreshes.get(path) != refresh:
                self._refreshes[path] = refresh
                # In place and at one width, so that a reader never sees it empty.
                descriptor = os.open(path, os.O_WRONLY)
                text = text_at(refresh * period_s + self._offset_s)
                os.write(descriptor, f"{text:<47}\n".encode())
                os.close(descriptor)

    def put(self, path, text):
        """A file that no longer follows the load."""
        path = self.root / path
        self._files.pop(path, None)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
        return path

    def sockets(self, count):
        for n in range(count):
            self.put(f"devices/system/cpu/cpu{n}/topology/physical_package_id", 36 + n)
        return self

    def acpi(self, watts=450, period_s=1.0, label="", under="device", name="power_meter"):
        folder = Path(f"class/hwmon/hwmon{self._hwmons}", under)
        self._hwmons += 1
        self.put(folder / "name", name)
        self.put(folder / "power1_oem_info", label)
        self.put(folder / "power1_average_interval", round(period_s * 1000))
        self.acpi_file = self._mean(folder / "power1_average", watts * 1e6, period_s)
        return self

    def grace(self, sockets=1, kinds=tuple(GRACE_W), period_s=0.05):
        self.put("devices/system/cpu/modalias", "cpu:type:aarch64:feature:,0000")
        for socket in range(sockets):
            for kind in kinds:
                self.acpi(GRACE_W[kind], period_s, f"{kind} Power Socket {socket}")
        return self.sockets(sockets)

    def cray(self, accelerators=0, stamped=True, watts=CRAY_W):
        folder = Path("cray/pm_counters")
        further = {f"accel{n}_energy": ACCELERATOR_W for n in range(accelerators)}
        for name, each_w in {**watts, **(further or {"accel_energy": 0})}.items():

            def line(now, each_w=each_w):
                stamp = f" {(_EPOCH_S + now) * 1e6:.0f} us" if stamped else ""
                return f"{int(each_w * self.load_s(-_SINCE_S, now))} J{stamp}"

            self._follow(folder / name, 0.1, line)
            self.put(folder / name.replace("energy", "power"), f"{each_w} W")
        self._follow(folder / "freshness", 0.1, lambda now: round((now - self._offset_s) * 10))
        self.put(folder / "raw_scan_hz", 10)
        self.put(folder / "startup", 1732000000123)
        return self

    def jetson(self, rails=ORIN_NX_W, old=False, input_w=None):
        """`old` is the layout up to JetPack 4. `input_w` adds Thor's INA238."""
        self.put("devices/system/cpu/modalias", "cpu:type:aarch64:feature:,0000")
        drivers = Path("bus/i2c/drivers")
        for place, (name, watts) in enumerate(rails.items()):
            chip, channel = divmod(place, 3)
            if old:
                folder = drivers / f"ina3221x/6-004{chip}/iio:device{chip}"
                self.put(folder / f"rail_name_{channel}", name)
                self._mean(folder / f"in_power{channel}_input", watts * 1000, 0.1)
                continue
            folder = drivers / f"ina3221/1-004{chip}/hwmon/hwmon{chip + 1}"
            self.put(folder / f"in{channel + 1}_label", name)
            self.put(folder / f"in{channel + 1}_input", 5000)
            self._mean(folder / f"curr{channel + 1}_input", watts * 200, 0.1)
            self.put(folder / "in7_label", "sum of shunt voltages")
            self.put(folder / "in7_input", 21_000)
        if input_w:
            self._mean(drivers / "ina238/2-0044/hwmon/hwmon9/power1_input", input_w * 1e6, 0.05)
        return self

    def _mean(self, path, units, period_s):
        def mean(now):
            return round(units * self.load_s(now - period_s, now) / period_s)

        return self._follow(path, period_s, mean)

    def _follow(self, path, period_s, text_at):
        path = self.put(path, text_at(self._offset_s - period_s))
        self._files[path] = period_s, text_at
        return path

    def _run(self):
        with self.load_file.open() as lines:
            while not self._done.wait(0.002):
                for line in filter(str.split, lines.readlines()):
                    self.set_load(*map(float, line.split()))
                self.advance(time.monotonic())


def found(host, gpus=(), named=()):
    result = discover(Machine(host.root, gpus, named))
    assert not result.failed
    return result


def ids(host, gpus=()):
    return [(meter.part, meter.id) for meter in found(host, gpus).meters]


class Replay:
    """Polls one part's meters as the sampler would, on a clock that starts at 0."""

    def __init__(self, monkeypatch, host, part, delay_s=lambda: 0):
        """At each poll, the files show a refresh only if it is `delay_s()` old."""
        self._host, self.now, self._delay_s = host, 0.0, delay_s
        host.advance(0.0)
        meters = [meter for meter in found(host).meters if meter.part == part]
        clock = SimpleNamespace(monotonic=lambda: self.now, sleep=lambda _: None)
        for module in (counter, lagging, power, cray):
            monkeypatch.setattr(module, "time", clock)
        self.recordings = [meter.start() for meter in meters]
        self.rows = []

    def until(self, moment):
        """Returns the marks of that moment, after the first reading beyond it."""
        while self.now <= moment:
            tick = self.now + self.recordings[0].period_s
            while (extra := min(each.extra_poll_at for each in self.recordings)) < tick - 1e-9:
                self._read_at(max(extra, self.now))
                for recording in self.recordings:
                    recording.poll()
            self._read_at(tick)
            self.rows.append([recording.poll(for_row=True) for recording in self.recordings])
            for recording in self.recordings:
                recording.poll_costly()
        return [recording.mark(moment) for recording in self.recordings]

    def _read_at(self, moment):
        self.now = moment
        self._host.advance(moment - self._delay_s())

    def close(self):
        for recording in self.recordings:
            recording.close()

    def energies(self, begin, end):
        return [each.energy_j(*marks) for each, *marks in zip(self.recordings, begin, end)]
