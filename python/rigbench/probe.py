"""`phase` and `metric`, for a workload to import. Outside a trial they do nothing.

This file is copied into environments that have nothing of ours, so it stands alone, and imports
little: its import time is part of the workload's.

It writes events, one to a line, to pipes. It knows only the phase that the running code is in;
the reader knows those of all threads and processes. So each event lists the candidates for its
enclosing phase, and measuring/nesting.py chooses. The main flow is a process's main thread, outside
generators and outside any task but that of `asyncio.run`. Any other phase is "aside".
"""

from __future__ import annotations

import _thread
import os
import sys
import time
from contextvars import ContextVar
from itertools import count

if sys.platform == "linux":
    from fcntl import ioctl
    from termios import FIONREAD

    _WRITE, _ZERO = os.O_WRONLY | os.O_NONBLOCK, bytes(4)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncGenerator, Callable, Generator
    from contextlib import AbstractContextManager
    from types import FrameType
    from typing import Any, Protocol, TypeVar

    class _Use(AbstractContextManager[Any], Protocol):
        def pause(self) -> None: ...
        def resume(self) -> None: ...
        def detach(self) -> None: ...

    _Function = TypeVar("_Function")
    _Start = Callable[[], _Use]

EVENTS_VARIABLE = "RIGBENCH_EVENTS"
# "PID/DESCRIPTOR/INODE ...": for each ancestor, an open file that lists the pipes of its blocks.
BLOCKS_VARIABLE = "RIGBENCH_BLOCKS"
_LINEAGE_VARIABLE = "RIGBENCH_LINEAGE"
# Each pipe has a second one for timestamped events, which the reader need not wake up for.
STAMPED_SUFFIX = ".stamped"
# With four bytes a character, a line fits in the 4096 bytes that a pipe writes atomically.
LONGEST_NAME = 200
LONGEST_TEXT = 500
_MOST_ANCESTORS = 32

# Flags of a function's code. `inspect` names them, but is slow to import.
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80 | 0x100, 0x200
_ENTERING = ("__enter__", "__aenter__", "enter_context", "enter_async_context")

# The event pipes of the `measure()` blocks that are open in this process.
listeners: list[str] = []
# Of the listeners, those that this thread or task is inside. With none, it reports to all.
own_listeners: ContextVar[tuple[str, ...]] = ContextVar("rigbench_blocks", default=())

# Each open phase is in a one-item list. Emptying that ends it in every copy of the context.
_stack: ContextVar[tuple[list[_Phase], ...]] = ContextVar("rigbench_phases", default=())
# A generator shares its consumer's context, so its phases are found by its frame.
_in_generators: dict[FrameType, list[_Phase]] = {}
_numbers = count()
_lineages: dict[int, tuple[str, str]] = {}
_wrapped: set[str] = set()
# In a tuple, out of the reach of libraries that freeze time by patching every module.
_CLOCK = (getattr(time, "clock_gettime", float), getattr(time, "CLOCK_MONOTONIC", 0))


def phase(name: str) -> Block:
    """Give this block, or the decorated function, its own time and energy. Phases nest."""
    given: Any = name
    if isinstance(given, type(phase)):  # A bare `@phase`.
        return phase(given.__name__)(given)  # type: ignore[return-value]
    return Block(lambda: _Phase(name))


def metric(name: str, value: Any) -> None:
    """Report a number or a short text. `samples` and `tokens` add up; others form a series."""
    pipes = _pipes()
    if not pipes:
        return  # Before float(), which would make a tensor wait for its GPU.
    if not _is_name(name):
        raise _bad_name(name)
    if isinstance(value, str):
        kind, text = "text", " ".join(value[: 100 * LONGEST_TEXT].split())[:LONGEST_TEXT]
    else:
        try:
            kind, text = "number", repr(float(value))
        except (TypeError, ValueError, RuntimeError, OverflowError):
            given = type(value).__name__
            raise TypeError(
                f"metric {name!r} takes one number or a text, not this {given}"
            ) from None
    pid, span = os.getpid(), _current()
    enclosing = _enclosing(pid, span, f"{pid}-" if _is_main_thread(pid) else f"{pid}- {pid}")
    _send(pipes, pid, ("value", enclosing, name, kind, text), (kind, _path(span), name, text))


