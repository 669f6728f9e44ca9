"""A private sshd, whose loopback addresses are as many hosts as a test wants.

As root it runs in a mount namespace of its own, which has an unprivileged user who may use sudo,
and a Python 3.9 with no packages at all. The machine's own accounts are not touched.
"""

import contextlib
import functools
import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import wait_until

USER, UID = "labuser", 23456
IS_ROOT = os.geteuid() == 0
needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root, for a second user or a mount")


@functools.cache
def find_python(version):
    """A working interpreter of this version, such as "3.9"."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    # It may be another user's, and closed to us.
    installed = pyenv.glob(f"versions/{version}.*/bin/python") if os.access(pyenv, os.X_OK) else []
    for candidate in filter(None, map(shutil.which, [*sorted(installed), f"python{version}"])):
        asked = subprocess.run(
            [candidate, "-c", "import sys; print(sys.executable)"], capture_output=True, text=True
        )
        if asked.returncode == 0:
            return Path(asked.stdout.strip()).resolve()
    return None


class Sshd:
    def __init__(self, folder, umask=0o022, address=None, enter=(), bare_python=True):
        """With `enter`, the command that puts it in other namespaces, where it has `address`."""
        self.program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self.program:
            pytest.skip("needs sshd (openssh-server)")
        self.folder = folder
        self._umask, self._enter, self._has_bare_python = umask, enter, bare_python
        self.key = folder / "key"
        self.owner = getpass.getuser()
        self.user_home = folder / "home"
        self._process = None
        folder.mkdir()
        for key in (self.key, folder / "host_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.known_hosts = folder / "known_hosts"
        self.known_hosts.write_text(f"* {(folder / 'host_key.pub').read_text()}")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.addresses = [address] if address else [f"127.0.0.{n}" for n in range(1, 17)]
        settings = [
            *(f"ListenAddress {address}:{self.port}" for address in self.addresses),
            f'HostKey "{folder}/host_key"',
            f'AuthorizedKeysFile "{self.key}.pub"',
            "PidFile none",
            "UsePAM no",
            "StrictModes no",
            "PasswordAuthentication no",
            "KexAlgorithms curve25519-sha256",
            "MaxStartups 500",
            "Subsystem sftp internal-sftp",
        ]
        (folder / "config").write_text("\n".join(settings) + "\n")

    def start(self):
        command = [self.program, "-D", "-e", "-f", str(self.folder / "config")]
        command = ["sh", "-c", f"umask {self._umask:o}; exec {shlex.join(command)}"]
        if IS_ROOT:
            script = "\n".join(["set -e", *self._namespace(), f"exec {shlex.join(command)}"])
            command = [*self._enter, "unshare", "--mount", "sh", "-c", script]
        log = self.folder / "log"
        with log.open("w") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, umask=0o022)

        def listening():
            assert self._process.poll() is None, log.read_text()
            return log.read_text().count("Server listening") == len(self.addresses)

        wait_until(listening, "sshd listens")
        if not IS_ROOT and not self._lets_its_owner_in():
            self.stop()
            pytest.skip(f"needs an account that may log in over SSH, and {self.owner} may not")

    def _lets_its_owner_in(self):
        """sshd refuses an account that is locked or has no shell; only root can lend it another."""
        options = ["-F", "none", "-oBatchMode=yes", f"-oUserKnownHostsFile={self.known_hosts}"]
        login = ["ssh", *options, "-i", self.key, "-p", str(self.port), self.addresses[0], "true"]
        return subprocess.run(login, capture_output=True).returncode == 0

    def drop_connections(self):
        """End sshd's sessions, and nothing that was started through them."""
        for child in psutil.Process(self._process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if child.name().startswith("sshd"):
                    child.kill()

    def stop(self):
        if self._process:
            self._process.send_signal(signal.SIGSTOP)  # No new session meanwhile.
            self.drop_connections()
            self._process.kill()
            self._process.wait()
            self._process = None

    def mount(self, *arguments):
        """Mount something that only the hosts see."""
        enter = ["nsenter", "--mount", "--target", str(self._process.pid)]
        subprocess.run([*enter, "mount", *arguments], check=True)

    def _namespace(self):
        self.user_home.mkdir(exist_ok=True)
        os.chown(self.user_home, UID, UID)
        Path("/run/sshd").mkdir(exist_ok=True)
        added = {
            "passwd": f"{USER}:x:{UID}:{UID}::{self.user_home}:/bin/sh\n",
            "group": f"{USER}:x:{UID}:\n",
        }
        files = {name: Path("/etc", name).read_text() + line for name, line in added.items()}
        # Root's own shell may be slow to start, and its start-up files are not ours to run.
        files["passwd"] = files["passwd"].replace(":/bin/bash\n", ":/bin/sh\n", 1)
        files["shadow"] = f"root:*:1::::::\n{USER}:*:1::::::\n"
        if Path("/etc/sudoers").exists():
            files["sudoers"] = f"Defaults !fqdn\nroot,{USER} ALL=(ALL) NOPASSWD: ALL\n"
        for name, text in files.items():
            copy = self.folder / name
            copy.write_text(text)
            copy.chmod(0o444)
            yield f"mount --bind {shlex.quote(str(copy))} /etc/{name}"
        if self._has_bare_python and (python := find_python("3.9")):  # It may hide the others.
            yield from self._bare_python(python.parents[1])

    def _bare_python(self, prefix):
        """At its own path, which it has built in, even where that is in a private home."""
        closed = [parent for parent in prefix.parents if not parent.stat().st_mode & 0o001]
        staging, place = shlex.quote(str(self.folder / "python")), shlex.quote(str(prefix))
        if closed:
            yield f"mkdir -p {staging}; mount --bind {place} {staging}"
            yield f"mount -t tmpfs -o mode=755 none {shlex.quote(str(closed[-1]))}"
            yield f"mkdir -p {place}; mount --bind {staging} {place}"
        if (prefix / "lib/python3.9/site-packages").is_dir():
            yield f"mount -t tmpfs -o mode=755 none {place}/lib/python3.9/site-packages"
