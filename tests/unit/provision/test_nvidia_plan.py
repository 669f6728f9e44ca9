"""The decisions about the driver, with the role's own table of packages."""

from dataclasses import replace

import pytest

from rigbench.errors import RigbenchError
from rigbench.provision.kernel_packages import newest_kernel
from rigbench.provision.nvidia_plan import DriverRequest, plan_driver
from rigbench.provision.nvidia_sources import Catalog
from rigbench.provision.nvidia_state import (
    DriverState,
    next_boot_warning,
    read_state,
    reboot_reason,
)
from rigbench.provision.nvidia_support import cuda_13_limit
from tests.support.roles import role_file
from tests.support.vm_gpu import add_device

VARIABLES = role_file("nvidia_driver", "vars")
PLATFORMS = VARIABLES["__nvidia_driver_platforms"]
K80, V100, H100, GH200, B200 = 0x102D, 0x1DB4, 0x2330, 0x2342, 0x2901
BARE = DriverState(
    kernel="6.1.0-9-amd64",
    next_kernel="6.1.0-9-amd64",
    gpus=[H100],
    nvswitch=False,
    secure_boot=False,
    nouveau=False,
    headers=False,
    sources=False,
    packages={"linux-image-amd64": "1", "linux-image-6.1.0-9-amd64": "1"},
    unpacked={},
    works=False,
    loaded=None,
    built=None,
    next_built=None,
    library=None,
)
WORKING = replace(
    BARE, works=True, **dict.fromkeys(["loaded", "built", "next_built", "library"], "570.1.2")
)
UBUNTU = replace(
    BARE,
    kernel="6.8.0-50-generic",
    next_kernel="6.8.0-50-generic",
    packages=dict.fromkeys(["linux-generic", "linux-image-generic"], "6.8.0-50.50"),
)
MODULES = "linux-modules-nvidia-570-open"
PREBUILT = replace(
    WORKING,
    kernel=UBUNTU.kernel,
    next_kernel=UBUNTU.kernel,
    packages=UBUNTU.packages
    | dict.fromkeys([f"{MODULES}-generic", f"{MODULES}-{UBUNTU.kernel}"], "6.8.0-50.50")
    | {"libnvidia-compute-570": "570.1.2-0ubuntu0.24.04.1", "libnvidia-container1": "1.20.0-1"},
)


def in_reach():
    return None


def out_of_reach():
    return "timed out"


def not_asked():
    pytest.fail("NVIDIA's server was asked")


def plan(state=BARE, platform="Debian_12", vendor=not_asked, **request):
    return plan_driver(state, PLATFORMS[platform], DriverRequest(**request), vendor)


def test_every_supported_system_has_both_sources_in_full():
    facts = role_file("provision_facts", "vars")
    assert list(PLATFORMS) == facts["__provision_facts_platforms"]
    for platform in PLATFORMS.values():
        assert set(platform["vendor"]) == set(platform["distribution"]) == Catalog.__required_keys__


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("gpu", [H100, GH200, B200])
def test_with_no_variables_the_driver_runs_cuda_13(platform, gpu):
    chosen = plan(replace(BARE, gpus=[gpu], nvswitch=True), platform, in_reach)
    assert cuda_13_limit(f"{chosen.branch}.1", [gpu]) == chosen.fallback == ""
    assert chosen.source == ("vendor" if platform.startswith("Debian") else "distribution")


@pytest.mark.parametrize(
    ("platform", "source", "branch", "gpu", "packages"),
    [
        ("Debian_12", "distribution", None, H100, "nvidia-kernel-dkms nvidia-smi"),
        ("Debian_12", "distribution", None, GH200, "nvidia-open-kernel-dkms nvidia-smi"),
        ("Debian_13", "distribution", None, 0x2348, "nvidia-open-kernel-dkms nvidia-smi"),
        ("Debian_12", "vendor", None, V100, "nvidia-kernel-dkms nvidia-driver-cuda"),
        ("Debian_13", "vendor", None, B200, "nvidia-kernel-open-dkms nvidia-driver-cuda"),
        ("Ubuntu_22.04", "auto", None, H100, "nvidia-headless-580-server-open"),
        ("Ubuntu_22.04", "auto", 535, GH200, "nvidia-headless-535-server-open"),
        ("Ubuntu_26.04", "auto", None, V100, "nvidia-headless-580-server nvidia-utils-580-server"),
        ("Ubuntu_24.04", "vendor", None, V100, "nvidia-dkms-580 libnvidia-compute-580"),
        ("Ubuntu_24.04", "vendor", 590, H100, "nvidia-dkms-open libnvidia-compute"),
        ("Ubuntu_26.04", "vendor", None, H100, "nvidia-dkms-open libnvidia-compute"),
    ],
)
def test_the_packages_suit_the_gpu_and_the_branch(platform, source, branch, gpu, packages):
    chosen = plan(replace(BARE, gpus=[gpu]), platform, source=source, branch=branch)
    assert chosen.packages[: len(packages.split())] == packages.split()


