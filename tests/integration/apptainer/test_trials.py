"""Trials under the real Apptainer."""

import ctypes.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.amdgpu import Card, SimulatedAmdgpu
from tests.support.apptainer import AWKWARD, find_apptainer
from tests.support.nvml import SimulatedNvml

pytestmark = [pytest.mark.slow, pytest.mark.cluster]
MIB = 2**20


def variables(trial):
    return dict(each.split("=", 1) for each in trial["stdout"].split("\0")[:-1])


def kept(trial):
    folder = trial["folder"] / "artifacts"
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_values_stay_text_and_nothing_of_the_hosts_gets_in(run, monkeypatch, tmp_path):
    for name in ("LEAK", "APPTAINERENV_LEAK", "SINGULARITYENV_LEAK", "ftp_proxy"):
        monkeypatch.setenv(name, "leaked")
    monkeypatch.setenv("APPTAINER_BIND", f"{tmp_path}:/leaked")
    env = {"GIVEN": AWKWARD, "BOTH": "spec", "EMPTY": "", "a.b": AWKWARD, "PYTHONPATH": "/mine"}
    trial = run(["env", "-0"], env=env, variables={"RIGBENCH_NODE_RANK": "1"})
    seen = variables(trial)
    assert "leaked" not in trial["stdout"] and trial["stderr"] == ""
    assert [seen[name] for name in ("GIVEN", "OWN", "a.b")] == [AWKWARD] * 3
    assert (seen["BOTH"], seen["EMPTY"], seen["ENTERED"]) == ("spec", "", "yes")
    assert seen["PYTHONPATH"].startswith("/mine:") and seen["PYTHONPATH"].endswith(":/own")
    assert (seen["RIGBENCH_NODE_RANK"], seen["CUDA_VISIBLE_DEVICES"]) == ("1", "")
    assert run(["echo", AWKWARD])["stdout"] == AWKWARD + "\n"
    assert run(f"ls -A $HOME; ls {tmp_path}/cwd || ls {Path.cwd()}")["stdout"] == ""


def test_a_variable_that_bash_keeps_read_only_does_not_end_the_container(run):
    libraries = re.findall(r"/\S+libtinfo\S+", subprocess.getoutput("ldd /bin/bash"))
    volumes = ["/bin/bash:/usr/bin/sh:ro", *(f"{path}:{path}:ro" for path in libraries)]
    trial = run("echo ran", volumes=volumes, env={"UID": "7"})
    assert trial["stdout"] == "ran\n", trial["error"]


def test_a_secret_is_in_no_process_list_or_file(run, images, tmp_path):
    secret = f"hf_{os.urandom(8).hex()}"
    search = """
import glob, os
secret = os.environ["TOKEN"].encode()
files = [*glob.glob("/proc/[0-9]*/cmdline"), *glob.glob("/host/tmp/**", recursive=True)]
for file in [*files, *glob.glob("/.*.sh"), *glob.glob("/.singularity.d/env/*")]:
    try: assert not os.path.isfile(file) or secret not in open(file, "rb").read(), file
    except OSError: pass
print(len(secret), secret.decode())"""
    (tmp_path / "cwd/search.py").write_text(search)
    keys = {"volumes": [f"{tmp_path}:/host"], "secrets": {"TOKEN": secret}}
    trial = run("python search.py", image=images / "python", **keys)
    assert (trial["stdout"], trial["stderr"]) == ("19 ***\n", "")


def test_files_merge_with_the_workdir_and_each_trial_starts_afresh(run, tmp_path):
    (tmp_path / "cwd/pkg").mkdir()
    (tmp_path / "cwd/pkg/b").write_text("b\n")
    command = (
        "cat own.txt pkg/a pkg/b; ls pkg/new /tmp/x ~/x; echo new > pkg/new; echo x > /tmp/x; "
        "echo x > ~/x; echo out > $RIGBENCH_OUT/result; echo d >> $RIGBENCH_DATA/d"
    )
    for _ in range(2):
        trial = run(command, artifacts=["pkg", "result"])
        assert (trial["status"], trial["stdout"]) == ("ok", "own\na\nb\n")
        assert kept(trial) == {"pkg/new": "new\n", "result": "out\n"}
    assert (tmp_path / "data/d").read_text() == "d\nd\n"
    assert os.listdir(tmp_path / "cwd/pkg") == ["b"]


