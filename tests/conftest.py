import os
import signal

import pytest

from tests.support.apt_server import AptServer
from tests.support.docker_engine import docker_engine  # noqa: F401
from tests.support.lab import open_lab
from tests.support.runs import RunBuilder
from tests.support.vm_chroot import Chroot

# A script's `make test &` ignores these, as would every program that a test means to interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGQUIT, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def lab():
    with open_lab() as opened:
        yield opened


@pytest.fixture
def run(tmp_path):
    return RunBuilder(tmp_path / "run")


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "sys"))
    return tmp_path / "sys"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with AptServer(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def guest(tmp_path):
    with Chroot(tmp_path / "guest") as running:
        yield running


@pytest.fixture
def base(tmp_path):
    return RunBuilder(tmp_path / "base")


@pytest.fixture
def new(tmp_path):
    return RunBuilder(tmp_path / "new")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs whatever the tests need, so there a skip means that something is broken."""
    report = yield
    strict = os.environ.get("RIGBENCH_NO_SKIPS")
    if strict and report.skipped:
        report.outcome, report.longrepr = "failed", f"skipped, which CI forbids: {report.longrepr}"
    return report
