"""What a local project in `pip:` is shipped without, since it changes from run to run."""

from __future__ import annotations

import re
from pathlib import Path

_LOG = re.compile(r".*\.log|nohup\.out|slurm-.*\.out")
_OUTPUT_FOLDERS = {"logs", "results", "outputs", "runs", "wandb", "mlruns", "lightning_logs"}


def is_incidental(path: Path, project: Path, spec_file: str) -> bool:
    """Whether it is the spec or a program's output, outside the project's packages."""
    if path.is_dir():
        is_named = path.name in _OUTPUT_FOLDERS and not any(path.glob("*.py"))
    else:
        is_named = str(path) == spec_file or bool(_LOG.fullmatch(path.name))
    if not is_named:
        return False
    above = path.relative_to(project).parents[:-1]
    return not any((project / folder / "__init__.py").exists() for folder in above)
