"""A user's folder with an inventory, from which the real commands are run."""

import contextlib
import glob
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from rigbench.paths import cache_folder
from rigbench.report.charts import vega
from tests.support.sshd import IS_ROOT, UID, USER, Sshd, find_python
from tests.support.waiting import is_alive, wait_until

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.cwd = folder / "my läb"
        self.cwd.mkdir()
        # Workloads leave marks here, whoever they run as.
        self.marks = folder / "marks"
        self.marks.mkdir()
        self.marks.chmod(0o777)
        self.hosts = {}
        self.bin = BIN
        self.sshd = None
        self.enter = []  # A command that puts the controller in another namespace.
        self._started = []
        self.env = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("ANSIBLE_", "RIGBENCH_"))},
            "RIGBENCH_HOME": str(folder / "cache"),
            "RIGBENCH_LOCK": str(folder / "lock"),
            "ANSIBLE_HOME": str(folder / "ansible"),
            "ANSIBLE_REMOTE_TMP": str(folder / "tmp"),  # The account may have no home.
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(folder / "cp"),
            "DOCKER_HOST": f"unix://{folder}/no-engine",
            "LC_ALL": "C.UTF-8",
        }
        # With an empty cache, each test would spend seconds on bundling the page's script.
        script = folder / "cache" / vega.script_file().relative_to(cache_folder())
        script.parent.mkdir(parents=True)
        script.write_text(vega.script(), encoding="utf-8")

    def add_host(self, name, *, unprivileged=False, env=None, **variables):
        """A host behind real SSH. An unprivileged one has a bare Python 3.9."""
        if not self.sshd:
            self.sshd = Sshd(self.folder / "sshd")
            self.sshd.start()
        python = find_python("3.9") if unprivileged else "/usr/bin/python3"
        if not python:
            pytest.skip("needs Python 3.9")
        area = self.folder / f"host-{len(self.hosts)}"
        area.mkdir()
        if unprivileged:
            os.chown(area, UID, UID)
        self.hosts[name] = {
            "ansible_host": self.sshd.addresses[len(self.hosts) % len(self.sshd.addresses)],
            "ansible_port": self.sshd.port,
            "ansible_user": USER if unprivileged else self.sshd.owner,
            "ansible_ssh_private_key_file": str(self.sshd.key),
            "ansible_ssh_common_args": f"-F none -o UserKnownHostsFile={self.sshd.known_hosts}",
            "ansible_python_interpreter": str(python),
            "ansible_remote_tmp": str(area / "tmp"),
            "ansible_ssh_use_tty": IS_ROOT,  # Only root's sshd can hand out terminals.
            "rigbench_home": str(area / "cache"),
            "rigbench_root_home": str(self.folder / f"root-{len(self.hosts)}"),
            "rigbench_lock": str(area / "lock"),
            "rigbench_env": {"DOCKER_HOST": self.env["DOCKER_HOST"], **(env or {})},
            "marks": str(self.marks),
            "label": name,
            **variables,
        }
        self.write("lab.yml", json.dumps({"all": {"hosts": self.hosts}}))
        return Path(self.hosts[name]["rigbench_home"])

    def write(self, name, text):
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def spec(self, *workloads, **top):
        settings = {"name": "x", "repetitions": 1, "warmup": 0, "idle": 0, **top}
        self.write("spec.yml", json.dumps({**settings, "workloads": workloads}, indent=1))

    def rigbench_command(self, *arguments):
        inventory = ["-i", "lab.yml"] if self.hosts and "spec.yml" in arguments else []
        return [self.bin / "rigbench", *arguments, *inventory]

    def playbook_command(self, *arguments):
        inventory = ["-i", "lab.yml"] if self.hosts else ["-i", ROOT / "inventory/hosts.yml"]
        site = [ROOT / "site.yml", "--tags", "experiment", "-e", "experiment=spec.yml"]
        return [self.bin / "ansible-playbook", *site, *inventory, *arguments]

    def rigbench(self, *arguments, expect=0):
        return self.run(self.rigbench_command(*arguments), expect)

    def playbook(self, *arguments, expect=0):
        return self.run(self.playbook_command(*arguments), expect)

    def run(self, command, expect=0):
        return self.finish(self.start(command), expect)

    def start(self, command):
        log = self.folder / f"output-{len(self._started)}"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*self.enter, *command],
                cwd=self.cwd,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.output = log.read_text
        self._started.append(process)
        return process

    def finish(self, process, expect=0):
        code, output = process.wait(), process.output()
        assert code == expect, output
        assert "Traceback" not in output
        assert "deprecat" not in output.lower(), output
        return output

    def wait_for_mark(self, name):
        path = self.marks / name
        return wait_until(lambda: path.exists() and (path.read_text() or " "), f"{name} is marked")

    def mark_lines(self, name):
        return (self.marks / name).read_text().splitlines()

    @property
    def latest(self):
        [folder] = self.cwd.glob("results/*/latest")
        return folder

    def stored(self, name):
        return json.loads((self.latest / name).read_text())

    def outcomes(self):
        return {host: each["status"] for host, each in self.stored("run.json")["hosts"].items()}

    def trials(self, host="*"):
        files = self.latest.glob(f"hosts/{host}/trials/*/trial.json")
        trials = [json.loads(file.read_text()) for file in files]
        return sorted(trials, key=lambda trial: (trial["host"], trial["started"]))

    def stdout(self, trial):
        folder = self.latest / "hosts" / trial["host"] / "trials" / trial["id"]
        return (folder / "stdout.log").read_text()

    def agents(self):
        found = []
        # Folders come and go meanwhile, which glob.glob bears and Path.glob does not.
        patterns = (f"{self.folder}/{home}/hosts/*/runs/*/runner.pid" for home in ("*", "*/cache"))
        for file in (file for pattern in patterns for file in glob.glob(pattern)):
            with contextlib.suppress(OSError, ValueError, psutil.NoSuchProcess):
                if is_alive(pid := int(Path(file).read_text())):
                    found.append(psutil.Process(pid))
        return found

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.wait()
        for agent in self.agents():
            with contextlib.suppress(psutil.Error):
                if "rigbench.agent" in " ".join(agent.cmdline()):
                    agent.terminate()
                    wait_until(lambda pid=agent.pid: not is_alive(pid), "the agent has ended")
        if self.sshd:
            self.sshd.stop()


@contextlib.contextmanager
def open_lab():
    # Not under pytest's folder, which is private and too long a path for a socket.
    with tempfile.TemporaryDirectory(prefix="rbl-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        with contextlib.closing(Lab(Path(folder))) as lab:
            yield lab
