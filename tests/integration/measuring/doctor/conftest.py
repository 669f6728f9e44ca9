import json
import os
import subprocess
import sys

import pytest

_PROGRAM = """
import json, sys
from rigbench.measuring import doctor
from rigbench.measuring import facts
from rigbench.measuring.bench import Bench
with Bench() as bench:
    print(json.dumps({"facts": facts.gather, "doctor": doctor.examine}[sys.argv[1]](bench)))
"""


@pytest.fixture
def sysfs(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "sys" / name).write_text(f"{text}\n")

    return write


@pytest.fixture
def ask(tmp_path):
    """In a new process, which alone can load the simulated NVML."""

    def ask(what, env=()):
        own = {"RIGBENCH_SYSFS": f"{tmp_path}/sys", "DOCKER_HOST": f"unix://{tmp_path}/none"}
        command = [sys.executable, "-c", _PROGRAM, what]
        return json.loads(subprocess.check_output(command, env={**os.environ, **own, **dict(env)}))

    return ask
