"""The parent of workloads: a subreaper that adopts, accounts for and ends all their descendants.

It is apart from the measuring process so that it reaps nobody else's children, notes the end of a
workload without waiting for the GIL, and can clean up when the measuring process is killed. It
sleeps while a workload runs. It is run as a script, so it imports the standard library alone.
"""

from __future__ import annotations

import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, TypeVar

    _T = TypeVar("_T")

LINGER_S = 0.1  # For helpers such as `tee`, which end by themselves just after the workload.
GRACE_S = 2.0  # Between SIGTERM and SIGKILL.
GIVE_UP_S = 8.0  # After that. A process stuck in a driver outlives SIGKILL.
_PR_SET_CHILD_SUBREAPER = 36
_MPOL_BIND = 2
# The C library has no wrapper for this system call.
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "riscv64": 237, "ppc64le": 261, "s390x": 270}

# A process starts with its parent's peak memory as its own, so the workload is forked by a small
# shell and not by us. That subshell kills its parent, to be adopted; tells us its id; waits until
# the window opens; and becomes the workload. With `&` it would ignore SIGINT.
_LAUNCHER = (
    "(read -r _rigbench_pid _rigbench_rest </proc/self/stat; kill -9 $$;"
    ' echo "$_rigbench_pid" >&0; read -r _rigbench_rest || exit; {exec} "$@" </dev/null); exit'
)


def send(channel: socket.socket, message: Any, descriptors: Sequence[int] = ()) -> None:
    data = marshal.dumps(message)
    socket.send_fds(channel, [len(data).to_bytes(4, "big")], descriptors)
    channel.sendall(data)


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    header, descriptors, _, _ = socket.recv_fds(channel, 4, 3)
    if not header:
        raise EOFError
    data = b""
    while lacking := int.from_bytes(header, "big") - len(data):
        if not (chunk := channel.recv(lacking)):
            raise EOFError
        data += chunk
    return marshal.loads(data), descriptors


def call_pinned(cpus: Sequence[int], nodes: Sequence[int], function: Callable[[], _T]) -> _T:
    """In a thread of its own: what it starts inherits the pin, and nothing of ours keeps it."""
    from concurrent.futures import ThreadPoolExecutor

    def pinned() -> _T:
        os.sched_setaffinity(0, cpus)
        if nodes:
            _bind_memory(nodes)
        return function()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(pinned).result()