@pytest.mark.parametrize(
    ("state", "options", "branch", "why"),
    [
        ({}, {"vendor": out_of_reach}, 535, "cannot be reached (timed out)"),
        ({}, {"branch": 535}, 535, "branches from 580, not 535"),
        ({"gpus": [V100]}, {"platform": "Debian_13"}, 550, "older than Turing"),
    ],
)
def test_debians_driver_is_taken_where_nvidias_cannot_be(state, options, branch, why):
    chosen = plan(replace(BARE, **state), **options)
    assert (chosen.source, chosen.branch, chosen.pinning) == ("distribution", branch, [])
    assert why in chosen.fallback


@pytest.mark.parametrize(
    ("platform", "package", "version", "source", "branch"),
    [
        ("Debian_12", "nvidia-kernel-dkms", "535.261.03-1", "distribution", 535),
        ("Debian_13", "libcuda1", "550.163.01-2", "distribution", 550),
        ("Debian_12", "nvidia-kernel-dkms", "580.95.05-1", "vendor", 580),
        ("Debian_13", "nvidia-driver-pinning-595", "595-1", "vendor", 595),
        ("Ubuntu_24.04", "nvidia-dkms-570-server-open", "570.1-0ubuntu1", "distribution", 570),
    ],
)
def test_an_unfinished_driver_is_never_mixed_with_another(
    platform, package, version, source, branch
):
    state = replace(BARE, unpacked={package: version})
    chosen = plan(state, platform)
    assert (chosen.source, chosen.branch) == (source, branch)
    assert chosen.fallback.startswith(f"{package} was there")
    for other in ({"source": "distribution" if source == "vendor" else "vendor"}, {"branch": 610}):
        with pytest.raises(RigbenchError, match=f"{package} is part of driver {branch}"):
            plan(state, platform, **other)


@pytest.mark.parametrize(
    ("package", "version", "advice"),
    [
        ("libnvidia-compute-535", "535.1-0ubuntu0.24.04.1", "ubuntu-drivers install"),
        ("libnvidia-compute-595", "595.1-0ubuntu1", "ubuntu-drivers install"),
        ("nvidia-dkms-580-open", "580.1-1ubuntu1", "set nvidia_driver_source to vendor"),
    ],
)
def test_ubuntu_completes_only_its_own_server_driver_unasked(package, version, advice):
    with pytest.raises(RigbenchError, match=f"{package} is part of .*purge.*{advice}"):
        plan(replace(BARE, unpacked={package: version}), "Ubuntu_24.04")


def test_ubuntu_completes_nvidias_driver_when_asked():
    state = replace(BARE, unpacked={"nvidia-dkms-580-open": "580.1-1ubuntu1"})
    assert plan(state, "Ubuntu_24.04", source="vendor").branch == 580


def test_headers_cover_the_running_kernel_and_later_ones():
    assert plan(vendor=in_reach).headers == ["linux-headers-6.1.0-9-amd64", "linux-headers-amd64"]
    custom = replace(BARE, headers=True, packages={"linux-image-generic-hwe-22.04": "1"})
    assert plan(custom, "Ubuntu_22.04").headers == ["linux-headers-generic-hwe-22.04"]


@pytest.mark.parametrize("source", ["auto", "vendor"])
def test_a_driver_that_works_is_kept_even_under_secure_boot(source):
    kept = plan(replace(WORKING, secure_boot=True), source=source)
    assert kept.headers == kept.pinning == kept.latest == kept.packages == kept.components == []
    assert (kept.source, kept.holds_kernel) == ("", False)


def test_a_driver_that_only_lacks_this_kernels_module_gets_only_headers():
    mended = plan(replace(BARE, sources=True, library="570.1.2"))
    assert (mended.headers[0], mended.packages) == ("linux-headers-6.1.0-9-amd64", [])


