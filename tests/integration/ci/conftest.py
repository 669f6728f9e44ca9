import os
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from rigbench.ci import convergence
from rigbench.controller.bundle import bundle_archive
from rigbench.provision.ci import installation, service
from tests.support.ci_lab import Lab
from tests.support.ci_standins.github import GitHub
from tests.support.ci_standins.gitlab import GitLab


@pytest.fixture
def machine(monkeypatch):
    """What the host has: change its keys before a run."""
    found = {"gpu_names": ([], "no driver"), "has_docker": False, "has_gpu_runtime": False}
    keys = {"dockerd": "has_docker", "nvidia-cdi-hook": "has_gpu_runtime"}
    only_these = SimpleNamespace(find=lambda name: found.get(keys.get(name)))
    monkeypatch.setattr(installation, "programs", only_these)
    monkeypatch.setattr(installation, "gpu_names", lambda: found["gpu_names"])
    return found


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    target = {
        "python": "{}.{}".format(*sys.version_info),
        "machine": platform.machine(),
        "libc": os.confstr("CS_GNU_LIBC_VERSION").replace(" ", ""),
    }
    shutil.unpack_archive(bundle_archive(False, target, folder), folder / "unpacked", "zip")
    return folder / "unpacked"


@contextmanager
def _lab(vendor, monkeypatch, bundle):
    system_python = shutil.which("python3", path="/usr/bin")
    if not system_python or subprocess.run([system_python, "-ISc", "import tomllib"]).returncode:
        pytest.skip("the stand-in runners need Python 3.11 or later as /usr/bin/python3")
    monkeypatch.setattr(service, "STAYS_UP_S", 0)
    monkeypatch.setattr(service, "POLL_S", 0.02)
    monkeypatch.setattr(convergence, "FIRST_POLL_S", 0.05)
    # Not tmp_path, which the runner's user may not enter.
    with tempfile.TemporaryDirectory(prefix="rigbench-ci-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "locks").mkdir()
        (folder / "locks").chmod(0o1777)
        monkeypatch.setenv("RIGBENCH_LOCK", str(folder / "locks" / '100% "odd".lock'))
        monkeypatch.delenv("RIGBENCH_LOCK_TOKEN", raising=False)
        with {"github": GitHub, "gitlab": GitLab}[vendor]() as server:
            lab = Lab(vendor, server, folder, bundle)
            try:
                yield lab
            finally:
                lab.service.end()


@pytest.fixture(params=["github", "gitlab"])
def lab(request, machine, monkeypatch, bundle):
    with _lab(request.param, monkeypatch, bundle) as lab:
        yield lab


@pytest.fixture
def github(machine, monkeypatch, bundle):
    with _lab("github", monkeypatch, bundle) as lab:
        yield lab


@pytest.fixture
def gitlab(machine, monkeypatch, bundle):
    with _lab("gitlab", monkeypatch, bundle) as lab:
        yield lab
