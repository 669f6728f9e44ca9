import shutil

import pytest

from rigbench.meters.base import Machine
from rigbench.meters.sources import named


@pytest.fixture
def meter(tmp_path):
    """Makes the meter of an entry."""
    made = []

    def make(entry, **changes):
        entry = {key: value for key, value in (entry | changes).items() if value is not None}
        made.extend(named.discover(Machine(tmp_path, [], [entry])))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("rigbench.meters.sources.named.base._PAUSES_S", [0])


@pytest.fixture
def ipmitool():
    if not shutil.which("ipmitool"):
        pytest.skip("needs ipmitool")
