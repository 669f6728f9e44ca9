"""A container's files: the image, the workload's files over its WORKDIR, and the host's folders."""

from __future__ import annotations

import csv
import io
import os
import shlex
import stat
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rigbench.linux.folders import walk
from rigbench.linux.programs import ProgramFailed
from rigbench.runtimes.apptainer import program
from rigbench.runtimes.apptainer.images import PreparedImage
from rigbench.runtimes.apptainer.layer import Layer
from rigbench.runtimes.artifacts import Artifacts
from rigbench.runtimes.containers import check_outside, mount_point, on_host, split_volume
from rigbench.runtimes.request import expand_home
from rigbench.runtimes.runtime import Launch, LaunchError, is_shipped_image

_HOME, _TEMPORARY = PurePosixPath("/root"), PurePosixPath("/tmp")


class Filesystem:
    def __init__(self, launch: Launch, image: PreparedImage, layer: Layer) -> None:
        self._request = request = launch.request
        self._image, self._layer = image, layer
        self._bound: dict[str, str] = {}  # The host's paths, by the container's.
        self.options: list[str] = []
        self.home = _TEMPORARY if image["overlay"] is None else _HOME
        workdir = PurePosixPath("/", image["workdir"])
        wanted = expand_home(request.start_in, request.run_as)
        self.start = workdir / wanted

        is_folder = {
            path.relative_to(request.cwd): stat.S_ISDIR(status.st_mode)
            for path, status in walk(request.cwd)
            if not isinstance(status, OSError)
        }
        if is_shipped_image(image["name"]):  # Or each trial would copy gigabytes.
            is_folder.pop(Path(image["name"]), None)
        folders = [workdir / name for name in is_folder if is_folder[name]]
        self._real = self._resolve([self.home, self.start, workdir, *folders])
        self._bind_host_folders(launch)
        # An absolute `cwd:` is the container's own folder if it has one. ~ is the host's.
        is_hosts = request.start_in.startswith("~") or self.start not in self._real
        is_mounted = on_host(self.start, self._bound)
        if os.path.isabs(wanted) and os.path.isdir(wanted) and is_hosts and not is_mounted:
            self._bind(wanted, wanted)

        for folder in (workdir, self.home):
            layer.folder(self._real_path(folder))
        for name in is_folder:
            if is_folder[name]:
                layer.folder(self._real_path(workdir / name))
            else:
                check_outside(self._bound, str(workdir), name)
                layer.copy(request.cwd / name, self._real_path(workdir / name.parent) / name.name)
        if image["overlay"] is None:  # The image is read-only, but for these.
            tops = [workdir / name for name in is_folder if len(name.parts) == 1]
            for path in dict.fromkeys(map(self._real_path, (_TEMPORARY, *tops))):
                self.options[:0] = _mount(str(layer.of(path)), str(path))
        else:
            self.options += [*image["overlay"], *layer.options]
        layer.hand_over()

    def collect(self, artifacts: Artifacts, since: float) -> None:
        artifacts.folder = on_host(self.start, self._bound)
        written = self._layer.of(self._real_path(self.start))
        # The workload may have put a link in the way, which a privileged agent must not follow.
        is_inside = written.resolve().is_relative_to(self._layer.path.resolve())
        if not artifacts.folder and is_inside and written.is_dir():
            artifacts.collect_output(written, since)

    def _resolve(self, folders: Sequence[PurePosixPath]) -> dict[PurePosixPath, PurePosixPath]:
        """Those that the image has, without links. A folder `lib` must not hide the link /lib."""
        script = f"for d in {shlex.join(map(str, folders))}; do "
        script += r"""cd -P "$d" 2>/dev/null && printf '%s\0%s\0' "$d" "$PWD"; done; :"""
        try:
            said = program.run_script(self._image["root"], [], self._request.run_as, script)
        except ProgramFailed as error:
            raise LaunchError(f"the container could not be started: {error}") from error
        paths = list(map(PurePosixPath, said))
        return dict(zip(paths[::2], paths[1::2]))

    def _real_path(self, path: PurePosixPath) -> PurePosixPath:
        known = next((each for each in (path, *path.parents) if each in self._real), None)
        real = self._real[known] / path.relative_to(known) if known else path
        return PurePosixPath(os.path.normpath(real))

    def _bind_host_folders(self, launch: Launch) -> None:
        request, container = launch.request, launch.process["container"]
        assert container
        if os.path.exists("/etc/hosts"):
            self._bind("/etc/hosts", "/etc/hosts", read_only=True)
        for variable, folder in request.written.items():
            self._bind(folder, mount_point(variable))
        for folder in launch.shared:
            self._bind(folder, folder)
        for folder in set(request.inputs):
            self._bind(folder, folder, read_only=True)
        home = expand_home("~", request.run_as)
        volumes = [split_volume(volume, home) for volume in container["volumes"]]
        for source, target, read_only in sorted(volumes, key=lambda each: each[1]):  # Outer first.
            path = source if source.startswith("/") else self._named_volume(source)
            if not os.path.exists(path):
                raise LaunchError(
                    f"there is no {path}; create it on the host, or correct `volumes`"
                )
            self._bind(path, target, read_only=read_only)

    def _named_volume(self, name: str) -> Path:
        """Beside $RIGBENCH_DATA, and kept as that is."""
        user = self._request.run_as
        folder = (self._request.data or self._request.out).with_name(f"volume-{name}")
        folder.mkdir(exist_ok=True)
        if user:
            os.lchown(folder, user.uid, user.gid)
        return folder

    def _bind(self, source: Path | str, target: Path | str, *, read_only: bool = False) -> None:
        self._bound[str(target)] = os.path.abspath(source)
        self.options += _mount(os.path.abspath(source), str(target), *["ro"] * read_only)


def _mount(source: str, target: str, *more: str) -> list[str]:
    """Unlike --bind, this takes a comma or a colon in a path, as a row of CSV."""
    row = io.StringIO()
    csv.writer(row).writerow(["type=bind", f"source={source}", f"destination={target}", *more])
    return ["--mount", row.getvalue().removesuffix("\r\n")]