def synchronize() -> None:
    """Wait for the CUDA work that torch has queued, without importing torch or starting CUDA."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    # Another thread may be halfway through importing it.
    if cuda is None or not _pipes() or not getattr(cuda, "is_initialized", bool)():
        return
    if getattr(cuda, "is_current_stream_capturing", bool)():
        return  # Waiting would break the graph that is being captured.
    # Touching a GPU that the workload does not use would create a context there.
    used = [index for index in range(cuda.device_count()) if cuda.memory_reserved(index)]
    for index in used or [cuda.current_device()]:
        cuda.synchronize(index)


def hand_over_peak(size_bytes: int) -> None:
    """Report this process's peak memory, before the kernel's high-water mark is reset."""
    _send(_pipes(), os.getpid(), ("peak", str(size_bytes)), ())


class _Phase:
    """One span of a phase. It is tracked outside a trial too, since `measure()` may open in it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        name, pipes, pid, outer = self._name, _pipes(), os.getpid(), _current()
        self._pipes, self.pid, self.outer = pipes, pid, outer
        self.key = f"{pid}.{next(_numbers)}"
        self.path = around = _path(outer)
        if _is_name(name):
            if len(around) + bool(around) + len(name) <= LONGEST_NAME:
                self.path = f"{around}/{name}" if around else name
        elif pipes:
            raise _bad_name(name)
        self.frame = _enclosing_generator(sys._getframe(1))
        self.task, is_main_thread = _task(), _is_main_thread(pid)
        # Other threads and processes count as inside the main flow's phases, but not those aside.
        self.is_aside = bool(self.frame) or not is_main_thread or not _is_main_task(self.task)
        if pipes:
            if self.is_aside:
                _propagate_to_workers()
            synchronize()
            enclosing = _enclosing(pid, outer, "" if is_main_thread else f"{pid}-")
            fields = ("enter", self.key, enclosing, name, "aside" if self.is_aside else "", around)
            _send(pipes, pid, fields, ("begin", self.path))
        self._push()
        if self.frame:
            _in_generators[self.frame] = [*_in_generators.get(self.frame, ()), self]

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None and self._pipes:
                synchronize()  # Not after an exception: a second CUDA error would hide the first.
        finally:
            self._send("leave", "end" if self.cell else "")
            self.cell.clear()
            if self.frame:
                others = [span for span in _in_generators.pop(self.frame) if span is not self]
                if others:
                    _in_generators[self.frame] = others
            self.frame = self.task = None

    def pause(self) -> None:
        synchronize()
        self._send("pause", "end")
        self.cell.clear()

    def resume(self) -> None:
        synchronize()
        self._send("resume", "begin")
        self._push()

    def detach(self) -> None:
        """The phase continues in a task, and its caller is no longer inside it."""
        self._send("detach", "")
        _stack.set(tuple(cell for cell in _stack.get() if cell is not self.cell))

    def __getstate__(self) -> dict[str, Any]:
        """What a worker in another process needs of it."""
        return {**vars(self), "frame": None, "task": None, "outer": None}

    def _push(self) -> None:
        self.cell = [self]
        _stack.set((*filter(None, _stack.get()), self.cell))

    def _send(self, verb: str, old_verb: str) -> None:
        if self._pipes and self.pid == os.getpid():  # A forked child leaves it to its parent.
            old = (old_verb, self.path) if old_verb else ()
            _send(self._pipes, self.pid, (verb, self.key), old)


def _path(span: _Phase | None) -> str:
    return span.path if span else ""


def _is_name(name: object) -> bool:
    if not isinstance(name, str):
        return False
    return bool(name.strip()) and name.isprintable() and len(name) <= LONGEST_NAME


def _bad_name(name: object) -> Exception:
    if not isinstance(name, str):
        return TypeError(f"a phase or metric is named by a string, not by {name!r}")
    return ValueError(f"a name is 1 to {LONGEST_NAME} printable characters, not {name!r}")


def _current() -> _Phase | None:
    """The innermost phase that the running code is in."""
    latest = None
    for cell in reversed(_stack.get()):
        spans = cell[:]  # Another thread may empty it.
        if spans and _is_running(spans[0]):
            latest = spans[0]
            break
    frame: FrameType | None = sys._getframe(1) if _in_generators else None
    while frame and frame not in _in_generators:
        frame = frame.f_back
    if frame is None:
        return latest
    own, outer = _in_generators[frame][-1], latest
    while outer and outer is not own:
        outer = outer.outer
    return latest if outer else own


