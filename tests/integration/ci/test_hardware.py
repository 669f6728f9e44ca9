import json
import os
import subprocess
import sys

from tests.support.nvml import DRIVER_MISMATCH, SimulatedNvml

ASK = "import json, rigbench.provision.ci.installation as i; print(json.dumps(i.gpu_names()))"


def gpu_names(nvml):
    return json.loads(
        subprocess.check_output([sys.executable, "-c", ASK], env=os.environ | nvml.env)
    )


def test_each_gpu_is_named(tmp_path):
    nvml = SimulatedNvml(tmp_path, watts=[250, 70])
    nvml.gpus[0].name, nvml.gpus[1].name = b"NVIDIA L40S", b"Tesla T4"
    assert gpu_names(nvml) == [["NVIDIA L40S", "Tesla T4"], None]


def test_a_sick_driver_is_a_reason(tmp_path):
    names, reason = gpu_names(SimulatedNvml(tmp_path, init_error=DRIVER_MISMATCH))
    assert (names, "mismatch" in reason) == ([], True)
