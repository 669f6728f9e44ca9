"""Where the collection and the experiments are, in a checkout or a wheel; and the cache."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_PACKAGED = PACKAGE / "_project"


def project_root() -> Path:
    """The folder that holds experiments/, inventory/ and the plugins' short names."""
    return _PACKAGED if _PACKAGED.is_dir() else PACKAGE.parents[1]


def collections_path() -> Path:
    """The folder that holds ansible_collections/."""
    return PACKAGE.parent if _PACKAGED.is_dir() else project_root() / "collections"


def collection_root() -> Path:
    """The folder that holds playbooks/ and roles/."""
    return collections_path() / "ansible_collections/rigbench/lab"


def cache_folder() -> Path:
    """Where the controller keeps what it can fetch or build again."""
    return Path(os.environ.get("RIGBENCH_HOME") or "~/.cache/rigbench").expanduser().absolute()
