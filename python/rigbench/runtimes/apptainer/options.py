"""The spec's `container:` options, for a program that shares the host's users and devices."""

from __future__ import annotations

import os
import resource
from collections.abc import Mapping
from typing import Any

from rigbench.linux.system import user_name
from rigbench.runtimes.request import RunAs
from rigbench.runtimes.runtime import LaunchError


def arguments(options: Mapping[str, Any], user: RunAs | None) -> list[str]:
    """`ipc` and `shm_size` need none: they give room in /dev/shm, and the host's is shared."""
    name, uid, gid = user[:3] if user else (user_name(), os.geteuid(), os.getegid())
    if options.get("user") not in (None, name, str(uid), f"{uid}:{gid}"):
        raise _refused(f"user: {options['user']}", f"runs a container as its own user, {name}")
    for device in options.get("devices") or ():
        source, *rest = device.split(":")
        if rest and rest[0].startswith("/") and rest[0] != source:
            raise _refused(f"devices: {device}", "shows the host's devices under their own names")
        if not os.path.exists(source):
            raise LaunchError(f"container.devices: this host has no {source}")
    network = options.get("network")
    if network not in (None, "host", "bridge", "default", "none"):
        raise _refused(f"network: {network}", "gives a container the host's network, or none")
    return ["--net", "--network", "none"] if network == "none" else []


def set_limits(pid: int, options: Mapping[str, Any]) -> None:
    for name, (soft, hard) in (options.get("ulimits") or {}).items():
        if (kind := getattr(resource, f"RLIMIT_{name.upper()}", None)) is None:
            raise LaunchError(f"container.ulimits: there is no limit named {name}")
        try:
            resource.prlimit(pid, kind, (soft, hard))
        except (OSError, ValueError) as error:
            most = resource.getrlimit(kind)[1]
            why = f"cannot raise a limit above the host's own, which is {most}"
            raise _refused(f"ulimits.{name}", why) from error


def _refused(option: str, why: str) -> LaunchError:
    return LaunchError(f"container.{option} needs Docker, since Apptainer {why}")
