"""Which runtime a host uses. None is started."""

import pytest

from rigbench.agent.requirements import unmet_for
from rigbench.errors import RigbenchError
from rigbench.measuring.bench import Bench
from rigbench.runtimes.apptainer.sources import Source
from rigbench.runtimes.runtime import (
    RUNTIME_VARIABLE,
    container_runtime,
    runtime_version,
    uses_apptainer,
)


@pytest.fixture(autouse=True)
def bare_host(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.delenv(RUNTIME_VARIABLE, raising=False)


@pytest.fixture
def singularity(tmp_path):
    (tmp_path / "singularity").write_text("#!/bin/sh\necho singularity-ce version 4.1.1")
    (tmp_path / "singularity").chmod(0o755)


def test_without_apptainer_it_is_docker_that_is_missed():
    with pytest.raises(RigbenchError, match="there is no Docker engine"):
        runtime_version()


def test_without_docker_apptainer_is_used_under_either_name(singularity):
    assert runtime_version() == "Singularity-ce 4.1.1"


def test_a_working_docker_comes_first_for_the_images_that_it_can_run(singularity, monkeypatch):
    monkeypatch.setattr("rigbench.runtimes.docker.engine.engine_version", lambda: "27")
    assert not any(map(uses_apptainer, [None, "a:1", "docker://a", "oci:1", "oci/a"]))
    assert all(map(uses_apptainer, ["/a.sif", "~/a", "oras://a/b", "docker-archive:/a.tar"]))
    assert uses_apptainer("images/a.sif") and not uses_apptainer("a:1.sif")


def test_the_inventory_decides(monkeypatch):
    monkeypatch.setenv(RUNTIME_VARIABLE, "Apptainer")
    with pytest.raises(RigbenchError, match="neither apptainer nor singularity"):
        runtime_version()
    monkeypatch.setenv(RUNTIME_VARIABLE, "docker")
    with pytest.raises(RigbenchError, match="only Apptainer runs the image /a"):
        container_runtime("/a").prepare_image({"image": "/a", "build": None})
    monkeypatch.setenv(RUNTIME_VARIABLE, "podman")
    with pytest.raises(RigbenchError, match="is 'podman', but must be docker or apptainer"):
        container_runtime()


@pytest.mark.parametrize(
    ("container", "runs"), [({"image": "a"}, True), ({"image": None}, False), (None, False)]
)
def test_apptainer_meets_requires_docker_only_for_an_image(singularity, container, runs):
    requires = {"gpus": 0, "gpu_memory_bytes": 0, "max_gpus": None, "docker": True}
    case = {"requires": requires, "gpu_ids": None, "processes": [{"container": container}]}
    with Bench() as bench:
        lack = unmet_for(case, bench)
    assert lack is None if runs else lack[1].startswith("requires Docker: there is no Docker")


def test_a_shipped_image_is_cached_by_its_content(tmp_path):
    for run, content in (("a", "one"), ("b", "one"), ("c", "two")):
        (tmp_path / run).mkdir()
        (tmp_path / run / "my.sif").write_text(content)
    a, b, c = (Source.of("my.sif", "/home/me", tmp_path / run).stamp() for run in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    ("name", "uri"),
    [
        ("pytorch/pytorch:2.5", "docker://pytorch/pytorch:2.5"),
        ("lab:5000/a@sha256:ab", "docker://lab:5000/a@sha256:ab"),
        ("lab:5000/a:1.0@sha256:ab", "docker://lab:5000/a@sha256:ab"),
        ("oras://lab/a:1", "oras://lab/a:1"),
        ("docker-archive:~/a.tar:a:1", "docker-archive:/home/me/a.tar:a:1"),
    ],
)
def test_a_name_as_apptainer_takes_it(name, uri):
    assert Source.of(name, "/home/me").uri == uri
