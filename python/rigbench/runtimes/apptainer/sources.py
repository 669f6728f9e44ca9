"""What an `image:` names, and the digest of one that is a file or a folder."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rigbench.errors import RigbenchError
from rigbench.linux.folders import walk
from rigbench.runtimes.runtime import is_shipped_image

_LOCAL = re.compile(r"((?:docker-archive|oci-archive|oci):)?(~?/.*)")
_LOOPBACK = re.compile(r"\w+://(localhost|127(\.\d+){3})(:\d+)?/")


class Source(NamedTuple):
    uri: str  # As Apptainer takes it.
    path: Path | None = None  # On the host.
    is_shipped: bool = False

    @classmethod
    def of(cls, name: str, home: str, cwd: Path | None = None) -> Source:
        if cwd and is_shipped_image(name):
            if not (cwd / name).is_file():
                raise RigbenchError(
                    f"image: {name} is not in the working directory; add it to `files:`, "
                    "or give its path on the host, from / or ~/"
                )
            return cls(os.path.abspath(cwd / name), cwd / name, is_shipped=True)
        if local := _LOCAL.fullmatch(name):
            path = re.sub("^~", lambda _: home, local[2])
            # An archive's path may be followed by the name of one of its images.
            return cls((local[1] or "") + path, Path(path.partition(":")[0] if local[1] else path))
        if "://" not in name:
            if re.search(r"\.(sif|simg)$|^(docker|oci)-archive:.*(\.tar|/)", name):
                raise RigbenchError(f"image: give the path of {name} on the host, from / or ~/")
            name = f"docker://{name}"
        # Apptainer refuses a tag beside a digest, and Docker ignores it.
        return cls(re.sub(r":[\w.-]+(@sha256:\w+)$", r"\1", name))

    @property
    def is_native(self) -> bool:
        """Whether it is a SIF or a sandbox here, which runs as it is."""
        return self.uri.startswith("/")

    @property
    def is_oci(self) -> bool:
        return self.uri.startswith(("docker", "oci"))

    @property
    def is_on_loopback(self) -> bool:
        return bool(_LOOPBACK.match(self.uri))

    @property
    def pinned(self) -> str | None:
        return (
            found[1]
            if not self.path and (found := re.search(r"@(sha256:\w+)$", self.uri))
            else None
        )

    def stamp(self) -> str:
        """Changes with its files. Only a shipped one is read, since each run has a new copy."""
        if self.path and self.is_shipped:
            return digest_of(self.path)[-16:]
        found = hashlib.sha256(os.fsencode(f"{self.uri} {os.uname().machine}"))
        try:
            for name, status in _entries(self.path) if self.path else ():
                found.update(os.fsencode(f"{name} {status.st_size} {status.st_ctime_ns}\0"))
        except OSError as error:
            raise RigbenchError(f"cannot read the image {self.path}: {error.strerror}") from error
        return found.hexdigest()[:16]


def digest_of(path: Path) -> str:
    """Of a file as sha256sum gives it; of a folder, over its names, links and contents."""
    found = hashlib.sha256()
    for name, status in _entries(path):
        if name.parts:
            found.update(os.fsencode(f"{name}\0"))
        if stat.S_ISLNK(status.st_mode):
            found.update(os.fsencode(os.readlink(path / name)))
        elif stat.S_ISREG(status.st_mode):
            with suppress(PermissionError), (path / name).open("rb") as file:
                while block := file.read(2**20):
                    found.update(block)
    return f"sha256:{found.hexdigest()}"


def _entries(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    if not stat.S_ISDIR((own := root.stat()).st_mode):
        yield Path(), own
        return
    for path, status in walk(root):
        if not isinstance(status, OSError):
            yield path.relative_to(root), status
