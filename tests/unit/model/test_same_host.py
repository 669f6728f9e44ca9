"""What counts as a change of host across a resume, and what it does to idle power."""

import copy
from pathlib import Path

import pytest

from rigbench.analysis.changes import changes_on_resuming, host_changes
from rigbench.analysis.series import HostInRun
from rigbench.model.same_host import merge_host
from rigbench.store.idle import idle_of
from rigbench.store.stored_run import StoredRun

GIB = 2**30
BEFORE = {
    "hardware": {
        "cpu_model": "Xeon",
        "memory_bytes": int(63.5 * GIB),
        "gpus": [
            {"uuid": "GPU-a", "index": 0, "name": "A100", "memory_bytes": 40 * GIB},
            {"uuid": "GPU-b", "index": 1, "name": "L4", "memory_bytes": 24 * GIB},
        ],
    },
    "software": {"hostname": "ip-1", "kernel": "6.1", "docker": "24.0"},
    "settings": {"gpus": {"GPU-a": {"power_limit_w": 250}, "GPU-b": {"power_limit_w": 72}}},
    "energy_parts": ["cpu"],
    "idle": {"cpu_power_w": 40.0, "dram_power_w": None, "gpu_power_w": {}},
    "packages": {},
}
OLD_TRIAL = {"host": "a", "energy_parts": ["cpu"], "devices": []}


def renumber(host):
    host["hardware"]["gpus"].reverse()
    for index, gpu in enumerate(host["hardware"]["gpus"]):
        gpu["index"] = index


def replace_a_gpu(host):
    host["hardware"]["gpus"][1]["uuid"] = "GPU-c"
    host["settings"]["gpus"]["GPU-c"] = host["settings"]["gpus"].pop("GPU-b")


def site(facts):
    return HostInRun(StoredRun(Path(), {}, hosts={"a": facts}), "a", "a")


def resumed(change):
    after = copy.deepcopy(BEFORE)
    after["idle"]["cpu_power_w"] = 55.0
    change(after)
    merged = merge_host(BEFORE, after)
    assert merge_host(BEFORE, merged) == merged  # As the controller does with the host's record.
    return merged, StoredRun(Path(), {}, hosts={"a": merged})


@pytest.mark.parametrize(
    "change",
    [
        lambda host: host["hardware"].update(memory_bytes=int(63.5 * GIB) - 4096),
        lambda host: host["hardware"]["gpus"][0].update(memory_bytes=40 * GIB - 2**20),
        lambda host: host["software"].update(hostname="ip-2"),
        lambda host: host["software"].update(docker=None),
        renumber,
    ],
)
def test_what_varies_by_itself_is_no_change(change):
    host, run = resumed(change)
    assert changes_on_resuming(site(host)) == host_changes(site(BEFORE), site(host)) == []
    assert idle_of(OLD_TRIAL, run)["power_w"] == 40


@pytest.mark.parametrize(
    ("change", "what"),
    [
        (lambda host: host["hardware"].update(memory_bytes=32 * GIB), "hardware memory"),
        (lambda host: host["software"].update(kernel="6.2"), "software kernel"),
        (lambda host: host["software"].update(docker="25.0"), "software docker"),
        (lambda host: host["energy_parts"].append("gpu"), "energy parts"),
        (
            lambda host: (
                renumber(host),
                host["settings"]["gpus"]["GPU-b"].update(power_limit_w=6),
            ),
            "settings gpu1 power_limit_w",
        ),
        (replace_a_gpu, "hardware board"),
    ],
)
def test_a_real_change_is_reported_and_each_trial_keeps_only_its_own_idle_power(change, what):
    host, run = resumed(change)
    assert [each.what for each in changes_on_resuming(site(host))] == [what]
    assert "the host changed" in idle_of(OLD_TRIAL, run)["missing"]["power_w"]
    assert idle_of({**OLD_TRIAL, "idle": {"power_w": 55.0}}, run)["power_w"] == 55


def test_a_tuned_trial_does_not_borrow_the_hosts_untuned_reading():
    idle = idle_of({**OLD_TRIAL, "tuning": {"governor": "powersave"}}, resumed(lambda _: None)[1])
    assert (idle["power_w"], "tuning" in idle["missing"]["power_w"]) == (None, True)
