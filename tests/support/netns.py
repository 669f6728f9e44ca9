"""Hosts with a network, a name and a clock of their own, behind real SSH.

They and the controller share a bridge that leads nowhere else, and that ends with the test.
"""

import contextlib
import shutil
import subprocess

import pytest

from tests.support.sshd import IS_ROOT, Sshd

_CLOCKS_APART_S = 100_000


class Network:
    def __init__(self, lab):
        if not IS_ROOT or not shutil.which("ip"):
            pytest.skip("needs root and iproute2, for network namespaces")
        self._lab, self._stack = lab, contextlib.ExitStack()
        self._enter, self.sshds = {}, {}
        _, self._enter[None] = self._namespace()
        lab.enter = self._enter[None]
        self.run(None, "ip link add hub type bridge; ip addr add 10.77.0.254/24 dev hub")
        self.run(None, "ip link set hub up")

    def add_host(self, name, **options):
        number = len(self.sshds) + 1
        clock = ["--time", "--monotonic", str(number * _CLOCKS_APART_S), "--uts"]
        pid, enter = self._namespace(*clock)
        enter = self._enter[name] = [*enter, f"--time=/proc/{pid}/ns/time_for_children", "--uts"]
        address = f"10.77.0.{number}"
        self.run(None, f"ip link add to{number} type veth peer name eth0 netns {pid}")
        self.run(None, f"ip link set to{number} master hub up")
        self.run(name, f"ip addr add {address}/24 dev eth0; ip link set eth0 up; hostname {name}")
        folder, is_bare = self._lab.folder / f"sshd-{name}", options.get("unprivileged", False)
        sshd = Sshd(folder, address=address, enter=enter, bare_python=is_bare)
        self._lab.sshd = self.sshds[name] = sshd
        self._stack.callback(sshd.stop)
        sshd.start()
        return self._lab.add_host(name, **options)

    def run(self, host, script):
        """On that host; None is the controller."""
        command = [*self._enter[host], "sh", "-ec", script]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def close(self):
        self._stack.close()

    def _namespace(self, *options):
        """It lasts as long as a process that waits on our pipe."""
        command = [
            "unshare",
            "--net",
            *options,
            "sh",
            "-c",
            "ip link set lo up && echo && exec cat",
        ]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        holder = self._stack.enter_context(subprocess.Popen(command, **pipes))
        if not holder.stdout.readline():
            pytest.skip("needs a kernel that lets root make network and time namespaces")
        return holder.pid, ["nsenter", "--target", str(holder.pid), "--net"]