@pytest.mark.parametrize("source", ["auto", "distribution", "vendor"])
@pytest.mark.parametrize(
    ("platform", "package", "version", "suffix"),
    [
        ("Ubuntu_24.04", "libnvidia-compute-580-server", "580.65.06-0ubuntu0.24.04.1", "-580"),
        ("Ubuntu_24.04", "libnvidia-compute-580", "580.65.06-0ubuntu1", ""),
        ("Ubuntu_24.04", "libnvidia-compute-570", "570.172.08-0ubuntu1", "-570"),
        ("Debian_12", "libnvidia-ml1", "570.172.08-1", "-570"),
        ("Debian_13", "libnvidia-ml1", "595.71.05-1", ""),
    ],
)
def test_fabric_manager_has_a_kept_drivers_version_and_naming(
    platform, package, version, suffix, source
):
    driver = version.split("-")[0]
    state = replace(WORKING, nvswitch=True, built=driver, packages={package: version})
    kept = plan(state, platform, source=source)
    assert kept.packages == [
        f"nvidia-fabricmanager{suffix}={driver}-*",
        f"libnvidia-nscq{suffix}={driver}-*",
    ]
    assert (kept.source == "vendor") == (source == "vendor" and "-server" not in package)


@pytest.mark.parametrize(
    ("flavour", "series", "modules"),
    [
        ("generic", "generic-hwe-24.04", "generic-hwe-24.04"),
        ("generic", "virtual", "generic"),
        ("generic-64k", "generic-64k", "generic-64k"),
        ("aws", "aws", "aws"),
        ("azure", "azure-lts-24.04", "azure-lts-24.04"),
        ("gcp", "gcp", "gcp"),
    ],
)
def test_under_secure_boot_ubuntu_gets_signed_modules_for_its_kernels(flavour, series, modules):
    images = dict.fromkeys([f"linux-image-{series}", "linux-image-lowlatency"], "1")
    state = replace(BARE, secure_boot=True, kernel=f"6.8.0-1021-{flavour}", packages=images)
    signed = plan(state, "Ubuntu_24.04")
    assert signed.latest == [
        f"linux-image-{series}",
        f"linux-modules-nvidia-580-server-open-{modules}",
    ]
    assert signed.packages == ["nvidia-headless-no-dkms-580-server-open", "nvidia-utils-580-server"]
    assert (signed.headers, signed.holds_kernel) == ([], True)


def test_a_kernel_of_no_series_gets_its_own_signed_modules():
    state = replace(UBUNTU, secure_boot=True, gpus=[V100], packages={})
    assert plan(state, "Ubuntu_22.04").latest == [f"linux-modules-nvidia-580-server-{state.kernel}"]


@pytest.mark.parametrize("platform", ["Debian_12", "Ubuntu_24.04"])
def test_an_enrolled_key_lets_dkms_build_under_secure_boot(platform):
    built = plan(replace(BARE, secure_boot=True), platform, in_reach, key_enrolled=True)
    assert (built.installs_driver, built.latest, built.holds_kernel) == (True, [], False)


def test_prebuilt_modules_hold_the_kernel_but_a_leftover_beside_dkms_does_not():
    kept = plan(PREBUILT, "Ubuntu_24.04")
    assert (kept.holds_kernel, kept.latest, kept.packages) == (True, [], [])
    dkms = replace(PREBUILT, sources=True, packages={f"{MODULES}-6.8.0-40-generic": "1"})
    assert not plan(dkms, "Ubuntu_24.04").holds_kernel


@pytest.mark.parametrize("rebooted", [{}, {"built": None, "loaded": None, "works": False}])
def test_prebuilt_modules_catch_up_with_a_kernel_that_left_them_behind(rebooted):
    state = replace(PREBUILT, next_kernel="6.8.0-60-generic", next_built=None, **rebooted)
    mended = plan(state, "Ubuntu_24.04")
    assert mended.latest == [*UBUNTU.packages, f"{MODULES}-generic", "libnvidia-compute-570"]
    assert mended.packages == mended.headers == []


def test_a_driver_of_another_branch_than_asked_is_not_upgraded():
    state = replace(PREBUILT, next_kernel="6.8.0-60-generic", next_built=None)
    assert plan(state, "Ubuntu_24.04", branch=580).latest == []


