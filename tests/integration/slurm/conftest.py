import pytest

from tests.support.slurm import Slurm


@pytest.fixture(scope="module")
def slurm():
    with Slurm() as running:
        yield running
