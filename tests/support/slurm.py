"""A real, private Slurm of two nodes on this machine's loopback, and its login node.

    with Slurm() as slurm, slurm.lab(time="5m") as lab:
        lab.rigbench("run", "spec.yml")

The daemons run in the mount namespace of a private sshd, which has an unprivileged user and a bare
Python 3.9. That user logs in over SSH and owns the jobs. Accounting is off, so `sacct` fails.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.lab import open_lab
from tests.support.sshd import IS_ROOT, UID, Sshd
from tests.support.waiting import wait_until

NODES = ("n1", "n2")
LOGIN = "cluster"  # The login node's name in the inventory.
_PROGRAMS = ("munged", "mungekey", "slurmctld", "slurmd", "sbatch", "nsenter", "setpriv")
_SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmUser=root
AuthType=auth/munge
MailProg=/bin/true
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog={folder}/task-prolog
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
GresTypes=gpu
{nodes}
PartitionName=DEFAULT Nodes=ALL MaxTime=10 State=UP
PartitionName=main Default=YES
PartitionName=single Nodes=n2
PartitionName=forced OverSubscribe=FORCE:2
PartitionName=cheap PreemptMode=CANCEL
PartitionName=graceful PreemptMode=CANCEL GraceTime=60
PartitionName=urgent PriorityTier=2
"""
_NODE = "NodeName={} NodeHostname=localhost NodeAddr=127.0.0.1 Port={} CPUs=2 Gres=gpu:2"
# A requeued job waits until its credential has expired, and the scheduler rests between its runs.
_QUICK = """
AuthInfo=socket={folder}/socket,cred_expire=5
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
KillWait=15
"""
_STOCK = "AuthInfo=socket={folder}/socket\n"


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        bound = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in bound]


class Slurm(contextlib.AbstractContextManager):
    def __init__(self, *, quick=True, nodes=NODES):
        self.nodes = nodes
        self._path = f"{os.environ['PATH']}:/usr/sbin"
        if not IS_ROOT:
            pytest.skip("needs root, to start Slurm and to have a second user")
        if lacking := [name for name in _PROGRAMS if not shutil.which(name, path=self._path)]:
            pytest.skip(f"needs {', '.join(lacking)} (slurmctld, slurmd, slurm-client and munge)")
        self._settings = _SETTINGS + (_QUICK if quick else _STOCK)
        self._daemons = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            made = stack.enter_context(tempfile.TemporaryDirectory(prefix="rbs-", dir="/tmp"))
            self.folder = Path(made)
            self.folder.chmod(0o755)
            self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
            self.sshd = Sshd(self.folder / "sshd")
            stack.callback(self.sshd.stop)
            self.sshd.start()
            stack.callback(self._stop_all)
            self._configure()
            for daemon in ("munged", "slurmctld", *self.nodes):
                self.start(daemon)
            self._wait_until_idle()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def sysfs(self, node):
        """What a job on this node has as $RIGBENCH_SYSFS."""
        return self.folder / f"sys-{node}"

    @contextlib.contextmanager
    def lab(self, *, env=None, variables=None, **settings):
        """A user's folder, whose inventory has the login node with this `rigbench_slurm`."""
        with open_lab() as lab:
            lab.sshd = self.sshd
            try:
                env = {**self.env, **(env or {})}
                variables = {"rigbench_slurm": settings, **(variables or {})}
                lab.home = lab.add_host(LOGIN, unprivileged=True, env=env, **variables)
                yield lab
            finally:
                lab.sshd = None
                self._drain_queue()

    def run(self, *command, as_user=False):
        user = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"] * as_user
        done = subprocess.run(
            self._inside(*user, *command), env=self._env(), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def occupy(self, *options):
        """Submits a job that only sleeps, and returns its id."""
        wrap = ["--parsable", "--output=/dev/null", "--wrap=sleep 600"]
        return self.run("sbatch", *wrap, *options, as_user=True)

    def jobs(self, *options):
        """The state of each job, by id."""
        listed = self.run("squeue", "--noheader", "--sort=i", "--format=%i %T", *options)
        return dict(map(str.split, listed.splitlines()))

    def wait_until(self, condition, what):
        """Each look costs a program's start, so they are few."""
        return wait_until(condition, what, timeout_s=240, pause_s=0.5)

    def start(self, daemon):
        folder = self.folder
        if daemon == "munged":
            files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
            command = ["munged", "-F", "-S", f"{folder}/socket", "--origin=127.0.0.1", *files]
        else:
            command = ["slurmd", "-D", "-N", daemon] if daemon in self.nodes else [daemon, "-D"]
        with (folder / f"{daemon}.log").open("a") as log:
            self._daemons[daemon] = subprocess.Popen(
                self._inside(*command), env=self._env(), stdout=log, stderr=log
            )
        if daemon == "munged":
            wait_until((folder / "socket").exists, "munge listens")

    def stop(self, daemon):
        process = self._daemons.pop(daemon)
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

    def revive(self, node):
        self.stop(node)
        self.start(node)
        self._wait_until_idle()

    def _configure(self):
        folder = self.folder
        for name in ("state", *(f"spool-{node}" for node in self.nodes)):
            (folder / name).mkdir()
        port, *ports = _free_ports(1 + len(self.nodes))
        nodes = "\n".join(map(_NODE.format, self.nodes, ports))
        settings = self._settings.format(folder=folder, port=port, nodes=nodes)
        (folder / "slurm.conf").write_text(settings)
        # Slurm wants a device's file for each GPU, and only looks at it.
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (folder / "task-prolog").write_text(
            f'#!/bin/sh\necho "export RIGBENCH_SYSFS={self.sysfs("$SLURMD_NODENAME")}"\n'
        )
        (folder / "task-prolog").chmod(0o755)
        self.run("mungekey", "--create", f"--keyfile={folder}/munge.key")

    def _wait_until_idle(self):
        def are_idle():
            for name, process in self._daemons.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()
            return self.run("sinfo", "-h", "-p", "main", "-o", "%t") == "idle"

        self.wait_until(are_idle, "all nodes are idle")

    def _drain_queue(self):
        def is_empty():
            if jobs := self.jobs():
                self.run("scancel", "--quiet", *jobs)
            return not jobs

        self.wait_until(is_empty, "the queue is empty")

    def _stop_all(self):
        for daemon in reversed(list(self._daemons)):
            self.stop(daemon)

    def _env(self):
        return {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", **self.env}

    def _inside(self, *command):
        return ["nsenter", "--mount", f"--target={self.sshd._process.pid}", *command]


def held(number, then="true"):
    """A command that counts its runs, and holds one of them until the mark `gate` is there."""
    return f"""cd {{{{ host.marks }}}}
[ "${{RIGBENCH_NODE_RANK:-0}}" = 0 ] || {{ echo $$ > rank1; exec sleep 0.1; }}
echo $SLURM_JOB_ID ${{SLURM_RESTART_COUNT:-0}} $SLURMD_NODENAME >> runs
if [ $(wc -l < runs) = {number} ]; then
  echo $$ > pid; echo $SLURM_JOB_ID > held; until [ -e gate ]; do sleep 0.1; done
fi
{then}"""


def attempts(lab):
    """Each stored trial's repetition and status, in the order in which they ran."""
    return [(trial["repetition"], trial["status"]) for trial in lab.trials()]