def test_a_next_kernel_without_a_module_is_warned_of():
    assert next_boot_warning(WORKING) == ""
    assert "6.2 would boot" in next_boot_warning(
        replace(WORKING, next_kernel="6.2", next_built=None)
    )


def test_the_next_kernel_is_the_newest_of_the_running_flavour():
    images = ["6.8.0-99-generic", "unsigned-6.8.0-100-generic", "6.11.0-5-aws", "generic"]
    packages = [f"linux-image-{name}" for name in images]
    assert newest_kernel("6.8.0-99-generic", packages) == "6.8.0-100-generic"
    assert newest_kernel("6.9.1-custom", packages) == "6.9.1-custom"


@pytest.mark.parametrize(
    ("state", "options", "advice"),
    [
        ({"secure_boot": True}, {}, "Secure Boot is on"),
        ({"secure_boot": True}, {"platform": "Ubuntu_24.04", "source": "vendor"}, "Secure Boot"),
        ({"gpus": [B200]}, {"source": "distribution"}, "Blackwell GPUs need branch 570"),
        ({"gpus": [B200]}, {"vendor": out_of_reach}, r"timed out.*Blackwell.*to a mirror"),
        ({"nvswitch": True}, {"vendor": out_of_reach}, r"timed out.*Fabric Manager.*to a mirror"),
        ({}, {"vendor": out_of_reach, "branch": 580}, r"timed out.*only branch 535"),
        ({"library": "570.1.2"}, {}, "installed by hand"),
        ({"gpus": [K80]}, {}, "older than Maxwell"),
        ({"gpus": [V100]}, {"source": "vendor", "branch": 590}, "need branch 580 or earlier"),
        ({"gpus": [V100]}, {"modules": "open"}, "does not suit"),
        ({"gpus": [GH200]}, {"modules": "proprietary"}, "does not suit"),
        ({"gpus": [V100, B200]}, {"source": "vendor"}, "does not suit"),
        ({"nvswitch": True}, {"source": "distribution"}, "needs Fabric Manager"),
        ({}, {"branch": 570}, "from 580, not 570.*only branch 535"),
        ({"gpus": [B200], "unpacked": {"libcuda1": "535.1-1"}}, {}, "Blackwell.*purge libcuda1"),
    ],
)
def test_what_cannot_work_is_refused_with_advice(state, options, advice):
    with pytest.raises(RigbenchError, match=advice):
        plan(replace(BARE, **state), **options)


@pytest.mark.parametrize(
    ("version", "gpus", "limit"),
    [
        ("575.57.08", [H100], "need driver 580 or later: remove this driver"),
        ("580.95.05", [H100, V100], "older than Turing"),
        ("535.261.03", [V100], "older than Turing"),  # A newer driver would not help.
    ],
)
def test_what_a_driver_cannot_run_is_said(version, gpus, limit):
    assert limit in cuda_13_limit(version, gpus)


@pytest.mark.parametrize("holder", ["nouveau", "nvidia", None])
def test_nouveau_counts_only_where_it_holds_a_gpu(sysfs, program, holder):
    program("dpkg-query", "")
    (sysfs / "module/nouveau").mkdir(parents=True)
    add_device(sysfs, "2330", "0x10de", "0x030200", holder)
    assert read_state().nouveau == (holder == "nouveau")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({}, None),
        ({"loaded": None, "works": False}, None),
        ({"loaded": "535.1"}, "driver 535.1 is loaded, but 570.1.2 is installed"),
        ({"loaded": None, "works": False, "nouveau": True}, "nouveau holds the GPU"),
        (
            {"library": "580.1", "next_built": "580.1", "next_kernel": "6.2"},
            "driver 580.1 has a module for kernel 6.2, not 6.1.0-9-amd64",
        ),
    ],
)
def test_the_need_to_reboot_follows_from_the_state(state, reason):
    assert reboot_reason(replace(WORKING, **state), None) == reason


@pytest.mark.parametrize(
    ("state", "branch", "message"),
    [
        (
            {"built": None, "next_built": None, "works": False},
            None,
            "no NVIDIA module for the running kernel",
        ),
        ({"library": "580.1"}, None, "but the libraries are 580.1"),
        ({}, 57, "570.1.2 is installed, not branch 57"),
    ],
)
def test_what_no_reboot_would_mend_fails(state, branch, message):
    with pytest.raises(RigbenchError, match=message):
        reboot_reason(replace(WORKING, **state), branch)
