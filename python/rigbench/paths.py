"""Where the playbooks, roles and experiments are, in a checkout or an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


def project_root() -> Path:
    """The folder that holds site.yml."""
    packaged = PACKAGE / "_project"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]
