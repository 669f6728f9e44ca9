"""The NVIDIA roles from end to end: Debian's real packages, and a stand-in GPU and driver."""

import pytest

from tests.support.apt_server import build_deb
from tests.support.apt_vendors import docker_repository, toolkit_repository
from tests.support.vm import VirtualMachine, requires_guest
from tests.support.vm_gpu import (
    VERSION,
    add_gpu,
    driver_repository,
    headers,
    load_module,
    shared_library,
)

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600), requires_guest]

UNAME = """
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>
int uname(struct utsname *name) {
    long failed = syscall(SYS_uname, name);
    strcpy(name->release, "%s");
    return failed;
}
"""


def with_stand_in_gpu(guest, server, **gpu):
    guest.use_debian(server, [], [*headers(guest), build_deb(guest.folder, "apparmor", "1")])
    add_gpu(guest, **gpu)
    guest.variables |= driver_repository(server, guest)


def test_no_headers_for_the_running_kernel_is_never_green(guest, server):
    guest.use_debian(server, [], headers(guest)[1:])
    play = guest.playbook("--tags", "nvidia_driver", nvidia_driver_force=True)
    assert play.returncode != 0
    assert "upgrade the kernel, reboot, and run again" in play.outcomes["nvidia_driver"][1]
    assert "nvidia" not in guest.run("dpkg-query -W")


@pytest.mark.slow
def test_a_gpu_host_becomes_ready_and_any_later_fault_is_never_green(guest, server):
    with_stand_in_gpu(guest, server, nvswitch=True)
    guest.variables |= docker_repository(server, guest.folder, guest.suite)
    guest.variables |= toolkit_repository(server, guest.folder)
    guest.variables["nvidia_driver_power_limit"] = "70%"

    assert guest.playbook("--tags", "docker,nvidia").outcomes == {
        "docker": ("ready", "Docker 29.0.0 ran a container"),
        "nvidia_driver": ("ready", f"driver {VERSION} drives 1 GPU(s), and CUDA initialises"),
        "nvidia_runtime": ("ready", "a container saw 1 GPU(s) through --gpus and CDI"),
    }
    assert guest.run("systemctl is-enabled nvidia-fabricmanager rigbench-gpu") == "enabled\n" * 2
    assert "libnvidia-" in guest.run("apt-config dump Unattended-Upgrade")
    second = guest.playbook("--tags", "docker,nvidia")
    assert (second.returncode, second.changed) == (0, 0)

    guest.write("/etc/blind", "")
    blind = guest.playbook("--tags", "nvidia_runtime")
    assert "a container sees 0 of 1 GPUs" in blind.outcomes["nvidia_runtime"][1]

    load_module(guest, "nvidia", "570.1")
    for _ in range(2):  # It follows from the host's state, not from what one run changed.
        mismatch = guest.playbook("--tags", "nvidia_driver")
        assert mismatch.returncode != 0
        assert f"570.1 is loaded, but {VERSION} is" in mismatch.outcomes["nvidia_driver"][1]


@pytest.mark.slow
def test_nouveau_takes_a_reboot_after_which_the_settings_hold(tmp_path, server):
    with VirtualMachine(tmp_path / "vm") as vm:
        with_stand_in_gpu(vm, server)
        load_module(vm, "nouveau")
        boot = vm.boot_id()
        refused = vm.playbook("--tags", "nvidia_driver")
        assert "a reboot is needed, since nouveau" in refused.outcomes["nvidia_driver"][1]
        assert vm.boot_id() == boot

        settings = {"nvidia_driver_power_limit": 250, "nvidia_driver_clock": 1200}
        allowed = vm.playbook("--tags", "nvidia_driver", nvidia_driver_reboot=True, **settings)
        assert allowed.outcomes["nvidia_driver"][0] == "ready"
        assert vm.boot_id() != boot

        vm.reboot()
        calls = vm.run("cat /run/nvidia-smi.calls")
        assert "--power-limit=250.0" in calls
        assert "--lock-gpu-clocks=1200,1200" in calls
        assert vm.run("cat /run/rigbench-clock-GPU-*") == f"{vm.boot_id()} 1200\n"


@pytest.mark.slow
def test_a_forced_run_builds_debians_real_driver_without_x(guest, server):
    (kernel,) = (folder.name for folder in (guest.root / "lib/modules").iterdir())
    shared_library(guest.root / "usr/lib/uname.so", UNAME % kernel)
    guest.write("/etc/ld.so.preload", "/usr/lib/uname.so\n")
    driver = ["nvidia-kernel-dkms", "nvidia-smi", "libcuda1", "nvidia-persistenced"]
    guest.use_debian(server, [*driver, "linux-headers-cloud-amd64"])

    play = guest.playbook("--tags", "nvidia_driver", nvidia_driver_force=True)
    version = guest.run("modinfo -F version nvidia-current").strip()
    assert version.startswith("535.")
    assert play.outcomes["nvidia_driver"] == (
        "skipped",
        f"driver {version} is installed, but no NVIDIA GPU is on the PCI bus",
    )
    assert "xserver" not in guest.run(
        "dpkg-query -W -f '${db:Status-Status} ${Package}\\n' | grep ^inst"
    )
    second = guest.playbook("--tags", "nvidia_driver", nvidia_driver_force=True)
    assert (second.returncode, second.changed) == (0, 0)
