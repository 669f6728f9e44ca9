"""The two sources of driver packages: their names, and which one a host's packages came from."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

# What every driver has some of. Not the container toolkit's or CUDA's own packages.
_DRIVER_PACKAGE = re.compile(
    r"(libnvidia-(compute|ml1)|libcuda1|nvidia-(dkms|driver-cuda|kernel-(open-)?dkms"
    r"|open-kernel-dkms|kernel-common-\d+))(-\d+)?(-server)?(-open)?"
)
_PINNING_PACKAGE = re.compile(r"nvidia-driver-pinning-(\d+).*")


class Catalog(TypedDict):
    """One source's packages on one platform. Their names are templates for `named`."""

    branch: int  # The default.
    oldest: int
    newest: int | None
    components: list[str]  # Of the distribution's mirror.
    pinning: list[str]
    open: list[str]
    proprietary: list[str]
    tools: list[str]
    fabric_manager: list[str]
    # For Secure Boot, by the kind of modules: the stem of their packages' names, then the rest.
    signed: dict[str, list[str]]


class Platform(TypedDict):
    auto: list[str]  # The sources to try, in order.
    distribution: Catalog
    vendor: Catalog


class Origin(NamedTuple):
    source: str
    branch: int
    package: str  # The package that tells the source.


def named(templates: list[str], branch: int) -> list[str]:
    """`{before_590}` is `-580` for branch 580, and nothing from 590, where NVIDIA dropped it."""
    suffixes = {f"before_{x}": f"-{branch}" if branch < x else "" for x in (580, 590)}
    return [template.format(branch=branch, **suffixes) for template in templates]


def origin(packages: Mapping[str, str], platform: Platform) -> Origin | None:
    """Where the driver's packages among these, given with their versions, came from."""
    only_branch = platform["distribution"]["newest"]
    for name, version in sorted(packages.items()):
        if _DRIVER_PACKAGE.fullmatch(name) and (found := re.match(r"(\d+:)?(\d{3})\.", version)):
            branch = int(found[2])
            if only_branch:  # Debian's names and revisions are like NVIDIA's.
                is_own = branch == only_branch
            else:
                keeps_branch = branch >= 590 and f"-{branch}" in name
                is_own = "-server" in name or keeps_branch or not re.search(r"ubuntu1$", version)
            return Origin("distribution" if is_own else "vendor", branch, name)
    for name in packages:
        if found := _PINNING_PACKAGE.fullmatch(name):
            return Origin("vendor", int(found[1]), name)
    return None
