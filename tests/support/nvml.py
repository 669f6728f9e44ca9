"""NVIDIA GPUs with a known power, behind a library that the real pynvml loads.

    nvml = SimulatedNvml(tmp_path / "nvml", watts=[250, 100])
    run(..., env=nvml.env)                  # Only a new process sees LD_LIBRARY_PATH.
    truth_j = nvml.gpus[0].watts * wall_s   # The counter steps every STEP_S.

A GPU's fields are shared with every process that uses it, in both directions and at once.
"""

from __future__ import annotations

import ctypes
import mmap
import shutil
import subprocess
import time
import uuid
from pathlib import Path

import pytest

STEP_S = 0.1
NOT_SUPPORTED, NO_PERMISSION, GPU_IS_LOST, DRIVER_MISMATCH, NOT_READY = 3, 4, 15, 18, 27
UNKNOWN = 999
AMPERE, HOPPER, BLACKWELL = 7, 9, 10
CORRECTED, UNCORRECTED = 0, 1  # Places in `ecc_errors`, `remapped_rows` and `retired_pages`.
QUERIES = (
    "open",
    "energy",
    "power",
    "utilization",
    "memory",
    "temperature",
    "events",
    "processes",
    "clock",
    "set",
    "instant",
    "ecc",
    "rows",
    "pages",
    "xids",
    "pcie",
    "nvlink",
    "c2c",
)
_LIBRARY = "libnvidia-ml.so.1"
_built: list[bytes] = []


def _fields(kind, names):
    return [(name, kind) for name in names.split()]


class _Slice(ctypes.Structure):
    _fields_ = (("uuid", ctypes.c_char * 96), ("memory_total", ctypes.c_uint64))


class Gpu(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_char * 96, "raw_uuid name"),
        *_fields(
            ctypes.c_double, "watts earlier_watts changed_s joules_when_changed counter_scale"
        ),
        *_fields(ctypes.c_uint64, "memory_total memory_used clock_events"),
        *_fields(ctypes.c_uint64, "counter_reads"),
        *_fields(ctypes.c_uint, "utilization memory_utilization temperature process persistence"),
        *_fields(ctypes.c_uint, "limit_mw default_limit_mw least_limit_mw most_limit_mw"),
        *_fields(ctypes.c_uint, "locked_min locked_max"),
        ("clock_mhz", ctypes.c_uint),  # What the clock reads; if 0, the lock's nearest step.
        # As on Grace Hopper: turning persistence off ends the generation, and with it its handles.
        *_fields(ctypes.c_uint, "has_numa_memory generation"),
        ("errors", ctypes.c_int * len(QUERIES)),
        ("power_mw", ctypes.c_longlong),  # What the power reads; if negative, the true power.
        ("module_watts", ctypes.c_double),  # What the module's power field reads; if 0, nothing.
        ("mean_watts", ctypes.c_double),  # What the older power call reads; if 0, the true power.
        ("ecc_errors", ctypes.c_uint64 * 2),
        *_fields(ctypes.c_uint, "architecture c2c ignores_scope memory_clock_mhz mig_mode"),
        ("remapped_rows", ctypes.c_uint * 2),
        *_fields(ctypes.c_uint, "remap_pending remap_failed"),
        ("retired_pages", ctypes.c_uint * 2),
        ("retirement_pending", ctypes.c_uint),
        *_fields(ctypes.c_uint, "pcie_width pcie_generation pcie_max_width pcie_max_generation"),
        *_fields(ctypes.c_uint, "pcie_replays nvlinks nvlinks_up event_sets xid_count"),
        ("xids", ctypes.c_uint * 64),
        ("slices", _Slice * 7),
    )

    @property
    def uuid(self):
        return self.raw_uuid.decode()

    def set_watts(self, watts, counter_scale=1.0):
        """From now on. The counter sees `counter_scale` of that power, so 0 freezes it."""
        now = time.monotonic()
        self.joules_when_changed += self.counter_scale * self.watts * (now - self.changed_s)
        self.earlier_watts, self.watts = self.watts, watts
        self.changed_s, self.counter_scale = now, counter_scale

    def put_in_module(self, module_watts, architecture=HOPPER):
        """As on Grace Hopper, its counter becomes the module's."""
        self.module_watts, self.architecture, self.c2c = module_watts, architecture, 1
        self.set_watts(self.watts, counter_scale=module_watts / self.watts)

    def divide(self, slices):
        """Turn MIG on. `slices` has each one's bytes, by its id."""
        self.mig_mode = 1
        for index, (name, size) in enumerate(slices.items()):
            self.slices[index] = _Slice(name.encode(), size)

    def raise_xid(self, xid):
        self.xids[self.xid_count % len(self.xids)] = xid
        self.xid_count += 1

    def fail(self, code, *queries):
        """Make these queries, or all, return an NVML error; 0 mends them."""
        for query in queries or QUERIES:
            self.errors[QUERIES.index(query)] = code


class _State(ctypes.Structure):
    _fields_ = (("init_error", ctypes.c_int), ("count", ctypes.c_uint), ("gpus", Gpu * 16))


class SimulatedNvml:
    def __init__(self, folder, watts=(250.0,), init_error=0):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        _install(folder / _LIBRARY)
        path = folder / "state"
        path.write_bytes(bytes(ctypes.sizeof(_State)))
        path.chmod(0o666)
        with path.open("r+b") as file:
            state = _State.from_buffer(mmap.mmap(file.fileno(), 0))
        state.init_error, state.count = init_error, len(watts)
        for index, power in enumerate(watts):
            state.gpus[index] = _gpu(uuid.uuid5(uuid.NAMESPACE_OID, f"{folder}{index}"), power)
        self.gpus = state.gpus[: len(watts)]
        self.env = {"LD_LIBRARY_PATH": str(folder), "SIMULATED_NVML": str(path)}


def _gpu(identity, watts):
    gpu = Gpu(
        raw_uuid=f"GPU-{identity}".encode(),
        name=b"NVIDIA Simulated GPU",
        watts=watts,
        earlier_watts=watts,
        changed_s=time.monotonic(),
        joules_when_changed=5e6,
        counter_scale=1.0,
        power_mw=-1,
        memory_total=16 * 2**30,
        memory_used=2 * 2**30,
        utilization=80,
        memory_utilization=30,
        temperature=60,
        limit_mw=300_000,
        default_limit_mw=300_000,
        least_limit_mw=100_000,
        most_limit_mw=400_000,
        architecture=AMPERE,
        memory_clock_mhz=1215,
        pcie_width=16,
        pcie_max_width=16,
        pcie_generation=4,
        pcie_max_generation=4,
        nvlinks=12,
        nvlinks_up=12,
    )
    gpu.fail(NOT_SUPPORTED, "pages")  # Ampere remaps rows instead.
    return gpu


def _install(library):
    if _built:
        library.write_bytes(_built[0])
        return
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler to build the simulated NVML")
    source = Path(__file__).with_suffix(".c")
    flags = ["-shared", "-fPIC", "-O1", f"-Wl,-soname,{_LIBRARY}"]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    _built.append(library.read_bytes())
