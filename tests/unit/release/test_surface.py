"""Each surface-*.txt was recorded from a release. Never regenerate one."""

from pathlib import Path

import pytest

from rigbench.paths import project_root
from tests.unit.release.surface import surface

HERE = Path(__file__).parent


@pytest.mark.parametrize("release", ["0de8c76"])
def test_every_released_name_is_still_there(release):
    released = (HERE / f"surface-{release}.txt").read_text().splitlines()
    assert {line.split()[0] for line in released} == {"command", "module", "python", "role", "spec"}
    assert sorted(set(released) - set(surface(project_root()))) == []
