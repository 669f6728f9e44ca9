import os

import pytest

from tests.support.docker_engine import docker_engine  # noqa: F401
from tests.support.lab import open_lab


@pytest.fixture
def lab():
    with open_lab() as opened:
        yield opened


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs whatever the tests need, so there a skip means that something is broken."""
    report = yield
    strict = os.environ.get("RIGBENCH_NO_SKIPS")
    if strict and report.skipped and "needs a GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped, which CI forbids: {report.longrepr}"
    return report
