"""Stand-ins for nvidia-smi and PyTorch, on a simulated GPU, to rehearse `make test-gpu`.

The real nvidia-smi refuses any NVML but its own driver's.
"""

import os
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

IDLE_W, LOAD_W = 70.0, 350.0

_NVIDIA_SMI = """
import argparse, datetime, os, time
import pynvml

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--id", required=True)
parser.add_argument("--query-gpu", choices=["timestamp,power.draw"], required=True)
parser.add_argument("--format", choices=["csv,noheader,nounits"], required=True)
parser.add_argument("--loop-ms", type=int, required=True)
options = parser.parse_args()
pynvml.nvmlInit()
gpu = pynvml.nvmlDeviceGetHandleByUUID(options.id)
while True:
    watts = pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000
    now = datetime.datetime.now().strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]
    print(f"{now}, {watts:.2f}", flush=True)
    time.sleep(options.loop_ms / 1000)
"""
# Enough for tests/gpu/load.py. Each product touches a file, which raises the GPU's power.
_TORCH = """
import os, time, types

__version__, float16 = "0+stand.in", None
cuda = types.SimpleNamespace(is_available=lambda: True, synchronize=lambda: None)

def randn(*shape, **options):
    pass

def mm(left, right):
    os.utime(f"{__file__}.busy")
    time.sleep(0.002)
"""


@contextmanager
def stand_ins(folder: Path, nvml, averaging_s: float):
    """Gives the environment. Without its PYTHONPATH, PyTorch is the real one.

    As on Ampere and later, the GPU's power reads as the mean of the last `averaging_s`.
    """
    programs, packages = folder / "bin", folder / "packages"
    for each in (programs, packages):
        each.mkdir(parents=True)
    (programs / "nvidia-smi").write_text(f"#!{sys.executable}{_NVIDIA_SMI}")
    (programs / "nvidia-smi").chmod(0o755)
    (packages / "torch.py").write_text(_TORCH)
    (busy := packages / "torch.py.busy").touch()
    os.utime(busy, (0, 0))
    done = threading.Event()

    def follow_load():
        recent = []
        while nvml.gpus and not done.wait(0.01):
            gpu = nvml.gpus[0]
            watts = LOAD_W if time.time() - busy.stat().st_mtime < 0.05 else IDLE_W
            if watts != gpu.watts:
                gpu.set_watts(watts)
            now = time.monotonic()
            recent = [(at, w) for at, w in [*recent, (now, watts)] if at > now - averaging_s]
            gpu.power_mw = round(1000 * sum(w for _, w in recent) / len(recent))

    thread = threading.Thread(target=follow_load)
    thread.start()
    try:
        yield {**nvml.env, "PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": str(packages)}
    finally:
        done.set()
        thread.join()
