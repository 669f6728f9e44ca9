"""Which NVIDIA driver is installed, which is loaded, and whether loading it takes a reboot."""

from __future__ import annotations

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from rigbench.errors import RigbenchError
from rigbench.linux import pci, programs
from rigbench.linux.sysfs import read_text, sysfs_root
from rigbench.provision import kernel_packages
from rigbench.provision.nvidia_support import cuda_13_limit

SECURE_BOOT_ADVICE = (
    "Secure Boot is on, so the kernel loads only signed modules. Turn it off in the firmware; or "
    "enrol DKMS's key at the console (mokutil --import) and set nvidia_driver_key_enrolled to "
    "true; or on Ubuntu take the distribution's driver, which is signed."
)
_MODULE_NAMES = ("nvidia", "nvidia-current", "nvidia-current-open")  # Debian renames it.
_ABSENT = ("not-installed", "config-files")
_UNIT_FOLDERS = ("/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")
_SECURE_BOOT = "firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


@dataclass(frozen=True)
class DriverState:
    kernel: str
    next_kernel: str  # The kernel that a reboot would start.
    gpus: list[int]  # PCI device ids.
    nvswitch: bool
    secure_boot: bool
    nouveau: bool  # nouveau is bound to a GPU.
    headers: bool  # For the running kernel.
    sources: bool  # DKMS has the module's sources.
    packages: dict[str, str]  # Versions by name.
    unpacked: dict[str, str]  # `packages`, and any whose installation broke off.
    works: bool
    # Versions. `built` is that of the running kernel's module on disk.
    loaded: str | None
    built: str | None
    next_built: str | None
    library: str | None


def read_state() -> DriverState:
    kernel, sysfs = platform.release(), sysfs_root()
    loaded = read_text(sysfs / "module/nvidia/version")
    packages, unpacked = _packages()
    next_kernel = kernel_packages.newest_kernel(kernel, packages)
    return DriverState(
        kernel=kernel,
        next_kernel=next_kernel,
        gpus=[int(device, 16) for device in pci.gpus()],
        nvswitch=pci.has_nvswitch(),
        secure_boot=(read_text(sysfs / _SECURE_BOOT) or "").endswith("\x01"),
        nouveau="nouveau" in pci.gpu_drivers(),
        headers=Path(f"/lib/modules/{kernel}/build").exists(),
        sources=any(Path("/usr/src").glob("nvidia*/dkms.conf")),
        packages=packages,
        unpacked=unpacked,
        # Only if loaded: nvidia-smi would load the module, and a dry run must not.
        works=bool(loaded and listed_gpus(programs.output_or_none("nvidia-smi", "-L"))),
        loaded=loaded,
        built=_module_version(kernel),
        next_built=_module_version(next_kernel),
        library=_library_version(),
    )


def listed_gpus(listing: str | None) -> set[str]:
    """The UUIDs in what `nvidia-smi -L` printed."""
    return set(re.findall(r"^GPU \d+:.*\(UUID: (\S+)\)", listing or "", re.MULTILINE))


def reboot_reason(state: DriverState, branch: int | None) -> str | None:
    """Why only a reboot brings the installed driver into use. Raises if not even that would."""
    installed = state.built or (state.loaded if state.works else None)
    needs_next_kernel = state.library not in (None, installed) and state.next_built == state.library
    if needs_next_kernel:
        installed = state.library
    if installed is None:
        raise RigbenchError(
            f"there is no NVIDIA module for the running kernel, {state.kernel}. See `dkms status`; "
            "if a newer kernel is installed, reboot into it and run again."
        )
    if state.library not in (None, installed):
        raise RigbenchError(
            f"the module for kernel {state.kernel} is version {installed}, but the libraries are "
            f"{state.library}. Reboot if a newer kernel is installed; else remove one driver."
        )
    if branch and not installed.startswith(f"{branch}."):
        raise RigbenchError(
            f"driver {installed} is installed, not branch {branch}. Change nvidia_driver_branch, "
            "or remove that driver first."
        )
    if needs_next_kernel:
        return f"driver {installed} has a module for kernel {state.next_kernel}, not {state.kernel}"
    if state.loaded not in (None, installed):
        return f"driver {state.loaded} is loaded, but {installed} is installed"
    if state.nouveau and not state.loaded and state.gpus:
        return "nouveau holds the GPU"
    return None


def next_boot_warning(state: DriverState) -> str:
    if state.next_built or not state.built:
        return ""
    return (
        f"Kernel {state.next_kernel} would boot next, and has no NVIDIA module: "
        "install its headers or modules, or remove it"
    )


def activate(branch: int | None, *, dry_run: bool) -> dict[str, object]:
    """Load the installed driver, if that can be done without a reboot."""
    state = read_state()
    reason = reboot_reason(state, branch)
    loads = bool(state.gpus) and not state.loaded and not reason
    if loads and not dry_run:
        try:
            programs.run("modprobe", "nvidia")
        except programs.ProgramFailed as error:
            advice = SECURE_BOOT_ADVICE if state.secure_boot else "See `dmesg | grep NVRM`."
            raise RigbenchError(f"driver {state.built} does not load: {error}. {advice}") from error
    version = str(state.library or state.built or state.loaded)
    return {
        "changed": loads,
        "version": version,
        "reboot": reason or "",
        "remarks": [next_boot_warning(state), cuda_13_limit(version, state.gpus)],
        "has_persistenced": _has_unit("nvidia-persistenced.service"),
    }


def _has_unit(name: str) -> bool:
    """A masked one, which is a link to /dev/null, does not count."""
    files = [Path(folder, name) for folder in _UNIT_FOLDERS]
    return next((file.is_file() for file in files if file.exists()), False)


def _module_version(kernel: str) -> str | None:
    versions = (
        programs.output_or_none("modinfo", "-k", kernel, "-F", "version", name)
        for name in _MODULE_NAMES
    )
    return next(filter(None, versions), None)


def _packages() -> tuple[dict[str, str], dict[str, str]]:
    """Those that are installed, and those that have files on the disk."""
    listing = programs.run("dpkg-query", "-W", "-f=${db:Status-Status} ${Package} ${Version}\n")
    rows = [row for row in map(str.split, listing.splitlines()) if len(row) == 3]
    return (
        {name: version for status, name, version in rows if status == "installed"},
        {name: version for status, name, version in rows if status not in _ABSENT},
    )


def _library_version() -> str | None:
    cache = programs.output_or_none("ldconfig", "-p") or ""
    for link in re.findall(r"libnvidia-ml\.so\.1 \(.*64.*\) => (.+)", cache):
        if version := re.search(r"\.so\.(\d+\.[\d.]+)$", Path(link).resolve().name):
            return version[1]
    return None
