"""The keys under `image`, `build`, `volumes` and `container`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated, Any

from rigbench.model.plan import Upload
from rigbench.spec import fields, units
from rigbench.spec.fields import Items, Keys, ListOf, MapOf, Record, Value, key
from rigbench.spec.local_files import upload
from rigbench.spec.nodes import quote

_GIT_URL = re.compile(r"[\w+]+://|[\w.-]+@[\w.-]+:")
_check_commit = units.matching(r"\w[^\s:]*", "a commit, tag or branch")
_check_inner_path = units.matching(r"(?!/|(.*/)?\.\.(/|$)).+", "a relative path without ..")
_InnerPath = Annotated[str, Value(_check_inner_path)]


def _build_folder(text: str, folder: Path) -> Upload:
    found = upload(text, folder)
    if not Path(found["source"]).is_dir():
        raise ValueError(f"{quote(text)} is a file; name the folder that holds the Dockerfile")
    return found


class BuildKeys(Keys):
    folder: Annotated[Upload | None, Value(_build_folder, local=True)] = key(
        "A folder beside the spec."
    )
    git: Annotated[str | None, Value(units.matching(r"[^-].*", "a git URL"))] = key(
        "A repository that the host can reach."
    )
    commit: Annotated[str | None, Value(_check_commit)] = key("The commit, tag or branch.")
    subfolder: _InnerPath | None = key("The build context, inside the folder or repository.")
    dockerfile: _InnerPath | None = key("The Dockerfile, inside the build context.")
    args: fields.Variables = key("Build arguments.", {})

    def check(self) -> None:
        if bool(self.folder) == bool(self.git):
            raise ValueError("give either `folder:` or `git:`")
        if self.folder:
            if self.commit:
                raise ValueError("`commit:` goes with `git:`, not with `folder:`")
            context = Path(self.folder["source"], self.subfolder or "")
            if not os.path.isfile(dockerfile := context / (self.dockerfile or "Dockerfile")):
                raise ValueError(f"there is no {dockerfile}")


def _short_build(text: str, folder: Path) -> BuildKeys:
    if not _GIT_URL.match(text):
        return BuildKeys.of(folder=_build_folder(text, folder))
    url, _, fragment = text.partition("#")
    commit, _, subfolder = fragment.partition(":")
    return BuildKeys.of(
        git=url,
        commit=_check_commit(commit) if commit else None,
        subfolder=_check_inner_path(subfolder) if subfolder else None,
    )


def _volume(text: str) -> str:
    found = re.fullmatch(r"(.+:/[^:]*)(?::(ro|rw))?", text)
    if not found:
        raise ValueError(f"expected HOST_PATH:/CONTAINER_PATH, then :ro or not; got {quote(text)}")
    if not re.match(r"/|~[/:]|@|\w[\w.-]*:", text):  # @ begins a needed workload's output.
        raise ValueError(
            f"{quote(text)} must start with an absolute path on the host, ~/ or a volume's name; "
            "what lies beside the spec goes in `files:`"
        )
    return text if found[2] == "ro" else found[1]


def _limit(text: str) -> int:
    return -1 if text.lower() == "unlimited" else units.whole(text, -1, 2**63 - 1)


def _limit_pair(text: str) -> list[int]:
    soft, _, hard = text.partition(":")
    return [_limit(soft), _limit(hard or soft)]


_Limits = Annotated[list[Annotated[int, Value(_limit)]], ListOf(_limit_pair, unique=False)]
_check_limit_name = units.matching("[a-z]+", "a limit's name such as memlock")


class ContainerKeys(Keys):
    ipc: fields.AnyText | None = key("The IPC mode, such as host.")
    network: fields.AnyText | None = key("The network, such as host or none.")
    user: fields.AnyText | None = key("USER or UID:GID inside the container.")
    shm_size: fields.Size | None = key("The size of /dev/shm, such as 8GiB.")
    ulimits: Annotated[dict[str, _Limits], MapOf(check_key=_check_limit_name)] = key(
        "By name: one limit, or [soft, hard]. -1 is unlimited.", {}
    )
    devices: Items[fields.AnyText] = key("Host devices, such as /dev/infiniband.", [])

    def check(self) -> None:
        for name, pair in self.ulimits.items():
            if len(pair) != 2 or 0 <= pair[1] < pair[0]:
                raise ValueError(
                    f"ulimits.{name}: expected one limit, or [soft, hard] in that order"
                )

    def planned(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


_check_image = units.matching(
    r"\w[\w.:/@+-]*|((docker-archive|oci-archive|oci):)?~?/[^\x00-\x1f]+"
    r"|(?!~|(.*/)?\.\./)[^\x00-\x1f:]+\.(sif|simg)",
    "an image such as python:3.12-slim, the path of one on the host, from / or ~/, "
    "or the name that a SIF among `files` has there",
)
Image = Annotated[str, Value(_check_image)]
Build = Annotated[BuildKeys, Record(_short_build, local=True)]
Volumes = Items[Annotated[str, Value(_volume)]]
