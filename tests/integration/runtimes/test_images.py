import subprocess

import pytest
from docker import APIClient

from rigbench.errors import RigbenchError
from rigbench.runtimes.docker.images import prepare_image


def container(image=None, **build):
    keys = ("folder", "git", "commit", "subfolder", "dockerfile")
    recipe = None if image else {**dict.fromkeys(keys), "args": {}, **build}
    return {"image": image, "build": recipe, "volumes": [], "options": {}}


def label(engine, prepared):
    return engine.client.images.get(prepared).labels["made"]


def test_an_image_that_is_here_is_not_pulled(engine):
    assert prepare_image(container(engine.image)) == engine.image


def test_a_failed_pull_names_the_image(engine):
    # The engine's loopback is its own, and nothing listens there.
    with pytest.raises(
        RigbenchError, match=r"cannot pull the image 127\.0\.0\.1:9/none: .*refused"
    ):
        prepare_image(container("127.0.0.1:9/none"))


def test_a_folder_is_built_with_its_arguments_and_again_when_it_changes(engine, tmp_path):
    wanted = container(dockerfile="Other", args={"WHO": "me"})
    for version in "12":
        (tmp_path / "Other").write_text(
            f"FROM {engine.image}\nARG WHO\nLABEL made=${{WHO}}{version}"
        )
        assert label(engine, prepare_image(wanted, tmp_path)) == f"me{version}"


def test_a_failed_build_shows_its_output_and_leaves_no_container(engine, tmp_path):
    with pytest.raises(RigbenchError, match="has no Dockerfile"):
        prepare_image(container(), tmp_path)
    (tmp_path / "Dockerfile").write_text(f"FROM {engine.image}\nRUN echo $((6 * 7)) wrong; exit 3")
    with pytest.raises(RigbenchError, match=r"(?s)non-zero code: 3.*42 wrong"):
        prepare_image(container(), tmp_path)


def test_a_git_url_is_built_at_its_commit_and_subfolder(engine, tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    git("init", "-q")
    (tmp_path / "models/a b").mkdir(parents=True)
    commits = []
    for version in ("old", "new"):
        (tmp_path / "models/a b/Dockerfile").write_text(
            f"FROM {engine.image}\nLABEL made={version}"
        )
        git("add", ".")
        git("commit", "-qm", version)
        commits.append(git("rev-parse", "HEAD").strip())

    def built(commit):
        wanted = container(git=tmp_path.as_uri(), commit=commit, subfolder="models/a b")
        return label(engine, prepare_image(wanted))

    assert [built(commits[0]), built(commits[0][:8]), built(None)] == ["old", "old", "new"]
    with pytest.raises(RigbenchError, match="cannot check out 1234567"):
        built("1234567")
    (tmp_path / ".git").rename(tmp_path / "gone")
    assert built(commits[0]) == "old"  # A pinned commit is fetched once.


@pytest.fixture
def omit(monkeypatch):
    """Takes fields out of the real engine's messages about a build."""

    def without(*fields):
        def build(*arguments, **options):
            for event in real(*arguments, **options):
                yield {name: value for name, value in event.items() if name not in fields}

        real = APIClient.build
        monkeypatch.setattr(APIClient, "build", build)

    return without


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (["error"], "non-zero code: 3"),
        (["errorDetail"], "non-zero code: 3"),
        (["error", "errorDetail"], "ended without an image"),
    ],
)
def test_a_failed_rebuild_never_gives_the_earlier_image(engine, tmp_path, omit, fields, said):
    (tmp_path / "Dockerfile").write_text(f"FROM {engine.image}\nLABEL made={tmp_path.name}")
    name = prepare_image(container(), tmp_path)
    assert engine.client.images.get(name).tags == [name]
    (tmp_path / "Dockerfile").write_text(f"FROM {engine.image}\nRUN exit 3")
    omit(*fields)
    with pytest.raises(RigbenchError, match=said):
        prepare_image(container(), tmp_path)


@pytest.mark.parametrize(
    ("event", "said"),
    [({"errorDetail": {"message": "no space"}}, "no space"), ({}, "ended without an image")],
)
def test_a_pull_that_fails_midway_is_refused(engine, monkeypatch, event, said):
    monkeypatch.setattr(APIClient, "pull", lambda *_, **__: [{"status": "Downloading"}, event])
    with pytest.raises(RigbenchError, match=f"cannot pull the image .*{said}"):
        prepare_image(container("127.0.0.1:9/none"))
