import pytest

from tests.support.docker_engine import docker_engine  # noqa: F401
from tests.support.lab import open_lab


@pytest.fixture
def lab():
    with open_lab() as opened:
        yield opened
