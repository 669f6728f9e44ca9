import pytest

from tests.support.meters import new_sources  # noqa: F401
from tests.support.rapl import SimulatedRapl, server


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    """A host whose CPU draws 100 W and whose DRAM draws 10 W."""
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "sys"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with SimulatedRapl(tmp_path / "sys", server(1)):
        yield tmp_path / "sys"
