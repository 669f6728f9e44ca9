"""Each GPU of one simulated host has another fault, so that one trial shows them all."""

import json

import pytest

from tests.support.nvml import (
    CORRECTED,
    GPU_IS_LOST,
    NOT_SUPPORTED,
    UNCORRECTED,
    UNKNOWN,
    SimulatedNvml,
)
from tests.support.trials import PAUSE, paused, rigbench

CASES = [
    "sound",
    "ecc",
    "remap",
    "failed",
    "pages",
    "xid",
    "fallen",
    "narrow",
    "slow",
    "idle",
    "replays",
    "mute",
    "nvlink",
    "deaf",
]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("health")
    nvml = SimulatedNvml(folder / "nvml", watts=[100] * len(CASES))
    gpus = dict(zip(CASES, nvml.gpus, strict=True))
    sound = gpus["sound"]  # What it had before the trial is not held against it.
    sound.ecc_errors[:], sound.remapped_rows[:], sound.pcie_replays = (900, 2), (3, 1), 5000
    sound.raise_xid(48)
    gpus["failed"].remap_failed = 1
    gpus["pages"].fail(0, "pages")
    gpus["pages"].fail(NOT_SUPPORTED, "rows")
    gpus["narrow"].pcie_width = 8
    gpus["slow"].pcie_generation = 3
    gpus["idle"].utilization = 0
    gpus["mute"].fail(NOT_SUPPORTED, "ecc", "rows", "xids", "pcie", "nvlink", "clock")
    gpus["nvlink"].nvlinks_up = 10
    env = {**nvml.env, "CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in nvml.gpus)}
    arguments = ("measure", "--json", "-", "--", "sh", "-c", f"sleep 0.3; {PAUSE}; kill -ABRT $$")
    with paused(folder, rigbench, *arguments, cwd=folder, env=env) as future:
        sound.ecc_errors[CORRECTED] += 7
        sound.pcie_replays += 2
        gpus["ecc"].ecc_errors[UNCORRECTED] += 1
        gpus["remap"].remapped_rows[UNCORRECTED] = gpus["remap"].remap_pending = 1
        gpus["pages"].retired_pages[UNCORRECTED] = gpus["pages"].retirement_pending = 1
        for xid in (31, 119, 31):
            gpus["xid"].raise_xid(xid)
        gpus["fallen"].raise_xid(79)
        gpus["fallen"].fail(GPU_IS_LOST)
        gpus["replays"].pcie_replays += 400
        gpus["deaf"].fail(UNKNOWN, "xids", "ecc")
    [trial] = json.loads(future.result().stdout)
    devices = [device for device in trial["devices"] if device["kind"] == "gpu"]
    return trial, dict(zip(CASES, devices, strict=True)), nvml


def test_a_crashed_trial_flags_each_fault_on_its_own_gpu_and_no_other(host):
    trial, _, nvml = host
    assert trial["status"] == "failed"
    named = {
        flag: [case for index, case in enumerate(CASES) if f"GPU {index} " in detail]
        for flag, detail in trial["flag_details"].items()
        if flag.startswith("gpu_")
    }
    assert named == {
        "gpu_ecc_error": ["ecc"],
        "gpu_row_remap": ["remap", "failed", "pages"],
        "gpu_xid_error": ["xid", "fallen"],
        "gpu_xid_warning": ["xid"],
        "gpu_lost": ["fallen"],
        "gpu_pcie_degraded": ["narrow", "slow"],
        "gpu_pcie_replays": ["replays"],
    }
    assert "Xid 119 (firmware timeout)" in trial["flag_details"]["gpu_xid_error"]
    assert "Xid 31 2 times" in trial["flag_details"]["gpu_xid_warning"]
    assert [gpu.event_sets for gpu in nvml.gpus] == [0] * len(CASES)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("sound", {"new_ecc_corrected_errors": 7, "new_ecc_uncorrected_errors": 0}),
        ("sound", {"new_remapped_rows": 0, "xid_events": 0, "new_pcie_replays": 2}),
        ("sound", {"pcie_width": 16, "pcie_generation": 4, "nvlinks_up": 12}),
        ("sound", {"mean_clock_mhz": 1410, "mean_memory_clock_mhz": 1215}),
        ("ecc", {"new_ecc_corrected_errors": 0, "new_ecc_uncorrected_errors": 1}),
        ("remap", {"new_remapped_rows": 1, "row_remap_pending": 1, "row_remap_failed": 0}),
        ("pages", {"new_remapped_rows": None, "new_retired_pages": 1}),
        ("xid", {"xid_events": 3}),
        ("narrow", {"pcie_width": 8, "pcie_max_width": 16}),
        ("slow", {"pcie_generation": 3, "pcie_max_generation": 4}),
        ("idle", {"pcie_generation": None, "pcie_max_generation": 4, "mean_clock_mhz": None}),
        ("nvlink", {"nvlinks_up": 10}),
        ("deaf", {"xid_events": None, "new_ecc_uncorrected_errors": None}),
    ],
)
def test_a_gpus_record_has_what_changed_during_the_trial(host, case, expected):
    metrics = host[1][case]["metrics"]
    assert {name: metrics[name] for name in expected} == expected


def test_what_a_gpu_does_not_support_is_null_and_says_so(host):
    mute = host[1]["mute"]
    names = "new_ecc_uncorrected_errors new_remapped_rows xid_events pcie_width nvlinks_up"
    for name in [*names.split(), "new_pcie_replays", "mean_clock_mhz", "mean_memory_clock_mhz"]:
        assert (mute["metrics"][name], mute["missing_codes"][name]) == (None, "unsupported")
