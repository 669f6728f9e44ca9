import pytest

from tests.unit.release.surface import run_keys
from tests.unit.release.test_surface import RELEASES, released


@pytest.mark.slow  # Starts Ansible five times.
def test_every_released_key_is_still_printed_and_stored():
    facts = {line for name in RELEASES for line in released(name) if line.startswith("run ")}
    assert "run trial.json .metrics.energy_j" in facts
    assert sorted(facts - set(run_keys())) == []
