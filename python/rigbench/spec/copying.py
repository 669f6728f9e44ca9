"""Copies a study out for editing."""

from __future__ import annotations

import filecmp
import os
import shutil
from pathlib import Path

from rigbench.errors import InputError
from rigbench.spec.experiment import load

STARTER = Path(__file__).with_name("starter.yml")


def copy_spec(spec: Path, target: Path) -> list[Path]:
    """Copy `spec` to `target`, and the files that it ships beside that. Returns what was written.

    A file that is there already is kept if it is the same, as studies share their workloads.
    If one differs, nothing at all is written.
    """
    copies = {target: spec}
    for upload in load(spec).uploads:
        source = Path(upload["source"])
        if not source.is_relative_to(spec.parent.resolve()):
            raise InputError(f"{spec} ships {source}, from outside its folder; copy both yourself")
        for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if file.is_file() and "__pycache__" not in file.relative_to(source).parts:
                copies[target.parent / file.relative_to(spec.parent.resolve())] = file
    new = {}
    for copy, source in copies.items():
        in_the_way = [p for p in copy.parents if os.path.lexists(p) and not p.is_dir()]
        if not os.path.lexists(copy) and not in_the_way:
            new[copy] = source
        elif not (copy.is_file() and filecmp.cmp(copy, source, shallow=False)):
            raise InputError(
                f"{[*in_the_way, copy][0]} exists and would be overwritten; "
                "move it away, or choose another folder with -o"
            )
    for copy, source in new.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        # The copy is for editing, even where the installed original is read-only.
        mode = 0o777 if source.stat().st_mode & 0o100 else 0o666
        descriptor = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with open(descriptor, "wb") as writer, source.open("rb") as reader:
            shutil.copyfileobj(reader, writer)
    return list(new)
