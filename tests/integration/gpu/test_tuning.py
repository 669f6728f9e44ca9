import json
import os
import subprocess
import sys

import pytest

from rigbench.paths import project_root
from tests.support.nvml import NO_PERMISSION, SimulatedNvml

_CALL = """
import json, sys
from rigbench.errors import RigbenchError
from rigbench.gpu import tuning
name, arguments, options = json.loads(sys.argv[1])
try:
    print(json.dumps(getattr(tuning, name)(*arguments, **options)))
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


def test_a_lock_that_was_lost_is_set_again_and_anyone_may_read_its_note(nvml, call, tmp_path):
    call("apply", None, clock_mhz=1200)
    locked = state(nvml)
    nvml.gpus[0].locked_min = nvml.gpus[0].locked_max = 0
    earlier = os.umask(0o077)
    try:
        call("apply", None, clock_mhz=1200)
    finally:
        os.umask(earlier)
    assert state(nvml) == locked
    assert [note.stat().st_mode & 0o777 for note in tmp_path.glob("lock.clock-*")] == [0o644] * 2


def test_someone_elses_lock_outlasts_a_power_limit_but_not_a_clock(nvml, call):
    gpu = nvml.gpus[0]
    gpu.locked_min = gpu.locked_max = 1200
    for tuning, left in (({"power_limit": 200}, 1200), ({"clock_mhz": 900}, 0)):
        saved = call("snapshot")
        call("apply", None, **tuning)
        call("restore", saved)
        assert gpu.locked_max == left


@pytest.mark.parametrize("since", [0, 900])
def test_a_power_limit_does_not_bring_back_a_lock_that_is_only_noted(nvml, call, since):
    gpu = nvml.gpus[0]
    call("apply", None, clock_mhz=1200)
    gpu.locked_min = gpu.locked_max = since
    saved = call("snapshot")
    call("apply", None, power_limit=200)
    assert gpu.locked_max == since
    call("restore", saved)
    assert gpu.locked_max == since


def test_the_module_locks_each_time_and_is_changed_only_by_a_known_difference(lab):
    nvml = SimulatedNvml(lab.folder / "nvml")
    gpu = nvml.gpus[0]
    play = {"hosts": "localhost", "gather_facts": False}
    playbook = lab.folder / "play.json"
    playbook.write_text(
        json.dumps([{**play, "tasks": [{"rigbench.lab.gpu_settings": {"clock": 1200}}]}])
    )

    def changed(*options):
        command = [sys.executable, "-m", "ansible", "playbook", "-i", "localhost,", "-c", "local"]
        env = os.environ | lab.env | nvml.env
        output = subprocess.check_output(
            [*command, playbook, *options], cwd=project_root(), env=env, stdin=subprocess.DEVNULL
        )
        return b"changed=1" in output

    assert (changed(), gpu.locked_max) == (True, 1200)
    gpu.locked_min = gpu.locked_max = 0
    assert (changed("--check"), gpu.locked_max) == (True, 0)
    assert (changed(), gpu.locked_max) == (True, 1200)
    gpu.locked_min = gpu.locked_max = 0
    gpu.clock_mhz = 210  # At rest, a freed clock looks like a locked one.
    assert (changed(), gpu.locked_max) == (False, 1200)