def _bind_memory(nodes: Sequence[int]) -> None:
    import ctypes

    bits = 8 * ctypes.sizeof(ctypes.c_ulong)
    mask = (ctypes.c_ulong * (max(nodes) // bits + 1))()
    for node in nodes:
        mask[node // bits] |= 1 << node % bits
    number = ctypes.c_long(_SET_MEMPOLICY.get(os.uname().machine, -1))
    size = ctypes.c_ulong(len(mask) * bits + 1)  # The kernel reads one bit fewer.
    if ctypes.CDLL(None, use_errno=True).syscall(number, ctypes.c_long(_MPOL_BIND), mask, size):
        why = os.strerror(ctypes.get_errno())
        with open("/proc/self/status", "rb") as status:
            others = b"Mems_allowed_list:\t%d\n" % nodes[0] not in status.read()
        if others and os.path.isdir("/sys/devices/system/node"):  # Else there is no other memory.
            raise OSError(f"numa: this host does not let memory be bound ({why}); use `cpus:`")


class _Trial:
    def __init__(self, wakeup: int) -> None:
        self._wakeup = wakeup
        self.pid = 0
        self.container = 0  # It and its descendants are not the workload's, and outlast it.
        self.exit_code: int | None = None
        self.cpu_s = 0.0
        self.high_water_bytes = 0
        self.ended = 0.0
        self._grace_s = GRACE_S
        self._kill_at: float | None = None

    def spawn(self, request: dict[str, Any], descriptors: list[int]) -> None:
        barrier, stdout, stderr = descriptors
        self._grace_s = request["grace_s"]
        argv, env = request["argv"], request["env"]
        if not request["container"]:  # A container runs the launcher inside itself.
            argv, env = held(argv, env)
        shell = subprocess.Popen(
            argv,
            stdin=barrier,
            stdout=stdout,
            stderr=stderr,
            cwd=request["cwd"],
            env=env,
            start_new_session=True,
            **request["identity"],
        )
        if request["container"]:
            self.container, shell.returncode = shell.pid, 0  # Or Popen would reap it.
        elif shell.wait() != -signal.SIGKILL:
            raise OSError("/bin/sh could not fork")

    def reap(self) -> bool:
        """Account for those that have ended, and say whether any process is left."""
        while True:
            now = time.monotonic()
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return not self.container or self.exit_code is None or bool(self._members())
            if pid == self.container:
                self.container = 0
                continue
            self.cpu_s += usage.ru_utime + usage.ru_stime
            self.high_water_bytes = max(self.high_water_bytes, usage.ru_maxrss * 1024)
            if pid == self.pid and self.exit_code is None:
                self.exit_code, self.ended = os.waitstatus_to_exitcode(status), now

    def wait(self, channel: socket.socket) -> None:
        """Until the workload ends, by itself or because it is to stop."""
        while self.reap() and self.exit_code is None:
            if channel in self._sleep(None, channel):
                receive(channel)
                self.end_all(lambda: self.exit_code is not None)
                break
        if self.exit_code is None:
            self.exit_code, self.ended = -signal.SIGKILL, time.monotonic()

    def clean_up(self) -> tuple[int, int]:
        """End what is left; return how many had to be ended, and how many would not."""
        if self._wait_until(lambda: False, LINGER_S):
            return 0, 0
        left = len(self._members())
        return left, 0 if self.end_all(lambda: False) else len(self._members())

    def end_all(self, done: Callable[[], bool]) -> bool:
        # Once only, since a second SIGTERM makes many servers give up their orderly shutdown.
        if self._kill_at is None:
            self._signal_all(signal.SIGTERM, signal.SIGCONT)
            self._kill_at = time.monotonic() + self._grace_s
        patience_s = max(self._kill_at - time.monotonic(), 0)
        deadline = time.monotonic() + patience_s + GIVE_UP_S
        while not self._wait_until(done, patience_s):
            if time.monotonic() > deadline:
                return False
            self._signal_all(signal.SIGKILL)
            patience_s = 0.05
        return True

    def _members(self) -> list[int]:
        return descendants(os.getpid(), without=self.container)

    def _signal_all(self, *signals: int) -> None:
        for pid in self._members():
            with suppress(OSError):
                for number in signals:
                    os.kill(pid, number)

    def _wait_until(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.reap() and not done():
            if (left_s := deadline - time.monotonic()) <= 0:
                return False
            self._sleep(left_s)
        return True

    def _sleep(self, seconds: float | None, *others: socket.socket) -> list[Any]:
        watched: list[Any] = [self._wakeup, *others]
        ready = select.select(watched, [], [], seconds)[0]
        if self._wakeup in ready:
            os.read(self._wakeup, 4096)
        return ready


def held(argv: Sequence[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that hold `argv` until a line comes on stdin."""
    script, env = _script_and_environment(env)
    return ["/bin/sh", "-c", script, "rigbench", *argv], env


def _script_and_environment(env: dict[str, str]) -> tuple[str, dict[str, str]]:
    """A shell drops variables such as `a.b`, so those are carried in others and set by `env`."""
    odd = [name for name in env if not (name.isascii() and name.isidentifier())]
    if not odd:
        return _LAUNCHER.format(exec="exec"), env
    carriers = {f"_rigbench_{place}": f"{name}={env[name]}" for place, name in enumerate(odd)}
    words = " ".join(f'"${name}"' for name in carriers)
    run = f'set -- {words} "$@"; unset {" ".join(carriers)}; exec /usr/bin/env --'
    return _LAUNCHER.format(exec=run), {**env, **carriers}


def descendants(root: int, without: int = 0) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            parent = int(file.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    pids = [root]
    for pid in pids:
        pids += (child for child in children.pop(pid, []) if child != without)
    return pids[1:]


def _expect(channel: socket.socket, verb: str) -> tuple[Any, list[int]]:
    """Skips a request to stop that came after the workload had ended."""
    while True:
        (received, content), descriptors = receive(channel)
        if received == verb:
            return content, descriptors


def _serve_one(channel: socket.socket, trial: _Trial) -> None:
    request, descriptors = _expect(channel, "spawn")
    try:
        if request["cpus"]:
            call_pinned(request["cpus"], request["numa"], lambda: trial.spawn(request, descriptors))
        else:
            trial.spawn(request, descriptors)
    except (OSError, ValueError) as error:
        send(channel, str(error))
        return
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    send(channel, None)
    trial.pid, _ = _expect(channel, "follow")
    send(channel, trial.container)
    trial.wait(channel)
    send(channel, (trial.exit_code, trial.ended, trial.reap(), trial.cpu_s))
    _expect(channel, "clean_up")
    left, stuck = trial.clean_up()
    send(channel, (trial.cpu_s, trial.high_water_bytes, left, stuck))


def _exit(*_: object) -> None:
    raise EOFError


def main() -> None:
    import ctypes

    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        sys.exit("rigbench: this kernel does not let a process adopt its descendants")
    wakeup, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    # Handlers also undo what `nohup` or `&` ignored, which workloads would otherwise inherit.
    for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGTERM, _exit)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    channel = socket.socket(fileno=0)
    with suppress(EOFError, OSError):
        while True:
            _serve_one(channel, _Trial(wakeup))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    last = _Trial(wakeup)
    if last.reap():
        last.end_all(lambda: False)


if __name__ == "__main__":
    main()
