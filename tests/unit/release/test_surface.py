"""Each surface-*.txt was recorded from a release. Never record one from another tree."""

from pathlib import Path

import pytest

from rigbench.paths import project_root
from tests.unit.release.surface import surface

HERE = Path(__file__).parent
RELEASES = ["0de8c76"]


def released(release):
    return (HERE / f"surface-{release}.txt").read_text().splitlines()


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_name_is_still_there(release):
    # tests/integration/release checks the others.
    facts = {line for line in released(release) if not line.startswith("run ")}
    kinds = {line.split()[0] for line in facts}
    assert kinds == {"command", "json", "module", "python", "role", "spec", "tag"}
    assert sorted(facts - surface(project_root())) == []
