"""What each vendor's file provides: a driver, and its GPUs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeVar

from rigbench.gpu.health import HealthQueries
from rigbench.model import plausible
from rigbench.model.reason import Reason, Unavailable
from rigbench.model.records import GpuSettings, SoftwareFacts

T = TypeVar("T")

UNLOCKED = 0  # In place of a clock in MHz.
UNKNOWN_MODULE = "unknown"  # In place of a `module_id` that cannot be found.
# The bits of `Gpu.clock_events`. Any other bit is a limit that has no name here.
IDLE = 0x1
CLOCK_SETTING = 0x2
POWER_CAP = 0x4
SLOWDOWNS = {0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}


class Partition(NamedTuple):
    """A part of a GPU that a workload can be given, such as a MIG slice."""

    id: str
    memory_bytes: int | None


class Passthrough(NamedTuple):
    """How a container gets GPUs that need no vendor's toolkit."""

    files: Mapping[Path, str]  # The host's device files, and their paths in the container.
    among_all: Mapping[str, str]  # The variables for a container that has all the host's files,
    alone: Mapping[str, str]  # and for one that has only these.


class Gpu(Protocol):
    """Any query or change may raise Unavailable. The code `unsupported` means it always will."""

    uuid: str
    index: int
    name: str
    source: str  # What gives its energy, such as NVML.
    memory_bytes: int | None
    highest_limit_w: float | None  # The highest power limit that it can be given.
    uses_host_memory: bool = False  # It has no memory of its own.
    is_integrated: bool = False  # As in a laptop's CPU. `requires` does not count it.
    refresh_s: float = 0.1  # How often its power and its energy counter change.
    has_counter: bool = True  # If not, `energy_mj` is never asked, and that is no fault.
    checks_counter: bool = False  # The counter serves only where it agrees with the power.
    power_lags: bool = False  # So a span goes by the readings that hold nothing from before it.
    least_span_s: float = 0.0  # A shorter span has no energy figure.
    meter_group: Sequence[str] = ()  # If its meter covers several GPUs: all their UUIDs.
    # Set if it gives no readings while it is unused. It is then in energy_j only if asked for.
    sleeps: Reason | None = None
    power_limit_step_mw: int = 1
    health: HealthQueries = HealthQueries()
    # Where its meter is that of a package with a CPU in it: all the parts in that package.
    # `power_reader` and `energy_mj` are then the package's.
    module_parts: Sequence[str] = ()
    module_id: str | None = None  # The same for the GPUs of one package. None: it is alone there.
    host_module_gpus: int = 0  # The host's GPUs in such packages, with those we cannot read.

    def reopen(self) -> None:
        """Another session's change of settings may have closed it."""
        return

    def power_reader(self) -> Callable[[], float]:
        """A function that gives watts. It runs at every sample, so it must be quick."""

    def own_power_reader(self) -> Callable[[], float]:
        """In a module: the same, for the GPU alone."""
        raise Unavailable(Reason("unsupported", "the driver has no reading of the GPU alone"))

    def partitions(self) -> Sequence[Partition] | None:
        """None if the GPU is whole. It raises nothing."""
        return None

    def energy_mj(self) -> int: ...
    def utilization_percent(self) -> tuple[int, int | None]:
        """Of its processors, and of its memory's bandwidth if it reports that."""

    def used_memory_bytes(self) -> int: ...
    def temperature_c(self) -> float: ...
    def clock_mhz(self) -> int: ...
    def clock_events(self) -> int: ...
    def compute_pids(self) -> set[int]: ...
    def modes(self) -> GpuSettings:
        """The vendor's own settings that affect results, such as ECC."""

    def persistence(self) -> bool: ...
    def power_limit_mw(self, which: Literal["set", "enforced", "default"]) -> int: ...
    def power_limit_range_mw(self) -> tuple[int, int]: ...
    def supported_clocks_mhz(self) -> set[int]: ...
    def highest_clock_mhz(self) -> int: ...
    def set_persistence(self, on: bool) -> None: ...
    def set_power_limit_mw(self, milliwatts: int) -> None: ...
    def lock_clock(self, mhz: int) -> None: ...
    def command_to_set(self, setting: Literal["persistence", "power_limit_w"], value: float) -> str:
        """A shell command, for the doctor to suggest."""


class Driver(Protocol):
    """A session with one vendor's driver. Opening one raises nothing: see `problem`."""

    visibility_variable: str  # Lists the GPUs that a process may use.
    further_variables: Sequence[str] = ()  # These would narrow that list again.
    is_open: bool
    gpus: Sequence[Gpu]
    problem: Reason | None  # Why there are no GPUs. `no_device` if the host has none.
    lost: Mapping[int, Reason]  # By index: GPUs that workloads could use but we cannot read.

    def close(self) -> None:
        return

    def versions(self) -> SoftwareFacts:
        """For host.json's `software`."""

    def access_problem(self) -> Reason | None:
        """Why this user's workloads cannot use the GPUs, although they can be measured."""
        return None

    def listed(self, env: Mapping[str, str]) -> list[str] | None:
        """The indices or ids that this environment leaves to a process. None: it names none."""
        value = env.get(self.visibility_variable)
        return None if value is None else [entry.strip() for entry in value.split(",")]

    def variables(self, ids: Sequence[str]) -> dict[str, str]:
        """Those that leave a process exactly these GPUs, if it has no others of their kind."""
        return {self.visibility_variable: ",".join(ids)}

    def passthrough(self, ids: Sequence[str] | None) -> Passthrough | None:
        """For a container with these GPUs, or all. None: NVIDIA's tools hand them over."""
        return None

    def is_partition(self, device_id: str) -> bool:
        """Whether the id names a part of a GPU, such as a MIG slice."""
        return False

    def parent_of(self, partition_id: str) -> Gpu | None:
        return None

    def numbering_problem(self, env: Mapping[str, str]) -> Reason | None:
        """Why a process with this environment may number the GPUs differently from `index`."""
        return None


def optional(query: Callable[..., T], *arguments: object) -> T | None:
    try:
        return query(*arguments)
    except Unavailable:
        return None


def limit_w(milliwatts: int | None) -> float | None:
    return plausible.GPU_WATTS.or_none((milliwatts or 0) / 1000)
