"""The whole way: a spec, SSH, and a user who has no root, no Docker and no FUSE."""

import os
import signal

import psutil
import pytest

from tests.support.apptainer import find_apptainer, host_path, sandbox
from tests.support.nvml import SimulatedNvml
from tests.support.sshd import UID
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.cluster]


@pytest.fixture
def add_host(lab):
    temporary = lab.folder / "temporary"
    temporary.mkdir()
    temporary.chmod(0o1777)

    def add_host(env=(), **variables):
        env = {"PATH": host_path(), "TMPDIR": str(temporary), **dict(env)}
        return lab.add_host("gpu1", unprivileged=True, env=env, **variables)

    find_apptainer()
    yield add_host
    wait_until(lambda: not os.listdir(temporary), "no temporary file is left")
    wait_until(lambda: not apptainers_of(lab), "no container is left")


def apptainers_of(lab):
    found = psutil.process_iter(["environ", "uids"])
    return [p for p in found if p.info["uids"][0] == UID and str(lab.folder) in str(p.info)]


def test_a_dockers_spec_runs_unchanged(lab, add_host, registry, small_image):
    nvml = SimulatedNvml(lab.folder / "nvml", watts=[250, 100])
    home = add_host(nvml.env)
    python = sandbox(lab.folder / "python")
    lab.write("given.txt", "given\n")
    lab.write("health", "")
    lab.env["TOKEN"] = "hf_s3cretvalue"
    fit = {
        "name": "fit",
        "image": registry.name,
        "requires": {"docker": True},
        "files": ["given.txt"],
        "gpu_ids": [1],
        "secrets": ["TOKEN"],
        "setup": "echo learnt > $RIGBENCH_DATA/set",
        "command": "cat own.txt given.txt $RIGBENCH_DATA/set > $RIGBENCH_OUT/model; echo > log; "
        "echo $CUDA_VISIBLE_DEVICES $TOKEN $(id -u); sleep 1",
        "artifacts": ["log"],
    }
    infer = {"name": "infer", "image": registry.name, "needs": ["fit"], "gpus": 0}
    serve = {"name": "serve", "image": str(python), "files": ["health"], "gpus": 0}
    serve["server"] = {"command": "python -m http.server -b 127.0.0.1 $RIGBENCH_PORT"}
    serve["command"] = (
        "python3 -c 'import os, urllib.request as r; r.urlopen(os.environ[\"RIGBENCH_URL\"])'"
    )
    lab.spec(fit, {**infer, "command": "cat {{ needs.fit }}/model"}, serve)

    lab.rigbench("run", "spec.yml")

    trials = {each["workload"]: each for each in lab.trials()}
    assert [each["status"] for each in trials.values()] == ["ok"] * 3
    fitted = trials["fit"]
    assert lab.stdout(fitted) == f"{nvml.gpus[1].uuid} *** {UID}\n"
    assert fitted["metrics"]["gpu_energy_j"] / fitted["metrics"]["wall_s"] == pytest.approx(
        100, 0.2
    )
    assert "no_gpu_driver" in fitted["flags"] and "no_gpu_driver" not in trials["infer"]["flags"]
    assert fitted["image"]["digest"] == small_image.digest
    assert fitted["image"]["runtime"].startswith("Apptainer 1.")
    assert (lab.latest / "hosts/gpu1/trials" / fitted["id"] / "artifacts/log").exists()
    assert lab.stdout(trials["infer"]) == "own\ngiven\nlearnt\n"
    assert len(list(home.glob("images/*/image.sif"))) == 1
    lab.rigbench("clean", "-i", "lab.yml", "--days", "0")
    assert not os.listdir(home / "images")


@pytest.mark.exhaustive
def test_ctrl_c_leaves_nothing_and_root_runs_the_image_as_the_user(lab, add_host, small_image):
    home = add_host(ansible_become=True)
    image = f"docker-archive:{small_image.save(lab.folder / 'small.tar')}"
    lab.write("given.txt", "given\n")
    command = "echo more >> given.txt && echo $(id -u) > /marks/began; setsid sleep 300 & wait"
    keys = {"files": ["given.txt"], "volumes": [f"{lab.marks}:/marks"]}
    lab.spec({"name": "w", "image": image, "command": command, **keys})
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("began")
    assert apptainers_of(lab)
    os.killpg(run.pid, signal.SIGINT)
    lab.finish(run, expect=130)
    assert lab.mark_lines("began") == [str(UID)]
    assert {path.lstat().st_uid for path in home.rglob("*")} == {UID}


@pytest.mark.exhaustive
def test_the_inventorys_choice_reaches_the_doctor_and_a_wrong_one_is_refused(lab, add_host):
    add_host(rigbench_container_runtime="apptainer")
    assert "Apptainer 1." in lab.rigbench("doctor", "-i", "lab.yml")
    inventory = lab.cwd / "lab.yml"
    inventory.write_text(inventory.read_text().replace('"apptainer"', '"podman"'))
    lab.spec({"name": "w", "image": "a", "command": "true"})
    said = " ".join(lab.rigbench("run", "spec.yml", expect=1).split())
    assert "rigbench_container_runtime is 'podman', but must be docker or apptainer" in said
