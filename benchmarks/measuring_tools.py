"""One tool measures a sleep, and prints what it found. measuring.py runs this in the tool's venv.

Usage: measuring_tools.py rigbench|codecarbon|zeus SECONDS. It prints `open` as the window opens,
and then a line of JSON. Each peer is told where the simulated powercap tree is, and nothing else.
"""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path

POWERCAP = f"{os.environ['RIGBENCH_SYSFS']}/class/powercap"
INTERVAL_S = 0.1
JOULES_PER_KWH = 3.6e6


def rigbench(seconds: float) -> dict:
    from rigbench.measuring.bench import Bench
    from rigbench.model.plan import main_process
    from rigbench.runtimes.request import TrialRequest

    here = Path.cwd()
    with Bench() as bench:
        bench.run(
            TrialRequest([main_process(["true"])], here, here, here)
        )  # Peers start up before `open` too.
        print("open", flush=True)
        request = TrialRequest(
            [main_process(["sleep", str(seconds)])], here, here, here, interval_s=INTERVAL_S
        )
        metrics = bench.run(request)["metrics"]
    energies = {part: metrics[f"{part}_energy_j"] for part in ("cpu", "dram", "gpu")}
    return {"wall_s": metrics["wall_s"], **energies}


def codecarbon(seconds: float) -> dict:
    from codecarbon import OfflineEmissionsTracker
    from codecarbon.core import cpu

    candidates = cpu._get_candidate_bases
    cpu._get_candidate_bases = lambda _: candidates(POWERCAP)
    construct = cpu.IntelRAPL.__init__
    cpu.IntelRAPL.__init__ = lambda self, rapl_dir=None, **rest: construct(self, POWERCAP, **rest)
    tracker = OfflineEmissionsTracker(
        country_iso_code="FRA", measure_power_secs=INTERVAL_S, save_to_file=False, log_level="error"
    )
    tracker.start()
    opened = time.monotonic()
    print("open", flush=True)
    time.sleep(seconds)
    wall_s = time.monotonic() - opened
    tracker.stop()
    data = tracker.final_emissions_data
    # Its figure for memory is an estimate from the memory's size, so it is not compared.
    energies = {"cpu": data.cpu_energy * JOULES_PER_KWH, "gpu": data.gpu_energy * JOULES_PER_KWH}
    return {"wall_s": wall_s, **energies}


def zeus(seconds: float) -> dict:
    from zeus.device.cpu import rapl

    rapl.RAPL_DIR = f"{POWERCAP}/intel-rapl"
    from zeus.monitor import ZeusMonitor

    monitor = ZeusMonitor()
    for name, length_s in (("start-up", 0.3), ("window", seconds)):
        monitor.begin_window(name, sync_execution=False)
        if name == "window":
            print("open", flush=True)
        time.sleep(length_s)
        result = monitor.end_window(name, sync_execution=False)
    parts = {"cpu": result.cpu_energy, "dram": result.dram_energy, "gpu": result.gpu_energy}
    energies = {part: sum(each.values()) if each else None for part, each in parts.items()}
    return {"wall_s": result.time, **energies}


if __name__ == "__main__":
    tool = {"rigbench": rigbench, "codecarbon": codecarbon, "zeus": zeus}[sys.argv[1]]
    print(json.dumps(tool(float(sys.argv[2]))), flush=True)
