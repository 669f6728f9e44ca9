"""Which driver branches, kernel modules and CUDA releases suit which GPUs."""

from __future__ import annotations

from rigbench.errors import RigbenchError

# The lowest PCI device id of each generation.
_MAXWELL, _TURING, _BLACKWELL = 0x1340, 0x1E00, 0x2900
_GRACE_HOPPER = (0x2342, 0x2348)
_OPEN_BY_DEFAULT_FROM = 560
_BLACKWELL_FROM = 570
_LAST_BEFORE_TURING = 580
_CUDA_13_FROM = 580


class Unsuitable(RigbenchError):
    """A source's driver will not do on this host, though another source's might."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(f"{problem}: {advice}")
        self.problem = problem


def branch_of(version: str) -> int:
    return int(version.split(".")[0])


def check_branch(branch: int, gpus: list[int]) -> None:
    if any(gpu < _MAXWELL for gpu in gpus):
        raise RigbenchError("a GPU is older than Maxwell: install its legacy driver by hand")
    if branch < _BLACKWELL_FROM and any(gpu >= _BLACKWELL for gpu in gpus):
        raise Unsuitable(
            f"Blackwell GPUs need branch {_BLACKWELL_FROM} or later, not {branch}",
            "raise nvidia_driver_branch, or set nvidia_driver_source to vendor",
        )
    if branch > _LAST_BEFORE_TURING and any(gpu < _TURING for gpu in gpus):
        raise Unsuitable(
            f"GPUs older than Turing need branch {_LAST_BEFORE_TURING} or earlier, not {branch}",
            "lower nvidia_driver_branch, or set nvidia_driver_source to distribution",
        )


def takes_open_modules(modules: str, branch: int, gpus: list[int]) -> bool:
    can_be_open = all(gpu >= _TURING for gpu in gpus)
    must_be_open = any(gpu >= _BLACKWELL or gpu in _GRACE_HOPPER for gpu in gpus)
    is_open = modules == "open" or (
        modules == "auto" and can_be_open and (must_be_open or branch >= _OPEN_BY_DEFAULT_FROM)
    )
    if (is_open and not can_be_open) or (must_be_open and not is_open):
        raise RigbenchError(
            "GPUs older than Turing need the proprietary modules, and Grace Hopper and Blackwell "
            f"the open ones: nvidia_driver_modules={modules} does not suit every GPU here"
        )
    return is_open


def cuda_13_limit(version: str, gpus: list[int]) -> str:
    """What this driver on these GPUs cannot run, and the remedy. Empty if there is no limit."""
    limit = "The PyTorch studies cannot run"
    older_wheels = "give them PyTorch's cu126 wheels"
    if any(gpu < _TURING for gpu in gpus):
        return f"{limit} on a GPU older than Turing, as their wheels use CUDA 13: {older_wheels}"
    if branch_of(version) < _CUDA_13_FROM:
        return (
            f"{limit}, as their CUDA 13 wheels need driver {_CUDA_13_FROM} or later: remove this "
            "driver and provision again without nvidia_driver_branch (on Debian, with "
            f"nvidia_driver_source=vendor), or {older_wheels}"
        )
    return ""
