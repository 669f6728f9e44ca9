"""Starts the agents of hosts that share jobs either all together, or each without those jobs.

Each host has a worker of its own, so what they must agree on is in the invocation's scratch folder.
"""

from __future__ import annotations

import contextlib
import ipaddress
import os
import random
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigbench.agent.journal import read_json
from rigbench.agent.schedule import Schedule
from rigbench.controller import groups
from rigbench.controller.host_variables import node_timeout_s, variable
from rigbench.controller.locking import locked
from rigbench.controller.runs import RunFolder
from rigbench.model.nodes import Endpoint, Rendezvous
from rigbench.model.plan import Plan
from rigbench.spec import units
from rigbench.store.files import write_json
from rigbench.store.layout import folder_name

_PORTS = range(20000, 29000)  # Below those that the kernel hands out, and torchrun's default.
_LAST_PORT = 65535
_HOST_NAME = r"[\w-]{1,63}(\.[\w-]{1,63})*\.?"


def arrange(
    plans: Mapping[str, Plan], hosts: Mapping[str, Mapping[str, Any]]
) -> dict[str, Rendezvous]:
    """For each of these plans that shares jobs. `hosts` are all of the run's, in its order."""
    order, jobs = list(hosts), groups.memberships(plans)
    connected = groups.connected(plans, order)
    key, first_port = os.urandom(32).hex(), random.SystemRandom().choice(_PORTS)
    # Hosts may have one address, so each has a port of its own.
    endpoints = {h: _endpoint(h, hosts[h], first_port + order.index(h)) for h in connected}
    pairs = {(job[0], host) for job in jobs for host in job[1:]}
    pairs |= {(others[0], host) for host, others in connected.items() if host != others[0]}
    return {
        host: {
            "key": key,
            "nodes": {name: endpoints[name] for name in others},
            "leaders": [name for name in others if (name, host) in pairs],
            "followers": [name for name in others if (host, name) in pairs],
            "timeout_s": node_timeout_s(host, hosts[host]),
        }
        for host, others in connected.items()
        if host in plans
    }


def _endpoint(host: str, variables: Mapping[str, Any], port: int) -> Endpoint:
    chosen = variable(host, variables, "rigbench_port", lambda t: units.whole(t, 1, _LAST_PORT))
    if not (address := variable(host, variables, "rigbench_address", _address)):
        is_local = variables.get("ansible_connection") in ("local", "ansible.builtin.local")
        named = variables.get("ansible_ssh_host") or variables.get("ansible_host")
        address = str(named or ("127.0.0.1" if is_local else host)).strip()
        # On the host itself, its own name often stands for an address of loopback.
        with contextlib.suppress(OSError, UnicodeError):
            address = socket.gethostbyname(address)
    return {"address": address, "port": chosen or port}


def _address(text: str) -> str:
    try:
        is_one = not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        is_one = not text or bool(re.fullmatch(_HOST_NAME, text))
    if not is_one:
        raise ValueError(f"expected one address or name of the host, with no port, not {text!r}")
    return text


def hand_over(arranged: Mapping[str, Rendezvous], run: RunFolder, scratch: Path) -> None:
    for host, rendezvous in arranged.items():
        meeting = Meeting(run, host, scratch)
        meeting.folder.mkdir(mode=0o700, exist_ok=True)
        write_json(meeting.file("rendezvous", host), rendezvous)
        for kind in ("absence", "decision", "taken"):  # Of an earlier play of this playbook.
            meeting.file(kind, host).unlink(missing_ok=True)


class Meeting:
    """One host's part in it."""

    def __init__(self, run: RunFolder, host: str, scratch: Path) -> None:
        self._run, self._host = run, host
        self.folder = scratch / f"meeting-{folder_name(str(run.path.resolve()))}"
        self.absence: str | None = None  # Why the agents do not meet, though trials are left.

    def file(self, kind: str, host: str) -> Path:
        return self.folder / f"{kind}-{folder_name(host)}"

    def note_absence(self, why: str | None) -> None:
        """After the host was asked: why it cannot start now, or None if it can."""
        if self.folder.is_dir():
            write_json(self.file("absence", self._host), {"why": why})

    def was_taken(self) -> bool:
        """Whether this invocation has started the host's agent with the others'."""
        return self.file("taken", self._host).exists()

    def take(self, *, retry_failed: bool) -> Rendezvous | None:
        """None if there is nothing to meet for, or if `absence` says why not."""
        rendezvous: Rendezvous | None = read_json(self.file("rendezvous", self._host))
        if not rendezvous:
            self.absence = "the run was planned by another playbook"
            return None
        hosts = list(rendezvous["nodes"])
        with locked(self.folder):  # The first worker decides, before any has changed the run.
            if not (decision := read_json(self.file("decision", hosts[0]))):
                is_needed = any(has_jobs_left(self._run, host, retry_failed) for host in hosts)
                why = next(filter(None, map(self._absence_of, hosts)), None)
                decision = {"meet": is_needed and not why, "why": why}
                write_json(self.file("decision", hosts[0]), decision)
        self.absence = decision["why"]
        if not decision["meet"]:
            return None
        self.file("taken", self._host).touch()
        return rendezvous

    def _absence_of(self, host: str) -> str | None:
        if not self.file("rendezvous", host).exists():
            return f"{host} is not among this play's hosts"
        if asked := read_json(self.file("absence", host)):
            return str(asked["why"]) if asked["why"] else None
        is_running = self._run.record()["hosts"][host]["status"] == "running"
        return f"{host} was still at work" if is_running else None


def has_jobs_left(run: RunFolder, host: str, retry_failed: bool) -> bool:
    plan = run.plan(host)
    jobs: Plan = {**plan, "cases": [case for case in plan["cases"] if case.get("members")]}
    finished = run.finished(host) if jobs["cases"] else []
    return not Schedule(jobs, 0, finished, retry_failed).is_complete()


def without_jobs(plan: Plan) -> Plan:
    return {**plan, "cases": [case for case in plan["cases"] if not case.get("members")]}
