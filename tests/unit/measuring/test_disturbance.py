import os

import pytest

from rigbench.linux.system import Cpus
from rigbench.measuring.disturbance import Disturbance


@pytest.mark.parametrize(("wall_s", "cores"), [(0.1, "2.0"), (0.005, "an unknown number of")])
def test_others_are_never_said_to_use_more_cores_than_there_are(
    tmp_path, monkeypatch, wall_s, cores
):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    flags = dict(Disturbance(Cpus(tmp_path), [], set).flags(wall_s, 0.2))
    assert f"kept {cores} cores busy" in flags["cpu_busy"]
