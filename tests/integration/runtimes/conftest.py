import itertools

import pytest

from rigbench.model.plan import main_process
from rigbench.runtimes.request import TrialRequest


@pytest.fixture
def engine(docker_engine, monkeypatch):
    """The private engine, which every test must leave without a container."""
    monkeypatch.setenv("DOCKER_HOST", docker_engine.env["DOCKER_HOST"])
    yield docker_engine
    left = docker_engine.containers()
    for container in left:
        container.remove(force=True)
    assert not left


@pytest.fixture
def request_for(engine, tmp_path):
    numbers = itertools.count()
    for name in ("cwd", "data"):
        (tmp_path / name).mkdir()

    def make(
        command,
        *,
        image=None,
        volumes=(),
        options=None,
        env=None,
        **fields,
    ):
        number = next(numbers)
        folder, out = tmp_path / f"trial{number}", tmp_path / f"out{number}"
        folder.mkdir()
        out.mkdir()
        container = {
            "image": image or engine.image,
            "build": None,
            "volumes": list(volumes),
            "options": {"network": "none", **(options or {})},
        }
        processes = [main_process(command, env, container)]
        return TrialRequest(processes, folder, tmp_path / "cwd", out, tmp_path / "data", **fields)

    return make


@pytest.fixture
def run(request_for, monkeypatch, tmp_path):
    """Run a trial; give its measurement, with the request and the output added."""
    from rigbench.measuring.bench import Bench

    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "no-sensors"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def run(command, **fields):
        request = request_for(command, **fields)
        with Bench() as bench:
            measurement = bench.run(request)
        logs = {name: (request.folder / f"{name}.log").read_text() for name in ("stdout", "stderr")}
        return {**measurement, **logs, "request": request}

    return run
