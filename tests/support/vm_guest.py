"""A throwaway Debian host behind SSH, on which roles may run: what a VM and a chroot share."""

from __future__ import annotations

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rigbench.paths import project_root
from tests.support.apt_server import AptServer, debian_debs
from tests.support.vm_image import USER, debian_root
from tests.support.waiting import wait_until

PROJECT = project_root()
SSH_OPTIONS = [
    *("-F", "none", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null"),
    *("-oLogLevel=ERROR", "-oIdentitiesOnly=yes", "-oKexAlgorithms=curve25519-sha256"),
]


@dataclass
class Play:
    returncode: int
    output: str

    @property
    def changed(self) -> int:
        return sum(map(int, re.findall(r" changed=(\d+) ", self.output)))

    @property
    def outcomes(self) -> dict[str, tuple[str, str]]:
        """The closing table: a role's state and detail."""
        rows = re.findall(r"^  (\w+) +(ready|checked|skipped|failed) +(.*)$", self.output, re.M)
        return {role: (state, detail) for role, state, detail in rows}


class Guest:
    def __init__(self, folder: Path, suite: str):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.suite = folder, suite
        self.image = debian_root(suite)
        self.variables: dict[str, object] = {}
        self._key = self.image / "root/client_key"
        self._tunnels: dict[int, subprocess.Popen] = {}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def _start_command(self) -> list:
        raise NotImplementedError

    def _prepare(self) -> None:
        pass

    def __enter__(self):
        self._sockets = tempfile.TemporaryDirectory()  # Short, as a socket's path must be.
        self._log = self.folder / "console.log"
        with self._log.open("w") as log:
            # If the tests are killed, the guest goes with them.
            command = ["setpriv", "--pdeathsig", "KILL", *map(str, self._start_command())]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            wait_until(self._answers, "the guest answers", 600)
            self._prepare()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for process in (*self._tunnels.values(), self._process):
            process.kill()
            process.wait()
        self._sockets.cleanup()

    def _answers(self) -> bool:
        assert self._process.poll() is None, self._log.read_text()
        probe = self.ssh("-oConnectTimeout=20", command="true")
        return subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0

    def ssh(self, *options: str, command: str = "", user: str = "root") -> list[str]:
        address = ["-i", str(self._key), "-p", str(self.port), f"{user}@127.0.0.1"]
        return ["ssh", *SSH_OPTIONS, "-oBatchMode=yes", *options, *address, command]

    def run(self, script: str, *, user: str = "root", check: bool = True, input: str = "") -> str:
        command = self.ssh(command=f"set -e\n{script}" if check else script, user=user)
        done = subprocess.run(command, input=input, capture_output=True, text=True)
        assert not (check and done.returncode), f"{script}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def write(self, path: str, text: str, mode: str = "644") -> None:
        file = shlex.quote(path)
        self.run(f'mkdir -p "$(dirname {file})"; cat > {file}; chmod {mode} {file}', input=text)

    def forward(self, port: int) -> None:
        """Let the guest reach this machine's 127.0.0.1:port at the same address."""
        if port in self._tunnels and self._tunnels[port].poll() is None:
            return
        options = ("-oExitOnForwardFailure=yes", "-R", f"127.0.0.1:{port}:127.0.0.1:{port}")
        self._tunnels[port] = tunnel = subprocess.Popen(
            self.ssh(*options, command="echo up; exec cat"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert tunnel.stdout.readline() == b"up\n"

    def use_debian(self, server: AptServer, names, stand_ins=()) -> None:
        """Make these real packages the whole of the guest's Debian mirror, with only `main` on."""
        debs = [*(debian_debs(self.suite, names) if names else ()), *stand_ins]
        url = server.add_repository(f"debian-{self.port}", debs, self.suite)
        self.forward(server.port)
        self.write("/etc/apt/trusted.gpg.d/mirror.asc", server.key.decode())
        self.write("/etc/apt/sources.list", f"deb {url} {self.suite} main\n")

    def inventory(self, **variables) -> Path:
        host = {
            "ansible_host": "127.0.0.1",
            "ansible_port": self.port,
            "ansible_user": USER,
            "ansible_ssh_private_key_file": str(self._key),
            "ansible_ssh_common_args": shlex.join(SSH_OPTIONS),
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_ssh_timeout": 120,
        }
        file = self.folder / "inventory.json"
        file.write_text(
            json.dumps({"all": {"hosts": {"guest": host | self.variables | variables}}})
        )
        return file

    def start_playbook(self, *arguments, playbook=PROJECT / "site.yml", **variables):
        """Start ansible-playbook on this guest; `variables` go in its inventory."""
        program = Path(sys.executable).with_name("ansible-playbook")
        return subprocess.Popen(
            [program, "-i", self.inventory(**variables), playbook, *map(str, arguments)],
            cwd=PROJECT,
            env=os.environ | {"NO_COLOR": "1", "ANSIBLE_SSH_CONTROL_PATH_DIR": self._sockets.name},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def playbook(self, *arguments, **variables) -> Play:
        lines, start = [], time.monotonic()
        with self.start_playbook(*arguments, **variables) as process:
            try:
                for line in process.stdout:
                    lines.append(line)
                    print(f"{time.monotonic() - start:6.1f} {line}", end="", flush=True)
            except BaseException:
                process.kill()
                raise
        return Play(process.returncode, "".join(lines))
