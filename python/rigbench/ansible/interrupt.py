"""Ctrl-C, which Ansible would answer by killing its workers while the hosts went on.

The main process raises a flag instead. Each worker sees it, stops waiting, cancels
its host's agent and collects what finished.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from rigbench.controller.transport import Interrupted

COMMAND_VARIABLE = "_RIGBENCH_COMMAND_PID"
_PARENT_CHECK_S = 1.0
_GRACE_S = 2.0
_flag: tuple[int, int] | None = None  # A pipe, which workers inherit; raised once it is readable.
_ansibles_handler: Any = None


def catch(on_interrupt: Callable[[], None]) -> None:
    """In the main process, before workers fork. A second Ctrl-C ends Ansible at once."""
    global _flag, _ansibles_handler  # noqa: PLW0603
    if _ansibles_handler is not None or is_raised():
        return
    flag = _flag = _flag or os.pipe()

    def raise_flag(*_: object) -> None:
        release()
        os.write(flag[1], b"!")
        on_interrupt()

    _ansibles_handler = signal.signal(signal.SIGINT, raise_flag)


def release() -> None:
    global _ansibles_handler  # noqa: PLW0603
    if _ansibles_handler is not None:
        signal.signal(signal.SIGINT, _ansibles_handler)
        _ansibles_handler = None


def command_pid() -> int:
    """In a worker: the process that the user started."""
    return int(os.environ.get(COMMAND_VARIABLE) or os.getppid())


def is_caught() -> bool:
    """False in a playbook that has not loaded the callback plugin."""
    return _flag is not None


def is_raised() -> bool:
    return _flag is not None and _readable([_flag[0]], 0) != []


@contextlib.contextmanager
def watching(is_cancelled: Callable[[], bool] | None) -> Iterator[None]:
    """`Transport.watching`, in a worker.

    A worker outlives a killed controller, and would then race the one that resumes the run.
    """
    stop, stopper = os.pipe()
    flags = [_flag[0]] if _flag and is_cancelled else []
    main_thread, active, is_orphaned = threading.get_ident(), True, _orphan_test()

    def watch() -> None:
        while not (ready := _readable([stop, *flags], _PARENT_CHECK_S)):
            if is_orphaned() or (is_cancelled and is_cancelled()):
                break
        if stop not in ready:
            signal.pthread_kill(main_thread, signal.SIGUSR1)

    def break_off(*_: object) -> None:
        if is_orphaned():
            _end_children()
            os._exit(1)
        if active:
            raise Interrupted

    signal.signal(signal.SIGUSR1, break_off)
    watcher = threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
        yield
    except Interrupted:
        _end_children()
        raise
    finally:
        active = False
        os.write(stopper, b"!")
        watcher.join()
        os.close(stop)
        os.close(stopper)


def _orphan_test() -> Callable[[], bool]:
    """Whether Ansible has ended, or the `rigbench` that started it, whose SIGHUP it ignores."""
    parent, command = os.getppid(), command_pid()
    worker = psutil.Process()
    # Judged by its child's ppid, since a killed process keeps its id until it is reaped.
    child = next((each for each in (worker, *worker.parents()) if each.ppid() == command), None)

    def is_orphaned() -> bool:
        with contextlib.suppress(psutil.Error):
            return os.getppid() != parent or child is None or child.ppid() != command
        return True

    return is_orphaned


def _readable(descriptors: list[int], timeout_s: float) -> list[int]:
    poller = select.poll()  # With hundreds of workers, descriptors pass select()'s limit.
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poller.poll(timeout_s * 1000)]


def _end_children() -> None:
    """Ends ssh, or a local module. A local agent has a session of its own, and is spared."""
    children = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError):
            if os.getsid(child.pid) == os.getsid(0):
                child.send_signal(signal.SIGINT)  # A module then removes its temporary folder.
                children.append(child)
    for child in psutil.wait_procs(children, _GRACE_S)[1]:
        with contextlib.suppress(psutil.Error):
            child.kill()