def _is_running(span: _Phase) -> bool:
    frame = span.frame
    if frame is None or frame.f_back:
        return True
    # An async generator may be waiting for the tasks that it has started.
    return bool(frame.f_code.co_flags & _ASYNC_GENERATOR) and span.task is not _task()


def _enclosing_generator(frame: Any) -> FrameType | None:
    """The frame of the generator that runs this `with`, skipping any `@contextmanager`."""
    if frame.f_code is not Block._enter.__code__:
        return None
    while frame.f_back:
        frame = frame.f_back
        if frame.f_code.co_name not in _ENTERING:
            if not frame.f_code.co_flags & (_GENERATOR | _ASYNC_GENERATOR):
                break
            if not frame.f_back or frame.f_back.f_code.co_name not in _ENTERING:
                return frame  # type: ignore[no-any-return]
    return None


def _is_main_thread(pid: int) -> bool:
    if sys.platform == "linux" and hasattr(_thread, "get_native_id"):
        return _thread.get_native_id() == pid
    threading = sys.modules.get("threading")
    return not threading or threading.main_thread().ident == _thread.get_ident()


def _task() -> Any:
    asyncio: Any = sys.modules.get("asyncio")
    # Another thread may be halfway through importing it.
    loop = asyncio._get_running_loop() if hasattr(asyncio, "current_task") else None
    return asyncio.current_task(loop) if loop else None


def _is_main_task(task: Any) -> bool:
    """Whether it is what `asyncio.run` waits for, or no task at all."""
    if task is None:
        return True
    waiting = getattr(task, "_callbacks", None) or ()
    names = (getattr(each[0], "__qualname__", "") for each in waiting)
    return any("run_until_complete" in name for name in names)


def _propagate_to_workers() -> None:
    """Threads and processes inherit no context, so pass them the phases that are aside."""
    for module, name, method, inject in (
        ("threading", "Thread", "start", _inject_run),
        ("multiprocessing.process", "BaseProcess", "start", _inject_run),
        # Through the package, whose lazy import asyncio would trigger only with its first job.
        ("concurrent.futures", "ThreadPoolExecutor", "submit", _inject_job),
        ("concurrent.futures.process", "ProcessPoolExecutor", "submit", _inject_job),
        ("subprocess", "Popen", "__init__", _inject_environment),
    ):
        try:
            owner = name not in _wrapped and getattr(sys.modules.get(module), name, None)
        except (ImportError, RuntimeError):  # Python is ending.
            continue
        if owner and hasattr(owner, method):
            _wrapped.add(name)
            setattr(owner, method, _propagating(getattr(owner, method), inject))


def _propagating(method: Any, inject: Any) -> Any:
    from functools import wraps

    @wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        spans = (span for cell in _stack.get() for span in cell[:])
        cells = tuple(span.cell for span in spans if span.is_aside and _is_running(span))
        return method(*inject(cells, args, kwargs), **kwargs)

    return call


def _inject_run(cells: Any, args: Any, _: Any) -> Any:
    if cells:
        args[0].run = _InPhases(cells, args[0].run)
    return args


def _inject_job(cells: Any, args: Any, _: Any) -> Any:
    return (args[0], _InPhases(cells, args[1]), *args[2:]) if args[1:] else args


def _inject_environment(cells: Any, args: Any, kwargs: Any) -> Any:
    if cells and len(args) == 2:  # With more, `env` may be among them.
        pid, env = os.getpid(), kwargs.get("env")
        keys = " ".join(span.key for cell in reversed(cells) for span in cell[:])
        lineage = {_LINEAGE_VARIABLE: f"{keys} {pid} {_lineage(pid)[1]}"}
        kwargs["env"] = {**(os.environ if env is None else env), **lineage}
    return args


class _InPhases:
    """Calls a function inside these phases. Unlike a closure, it can be pickled."""

    def __init__(self, cells: tuple[list[_Phase], ...], function: Any) -> None:
        self._cells, self._function = cells, function

    def __call__(*args: Any, **kwargs: Any) -> Any:  # A keyword may be named `self`.
        _stack.set(args[0]._cells)
        return args[0]._function(*args[1:], **kwargs)


def _enclosing(pid: int, span: _Phase | None, main_flow: str) -> str:
    """The candidates for an event's enclosing phase, innermost first."""
    # A forked worker is in its parent's current phase, not the one at the time of the fork.
    key = span.key if span and (span.is_aside or span.pid == pid) else ""
    return f"{key} {main_flow} {_lineage(pid)[1]}"


