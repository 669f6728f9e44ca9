"""Walking and removing folders that a workload filled, whatever their modes and depth."""

from __future__ import annotations

import itertools
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Union

Entry = tuple[Path, Union[os.stat_result, OSError]]


def walk(root: Path, enter: Callable[[Path], bool] = lambda _: True) -> Iterator[Entry]:
    """Each path under `root` with its status, or with the error that keeps us from it.

    Links are not followed. Unlike `os.walk`, this does not recurse, so no tree is too deep.
    """
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            yield folder, error
            continue
        for path in map(folder.joinpath, names):
            try:
                status = path.lstat()
            except OSError as error:
                yield path, error
                continue
            yield path, status
            if stat.S_ISDIR(status.st_mode) and enter(path):
                folders.append(path)


def describe_contents(folder: Path, most: int = 20) -> str:
    """What a folder holds, for a message."""
    try:
        names = [name + "/" * os.path.isdir(folder / name) for name in os.listdir(folder)]
    except OSError as error:
        return f"what cannot be listed ({error.strerror})"
    names.sort(key=lambda name: (name.startswith("."), not name.endswith("/"), name))
    shown = [name if name.isprintable() else ascii(name) for name in names[:most]]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(shown) + more or "nothing"


def reopen(folder: Path) -> bool:
    """Restore the owner's rwx on a folder. False if it is no folder, or a link to one."""
    mode = 0
    with suppress(OSError):
        mode = folder.lstat().st_mode
        if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
            folder.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
    return stat.S_ISDIR(mode)


def remove_tree(root: Path) -> None:
    """Remove all that can be removed. A link or a file in the folder's place goes too."""
    if not reopen(root):
        with suppress(OSError):
            root.unlink()
        return
    # Each folder is moved to the top before it is emptied, so that no path grows too long.
    prefix = os.urandom(4).hex()
    spare_names = (root / f".{prefix}-{number}" for number in itertools.count())
    folders = [root]
    while folders:
        folder = folders.pop()
        with suppress(OSError):
            for path in list(folder.iterdir()):
                with suppress(OSError):
                    if reopen(path):
                        folders.append(path.rename(next(spare_names)))
                    else:
                        path.unlink()
            folder.rmdir()
    with suppress(OSError):
        root.rmdir()


def clear_away(path: Path) -> None:
    """Remove `path`, or rename it if that fails, as with a container's files."""
    remove_tree(path)
    if os.path.lexists(path):
        path.rename(path.with_name(f"{path.name}-{os.urandom(4).hex()}"))
