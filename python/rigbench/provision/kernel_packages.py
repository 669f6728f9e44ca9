"""Kernels, and the packages that go with them, as the names of installed packages show them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable


def series(packages: Iterable[str]) -> list[str]:
    """The series of the installed kernel metapackages, such as amd64, aws or generic-hwe-24.04."""
    found = (re.fullmatch(r"linux-image-([a-z].*)", name) for name in packages)
    return [x[1] for x in found if x and not re.search(r"unsigned|extra|dbg|^uc-", x[1])]


def newest_kernel(running: str, packages: Iterable[str]) -> str:
    """The newest of the running kernel's flavour, which is the one that boots next."""
    found = (re.fullmatch(r"linux-image-(?:unsigned-)?(\d.*)", name) for name in packages)
    kernels = [x[1] for x in found if x and _flavour(x[1]) == _flavour(running)]
    return max([running, *kernels], key=lambda x: [int(n) for n in re.findall(r"\d+", x)])


def with_prebuilt_modules(stem: str, running: str, packages: Collection[str]) -> list[str]:
    """Ubuntu's packages of modules, named from `stem`, and the kernel metapackages they follow.

    The modules alone would bring their kernel without its extra drivers, the network's among them.
    """
    names = []
    for name in series(packages):
        kernels = re.sub("^virtual", "generic", name)  # The same kernels, with fewer drivers.
        if re.sub(r"(-hwe|-lts)?-\d+\.\d+.*|-edge$", "", kernels) == _flavour(running):
            followed = [x for x in (f"linux-{name}", f"linux-image-{name}") if x in packages]
            names += [*followed, f"{stem}-{kernels}"]
    return list(dict.fromkeys(names)) or [f"{stem}-{running}"]


def _flavour(kernel: str) -> str:
    """Such as generic-64k, for 6.8.0-51-generic-64k."""
    return re.sub(r"^\d[^-]*-(\d+-)?", "", kernel)
