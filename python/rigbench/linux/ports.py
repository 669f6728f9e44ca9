"""TCP ports."""

from __future__ import annotations

import socket


def free_port() -> int:
    """One that is free now on every IPv4 address. Nothing listens while it is tried."""
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])
