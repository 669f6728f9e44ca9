"""Which NVIDIA packages a host needs, or why none will do."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rigbench.errors import RigbenchError
from rigbench.provision import kernel_packages
from rigbench.provision.nvidia_sources import Catalog, Origin, Platform, named, origin
from rigbench.provision.nvidia_state import SECURE_BOOT_ADVICE, DriverState
from rigbench.provision.nvidia_support import (
    Unsuitable,
    branch_of,
    check_branch,
    takes_open_modules,
)

_PREBUILT = re.compile(r"(linux-modules-nvidia-(\d+)(?:-server)?(?:-open)?)-(.+)")
_SOURCE_NAMES = {"vendor": "NVIDIA's repository", "distribution": "the distribution"}


@dataclass(frozen=True)
class DriverRequest:
    """The role's variables."""

    source: str = "auto"
    branch: int | None = None
    modules: str = "auto"
    fabric_manager: bool | None = None
    key_enrolled: bool = False


@dataclass(frozen=True)
class DriverPlan:
    branch: int | None  # The branch that the host must end up with.
    fabric_manager: bool
    nouveau: bool
    holds_kernel: bool  # Prebuilt modules tie each kernel to one version of the driver.
    installs_driver: bool = False
    source: str = ""  # The repository to set up, if any.
    fallback: str = ""  # Why the driver may not be the default one.
    components: list[str] = field(default_factory=list)
    headers: list[str] = field(default_factory=list)
    pinning: list[str] = field(default_factory=list)
    latest: list[str] = field(default_factory=list)  # To install or upgrade together.
    packages: list[str] = field(default_factory=list)


def plan_driver(
    state: DriverState,
    platform: Platform,
    request: DriverRequest,
    why_vendor_is_unreachable: Callable[[], str | None],
) -> DriverPlan:
    prebuilt = _prebuilt_modules(state)
    plan = DriverPlan(
        branch=request.branch,
        fabric_manager=state.nvswitch if request.fabric_manager is None else request.fabric_manager,
        nouveau=state.nouveau and not state.works,
        holds_kernel=bool(prebuilt),
    )
    if prebuilt and state.library and not state.next_built:
        # The kernel was upgraded without its modules, so the next boot would have no driver.
        follows_kernel = not prebuilt[3][0].isdigit()
        if (follows_kernel or not state.built) and request.branch in (None, int(prebuilt[2])):
            return replace(plan, latest=_upgrade_with_kernel(state, prebuilt[1], prebuilt[2]))
    present = state.built or (state.loaded if state.works else None)
    if present and (state.library or state.works):
        return _keep(plan, state, platform, request, present)
    if prebuilt and state.library and state.next_built == state.library:
        return _keep(plan, state, platform, request, state.library)  # It waits for a reboot.
    if state.sources and state.library and not state.headers:
        if state.secure_boot and not request.key_enrolled:
            raise RigbenchError(SECURE_BOOT_ADVICE)
        return replace(plan, headers=_headers(state))  # It only lacks a module for this kernel.
    packaged = any(x.startswith(("libnvidia-compute", "libnvidia-ml")) for x in state.unpacked)
    if state.library and not packaged:
        raise RigbenchError(
            f"driver {state.library} was installed by hand, and has no module for this kernel: "
            "run its installer again, or nvidia-uninstall"
        )
    return _choose(plan, state, platform, request, why_vendor_is_unreachable)


def _keep(
    plan: DriverPlan, state: DriverState, platform: Platform, request: DriverRequest, version: str
) -> DriverPlan:
    """Nothing is installed but a missing Fabric Manager, under the name that suits the driver."""
    if not plan.fabric_manager or any("fabricmanager" in name for name in state.packages):
        return plan
    found = origin(state.packages, platform)
    if found and "-server" in found.package:  # Ubuntu's Fabric Manager goes with no other.
        source, catalog = "distribution", platform["distribution"]
    else:
        # NVIDIA's repository is not added unasked, as upgrades from it would replace the driver.
        source, catalog = "vendor" if request.source == "vendor" else "", platform["vendor"]
    names = named(catalog["fabric_manager"], branch_of(version))
    return replace(
        plan,
        source=source,
        components=catalog["components"] if source else [],
        packages=[f"{name}={version}-*" for name in names],
    )


