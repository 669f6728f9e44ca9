"""Installs the tools that rigbench is compared with, apart from its own environment."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path


def install(venv: Path, packages: Sequence[str]) -> None:
    stamp = venv / "peers.txt"
    if not stamp.exists() or stamp.read_text() != " ".join(packages):
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        pip = [venv / "bin/python", "-m", "pip", "install", "--quiet", *packages]
        subprocess.run(pip, check=True, stdout=sys.stderr)
        stamp.write_text(" ".join(packages))
