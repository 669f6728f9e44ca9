"""Docker's daemon.json, which several tools share: merged, never overwritten."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigbench.errors import InputError, RigbenchError
from rigbench.linux import programs
from rigbench.provision.edits import Edits, read

DAEMON_JSON = Path("/etc/docker/daemon.json")


def configure(
    settings: Mapping[str, Any],
    runtimes: Mapping[str, str],
    *,
    stop_containers: bool,
    dry_run: bool,
    file: Path = DAEMON_JSON,
) -> Edits:
    """Merge `settings`, and register those `runtimes` (name: program) that are not yet there."""
    present = _load(file)
    wanted = _merged(present, settings)
    if wanted.get("data-root") != present.get("data-root"):
        # From Docker 29 images go to containerd's store by default, which data-root does not move.
        wanted["features"] = {"containerd-snapshotter": False, **(wanted.get("features") or {})}
    for name, program in runtimes.items():
        if name not in (wanted.get("runtimes") or {}):
            wanted = _merged(wanted, {"runtimes": {name: {"args": [], "path": program}}})
    edits = Edits({} if wanted == present else {file: json.dumps(wanted, indent=4) + "\n"})
    if dry_run or not edits:
        return edits
    running = programs.output_or_none("systemctl", "is-active", "docker") == "active"
    survives = present.get("live-restore") and wanted.get("live-restore")
    if running and not (stop_containers or survives):
        _refuse_if_busy()
    restarted = False
    try:
        with edits.applied_or_rolled_back():
            # From version 23 a bad key can be found without stopping the engine.
            if "--validate" in (programs.output_or_none("dockerd", "--help") or ""):
                programs.run("dockerd", "--validate", "--config-file", str(file))
            # A stopped engine is started too, as only that shows whether it takes the file.
            if running or _has_service():
                restarted = True
                _restart()
    except programs.ProgramFailed as error:
        raise RigbenchError(_recover(file, error, restarted)) from error
    return edits


def _load(file: Path) -> dict[str, Any]:
    text = read(file, "utf-8-sig") or ""
    try:
        present = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}, line {error.lineno}: not valid JSON ({error.msg}). "
            "It was left as it is; correct it and run again."
        ) from error
    if not isinstance(present, dict):
        raise InputError(f"{file} must hold a JSON object. It was left as it is; correct it.")
    return present


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if nested else value
    return merged


def _has_service() -> bool:
    return programs.output_or_none("systemctl", "show", "-P", "LoadState", "docker") == "loaded"


def _refuse_if_busy() -> None:
    if names := programs.run("docker", "ps", "--format", "{{.Names}}").split():
        raise RigbenchError(
            f"Docker must restart for its new settings, which would stop {', '.join(names)}. "
            "Stop them first, or set docker_stop_containers to true."
        )


def _restart() -> None:
    # After a few failures systemd refuses further starts, even with a good file.
    programs.output_or_none("systemctl", "reset-failed", "docker.service", "docker.socket")
    programs.run("systemctl", "restart", "docker")


def _recover(file: Path, error: Exception, restarted: bool) -> str:
    """Bring the engine back on the old file, and say what happened."""
    if not restarted:
        return f"Docker rejects the new settings, so {file} was put back: {error}"
    log = programs.output_or_none("journalctl", "-t", "dockerd", "-n", "1", "-o", "cat")
    failure = f"Docker did not start with the new settings ({log or error}), so {file} was put back"
    try:
        _restart()
    except programs.ProgramFailed:
        return f"{failure}. It still does not start: see `journalctl -u docker`."
    return f"{failure}, and it runs as before."
