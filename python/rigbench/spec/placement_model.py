"""The keys that say where on a host a workload runs: `cwd`, `python`, `cpus` and `numa`."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from typing import Annotated

from rigbench.linux import cpu_lists
from rigbench.spec.fields import Items, Value
from rigbench.spec.nodes import quote

_HOME = re.compile(r"^\$(HOME|\{HOME\})(?=/|$)")
_UNPINNED = ("all", "none", "default")


def _folder(text: str) -> str | None:
    path = posixpath.normpath(_HOME.sub("~", text).replace("\\", "/"))
    if path.startswith("$"):
        raise ValueError(f"no shell reads {quote(text)}; write the path, or `cd` in the command")
    if path.split("/")[0] == "..":
        raise ValueError(
            f"{quote(text)} leaves the working directory; name a folder inside it, "
            "or one on the host by its absolute path"
        )
    return None if path == "." else path


def interpreter(text: str, folder: Path) -> str:
    """A relative path is made absolute. A bare name is left for the host to find."""
    text = _HOME.sub("~", text.strip())
    if text.startswith("~"):
        return text
    if "/" in text or text.startswith(".") or os.path.exists(folder / text / "bin"):
        return os.path.abspath(folder / text)  # Following its link would leave the environment.
    return f"python{text}" if re.fullmatch(r"[23](\.[0-9]+)?t?", text) else text


def _numbers(text: str) -> list[int] | None:
    if text.lower() in _UNPINNED:
        return None
    try:
        return cpu_lists.parse(text)
    except ValueError:
        raise ValueError(
            f"expected numbers from 0 to {cpu_lists.HIGHEST} and rising ranges, "
            f"as in 0-3 or 0,2,4-7, not {quote(text)}"
        ) from None


Folder = Annotated[str, Value(_folder)]
Python = Annotated[str, Value(interpreter, local=True)]
Numbers = Items[Annotated[int, Value(_numbers, [{"type": ["integer", "string"]}])]]
