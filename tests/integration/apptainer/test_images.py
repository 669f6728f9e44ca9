"""Pulling and caching images for the real Apptainer."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest

from rigbench.errors import RigbenchError
from rigbench.runtimes.runtime import ImageCache, container_runtime
from tests.support.apptainer import digest, push_sif

pytestmark = [pytest.mark.slow, pytest.mark.cluster]


def digest_in(note):
    return json.loads(Path(note).read_text())["digest"]


def test_hosts_that_share_a_cache_pull_once(prepare, registry, small_image, tmp_path):
    cache = tmp_path / "cache"
    runtime = container_runtime(None, ImageCache(cache, nullcontext))
    assert runtime.image_id(registry.name) is None
    with ThreadPoolExecutor() as pool:
        notes = list(pool.map(prepare, [registry.name] * 3, [cache] * 3))
    notes.append(prepare(f"docker://{registry.name}", cache))
    assert {*map(digest_in, notes), runtime.image_id(registry.name)} == {small_image.digest}
    assert sum(path.endswith(digest(small_image.layer)) for path in registry.asked) == 1
    assert len(os.listdir(cache)) == 1 and not list(cache.glob("*/staging"))


@pytest.mark.exhaustive
def test_a_name_may_have_a_tag_and_a_digest(run, registry, small_image):
    trial = run("cat own.txt", image=(name := f"{registry.name}@{small_image.digest}"))
    assert trial["stdout"] == "own\n"
    assert (trial["image"]["name"], trial["image"]["digest"]) == (name, small_image.digest)


def test_a_sif_on_the_host_runs_and_is_left_as_it_was(run, prepare, images, tmp_path):
    note = Path(prepare(f"docker-archive:{images}/small.tar"))
    assert digest_in(note) == digest((images / "small.tar").read_bytes())
    sif = Path(shutil.copy(note.with_name("image.sif"), tmp_path / "my image.sif"))
    before = digest(sif.read_bytes())
    trial = run("cat own.txt; echo $ENTERED; echo x > own.txt", image="~/my image.sif")
    assert (trial["status"], trial["stdout"]) == ("ok", "own\n\n")
    assert trial["image"]["digest"] == digest(sif.read_bytes()) == before


@pytest.mark.parametrize("rig", ["child"], indirect=True)
def test_a_sif_among_the_files_runs_and_is_not_copied_into_the_container(rig, prepare, images):
    sif = Path(prepare(f"docker-archive:{images}/small.tar")).with_name("image.sif")
    shutil.copy(sif, rig.folder / "my.sif")
    (rig.folder / "given").write_text("")
    command = "[ -e given ] && [ -e own.txt ] && [ ! -e my.sif ]"
    rig.plan(command, image="./my.sif", files=["my.sif", "given"])
    rig.perform("finished")
    assert rig.collected == [(1, "ok"), (2, "ok"), (3, "ok")]


@pytest.mark.exhaustive
def test_a_sif_is_pulled_from_a_registry(run, prepare, registry, images):
    sif = Path(prepare(f"docker-archive:{images}/small.tar")).with_name("image.sif")
    trial = run("cat own.txt", image=push_sif(registry, sif))
    assert (trial["stdout"], trial["image"]["digest"]) == ("own\n", digest(sif.read_bytes()))


def test_a_sandboxs_digest_follows_its_content(prepare, images, tmp_path):
    copy = shutil.copytree(images / "python", tmp_path / "copy", symlinks=True)
    first = digest_in(prepare(str(copy)))
    assert first == digest_in(prepare(str(images / "python")))
    (copy / "usr/new").write_text("")
    assert digest_in(prepare(str(copy))) != first


def test_an_image_that_cannot_run_is_an_error_with_the_reason(prepare, registry, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.sif").write_text("not an image")
    for name, why in [
        (registry.name + "0", "cannot pull the image .*manifest unknown"),
        (f"{tmp_path}/typo.sif", "cannot read the image .*typo.sif: No such file"),
        ("mine.sif", "mine.sif is not in the working directory; add it to `files:`"),
        ("docker-archive:a.tar", "give the path of docker-archive:a.tar on the host"),
        (f"{tmp_path}/text.sif", "cannot unpack the image .*text.sif"),
        (f"{tmp_path}/empty", "the image needs /bin/sh"),
        (None, "`build:` needs Docker"),
    ]:
        with pytest.raises(RigbenchError, match=why) as caught:
            prepare(name)
        assert "DEBUG" not in str(caught.value) and "U=" not in str(caught.value)
