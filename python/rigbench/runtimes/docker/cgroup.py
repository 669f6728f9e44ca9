"""A container's CPU time and memory, from its control group (v1 or v2)."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from rigbench.model.reading import Value
from rigbench.model.reason import Reason, Unavailable
from rigbench.runtimes.runtime import Usage

_T = TypeVar("_T")
# The kernel batches its statistics, so small falls mean nothing.
_CACHE_JITTER_BYTES = 2**20
_OUT_OF_MEMORY = "the kernel killed a process of the container for lack of memory"

# Samples that span less may have seen only the waiting shell, or a command that was still loading.
_LEAST_WATCHED_S = 0.1
_TOO_SHORT = Reason(
    "too_short",
    "the trial was too short to sample, and the kernel's own peak could not be used (cgroup v2 "
    "has it from Linux 5.19); make the trial longer, or `interval` shorter",
)
_NO_CGROUP = Reason(
    "unsupported",
    "the container has no cgroup that is visible from here; run rigbench on the engine's own host, "
    "and give rootless Docker cgroup v2 with systemd",
)
_NO_CONTROLLER = Reason(
    "unsupported", "the memory controller is off for this container; boot with cgroup_enable=memory"
)


class _Memory(NamedTuple):
    own: int  # Anonymous and shared memory: what the workload could not give up.
    cache: int
    charged: int  # Those two, and the kernel's own structures.
    charged_peak: int | None


class Cgroup:
    """Usage since construction. What cannot be read has a reason in its place."""

    def __init__(self, pid: int, container_id: str, proc: Path = Path("/proc")) -> None:
        self._folders = _find_folders(pid, container_id, proc)
        self._missing: dict[str, Reason] = {}
        cpu_s = self._attempt("cpu_s", self._read_cpu_s)
        memory = self._attempt("peak_memory_bytes", self._read_memory)
        self._cpu_before_s = 0.0 if isinstance(cpu_s, Reason) else cpu_s
        self._mark_before = None if isinstance(memory, Reason) else memory.charged_peak
        self._sampled_peak = self._most_cache = 0
        self._cache_shrank = False
        self._waiting = self.pids()
        self._first_seen: float | None = None
        self._watched = False

    def usage(self) -> Usage:
        memory = self._sample_memory()
        if not self._watched and self.has_workload():
            self._first_seen = self._first_seen or time.monotonic()
            self._watched = time.monotonic() - self._first_seen >= _LEAST_WATCHED_S
        return Usage(self._cpu_s(), memory if isinstance(memory, Reason) else memory.own)

    def totals(self) -> Usage:
        memory = self._sample_memory()
        peak = memory if isinstance(memory, Reason) else self._peak(memory)
        flags = {"out_of_memory": _OUT_OF_MEMORY} if self._oom_kills() else {}
        return Usage(self._cpu_s(), peak, flags)

    def pids(self) -> set[int]:
        with suppress(OSError, ValueError, Unavailable):
            folder, _ = self._folder("cpuacct")
            return {int(pid) for pid in (folder / "cgroup.procs").read_text().split()}
        return set()

    def has_workload(self) -> bool:
        return bool(self.pids() - self._waiting)

    def _oom_kills(self) -> int:
        with suppress(OSError, ValueError, Unavailable):
            folder, version = self._folder("memory")
            events = folder / ("memory.oom_control" if version == 1 else "memory.events")
            return _read_table(events).get("oom_kill", 0)
        return 0

    def _cpu_s(self) -> Value:
        now_s = self._attempt("cpu_s", self._read_cpu_s)
        return now_s if isinstance(now_s, Reason) else now_s - self._cpu_before_s

    def _sample_memory(self) -> _Memory | Reason:
        memory = self._attempt("peak_memory_bytes", self._read_memory)
        if not isinstance(memory, Reason):
            self._sampled_peak = max(self._sampled_peak, memory.own)
            self._most_cache = max(self._most_cache, memory.cache)
            self._cache_shrank |= memory.cache < self._most_cache - _CACHE_JITTER_BYTES
        return memory

    def _peak(self, last: _Memory) -> Value:
        """Samples miss a brief peak; the kernel's high-water mark does not, but counts the cache.

        While the cache only grows, the mark less its final size cannot exceed the true peak.
        """
        mark = last.charged_peak
        if mark is None or self._mark_before is None or self._cache_shrank:
            return self._sampled_peak if self._watched else _TOO_SHORT
        if mark <= self._mark_before:
            return self._sampled_peak
        return max(self._sampled_peak, mark - max(last.charged - last.own, self._most_cache))

    def _attempt(self, metric: str, read: Callable[[], _T]) -> _T | Reason:
        """What has failed once is not read again."""
        if metric not in self._missing:
            try:
                return read()
            except Unavailable as error:
                self._missing[metric] = error.reason
            except (OSError, ValueError, KeyError) as error:
                why = f"cannot read the container's cgroup: {error}"
                self._missing[metric] = Reason("unreadable", why)
        return self._missing[metric]

    def _folder(self, controller: str) -> tuple[Path, int]:
        """The folder that holds a controller's files, and its cgroup version."""
        if controller in self._folders:
            return self._folders[controller], 1
        if "" in self._folders:
            return self._folders[""], 2
        raise Unavailable(_NO_CGROUP)

    def _read_cpu_s(self) -> float:
        folder, version = self._folder("cpuacct")
        if version == 1:
            return int((folder / "cpuacct.usage").read_text()) / 1e9
        return _read_table(folder / "cpu.stat")["usage_usec"] / 1e6

    def _read_memory(self) -> _Memory:
        folder, version = self._folder("memory")
        if folder.is_dir() and not (folder / "memory.stat").exists():
            raise Unavailable(_NO_CONTROLLER)
        stat = _read_table(folder / "memory.stat")
        if version == 1:
            anonymous, shared, files = stat["total_rss"], stat["total_shmem"], stat["total_cache"]
            now, peak = folder / "memory.usage_in_bytes", folder / "memory.max_usage_in_bytes"
        else:
            anonymous, shared, files = stat["anon"], stat["shmem"], stat["file"]
            now, peak = folder / "memory.current", folder / "memory.peak"  # Linux 5.19 and later.
        return _Memory(
            own=anonymous + shared,
            cache=files - shared,
            charged=int(now.read_text()),
            charged_peak=int(peak.read_text()) if peak.exists() else None,
        )


def _read_table(path: Path) -> dict[str, int]:
    return {key: int(value) for key, value in map(str.split, path.read_text().splitlines())}


def _find_folders(pid: int, container_id: str, proc: Path) -> dict[str, Path]:
    """By v1 controller, and under "" for v2."""
    try:
        memberships = (proc / str(pid) / "cgroup").read_text().splitlines()
        mounts = (proc / "self" / "mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return {}
    groups = {}
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        # Any other group is shared with strangers, or the id is from another process namespace.
        if container_id in path:
            groups.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))
    folders = {}
    for line in mounts:
        fields = line.split()
        root, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        for controller in {"cgroup": options.split(","), "cgroup2": [""]}.get(kind, []):
            if controller in groups and groups[controller].is_relative_to(root):
                folders[controller] = mount_point / Path(groups[controller].relative_to(root))
    return folders
