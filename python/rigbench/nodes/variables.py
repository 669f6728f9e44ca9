"""What a job's command is told of its nodes."""

from __future__ import annotations

import dataclasses
import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from rigbench.linux.ports import free_port
from rigbench.runtimes.request import TrialRequest

_LOOPBACK = "127.0.0.1"
_GLOO = "GLOO_SOCKET_IFNAME"


class Place(NamedTuple):
    """One node's, in one trial."""

    rank: int
    addresses: Sequence[str]  # Of all nodes, by rank.
    port: int  # A free one on the first.
    own_address: str  # As a number.

    @classmethod
    def alone(cls) -> Place:
        return cls(0, [_LOOPBACK], free_port(), _LOOPBACK)


def with_place(request: TrialRequest, place: Place, folder: Path) -> TrialRequest:
    """The host file is written in `folder`."""
    hostfile = folder / "hostfile"
    hostfile.write_text("".join(f"{address}\n" for address in place.addresses))
    variables = {
        "RIGBENCH_NODES": str(len(place.addresses)),
        "RIGBENCH_NODE_RANK": str(place.rank),
        "RIGBENCH_MASTER_ADDR": place.addresses[0],
        "RIGBENCH_MASTER_PORT": str(place.port),
        "RIGBENCH_HOSTFILE": str(hostfile),
    }
    # Gloo would offer the address of the host's name, which is often one of loopback.
    is_chosen = _GLOO in request.host_env or _GLOO in request.processes[0]["env"]
    if not is_chosen and (interface := _interface_of(place.own_address)):
        variables[_GLOO] = interface
    return dataclasses.replace(request, variables=variables, inputs=[*request.inputs, folder])


def _interface_of(address: str) -> str | None:
    if ipaddress.ip_address(address).is_loopback:
        return "lo"
    interfaces = psutil.net_if_addrs().items()
    return next((name for name, own in interfaces if address in (a.address for a in own)), None)
