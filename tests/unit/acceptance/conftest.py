import pytest

from tests.support.fleet import Fleet


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path / "fleet")


@pytest.fixture
def golden(tmp_path):
    return Fleet(tmp_path / "golden")
