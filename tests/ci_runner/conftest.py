import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from rigbench.host.ci import hardware, service
from tests.ci_runner.lab import Lab
from tests.ci_runner.standins.github import GitHub
from tests.ci_runner.standins.gitlab import GitLab


@pytest.fixture
def machine(monkeypatch):
    """What the host has: change its keys before a run."""
    found = {"gpu_names": ([], "no driver"), "has_docker": False, "has_gpu_runtime": False}
    found["prove_gpu_containers"] = "a container saw the GPUs"
    for name in found:
        monkeypatch.setattr(hardware, name, lambda name=name: found[name])
    return found


@contextmanager
def _lab(vendor, monkeypatch):
    system_python = shutil.which("python3", path="/usr/bin")
    if not system_python or subprocess.run([system_python, "-ISc", "import tomllib"]).returncode:
        pytest.skip("the stand-in runners need Python 3.11 or later as /usr/bin/python3")
    monkeypatch.setattr(service, "STAYS_UP_S", 0)
    # Not tmp_path, which the runner's user may not enter.
    with tempfile.TemporaryDirectory(prefix="rigbench-ci-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "locks").mkdir()
        (folder / "locks").chmod(0o1777)
        monkeypatch.setenv("RIGBENCH_LOCK", str(folder / "locks" / '100% "odd".lock'))
        monkeypatch.delenv("RIGBENCH_LOCK_TOKEN", raising=False)
        with {"github": GitHub, "gitlab": GitLab}[vendor]() as server:
            lab = Lab(vendor, server, folder)
            try:
                yield lab
            finally:
                lab.service.end()


@pytest.fixture(params=["github", "gitlab"])
def lab(request, machine, monkeypatch):
    with _lab(request.param, monkeypatch) as lab:
        yield lab


@pytest.fixture
def github(machine, monkeypatch):
    with _lab("github", monkeypatch) as lab:
        yield lab


@pytest.fixture
def gitlab(machine, monkeypatch):
    with _lab("gitlab", monkeypatch) as lab:
        yield lab
