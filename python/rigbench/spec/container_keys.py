"""The shapes of `image`, `build`, `volumes` and `container`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from rigbench.model.plan import Build, Upload
from rigbench.spec import units
from rigbench.spec.forms import SIZE, TEXT, check_variable, matching, text_like
from rigbench.spec.nodes import Items, quote
from rigbench.spec.shapes import Either, ListOf, Local, MapOf, Record, Value, Verbatim
from rigbench.spec.uploads import upload

_GIT_URL = re.compile(r"[\w+]+://|[\w.-]+@[\w.-]+:")


def _build_folder(text: str, folder: Path) -> Upload:
    found = upload(text, folder)
    if not Path(found["source"]).is_dir():
        raise ValueError(f"{quote(text)} is a file; name the folder that holds the Dockerfile")
    return found


def _build(values: dict[str, Any]) -> Build:
    if ("folder" in values) == ("git" in values):
        raise ValueError("give either `folder:` or `git:`")
    if "folder" in values:
        if "commit" in values:
            raise ValueError("`commit:` goes with `git:`, not with `folder:`")
        context = Path(values["folder"]["source"], values.get("subfolder", ""))
        if not (dockerfile := context / values.get("dockerfile", "Dockerfile")).is_file():
            raise ValueError(f"there is no {dockerfile}")
    return {
        "folder": values.get("folder"),
        "git": values.get("git"),
        "commit": values.get("commit"),
        "subfolder": values.get("subfolder"),
        "dockerfile": values.get("dockerfile"),
        "args": values.get("args", {}),
    }


def _short_build(text: str, folder: Path) -> Build:
    if not _GIT_URL.match(text):
        return _build({"folder": _build_folder(text, folder)})
    url, _, fragment = text.partition("#")
    commit, _, subfolder = fragment.partition(":")
    return _build(
        {
            "git": url,
            "commit": _check_commit(commit) if commit else None,
            "subfolder": _check_inner_path(subfolder) if subfolder else None,
        }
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


def _options(values: dict[str, Any]) -> dict[str, Any]:
    for name, limits in values.get("ulimits", {}).items():
        if len(limits) != 2 or min(limits) < -1 or 0 <= limits[1] < limits[0]:
            raise ValueError(f"ulimits.{name}: expected one limit, or [soft, hard] in that order")
    return values


_check_commit = matching(r"\w[^\s:]*", "a commit, tag or branch")
_check_inner_path = matching(r"(?!/|(.*/)?\.\.(/|$)).+", "a relative path without ..")
_INNER_PATH = Value(_check_inner_path, {"type": "string"})
_LIMIT_SCHEMA = {"type": ["integer", "string"]}
_LIMITS = Either(
    Value(_limit_pair, _LIMIT_SCHEMA), ListOf(Value(_limit, _LIMIT_SCHEMA), unique=False), Items
)

IMAGE = text_like(r"\w[\w.:/@+-]*", "an image such as python:3.12-slim")
VOLUMES = ListOf(Value(_volume, {"type": "string"}))
BUILD = Either(
    Local(_short_build),
    Record(
        {
            "folder": (Local(_build_folder), "A folder beside the spec."),
            "git": (text_like(r"[^-].*", "a git URL"), "A repository that the host can reach."),
            "commit": (Value(_check_commit, {"type": "string"}), "The commit, tag or branch."),
            "subfolder": (_INNER_PATH, "The build context, inside the folder or repository."),
            "dockerfile": (_INNER_PATH, "The Dockerfile, inside the build context."),
            "args": (MapOf(check_variable, Verbatim()), "Build arguments."),
        },
        _build,
    ),
)
CONTAINER = Record(
    {
        "ipc": (TEXT, "The IPC mode, such as host."),
        "network": (TEXT, "The network, such as host or none."),
        "user": (TEXT, "USER or UID:GID inside the container."),
        "shm_size": (SIZE, "The size of /dev/shm, such as 8GiB."),
        "ulimits": (
            MapOf(matching("[a-z]+", "a limit's name such as memlock"), _LIMITS),
            "By name: one limit, or [soft, hard]. -1 is unlimited.",
        ),
        "devices": (ListOf(TEXT), "Host devices, such as /dev/infiniband."),
    },
    _options,
)