def _lineage(pid: int) -> tuple[str, str]:
    """This process's id with its namespace, and its ancestors' ids."""
    if pid not in _lineages:
        # Inherited, since /proc no longer shows the ancestors of an orphan, as after `&`.
        forked_from = [f"{parent} {above}" for parent, (_, above) in list(_lineages.items())]
        known = (forked_from or [os.environ.get(_LINEAGE_VARIABLE, "")])[-1].split()
        found, parent, namespace = [], str(os.getppid()), 0
        try:
            namespace = os.stat("/proc/self/ns/pid").st_ino
            while parent != "0" and parent not in known and parent not in found:
                found.append(parent)
                with open(f"/proc/{parent}/stat", "rb") as file:
                    parent = file.read().rpartition(b")")[2].split()[1].decode()
        except (OSError, IndexError):
            pass
        ancestors = " ".join([*found, *known][:_MOST_ANCESTORS])
        _lineages[pid] = f"{pid}:{namespace}", ancestors
        os.environ[_LINEAGE_VARIABLE] = f"{pid} {ancestors}"
    return _lineages[pid]


def _pipes() -> list[str]:
    pipes = listeners[:]
    if len(pipes) > 1:
        pipes = [pipe for pipe in pipes if pipe in own_listeners.get()] or pipes
    blocks = os.environ.get(BLOCKS_VARIABLE)
    if blocks:
        pipes += _ancestors_pipes(blocks)
    trial = os.environ.get(EVENTS_VARIABLE)
    return [trial, *pipes] if trial and trial not in pipes + listeners else pipes


def _ancestors_pipes(blocks: str) -> set[str]:
    """Read at each call, since a worker may be older than the block."""
    pipes: set[str] = set()
    for entry in blocks.split():
        try:
            pid, descriptor, inode = map(int, entry.split("/"))
            if pid == os.getpid():
                continue
            path = f"/proc/{pid}/fd/{descriptor}"
            status = os.stat(path)
            if status.st_ino == inode and status.st_size:
                with open(path, "rb") as file:
                    pipes.update(map(os.fsdecode, filter(None, file.read().split(b"\0"))))
        except (OSError, ValueError):
            continue
    return pipes


def _send(pipes: list[str], pid: int, fields: tuple[str, ...], old: tuple[str, ...]) -> None:
    """`old` is the event in the form of version 0.1, which may be the one that measures us."""
    if sys.platform != "linux":
        return
    sender, (clock, kind) = _lineage(pid)[0], _CLOCK
    stamp = f"@{clock(kind)!r}"
    line = "\t".join((stamp, fields[0], sender, *fields[1:]))
    for pipe in pipes:
        # Opened anew each time, since workloads fork and close descriptors as they please.
        opened = []
        try:
            opened.append(os.open(pipe, _WRITE))
            text = line
            try:
                opened.append(os.open(pipe + STAMPED_SUFFIX, _WRITE))
            except FileNotFoundError:
                text = "\t".join((stamp, *old)) if old else ""
            except OSError:
                pass
            # Behind any lines that wait in the first pipe, to keep the order.
            is_first = len(opened) == 1 or ioctl(opened[0], FIONREAD, _ZERO) != _ZERO
            _write(opened[0 if is_first else 1], f"{text}\n".encode("utf-8", "replace"))
        except OSError:  # The trial is over.
            pass
        finally:
            for descriptor in opened:
                os.close(descriptor)


def _write(descriptor: int, data: bytes) -> None:
    try:
        os.write(descriptor, data)
    except BlockingIOError:
        os.set_blocking(descriptor, True)
        os.write(descriptor, data)


class Block:
    """For `with`, `async with`, or decorating any callable, as often and as deep as one likes.

    Each use enters a new `start()`. It is paused while a decorated generator or coroutine waits
    for its consumer, and detached if a decorated function returns a future that is not done.
    """

    def __init__(self, start: _Start) -> None:
        self._start = start
        self._uses: list[tuple[int, int, _Use]] = []

    def __enter__(self) -> Any:
        return self._enter()

    def __exit__(self, *raised: Any) -> None:
        self._exit(raised)

    async def __aenter__(self) -> Any:
        return self._enter()

    async def __aexit__(self, *raised: Any) -> None:
        self._exit(raised)

    def __call__(self, function: _Function) -> _Function:
        return _decorated(function, self._start)  # type: ignore[no-any-return]

    def _enter(self) -> Any:
        use = self._start()
        value = use.__enter__()
        self._uses.append((id(sys._getframe(2)), _thread.get_ident(), use))
        return value

    def _exit(self, raised: Any) -> None:
        # Threads and tasks may share this object: each ends the use that its own `with` began.
        frame, thread, uses = id(sys._getframe(2)), _thread.get_ident(), self._uses[::-1]
        if uses:
            mine = uses[0]
            if mine[0] != frame:
                mine = max(uses, key=lambda use: (use[0] == frame, use[1] == thread))
            self._uses.remove(mine)
            mine[2].__exit__(*raised)


