import itertools
from contextlib import nullcontext

import psutil
import pytest

from rigbench.measuring.bench import Bench
from rigbench.model.plan import main_process
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import RUNTIME_VARIABLE, ImageCache, container_runtime
from tests.support import apptainer


@pytest.fixture(scope="session")
def small_image():
    apptainer.find_apptainer()
    return apptainer.SmallImage()


@pytest.fixture(scope="session")
def images(small_image, tmp_path_factory):
    """A folder with small.tar, a sandbox named python, and the cache."""
    folder = tmp_path_factory.mktemp("images")
    small_image.save(folder / "small.tar")
    apptainer.sandbox(folder / "python")
    return folder


@pytest.fixture
def registry(small_image):
    with apptainer.registry(small_image) as server:
        yield server


@pytest.fixture
def prepare(images, monkeypatch, tmp_path):
    monkeypatch.setenv(RUNTIME_VARIABLE, "apptainer")
    monkeypatch.setenv("HOME", str(tmp_path))

    def prepare(name, cache=images / "cache"):
        runtime = container_runtime(name, ImageCache(cache, nullcontext))
        return runtime.prepare_image(
            {"image": name, "build": None}, tmp_path / "cwd", None, tmp_path
        )

    return prepare


@pytest.fixture
def run(images, prepare, monkeypatch, tmp_path):
    """Run a trial, which must leave nothing; give its measurement, with its output added."""
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "no-sensors"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    for name in ("cwd", "data", "tmp"):
        (tmp_path / name).mkdir()
    numbers, prepared = itertools.count(), {}

    def run(command, *, image=None, volumes=(), options=None, env=None, **fields):
        number, image = next(numbers), str(image or f"docker-archive:{images}/small.tar")
        folder, out = tmp_path / f"trial{number}", tmp_path / f"out{number}"
        folder.mkdir()
        out.mkdir()
        prepared[image] = prepared.get(image) or prepare(image)
        container = {"image": prepared[image], "volumes": list(volumes), "options": options or {}}
        processes, owner = [main_process(command, env, container)], str(folder)
        request = TrialRequest(
            processes, folder, tmp_path / "cwd", out, tmp_path / "data", owner=owner, **fields
        )
        with Bench() as bench:
            measurement = bench.run(request)
        left = [each.info["environ"] or {} for each in psutil.process_iter(["environ"])]
        assert owner not in [each.get("RIGBENCH_OWNER") for each in left]
        assert not list((tmp_path / "tmp").iterdir())
        logs = {name: (folder / f"{name}.log").read_text() for name in ("stdout", "stderr")}
        return {**measurement, **logs, "folder": folder}

    return run
