"""The decisions about the driver, with the role's own table of packages."""

from dataclasses import replace

import pytest
import yaml

from rigbench.errors import RigbenchError
from rigbench.host.provision.nvidia_plan import plan_driver
from rigbench.host.provision.nvidia_state import DriverState, reboot_reason
from tests.support.vm_guest import PROJECT

VARIABLES = yaml.safe_load((PROJECT / "roles/nvidia_driver/vars/main.yml").read_text())
PLATFORMS = VARIABLES["__nvidia_driver_platforms"]
K80, V100, H100, B200 = 0x102D, 0x1DB4, 0x2330, 0x2901
BARE = DriverState(
    kernel="6.1.0-9-amd64",
    gpus=[H100],
    nvswitch=False,
    secure_boot=False,
    nouveau=False,
    headers=False,
    sources=False,
    packages={"linux-image-amd64": "1", "linux-image-6.1.0-9-amd64": "1"},
    works=False,
    loaded=None,
    built=None,
    library=None,
)
WORKING = replace(BARE, works=True, loaded="570.1.2", built="570.1.2", library="570.1.2")


def plan(state=BARE, platform="Debian_12", source="distribution", **options):
    return plan_driver(state, PLATFORMS[platform][source], **options)


@pytest.mark.parametrize(
    ("platform", "source", "gpu", "first"),
    [
        ("Debian_12", "distribution", H100, "nvidia-kernel-dkms"),
        ("Debian_13", "distribution", V100, "nvidia-kernel-dkms"),
        ("Debian_13", "vendor", B200, "nvidia-open"),
        ("Ubuntu_22.04", "distribution", H100, "nvidia-headless-580-server-open"),
        ("Ubuntu_24.04", "distribution", V100, "nvidia-headless-580-server"),
        ("Ubuntu_24.04", "vendor", V100, "cuda-drivers"),
    ],
)
def test_the_modules_suit_the_gpu_and_the_branch(platform, source, gpu, first):
    assert plan(replace(BARE, gpus=[gpu]), platform, source)["packages"][0] == first


def test_headers_cover_the_running_kernel_and_later_ones():
    assert plan()["headers"] == ["linux-headers-6.1.0-9-amd64", "linux-headers-amd64"]
    custom = replace(BARE, headers=True, packages={"linux-image-generic-hwe-22.04": "1"})
    assert plan(custom)["headers"] == ["linux-headers-generic-hwe-22.04"]


def test_a_driver_that_works_is_kept_even_under_secure_boot():
    kept = plan(replace(WORKING, secure_boot=True), source="vendor")
    assert kept["headers"] == kept["pinning"] == kept["packages"] == []


def test_a_driver_that_only_lacks_this_kernels_module_gets_only_headers():
    mended = plan(replace(BARE, sources=True, library="570.1.2"))
    assert (mended["headers"][0], mended["packages"]) == ("linux-headers-6.1.0-9-amd64", [])


def test_fabric_manager_has_the_drivers_exact_version():
    assert plan(replace(WORKING, nvswitch=True), "Ubuntu_24.04")["packages"] == [
        "nvidia-fabricmanager-570=570.1.2-*",
        "libnvidia-nscq-570=570.1.2-*",
    ]
    assert "nvidia-fabricmanager" in plan(replace(BARE, nvswitch=True), source="vendor")["packages"]


@pytest.mark.parametrize(
    ("state", "options", "advice"),
    [
        ({"secure_boot": True}, {}, "Secure Boot is on"),
        ({"gpus": [B200]}, {}, "Blackwell GPUs need branch 570"),
        ({"library": "570.1.2"}, {}, "installed by hand"),
        ({"gpus": [K80]}, {}, "older than Maxwell"),
        ({"gpus": [V100]}, {"source": "vendor", "branch": 590}, "need branch 580 or earlier"),
        ({"gpus": [V100]}, {"modules": "open"}, "does not suit"),
        ({"gpus": [V100, B200]}, {"source": "vendor"}, "does not suit"),
        ({"nvswitch": True}, {}, "needs Fabric Manager"),
        ({}, {"branch": 570}, "only branch 535"),
    ],
)
def test_what_cannot_work_is_refused_with_advice(state, options, advice):
    with pytest.raises(RigbenchError, match=advice):
        plan(replace(BARE, **state), **options)


def test_an_enrolled_key_lets_secure_boot_pass():
    assert plan(replace(BARE, secure_boot=True), key_enrolled=True)["installs_driver"]


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({}, None),
        ({"loaded": None, "works": False}, None),
        ({"loaded": "535.1"}, "driver 535.1 is loaded, but 570.1.2 is installed"),
        ({"loaded": None, "works": False, "nouveau": True}, "nouveau holds the GPU"),
    ],
)
def test_the_need_to_reboot_follows_from_the_state(state, reason):
    assert reboot_reason(replace(WORKING, **state), None) == reason


@pytest.mark.parametrize(
    ("state", "branch", "message"),
    [
        ({"built": None, "works": False}, None, "no NVIDIA module for the running kernel"),
        ({"library": "580.1"}, None, "but the libraries are 580.1"),
        ({}, 57, "570.1.2 is installed, not branch 57"),
    ],
)
def test_what_no_reboot_would_mend_fails(state, branch, message):
    with pytest.raises(RigbenchError, match=message):
        reboot_reason(replace(WORKING, **state), branch)