def _choose(
    plan: DriverPlan,
    state: DriverState,
    platform: Platform,
    request: DriverRequest,
    why_vendor_is_unreachable: Callable[[], str | None],
) -> DriverPlan:
    """The first suitable source. A partly installed driver allows only its own source."""
    sources = platform["auto"] if request.source == "auto" else [request.source]
    if begun := origin(state.unpacked, platform):
        _check_completion(begun, sources, platform, request)
        sources, request = [begun.source], replace(request, branch=begun.branch)
    obstacles, unreachable = [], None
    for source in sources:
        catalog = platform["vendor"] if source == "vendor" else platform["distribution"]
        try:
            chosen = _install(plan, state, catalog, request)
        except Unsuitable as refusal:
            if len(sources) == 1 and not begun:
                raise
            obstacles.append(f"{_SOURCE_NAMES[source]} will not do ({refusal.problem})")
            continue
        if source != sources[-1] and (unreachable := why_vendor_is_unreachable()):
            obstacles.append(f"{_SOURCE_NAMES[source]} cannot be reached ({unreachable})")
            continue
        why = f"{begun.package} was there, so its driver is completed" if begun else ""
        return replace(chosen, source=source, fallback=why or "".join(obstacles))
    if begun:
        advice = f"purge {begun.package} and the rest of that unfinished driver"
    elif unreachable:
        advice = "let the host reach NVIDIA's, or set nvidia_driver_repository_url to a mirror"
    else:
        advice = "change nvidia_driver_branch, or install a driver by hand"
    raise RigbenchError(f"{', and '.join(obstacles)}: {advice}")


def _check_completion(
    begun: Origin, sources: list[str], platform: Platform, request: DriverRequest
) -> None:
    has_variants = any("-server" in name for name in platform["distribution"]["tools"])
    if begun.source == "distribution" and has_variants and "-server" not in begun.package:
        advice = "complete it with `ubuntu-drivers install`"
    elif begun.source not in sources or request.branch not in (None, begun.branch):
        advice = f"set nvidia_driver_source to {begun.source}, and no other branch, to complete it"
    else:
        return
    raise RigbenchError(
        f"{begun.package} is part of driver {begun.branch} from {_SOURCE_NAMES[begun.source]}, "
        f"and drivers cannot be mixed: purge its packages, or {advice}"
    )


def _install(
    plan: DriverPlan, state: DriverState, catalog: Catalog, request: DriverRequest
) -> DriverPlan:
    needs_signed = state.secure_boot and not request.key_enrolled
    if needs_signed and not catalog["signed"]:
        raise RigbenchError(SECURE_BOOT_ADVICE)
    branch = request.branch or catalog["branch"]
    oldest, newest = catalog["oldest"], catalog["newest"]
    if not oldest <= branch <= (newest or branch):
        offer = f"only branch {oldest}" if oldest == newest else f"branches from {oldest}"
        raise Unsuitable(
            f"this source has {offer}, not {branch}",
            "change nvidia_driver_branch or nvidia_driver_source",
        )
    check_branch(branch, state.gpus)
    is_open = takes_open_modules(request.modules, branch, state.gpus)
    if plan.fabric_manager and not catalog["fabric_manager"]:
        raise Unsuitable(
            "CUDA needs Fabric Manager on this NVSwitch host, and this source has none",
            "set nvidia_driver_source to vendor",
        )
    if needs_signed:
        stem, *driver = named(catalog["signed"]["open" if is_open else "proprietary"], branch)
        latest = kernel_packages.with_prebuilt_modules(stem, state.kernel, state.packages)
        plan = replace(plan, latest=latest, holds_kernel=True)
    else:
        driver = named(catalog["open"] if is_open else catalog["proprietary"], branch)
        plan = replace(plan, headers=_headers(state))
    others = catalog["tools"] + (catalog["fabric_manager"] if plan.fabric_manager else [])
    return replace(
        plan,
        installs_driver=True,
        branch=branch,
        components=catalog["components"],
        pinning=named(catalog["pinning"], branch),
        packages=driver + named(others, branch),
    )


def _headers(state: DriverState) -> list[str]:
    """The running kernel's, and a metapackage for each series so that later kernels get theirs."""
    running = [] if state.headers else [state.kernel]
    return [f"linux-headers-{name}" for name in running + kernel_packages.series(state.packages)]


def _prebuilt_modules(state: DriverState) -> re.Match[str] | None:
    """Their metapackage if there is one. Beside DKMS, a single kernel's package is a leftover."""
    found = [x for x in map(_PREBUILT.fullmatch, state.packages) if x]
    metapackages = [x for x in found if not x[3][0].isdigit()]
    return next(iter(metapackages or ([] if state.sources else found)), None)


def _upgrade_with_kernel(state: DriverState, stem: str, branch: str) -> list[str]:
    """Newer modules need a newer driver, and naming its parts keeps apt from removing them."""
    parts = [
        x for x in state.packages if re.fullmatch(rf".*nvidia.*-{branch}(-server)?(-open)?", x)
    ]
    return kernel_packages.with_prebuilt_modules(stem, state.kernel, state.packages) + parts
