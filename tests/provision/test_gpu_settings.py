import json
import os
import subprocess
import sys

import pytest

from tests.support.nvml import NO_PERMISSION, SimulatedNvml

_CALL = """
import json, sys
from rigbench.errors import RigbenchError
from rigbench.host import gpu_settings
name, arguments, options = json.loads(sys.argv[1])
try:
    print(json.dumps(getattr(gpu_settings, name)(*arguments, **options)))
except RigbenchError as error:
    print(json.dumps(str(error)))
"""


@pytest.fixture
def nvml(tmp_path):
    return SimulatedNvml(tmp_path / "nvml", watts=[250, 100])


@pytest.fixture
def call(nvml, tmp_path):
    """A function's result or its error's message, from a process that loads the simulator."""
    env = os.environ | nvml.env | {"RIGBENCH_LOCK": str(tmp_path / "lock")}

    def run(name, *arguments, **options):
        command = [sys.executable, "-c", _CALL, json.dumps([name, arguments, options])]
        return json.loads(subprocess.check_output(command, env=env))

    return run


def state(nvml):
    return [(gpu.persistence, gpu.limit_mw, gpu.locked_min, gpu.locked_max) for gpu in nvml.gpus]


def test_only_the_named_gpu_is_set_and_it_is_put_back_exactly(nvml, call):
    nvml.gpus[1].limit_mw = 275_500
    uuids, before = [nvml.gpus[1].uuid], state(nvml)
    saved = call("snapshot", uuids)
    held = call("apply", uuids, power_limit="70%", clock_mhz=1200)
    assert held == {"gpu_power_limit_w": 210, "gpu_clock_mhz": 1200}
    assert state(nvml) == [before[0], (1, 210_000, 1200, 1200)]
    call("restore", saved)
    assert state(nvml) == before


@pytest.mark.parametrize("tuning", [{"clock_mhz": 900}, {"power_limit": "199,5 W"}])
def test_a_provisioned_clock_outlasts_a_workloads_tuning(nvml, call, tuning):
    call("apply", None, clock_mhz=1200)
    before, saved = state(nvml), call("snapshot")
    call("apply", None, **tuning)
    assert state(nvml) != before
    call("restore", saved)
    assert state(nvml) == before


def test_limits_that_differ_are_given_by_gpu(nvml, call):
    nvml.gpus[1].default_limit_mw = 400_000
    held = call("apply", None, power_limit="50%")
    assert held == {"gpu_power_limit_w": {nvml.gpus[0].uuid: 150, nvml.gpus[1].uuid: 200}}


@pytest.mark.parametrize(
    ("tuning", "message"),
    [
        ({"power_limit": "10%"}, "from 100 to 400 W; not 30 W"),
        ({"power_limit": "nan"}, "watts or a share"),
        ({"clock_mhz": 99999}, "has no clock of 99999 MHz"),
    ],
)
def test_a_value_that_the_gpu_lacks_is_refused_and_not_rounded(nvml, call, tuning, message):
    before = state(nvml)
    assert message in call("apply", None, **tuning)
    assert state(nvml) == before


def test_a_refusal_by_the_second_gpu_undoes_the_first(nvml, call):
    before = state(nvml)
    nvml.gpus[1].fail(NO_PERMISSION, "set")
    assert "needs root" in call("apply", None, power_limit=200, clock_mhz=1200)
    assert state(nvml) == before
