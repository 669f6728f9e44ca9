"""A guest with a stand-in GPU, and a stand-in for NVIDIA's repository with a driver for it."""

from __future__ import annotations

from pathlib import Path

from tests.support.apt_server import AptServer, build_deb
from tests.support.apt_vendors import UNIT
from tests.support.nvml import SimulatedNvml
from tests.support.vm_guest import Guest
from tests.support.vm_image import run

VERSION = "580.95.05"
SYSFS = "/opt/sys"
MODULES = "/run/modules"  # Which a reboot empties.
_LIBRARIES = "/usr/lib/x86_64-linux-gnu"


def shared_library(file: Path, source: str) -> bytes:
    flags = ("-shared", "-fPIC", f"-Wl,-soname,{file.name}")
    run("cc", *flags, "-o", file, "-x", "c", "-", input=source)
    return file.read_bytes()


def add_device(sysfs, name, vendor, kind, driver=None):
    """A PCI device in a sysfs folder on this machine; its name is also its id."""
    device = sysfs / "bus/pci/devices" / name
    device.mkdir(parents=True)
    for file, text in {"vendor": vendor, "class": kind, "device": f"0x{name}"}.items():
        (device / file).write_text(text + "\n")
    if driver:
        (device / "driver").symlink_to(f"../../drivers/{driver}")


def add_gpu(guest: Guest, device: str = "0x2330", nvswitch: bool = False) -> None:
    devices = {"gpu": ("0x030200", device)} | (
        {"switch": ("0x068000", "0x22a3")} if nvswitch else {}
    )
    guest.run(
        f"mkdir -p {SYSFS} {MODULES}; ln -sfn {MODULES} {SYSFS}/module\n"
        + "".join(
            f"mkdir -p {SYSFS}/bus/pci/devices/{name}; cd {SYSFS}/bus/pci/devices/{name}\n"
            f"echo 0x10de > vendor; echo {kind} > class; echo {number} > device\n"
            for name, (kind, number) in devices.items()
        )
    )
    guest.variables["rigbench_env"] = {"RIGBENCH_SYSFS": SYSFS, "SIMULATED_NVML": "/opt/nvml"}


def load_module(guest: Guest, name: str, version: str = "") -> None:
    guest.write(f"{MODULES}/{name}/version", version)


def driver_repository(server: AptServer, guest: Guest) -> dict[str, str]:
    """The guest's own mirror must hold `headers(guest)` too."""
    folder = guest.folder
    nvml = SimulatedNvml(folder / "nvml")
    uuid = nvml.gpus[0].uuid
    driver = {
        f"{_LIBRARIES}/libnvidia-ml.so.{VERSION}": (folder / "nvml/libnvidia-ml.so.1").read_bytes(),
        f"{_LIBRARIES}/libcuda.so.1": shared_library(
            folder / "libcuda.so.1", "int cuInit(int flags) { return 0; }"
        ),
        "/opt/nvml": Path(nvml.env["SIMULATED_NVML"]).read_bytes(),
        "/usr/bin/nvidia-smi": f"""#!/bin/sh
            echo "$*" >> /run/nvidia-smi.calls
            [ "$1" != -L ] || grep -q {VERSION} {MODULES}/nvidia/version || exit 18
            echo 'GPU 0: NVIDIA Simulated GPU (UUID: {uuid})'
        """,
        "/usr/local/sbin/modinfo": f"""#!/bin/sh
            case "$*" in *' nvidia') echo {VERSION} ;; *) exec /sbin/modinfo "$@" ;; esac
        """,
        "/usr/local/sbin/modprobe": f"""#!/bin/sh
            [ "$1" = nvidia ] || exec /sbin/modprobe "$@"
            mkdir -p {MODULES}/nvidia; echo {VERSION} > {MODULES}/nvidia/version
        """,
        "/usr/local/sbin/update-initramfs": "#!/bin/sh\ntouch /boot/rebuilt\n",
        "/usr/lib/systemd/system/nvidia-persistenced.service": UNIT,
    }
    fabric = {
        "/usr/bin/nv-fabricmanager": f"#!/bin/sh\necho Fabric Manager version is : {VERSION}\n",
        "/usr/lib/systemd/system/nvidia-fabricmanager.service": UNIT,
    }
    debs = [
        build_deb(folder, "nvidia-open", f"{VERSION}-1", driver, postinst="ldconfig"),
        build_deb(folder, "nvidia-fabricmanager", f"{VERSION}-1", fabric),
        build_deb(folder, "libnvidia-nscq", f"{VERSION}-1"),
        build_deb(folder, "nvidia-driver-pinning-580", "1"),
    ]
    path = f"cuda-{guest.port}"
    server.add_file(f"{path}/3bf863cc.pub", server.key)
    url = server.add_repository(path, debs)
    return {"nvidia_driver_source": "vendor", "nvidia_driver_repository_url": url}


def headers(guest: Guest) -> list[Path]:
    """Stand-ins for the headers of the running kernel and of its series."""
    names = (guest.run("uname -r").strip(), "cloud-amd64")
    return [build_deb(guest.folder, f"linux-headers-{name}", "1") for name in names]
