"""AMD GPUs in Docker. Their device files are null devices in a folder of the test's own."""

import os
import stat

import pytest

from rigbench.gpu import amd_topology
from rigbench.runtimes.docker import options
from tests.support.amdgpu import Card, SimulatedAmdgpu, integrated, radeon

RENDER = 4321
SHOW = "ls /dev/kfd /dev/dri/* 2>/dev/null; echo ${ROCR_VISIBLE_DEVICES-no}"


@pytest.fixture
def host(run, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(amd_topology, "DEVICE_FILES", tmp_path / "dev")
    return lambda *cards: SimulatedAmdgpu(os.environ["RIGBENCH_SYSFS"], cards)


def test_a_container_of_any_user_can_open_its_own_gpus_and_no_others(host, run, tmp_path):
    minors = host(radeon(1, 10), Card(2, 20), radeon(3, 30)).minors
    (tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("kfd", *(f"dri/renderD{minor}" for minor in minors)):
        os.mknod(file := tmp_path / "dev" / name, stat.S_IFCHR, os.makedev(1, 3))
        os.chown(file, 0, RENDER)
        file.chmod(0o660)
    trial = run(
        f"{SHOW}; echo >/dev/kfd && echo >/dev/dri/renderD129",
        gpu_uuids=["GPU-0000000000abc003", "GPU-pci-0000-02-00-0"],
        options={"user": "1234:1234"},
    )
    assert trial["status"] == "ok", trial
    files = ["/dev/dri/renderD129", "/dev/dri/renderD130", "/dev/kfd"]
    assert trial["stdout"].split() == [*files, "GPU-0000000000abc003,0"]


def test_an_integrated_gpu_is_given_only_if_asked_for(host, run):
    host(integrated(0x64, 20))
    assert run(SHOW)["stdout"] == "no\n"
    asked = run(SHOW, gpu_uuids=["GPU-pci-0000-64-00-0"])
    assert asked["status"] == "failed" and "ROCm needs /dev/kfd" in asked["error"]


def test_a_device_that_the_spec_names_is_not_given_twice(tmp_path):
    files = {tmp_path / "kfd": "/dev/kfd", tmp_path / "a": "/dev/dri/renderD128"}
    named = ["/dev/dri", "/dev/fuse:rw"]
    assert options.with_devices({"devices": named}, files)["devices"] == [
        *named,
        f"{tmp_path}/kfd:/dev/kfd",
    ]
