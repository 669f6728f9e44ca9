"""Frees a host's disk of what rigbench can make again. Results and data are never touched."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from stat import S_ISREG

from rigbench.agent import BUNDLE
from rigbench.agent.environments import READY
from rigbench.agent.images import IMAGES
from rigbench.agent.journal import Journal
from rigbench.agent.shipped_files import UPLOADS
from rigbench.agent.workspace import BEGAN
from rigbench.errors import RigbenchError
from rigbench.linux.folders import remove_tree, reopen, walk
from rigbench.linux.lock import HostLock

_DAY_S = 86400
_MARGIN_S = 3600


def clean(
    home: Path, unused_days: float, has_agent: Callable[[Journal], bool], *, check_mode: bool
) -> dict[str, object]:
    HostLock("clean").acquire_now()  # Held until this process ends.
    journals = [Journal(folder) for folder in home.glob("hosts/*/runs/*")]
    if busy := [journal for journal in journals if has_agent(journal)]:
        raise RigbenchError(f"run {busy[0].folder.name} is at work here; clean when it has ended.")
    uncollected = [j for j in journals if j.trial_folders() or j.undo_file.exists()]
    candidates = [
        *home.glob("runtimes/*"),
        *(folder for folder in home.glob("environments/*") if folder.is_dir()),
        *home.glob(f"{UPLOADS}/*"),
        *home.glob(f"{IMAGES}/*"),
        *home.glob("hosts/*/work/*"),
        *(folder for folder in home.glob("hosts/*/outputs/*") if folder.is_dir()),
        *(journal.folder for journal in journals if journal not in uncollected),
    ]
    cutoff = time.time() - unused_days * _DAY_S
    # An unfinished run may be at work on another host that shares this home. It has touched all
    # that it uses since it began, so only what is older than that is safe to remove.
    if began := [marker.stat().st_mtime for marker in home.glob(f"hosts/*/work/*/{BEGAN}")]:
        cutoff = min(cutoff, min(began) - _MARGIN_S)
    old = [path for path in candidates if path != BUNDLE and _last_use(path) <= cutoff]
    freed = sum(map(_size, old))
    for path in [] if check_mode else old:
        if reopen(path):
            # Renamed first, so that half of a bundle or environment is never taken for a whole.
            remove_tree(path.rename(path.with_name(f".old-{os.urandom(4).hex()}")))
        else:
            path.unlink()
        if path.parent.name == "outputs":
            path.with_suffix(".json").unlink(missing_ok=True)
    return {
        "changed": bool(old),
        "removed": [str(path.relative_to(home)) for path in old],
        "freed_bytes": freed,
        "uncollected": [journal.folder.name for journal in uncollected],
    }


def _last_use(path: Path) -> float:
    return (path / READY if os.path.exists(path / READY) else path).stat().st_mtime


def _size(path: Path) -> int:
    """Environments share files by hard links, and each counts its part."""
    found = [path.lstat(), *(status for _, status in walk(path) if not isinstance(status, OSError))]
    return sum(each.st_size // (each.st_nlink if S_ISREG(each.st_mode) else 1) for each in found)
