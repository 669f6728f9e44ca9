"""The windows that are open in this process, and how its threads and children find their pipes."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from rigbench import probe
from rigbench.linux.process_tree import words_of
from rigbench.linux.tree_memory import TreeMemory


@dataclass
class OpenBlock:
    pipe: str
    memory: TreeMemory | None = None
    thread: int = field(default_factory=threading.get_ident)
    inside: tuple[str, ...] = ()  # The pipes of the blocks around it.
    overlaps: bool = False  # With a block that is neither around it nor inside it.

    def resume(self) -> None:
        """What this thread or task reports is for this block and those around it."""
        own = (*probe.own_listeners.get(), *self.inside, self.pipe)
        probe.own_listeners.set(tuple(pipe for pipe in probe.listeners if pipe in own))

    def pause(self) -> None:
        probe.own_listeners.set(tuple(p for p in probe.own_listeners.get() if p != self.pipe))


class _OpenBlocks:
    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        """For a forked child too: it must not end its parent's blocks."""
        self._lock = threading.RLock()
        self._blocks: list[OpenBlock] = []
        self._listing: int | None = None
        self._entry = ""
        probe.listeners.clear()

    def announce(self) -> None:
        """Let the children that start from here on report to any block that opens later."""
        with self._lock, suppress(OSError):  # No temporary folder, which opening one will report.
            if self._own_listing() is None:
                listing, path = tempfile.mkstemp(prefix="rigbench-")
                os.unlink(path)
                self._listing, self._status = listing, os.fstat(listing)
                self._entry = f"{os.getpid()}/{listing}/{self._status.st_ino}"
                entries = os.environ.get(probe.BLOCKS_VARIABLE, "").split()
                os.environ[probe.BLOCKS_VARIABLE] = " ".join([*entries, self._entry])

    def add(self, pipe: str) -> OpenBlock:
        self.announce()
        with self._lock:
            block = OpenBlock(pipe)
            block.inside = self._around(block)
            for other in self._blocks:
                if other.pipe not in block.inside:
                    other.overlaps = block.overlaps = True
            self._publish([*self._blocks, block])
            block.resume()
            return block

    def restart_peaks(
        self, memory: TreeMemory, pids: Iterable[int], block: OpenBlock | None = None
    ) -> None:
        """Reset the kernel's high-water marks, after handing their values to other readers."""
        with self._lock:
            if erased := memory.restart_marks(pids):
                probe.hand_over_peak(erased)
                for other in self._blocks:
                    if other.memory:
                        other.memory.note_high_water(erased)
            if block:
                block.memory = memory

    def remove(self, block: OpenBlock) -> None:
        with self._lock:
            block.pause()
            self._publish([other for other in self._blocks if other is not block])

    def is_descendant(self, pid: int) -> bool:
        """For orphans. A fork inherits our descriptor, and an exec our environment."""
        with suppress(OSError):
            if self._listing is not None and os.path.samestat(
                self._status, os.stat(f"/proc/{pid}/fd/{self._listing}")
            ):
                return True
        name = f"{probe.BLOCKS_VARIABLE}="
        values = (each[len(name) :] for each in words_of(pid, "environ") if each.startswith(name))
        return any(self._entry in value.split() for value in values)

    def _around(self, block: OpenBlock) -> tuple[str, ...]:
        own = tuple(pipe for pipe in probe.own_listeners.get() if pipe in probe.listeners)
        main = threading.main_thread().ident
        if own or block.thread == main:
            return own
        # A thread inherits no context, so it is taken to work for the main thread.
        return tuple(other.pipe for other in self._blocks if other.thread == main)

    def _publish(self, blocks: list[OpenBlock]) -> None:
        pipes = [block.pipe for block in blocks]
        # For children that write plain lines. A trial's own pipe stays.
        if os.environ.get(probe.EVENTS_VARIABLE, "") in ("", *probe.listeners):
            if pipes:
                os.environ[probe.EVENTS_VARIABLE] = pipes[0]
            else:
                os.environ.pop(probe.EVENTS_VARIABLE, None)
        self._blocks, probe.listeners[:] = blocks, pipes
        if (listing := self._own_listing()) is not None:
            listed = b"".join(os.fsencode(pipe) + b"\0" for pipe in pipes)
            os.pwrite(listing, listed, 0)
            os.ftruncate(listing, len(listed))

    def _own_listing(self) -> int | None:
        """None if the program has closed it: a file of its own may have that number and inode."""
        with suppress(OSError):
            if self._listing is not None:
                status = os.fstat(self._listing)
                if os.path.samestat(status, self._status) and not status.st_nlink:
                    return self._listing
        return None


open_blocks = _OpenBlocks()
os.register_at_fork(after_in_child=open_blocks.start_afresh)
