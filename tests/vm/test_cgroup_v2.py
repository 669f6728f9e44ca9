"""A real cgroup v2 host with systemd's driver, and a runner that is not root."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

import rigbench
from tests.support.apt_server import AptServer
from tests.support.docker_image import root_file_system
from tests.support.vm import VirtualMachine, requires_guest
from tests.support.vm_image import USER

MIB = 2**20
LIBRARIES = ("psutil", "docker", "requests", "urllib3", "idna", "certifi", "charset_normalizer")
WORKLOAD = """
import os, time
os.mkdir(os.environ["RIGBENCH_OUT"] + "/made")
with open(os.environ["RIGBENCH_OUT"] + "/made/cached", "wb") as file:
    for _ in range(60): file.write(bytes(2**20))
held = b"x" * (100 * 2**20)
print(time.process_time())
"""
RUNNER = """
import json, pathlib, shutil, sys
from rigbench.model.plan import main_process
from rigbench.runtimes.request import TrialRequest
from rigbench.measuring.bench import Bench
folders = [pathlib.Path(name).absolute() for name in ("trial", "cwd", "out")]
for folder in folders: folder.mkdir()
container = {"image": "small", "build": None, "volumes": [], "options": {"network": "none"}}
process = main_process(["python3", "-c", sys.stdin.read()], container=container)
request = TrialRequest([process], *folders)
with Bench() as bench:
    print(json.dumps(bench.run(request)))
shutil.rmtree("out")
"""


@pytest.mark.vm
@pytest.mark.slow
@pytest.mark.timeout(1800)
@requires_guest
def test_an_unprivileged_runner_measures_a_container_on_cgroup_v2(tmp_path):
    with AptServer(tmp_path / "apt") as apt, VirtualMachine(tmp_path / "vm") as guest:
        guest.use_debian(apt, ["docker.io", "apparmor"])
        guest.run("apt-get update; apt-get install -y --no-install-recommends docker.io apparmor")
        guest.run(f"usermod -aG docker {USER}")
        with root_file_system().open("rb") as image:
            subprocess.run(guest.ssh(command="docker import - small"), stdin=image, check=True)
        sources = ["-C", Path(rigbench.__file__).parents[1], "rigbench"]
        sources += ["-C", sysconfig.get_path("purelib"), *LIBRARIES]
        code = subprocess.check_output(["tar", "-c", *sources])
        subprocess.run(guest.ssh(command="tar -x", user=USER), input=code, check=True)
        guest.write(f"/home/{USER}/runner.py", RUNNER)

        trial = json.loads(guest.run("python3 runner.py", user=USER, input=WORKLOAD))

        assert (trial["status"], trial["error"]) == ("ok", None)
        truth_s = float(guest.run("cat trial/stdout.log", user=USER))
        print(truth_s, trial["metrics"])
        engine = guest.run("docker info -f '{{.CgroupVersion}} {{.CgroupDriver}} {{.Containers}}'")
        assert engine.split() == ["2", "systemd", "0"]
    assert truth_s <= trial["metrics"]["cpu_s"] < 1.5 * truth_s
    assert 100 * MIB < trial["metrics"]["peak_memory_bytes"] < 115 * MIB
