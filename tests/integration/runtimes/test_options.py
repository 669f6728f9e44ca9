import json
import subprocess
import sys
from hashlib import sha256

import pytest

from rigbench.runtimes.docker import options
from rigbench.runtimes.docker.engine import engine_problem
from rigbench.runtimes.runtime import LaunchError

CDI_SPEC = """cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
  - name: "0"
  - name: GPU-aa-1
  - name: all
"""


def test_gpus_go_by_cdi_only_where_it_lists_them_all(tmp_path):
    (tmp_path / "nvidia.yaml").write_text(CDI_SPEC)
    info = {"CDISpecDirs": [str(tmp_path / "absent"), str(tmp_path)]}
    assert options.gpu_requests(["GPU-aa-1"], info) == [
        {"Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=GPU-aa-1"]}
    ]
    for uuids, engine in ((["GPU-aa-1", "GPU-bb-2"], info), (["GPU-aa-1"], {})):
        assert options.gpu_requests(uuids, engine) == [
            {"Driver": "nvidia", "DeviceIDs": uuids, "Capabilities": [["gpu"]]}
        ]
    assert options.gpu_requests([], info) == []


def test_a_cuda_image_does_not_get_gpus_that_are_not_measured():
    image = {"Env": ["NVIDIA_VISIBLE_DEVICES=all"]}
    assert options.environment({}, image, []) == {"NVIDIA_VISIBLE_DEVICES": "void"}
    assert options.environment({}, image, ["GPU-1"]) == {"NVIDIA_VISIBLE_DEVICES": "GPU-1"}


def test_a_volume_is_a_path_a_home_path_or_a_name():
    assert options.volume_mount("~/d:/d:ro", "/h") == options.bind("/h/d", "/d", read_only=True)
    assert options.volume_mount("cache:/c", "/h")["Type"] == "volume"
    with pytest.raises(LaunchError, match="is not HOST:/CONTAINER"):
        options.volume_mount("/only", "/h")


def test_an_absent_or_remote_engine_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    assert "fix: `rigbench provision --tags docker -e user=" in engine_problem()
    monkeypatch.setenv("DOCKER_HOST", "tcp://127.0.0.1:9")
    assert "not on a local socket" in engine_problem()


def test_the_engine_of_the_users_docker_context_is_used(engine, monkeypatch, tmp_path):
    meta = tmp_path / "contexts/meta" / sha256(b"rootless").hexdigest() / "meta.json"
    meta.parent.mkdir(parents=True)
    meta.write_text(json.dumps({"Endpoints": {"docker": {"Host": engine.env["DOCKER_HOST"]}}}))
    (tmp_path / "config.json").write_text('{"currentContext": "rootless"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    monkeypatch.delenv("DOCKER_HOST")
    assert engine_problem() is None


def test_asking_for_the_engine_does_not_load_the_sdk(engine):
    program = (
        "import sys; from rigbench.runtimes.docker.engine import engine_problem\n"
        "print(engine_problem(), 'docker' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "None False\n"
