"""`with measure()`: a block of code in this process."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from collections.abc import Callable, Coroutine, Iterable
from contextlib import ExitStack

from rigbench.api.options import Options
from rigbench.api.result import Result, as_record
from rigbench.api.writers import Writer
from rigbench.errors import InputError
from rigbench.linux.tree_memory import TreeMemory
from rigbench.measuring.bench import Bench
from rigbench.measuring.delays import THREAD_NAME
from rigbench.measuring.open_blocks import open_blocks
from rigbench.monitors import Monitor
from rigbench.probe import Block
from rigbench.runtimes.scratch import Scratch
from rigbench.store.trials import unmeasured

open_blocks.announce()  # On import, so that workers started before the first block can find it.


class Measuring(Block):
    """Tells type checkers what `with` gives."""

    __enter__: Callable[[], Result]
    __aenter__: Callable[[], Coroutine[None, None, Result]]


def measure(
    name: str = "block",
    *,
    monitors: Iterable[str | Monitor] = (),
    writers: Iterable[str | Writer] = (),
    output_dir: str | os.PathLike[str] = ".",
    interval: float = 0.1,
) -> Measuring:
    """Measure a block in this process. The result is filled in when the block ends, or raises.

    It serves `with` and `async with`, and decorates functions, coroutines and generators.
    """
    if callable(name):
        raise InputError("measure needs its brackets: write @measure(), or @measure('NAME')")
    options = Options(monitors, writers, output_dir, interval)
    return Measuring(lambda: _Use(str(name), options))


class _Use:
    """One measurement. Only the process that began it ends it."""

    def __init__(self, name: str, options: Options) -> None:
        self._name, self._options = name, options
        self._result, self._pid = Result(), os.getpid()

    def __enter__(self) -> Result:
        self._output_folder = self._options.output_folder()
        # First, since a helper process would inherit our old peak and add it to the children's.
        open_blocks.restart_peaks(TreeMemory(), [self._pid])
        with ExitStack() as stack:
            bench = stack.enter_context(Bench())
            self._scratch = stack.enter_context(Scratch()).path
            self._window = bench.window(
                interval_s=self._options.interval_s,
                folder=self._scratch,
                monitors=self._options.monitors(),
            )
            self._window.open()
            self._cleanup = stack.pop_all()
        _open.append(self)
        return self._result

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A generator whose consumer has had enough is closed, which is no failure.
        error = f"the block raised {kind.__name__}" if kind and kind is not GeneratorExit else None
        if os.getpid() != self._pid:
            why = "this process was forked inside the block; its parent has the figures"
            self._result.record = as_record(unmeasured("failed", why), self._name, {})
        elif threading.current_thread().name == THREAD_NAME:
            # A generator was garbage-collected in the sampler's thread, which cannot join itself.
            threading.Thread(target=self.end, args=[error], daemon=False).start()
        else:
            self.end(error)

    def end(self, error: str | None) -> None:
        if self in _open:
            _open.remove(self)
            with self._cleanup:
                self._result.record = as_record(self._window.close(error=error), self._name, {})
                self._options.write(self._result, self._output_folder, self._scratch)

    def pause(self) -> None:
        self._window.block.pause()

    def resume(self) -> None:
        self._window.block.resume()

    detach = pause


_open: list[_Use] = []


@atexit.register
def _end_all() -> None:
    """At exit, while the sampler's thread can still run."""
    for use in _open[::-1]:
        use.end("the program ended before the block did")


def _leak_all() -> None:
    """A forked child must not free open blocks: that would flush their buffers to our files."""
    while _open:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_open.pop()))


os.register_at_fork(after_in_child=_leak_all)
