"""What the engine is told about a container: the spec's volumes and options, and its GPUs."""

from __future__ import annotations

import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rigbench.linux import cpu_lists
from rigbench.runtimes.containers import split_volume

Mount = dict[str, Any]


def bind(source: Path | str, target: Path | str, *, read_only: bool = False) -> Mount:
    return {"Type": "bind", "Source": str(source), "Target": str(target), "ReadOnly": read_only}


def shared_mounts(folder: Path) -> list[Mount]:
    """One of our own folders. Only its subfolders that are open to all can be written to.

    A `__pycache__` made there by the container's root could not be removed. Pipes work regardless.
    """
    inboxes = [p for p in folder.iterdir() if p.is_dir() and p.stat().st_mode & stat.S_IWOTH]
    return [bind(folder, folder, read_only=True), *(bind(inbox, inbox) for inbox in inboxes)]


def volume_mount(volume: str, home: str) -> Mount:
    """HOST:CONTAINER[:ro], where HOST is a path or the name of a Docker volume."""
    source, target, read_only = split_volume(volume, home)
    # Unlike `docker run -v`, a mount refuses a missing folder: a typo is not an empty data set.
    mount = bind(source, target, read_only=read_only)
    if not source.startswith("/"):
        mount["Type"] = "volume"
    return mount


def option_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """The spec's `container:` options under the SDK's names."""
    renamed = {"ipc": "ipc_mode", "network": "network_mode"}
    arguments = {renamed.get(name, name): value for name, value in options.items()}
    if "ulimits" in options:
        arguments["ulimits"] = [
            {"Name": name, "Soft": soft, "Hard": hard}
            for name, (soft, hard) in options["ulimits"].items()
        ]
    return arguments


def cpuset(cpus: Sequence[int], nodes: Sequence[int]) -> dict[str, str]:
    given = {"cpuset_cpus": cpus, "cpuset_mems": nodes}
    return {name: cpu_lists.text(numbers) for name, numbers in given.items() if numbers}


def is_root(user: str | None) -> bool:
    return (user or "0").partition(":")[0] in ("0", "root")


def variables(image_config: Mapping[str, Any]) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in image_config.get("Env") or ())


def environment(
    env: Mapping[str, str], image_config: Mapping[str, Any], gpus: Sequence[str]
) -> dict[str, str]:
    """What is laid over the image's own variables."""
    own = variables(image_config)
    merged = dict(env)
    if own.get("PYTHONPATH") and env.get("PYTHONPATH"):
        merged["PYTHONPATH"] = f"{env['PYTHONPATH']}:{own['PYTHONPATH']}"
    # CUDA images say "all", which NVIDIA's runtime obeys where it is the engine's default.
    if "NVIDIA_VISIBLE_DEVICES" in own:
        merged["NVIDIA_VISIBLE_DEVICES"] = ",".join(gpus) or "void"
    return merged


def gpu_requests(uuids: Sequence[str], engine_info: Mapping[str, Any]) -> list[dict[str, Any]]:
    """CDI where it lists these GPUs: the older hook can lose them on `systemctl daemon-reload`."""
    if not uuids:
        return []
    if set(uuids) <= _cdi_gpus(engine_info.get("CDISpecDirs") or ()):
        return [{"Driver": "cdi", "DeviceIDs": [f"nvidia.com/gpu={uuid}" for uuid in uuids]}]
    return [{"Driver": "nvidia", "DeviceIDs": list(uuids), "Capabilities": [["gpu"]]}]


def with_devices(given: Mapping[str, Any], files: Mapping[Path, str]) -> dict[str, list[str]]:
    """The spec's devices and groups, with these files and the groups that may open them."""
    devices, groups = list(given.get("devices") or ()), list(given.get("group_add") or ())
    # An entry is HOST[:CONTAINER[:PERMISSIONS]], or HOST:PERMISSIONS, and may name a folder.
    taken = [[p for p in entry.split(":") if p.startswith("/")][-1:] for entry in devices]
    for file, inside in files.items():
        if not any(Path(inside).is_relative_to(path) for paths in taken for path in paths):
            devices.append(f"{file}:{inside}")
        with suppress(OSError):  # The engine says what is missing.
            if group := file.stat().st_gid:
                groups.append(str(group))  # By number, since an image has other names, or none.
    return {"devices": devices, "group_add": list(dict.fromkeys(groups))}


def _cdi_gpus(spec_folders: Sequence[str]) -> set[str]:
    """Specs are YAML or JSON, and hosts have no YAML parser; the names are easy to find."""
    names: set[str] = set()
    for folder in spec_folders:
        for spec in (*Path(folder).glob("*.yaml"), *Path(folder).glob("*.json")):
            with suppress(OSError):
                text = spec.read_text(errors="replace")
                if re.search(r"""kind["']?:\s*["']?nvidia\.com/gpu\b""", text):
                    names.update(re.findall(r"""name["']?:\s*["']?((?:GPU|MIG)-[\w-]+)""", text))
    return names