def test_a_folder_of_the_workloads_does_not_hide_a_link_of_the_images(run, images, tmp_path):
    (tmp_path / "cwd/bin").mkdir()
    (tmp_path / "cwd/bin/tool").write_text("#!/bin/sh\necho tool")
    (tmp_path / "cwd/bin/tool").chmod(0o755)
    assert run("bin/tool", image=images / "python")["stdout"] == "tool\n"


def test_cwd_is_the_images_or_the_hosts_and_must_exist(run, tmp_path):
    trial = run("cat a; echo > made", start_in="pkg", artifacts=["made"])
    assert (trial["stdout"], kept(trial)) == ("a\n", {"made": "\n"})
    assert run("cat own.txt", start_in="/opt/app")["stdout"] == "own\n"
    (tmp_path / "code").mkdir()
    trial = run("echo > made", start_in="~/code", artifacts=["made"])
    assert kept(trial) == {"made": "\n"} and (tmp_path / "code/made").exists()
    error = run("true", start_in="typo")["error"]
    assert "there is no folder /app/typo to enter; /app has own.txt pkg" in error


def test_volumes_inputs_and_options_reach_the_container(run, tmp_path):
    odd = tmp_path / 'a, "set"'
    odd.mkdir()
    (odd / "x").write_text("x\n")
    cpu = max(os.sched_getaffinity(0))
    trial = run(
        f"cat /set/x '{odd}/x'; touch /set/y || touch '{odd}/y' || echo read-only; ulimit -n; "
        "echo kept > /named/file; cat /proc/net/dev /proc/self/status >&2",
        volumes=[f"{odd}:/set:ro", "models:/named"],
        inputs=[odd],
        cpus=[cpu],
        options={"ulimits": {"nofile": [321, 654]}, "ipc": "host", "network": "none"},
    )
    assert trial["stdout"].split() == ["x", "x", "read-only", "321"]
    assert f"Cpus_allowed_list:\t{cpu}\n" in trial["stderr"] and "eth" not in trial["stderr"]
    assert run("cat /n/file", volumes=["models:/n"])["stdout"] == "kept\n"


def test_what_cannot_be_given_is_refused_with_the_reason(run, tmp_path):
    for keys, why in [
        ({"options": {"user": "4321"}}, "container.user: 4321 needs Docker"),
        ({"options": {"network": "mine"}}, "container.network: mine needs Docker"),
        ({"options": {"devices": ["/dev/null:/dev/x"]}}, "under their own names"),
        ({"options": {"devices": ["/dev/typo"]}}, "this host has no /dev/typo"),
        ({"options": {"ulimits": {"nofile": [-1, -1]}}}, "cannot raise a limit"),
        ({"volumes": [f"{tmp_path}/typo:/set"]}, "correct `volumes`"),
    ]:
        trial = run("true", **keys)
        assert trial["status"] == "failed" and why in trial["error"]


def test_it_ends_as_a_process_of_the_host_does(run):
    trial = run("echo bad >&2; setsid sleep 300 & exit 7")
    assert (trial["exit_code"], trial["stderr"]) == (7, "bad\n")
    assert "left 1 running" in trial["flag_details"]["left_processes"]
    assert run("kill -9 $$")["exit_code"] == -9
    assert run(["typo"])["exit_code"] == 127
    # One SIGTERM, which Apptainer would repeat, and the image is still there after it.
    trial = run("trap 'cat own.txt' TERM; sleep 300 & wait; sleep 0.3; exit 3", timeout_s=1)
    assert (trial["status"], trial["stdout"]) == ("timeout", "own\n")


def test_apptainers_own_time_and_memory_are_not_the_workloads(run, images):
    slow = images / "slow"
    shutil.copytree(images / "python", slow, symlinks=True, copy_function=os.link)
    (slow / ".singularity.d/env").mkdir(parents=True)
    (slow / ".singularity.d/env/90-environment.sh").write_text("/bin/sleep 2; export OWN=sif")
    trial = run("echo $OWN; sleep 0.3", image=slow)
    assert trial["stdout"] == "sif\n" and "left_processes" not in trial["flags"]
    metrics = trial["metrics"]
    assert 0.3 < metrics["wall_s"] < 2 and metrics["cpu_s"] < 0.03
    assert metrics["peak_memory_bytes"] < 10 * MIB  # Apptainer has over 20.


