"""Which NVIDIA packages a host needs, or why none will do."""

from __future__ import annotations

import re
from typing import TypedDict

from rigbench.errors import RigbenchError
from rigbench.host.provision.nvidia_state import SECURE_BOOT_ADVICE, DriverState

# The lowest PCI device id of each generation.
_MAXWELL, _TURING, _BLACKWELL = 0x1340, 0x1E00, 0x2900
_OPEN_BY_DEFAULT_FROM = 560
_BLACKWELL_FROM = 570
_LAST_BEFORE_TURING = 580


class Catalog(TypedDict):
    """One source's packages on one platform. `{branch}` in a name stands for the branch."""

    branch: int  # The default.
    oldest: int
    newest: int | None
    pinning: list[str]
    open: list[str]
    proprietary: list[str]
    tools: list[str]
    fabric_manager: list[str]


class Plan(TypedDict):
    installs_driver: bool
    branch: int | None  # That the host must end up with.
    headers: list[str]
    pinning: list[str]
    packages: list[str]
    fabric_manager: bool
    nouveau: bool


def plan_driver(
    state: DriverState,
    catalog: Catalog,
    *,
    branch: int | None = None,
    modules: str = "auto",
    fabric_manager: bool | None = None,
    key_enrolled: bool = False,
) -> Plan:
    wants_fabric = state.nvswitch if fabric_manager is None else fabric_manager
    plan: Plan = {
        "installs_driver": False,
        "branch": branch,
        "headers": [],
        "pinning": [],
        "packages": [],
        "fabric_manager": wants_fabric,
        "nouveau": state.nouveau and not state.works,
    }
    present = state.built or (state.loaded if state.works else None)
    if (present and state.library) or state.works:
        if wants_fabric and not any("fabricmanager" in name for name in state.packages):
            names = _named(_fabric_packages(catalog), int(str(present).split(".")[0]))
            plan["packages"] = [f"{name}={present}-*" for name in names]
        return plan
    if state.secure_boot and not key_enrolled:
        raise RigbenchError(SECURE_BOOT_ADVICE)
    plan["headers"] = _headers(state)
    if state.sources and state.library and not state.headers:
        return plan  # The driver is there, and only lacks a module for this kernel.
    packaged = any(x.startswith(("libnvidia-compute", "libnvidia-ml")) for x in state.packages)
    if state.library and not packaged:
        raise RigbenchError(
            f"driver {state.library} was installed by hand, and has no module for this kernel: "
            "run its installer again, or nvidia-uninstall"
        )
    chosen = branch or catalog["branch"]
    _check_branch(chosen, state.gpus, catalog)
    names = catalog["open"] if _is_open(modules, chosen, state.gpus) else catalog["proprietary"]
    names = [*names, *catalog["tools"], *(_fabric_packages(catalog) if wants_fabric else ())]
    plan["installs_driver"] = True
    plan["branch"] = chosen
    plan["pinning"] = _named(catalog["pinning"], chosen)
    plan["packages"] = _named(names, chosen)
    return plan


def _named(templates: list[str], branch: int) -> list[str]:
    return [template.format(branch=branch) for template in templates]


def _fabric_packages(catalog: Catalog) -> list[str]:
    if not catalog["fabric_manager"]:
        raise RigbenchError(
            "CUDA needs Fabric Manager on this NVSwitch host, and the distribution has none: "
            "set nvidia_driver_source to vendor"
        )
    return catalog["fabric_manager"]


def _headers(state: DriverState) -> list[str]:
    """The running kernel's, and a metapackage for each series so that later kernels get theirs."""
    series = (re.fullmatch(r"linux-image-([a-z].*)", name) for name in state.packages)
    later = [x[1] for x in series if x and not re.search(r"unsigned|extra|dbg|^uc-", x[1])]
    return [
        f"linux-headers-{name}" for name in [*([] if state.headers else [state.kernel]), *later]
    ]


def _check_branch(branch: int, gpus: list[int], catalog: Catalog) -> None:
    oldest, newest = catalog["oldest"], catalog["newest"]
    if not oldest <= branch <= (newest or branch):
        offer = f"only branch {oldest}" if oldest == newest else f"branches from {oldest}"
        raise RigbenchError(
            f"this source has {offer}, not {branch}: "
            "change nvidia_driver_branch or nvidia_driver_source"
        )
    if any(gpu < _MAXWELL for gpu in gpus):
        raise RigbenchError("a GPU is older than Maxwell: install its legacy driver by hand")
    if branch < _BLACKWELL_FROM and any(gpu >= _BLACKWELL for gpu in gpus):
        raise RigbenchError(
            f"Blackwell GPUs need branch {_BLACKWELL_FROM} or later, not {branch}: "
            "raise nvidia_driver_branch, or set nvidia_driver_source to vendor"
        )
    if branch > _LAST_BEFORE_TURING and any(gpu < _TURING for gpu in gpus):
        raise RigbenchError(
            f"GPUs older than Turing need branch {_LAST_BEFORE_TURING} or earlier, not {branch}: "
            "lower nvidia_driver_branch, or set nvidia_driver_source to distribution"
        )


def _is_open(modules: str, branch: int, gpus: list[int]) -> bool:
    can_be_open = all(gpu >= _TURING for gpu in gpus)
    must_be_open = any(gpu >= _BLACKWELL for gpu in gpus)
    is_open = modules == "open" or (
        modules == "auto" and can_be_open and branch >= _OPEN_BY_DEFAULT_FROM
    )
    if (is_open and not can_be_open) or (must_be_open and not is_open):
        raise RigbenchError(
            "GPUs older than Turing need the proprietary modules, and Blackwell the open ones: "
            f"nvidia_driver_modules={modules} does not suit every GPU here"
        )
    return is_open