def code_flags(function: Any) -> int:
    """Those of the code that a call of it runs, through partials and `__call__`."""
    from functools import partial

    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    flags = getattr(code, "co_flags", 0)
    return flags if isinstance(flags, int) else 0


def _decorated(function: Any, start: _Start) -> Any:
    from functools import wraps

    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(_decorated(function.__func__, start))
    if isinstance(function, property):
        return function.getter(_decorated(function.fget, start))
    if type(function).__name__ == "cached_property" and hasattr(function, "func"):
        return type(function)(_decorated(function.func, start))
    flags = code_flags(function)
    wrap = next((wrap for flag, wrap in _BY_FLAG.items() if flags & flag), _calling)
    return wraps(function)(wrap(function, start))


def _calling(function: Any, start: _Start) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        use = start()
        use.__enter__()
        try:
            result = function(*args, **kwargs)
        except BaseException:
            use.__exit__(*sys.exc_info())
            raise
        return _end_with(result, use)

    return call


def _end_with(result: Any, use: _Use) -> Any:
    """A plain function may return a coroutine, generator or future; the use then ends with that."""
    kind = type(result)
    wrap = _BY_TYPE.get(kind.__name__) if kind.__module__ == "builtins" else None
    if wrap:
        paused = _PausedUse(use)
        return wrap(lambda: result, lambda: paused)()
    if hasattr(kind, "_asyncio_future_blocking") and not result.done():
        use.detach()
        result.add_done_callback(lambda _: use.__exit__(None, None, None))
    else:
        use.__exit__(None, None, None)
    return result


class _PausedUse:
    """A use that is paused until its coroutine or generator runs. It ends if that never does."""

    def __init__(self, use: _Use) -> None:
        self._use, self._is_entered = use, False
        self.pause, self.resume, self.detach = use.pause, use.resume, use.detach
        self.pause()

    def __enter__(self) -> None:
        self._is_entered = True
        self.resume()

    def __exit__(self, *raised: Any) -> None:
        self._use.__exit__(*raised)

    def __del__(self) -> None:
        if not self._is_entered:
            self.__exit__(None, None, None)


def _awaiting(function: Any, start: _Start) -> Any:
    async def call(*args: Any, **kwargs: Any) -> Any:
        with start():
            return await function(*args, **kwargs)

    return call


def _yielding(function: Any, start: _Start) -> Any:
    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        use = start()
        with use:
            inner = function(*args, **kwargs)
            step, given = inner.send, None
            while True:
                try:
                    item = [step(given)]  # In a list, so as not to keep a batch alive.
                except StopIteration as stop:
                    return stop.value
                use.pause()
                try:
                    step, given = inner.send, (yield item.pop())
                except BaseException as error:
                    step, given = inner.throw, error
                use.resume()

    return call


def _yielding_async(function: Any, start: _Start) -> Any:
    async def call(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        use = start()
        with use:
            inner = function(*args, **kwargs)
            # Hidden from the event loop's hooks, or the loop would close it a second time.
            hooks = sys.get_asyncgen_hooks()
            sys.set_asyncgen_hooks(None, lambda _: None)
            step = inner.asend(None)
            sys.set_asyncgen_hooks(*hooks)
            while True:
                try:
                    item = [await step]
                except StopAsyncIteration:
                    return
                use.pause()
                try:
                    step = inner.asend((yield item.pop()))
                except BaseException as error:
                    step = inner.athrow(error)
                use.resume()

    return call


_BY_FLAG = {_COROUTINE: _awaiting, _GENERATOR: _yielding, _ASYNC_GENERATOR: _yielding_async}
_BY_TYPE = {"coroutine": _awaiting, "generator": _yielding, "async_generator": _yielding_async}