def test_the_probe_phases_and_the_profile_work(run, images, tmp_path):
    (tmp_path / "cwd/main.py").write_text(
        "import rigbench, time\n"
        "with rigbench.phase('train'):\n"
        "    rigbench.metric('samples', 64); held = b'x' * 100 * 2**20\n"
        "    while time.process_time() < 0.4: pass\n"
    )
    trial = run("python main.py", image=images / "python", profile=True)
    assert trial["reported"] == {"samples": 64} and trial["phases"][0]["name"] == "train"
    assert trial["metrics"]["cpu_s"] > 0.3
    assert 100 < trial["metrics"]["peak_memory_bytes"] / MIB < 140
    assert "main.py:1" in {function["location"] for function in trial["profile"]["functions"]}


def test_the_hosts_driver_comes_with_a_gpu_and_only_then(run, monkeypatch, tmp_path):
    trial = run("true", gpu_uuids=["GPU-b"])
    assert "no_gpu_driver" in trial["flags"] or ctypes.util.find_library("cuda")
    driver = tmp_path / "driver"
    library = shutil.copy(
        SimulatedNvml(driver).env["LD_LIBRARY_PATH"] + "/libnvidia-ml.so.1", driver / "libcuda.so.1"
    )
    (driver / "ldconfig").write_text(f"#!/bin/sh\necho ' libcuda.so.1 (libc6) => {library}'")
    (driver / "ldconfig").chmod(0o755)
    monkeypatch.setenv("PATH", f"{driver}:{os.environ['PATH']}")
    command = "echo $CUDA_VISIBLE_DEVICES $LD_LIBRARY_PATH; ls /.singularity.d/libs"
    trial = run(command, gpu_uuids=["GPU-b"], env={"LD_LIBRARY_PATH": "/mine"})
    assert trial["stdout"] == "GPU-b /mine:/.singularity.d/libs\nlibcuda.so.1\n"
    assert "no_gpu_driver" not in trial["flags"]
    assert "libcuda" not in run(command)["stdout"]


def test_without_overlays_the_image_is_read_only_but_has_the_files(run, monkeypatch, tmp_path):
    config = Path(find_apptainer()).resolve().parents[1] / "etc/apptainer/apptainer.conf"
    if os.geteuid() or not config.exists():
        pytest.skip("needs root and conda's apptainer, to change its configuration")
    text = config.read_text().replace("enable overlay = yes", "enable overlay = no")
    (tmp_path / "conf").write_text(text)
    monkeypatch.setenv("APPTAINER_CONFIG_FILE", str(tmp_path / "conf"))
    (tmp_path / "cwd/given").write_text("given\n")
    trial = run("cat own.txt given; touch ~/x /tmp/y $RIGBENCH_OUT/z && ! touch /opt/x")
    assert (trial["status"], trial["stdout"]) == ("ok", "own\ngiven\n"), trial["error"]


def test_amd_gpus_are_chosen_by_variable_and_come_with_the_hosts_libdrm(run, monkeypatch, tmp_path):
    SimulatedAmdgpu(os.environ["RIGBENCH_SYSFS"], [Card(9, 10), Card(2, 20)])
    (library := tmp_path / "libdrm_amdgpu.so.1").write_bytes(Path(sys.executable).read_bytes())
    (tmp_path / "ldconfig").write_text(f"#!/bin/sh\necho ' {library.name} (libc6) => {library}'")
    (tmp_path / "ldconfig").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    command = "echo $ROCR_VISIBLE_DEVICES/${CUDA_VISIBLE_DEVICES-no}; ls /.singularity.d/libs"
    trial = run(command, gpu_uuids=["GPU-pci-0000-02-00-0"], env={"HIP_VISIBLE_DEVICES": "1"})
    assert trial["stdout"].split() == ["1/no", library.name], trial
    assert "no_gpu_driver" not in trial["flags"]
    assert run(command, gpu_uuids=[])["stdout"] == "/\n"
