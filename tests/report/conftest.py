import pytest

from tests.support.runs import RunBuilder


@pytest.fixture
def run(tmp_path):
    return RunBuilder(tmp_path / "run")
