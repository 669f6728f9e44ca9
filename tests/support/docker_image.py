"""A small root file system with sh and python3, copied from this machine's own programs."""

import hashlib
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

_PYTHON = Path("/usr/bin/python3").resolve()
_PROGRAMS = "sh cat chown chmod dd echo env false id ln ls mkdir rm setsid sleep touch true"
_LEFT_OUT = re.compile(r"/(test|tests|config-[^/]*|distutils|ensurepip|lib2to3|pydoc_data)(/|$)")


def root_file_system() -> Path:
    """A tar file for `docker import`, made once for each version of this recipe and of Python."""
    key = hashlib.sha256(Path(__file__).read_bytes() + _PYTHON.read_bytes()).hexdigest()[:12]
    archive = Path(tempfile.gettempdir(), f"rigbench-test-image-{os.getuid()}-{key}.tar")
    if not archive.exists():
        partial = archive.with_suffix(f".{os.getpid()}")
        _write(partial)
        partial.replace(archive)
    return archive


def _write(archive: Path) -> None:
    library = Path("/usr/lib", _PYTHON.name)
    programs = {name: shutil.which(name, path="/usr/bin:/bin") for name in _PROGRAMS.split()}
    programs["python3"] = str(_PYTHON)
    linked = subprocess.run(
        ["ldd", *programs.values(), *library.glob("lib-dynload/*.so")],
        capture_output=True,
        text=True,
    )
    with tarfile.open(archive, "w", dereference=True) as tar:
        for name, program in programs.items():
            tar.add(program, f"usr/bin/{name}")
        for shared in sorted(set(re.findall(r"(/\S+) \(0x", linked.stdout))):
            tar.add(shared)
        tar.add(library, filter=lambda entry: None if _LEFT_OUT.search(entry.name) else entry)
        for name, target in {"bin": "usr/bin", "usr/bin/python": "python3"}.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        temporary = tarfile.TarInfo("tmp")
        temporary.type, temporary.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(temporary)
