"""What a spec gets of GPUs that are divided by MIG, or have no memory of their own."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.support.nvml import NOT_SUPPORTED, UNKNOWN, SimulatedNvml

GIB = 2**30
SMALL, LARGE = "MIG-11111111", "MIG-22222222"
ASK = """
import json, sys
from rigbench.agent.requirements import unmet_for
from rigbench.errors import RigbenchError
from rigbench.measuring.bench import Bench
def answer(count=None, ids=None, visible=None, gib=0):
    requires = {"gpus": count or 0, "max_gpus": None, "gpu_memory_bytes": gib * 2**30, "docker": 0}
    try:
        if gib:
            return (unmet_for({"requires": requires, "gpu_ids": ids}, bench) or ["runs"])[-1]
        return bench.select_gpus(count, ids, {"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    except RigbenchError as error:
        return str(error)
with Bench() as bench:
    print(json.dumps([answer(**question) for question in json.loads(sys.argv[1])]))
"""


def check(nvml, *cases):
    """Each case is a question, and its ids or a part of its message."""
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    command = [sys.executable, "-c", ASK, json.dumps([question for question, _ in cases])]
    answers = json.loads(subprocess.check_output(command, env=env | nvml.env))
    for (question, expected), answer in zip(cases, answers, strict=True):
        assert expected in answer if isinstance(expected, str) else answer == expected, question


def test_a_divided_gpu_is_never_handed_out_as_a_board(tmp_path):
    nvml = SimulatedNvml(tmp_path, watts=[100] * 3)
    divided, whole, empty = nvml.gpus
    divided.memory_total = empty.memory_total = 80 * GIB
    divided.divide({SMALL: 10 * GIB, LARGE: 40 * GIB})
    empty.divide({})
    check(
        nvml,
        ({"count": 1}, [whole.uuid]),
        ({"count": 1, "visible": "0"}, [LARGE]),
        ({"ids": ["0"]}, [LARGE]),
        ({"ids": [SMALL]}, [SMALL]),
        ({"count": 2, "visible": f"{SMALL},{LARGE}"}, [SMALL, LARGE]),
        ({"count": 2}, f"GPU 0 is divided into slices ({SMALL}, {LARGE}); name what"),
        ({"count": "all"}, "GPU 2 is divided into slices (none that this user can see)"),
        ({"ids": ["2"]}, "create one"),
        ({"gib": 40}, "runs"),
        ({"gib": 80}, "a divided GPU counts by its slice's memory"),
        ({"gib": 40, "ids": [SMALL]}, "requires 1 GPU of 40 GiB, and this host has 0"),
    )


@pytest.mark.parametrize(
    ("error", "little", "much"),
    [(NOT_SUPPORTED, "runs", "this host has 0"), (UNKNOWN, *["1 GPU whose memory is unknown"] * 2)],
)
def test_memory_that_the_driver_does_not_give_is_not_taken_as_none(tmp_path, error, little, much):
    nvml = SimulatedNvml(tmp_path)
    nvml.gpus[0].fail(error, "memory")
    host_gib = psutil.virtual_memory().total / GIB
    check(nvml, ({"gib": host_gib / 2}, little), ({"gib": host_gib * 2}, much))
