"""Pulling an image once, into a cache that hosts may share, and finding how it runs here."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import pwd
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypedDict

from rigbench.errors import RigbenchError
from rigbench.linux import programs
from rigbench.linux.folders import remove_tree
from rigbench.linux.programs import ProgramFailed
from rigbench.runtimes.apptainer import program
from rigbench.runtimes.apptainer.layer import Layer
from rigbench.runtimes.apptainer.sources import Source, digest_of
from rigbench.runtimes.request import RunAs
from rigbench.runtimes.runtime import ImageCache
from rigbench.store.files import write_json

_READY = "image.json"  # Written last.
# Before 1.5, only the debug log has the digest that the registry gave.
_LOGGED_DIGEST = re.compile(r"source image digest for \S+ is (?:sha256:)?([0-9a-f]{64})")


class PreparedImage(TypedDict):
    name: str
    digest: str
    runtime: str
    root: str  # A SIF or a folder.
    workdir: str
    entrypoint: list[str]
    env: dict[str, str] | None  # None where only the image's own scripts know it.
    overlay: list[str] | None  # The options that let it be written to; None if none do.


class CachedImage:
    def __init__(self, name: str, cache: ImageCache, cwd: Path | None = None) -> None:
        self._name, self._as_owner = name, cache.as_owner
        with self._as_owner():
            self._source = Source.of(name, _home(), cwd)
            self._folder = cache.folder / self._source.stamp()
        self._file = (
            Path(self._source.uri) if self._source.is_native else self._folder / "image.sif"
        )
        self._user: RunAs | None = None

    def digest(self) -> str | None:
        """None for one that has yet to be pulled."""
        if known := self._known():
            return str(known["digest"])
        with self._as_owner():
            return digest_of(self._source.path) if self._source.path else None

    def prepare(self, user: RunAs | None) -> Path:
        """The file that holds the `PreparedImage`."""
        self._user = user
        about = {"name": self._name, "runtime": program.version()}
        with self._locked():
            known = self._known() or self._fetch()
            root = self._usable_root()
            image = {**about, **known, "root": root, "overlay": self._overlay(root)}
            # Hosts that share the cache may differ in what they can mount.
            key = hashlib.sha256(json.dumps(image).encode()).hexdigest()[:16]
            with self._as_owner():
                write_json(note := self._folder / f"prepared-{key}.json", image)
        return note

    def _known(self) -> dict[str, Any]:
        with self._as_owner(), suppress(FileNotFoundError):
            return dict(json.loads((self._folder / _READY).read_bytes()))
        return {}

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._as_owner():
            self._folder.mkdir(parents=True, exist_ok=True)
            os.utime(self._folder)  # For `rigbench clean`, which goes by last use.
            self._lock = (self._folder / "lock").open("w")
        with self._lock:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            except OSError as error:
                raise RigbenchError(
                    f"{self._folder.parent} is on a disk that cannot lock files "
                    f"({error.strerror}); set rigbench_home to another disk"
                ) from error
            yield

    def _fetch(self) -> dict[str, Any]:
        source, digest = self._source, self._source.pinned
        if not source.is_native:
            options = ["--no-https"] if source.is_on_loopback else []  # As Docker allows.
            command = ["build"] if source.path else ["pull", *options]
            log = self._build(self._file, source.uri, command, "pull")
            if logged := _LOGGED_DIGEST.search(log):
                digest = digest or f"sha256:{logged[1]}"
        config = self._config()
        variables = dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
        with self._as_owner():
            known = {
                "digest": digest or digest_of(source.path or self._file),
                "workdir": config.get("WorkingDir") or "/",
                # A SIF's definition may have replaced those of the image that it began with.
                "entrypoint": (source.is_oci and config.get("Entrypoint")) or [],
                "env": variables if source.is_oci else None,
            }
            write_json(self._folder / _READY, known)
        return known

    def _build(self, target: Path, uri: str, command: list[str], verb: str) -> str:
        """Make `target` whole or not at all, and return the log."""
        staging = self._folder / "staging"
        with self._as_owner():
            remove_tree(staging)
            staging.mkdir()
        env = {**program.setting("TMPDIR", str(staging)), **os.environ, **program.setting("DEBUG")}
        arguments = [*command, "--disable-cache", str(staging / "new"), uri]
        try:
            # It holds the lock too, in case we are killed.
            _, log = program.run(arguments, self._user, env=env, pass_fds=[self._lock.fileno()])
            with self._as_owner():
                if not (staging / "new").exists():
                    raise ProgramFailed(program.fault(log) or f"{program.path()} made no file")
                (staging / "new").rename(target)
        except ProgramFailed as error:
            raise RigbenchError(f"cannot {verb} the image {self._name}: {error}") from error
        finally:
            with self._as_owner():
                remove_tree(staging)
        # Or the kernel writes gigabytes back during the first trials.
        programs.output_or_none("sync", "-f", str(target))
        return log

    def _config(self) -> dict[str, Any]:
        """That of the Docker image from which the SIF was made. Apptainer ignores most of it."""
        with suppress(ProgramFailed, ValueError):
            listing, _ = program.run(["sif", "list", str(self._file)], self._user)
            for number in re.findall(r"^(\d+) .*JSON\.Generic", listing, re.MULTILINE):
                text, _ = program.run(["sif", "dump", number, str(self._file)], self._user)
                # A site's script may print lines of its own.
                config = json.loads(text[text.index("{") : text.rindex("}") + 1])
                if {"Env", "WorkingDir", "Entrypoint"} & set(config):
                    return dict(config)
        return {}

    def _usable_root(self) -> str:
        """A SIF is mounted with FUSE or by a setuid helper. Without either it is unpacked."""
        root = self._file
        if (problem := self._problem(str(root), [])) and not os.path.isdir(root):
            root = self._folder / "unpacked"
            if not os.path.isdir(root):
                self._build(root, str(self._file), ["build", "--sandbox", "--fix-perms"], "unpack")
            problem = self._problem(str(root), [])
        if problem:
            needs = "; the image needs /bin/sh" if "/bin/sh" in problem else ""
            raise RigbenchError(f"Apptainer cannot run the image {self._name}: {problem}{needs}")
        return str(root)

    def _overlay(self, root: str) -> list[str] | None:
        """Installed as setuid, Apptainer takes a user's overlay only in a user namespace."""
        for options in ([], ["--userns"]):
            with closing(Layer(self._user)) as layer:
                layer.hand_over()
                if not self._problem(root, [*options, *layer.options], ": >/.rigbench"):
                    return options
        return None

    def _problem(self, root: str, options: list[str], script: str = "") -> str | None:
        try:
            program.run_script(root, options, self._user, script)
        except ProgramFailed as error:
            return str(error)
        return None


def _home() -> str:
    """Of the user whom we act as, whatever sudo has left in $HOME."""
    is_acting = os.geteuid() != os.getuid()
    return pwd.getpwuid(os.geteuid()).pw_dir if is_acting else os.path.expanduser("~")
