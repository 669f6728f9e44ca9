import pytest

from tests.support.runs import RunBuilder


@pytest.fixture
def small_page(monkeypatch):
    """Leaves Plotly's megabytes out of a page that no browser opens."""
    monkeypatch.setattr("rigbench.report.html._plotly_js", str)


@pytest.fixture
def base(tmp_path):
    return RunBuilder(tmp_path / "base")


@pytest.fixture
def new(tmp_path):
    return RunBuilder(tmp_path / "new")
