"""A run's labels, and the commit of its spec's folder."""

import shutil

import pytest

from rigbench.controller import opening, planning
from rigbench.controller.git import git
from rigbench.controller.provenance import checked_labels, checkout, labels_of_variable
from rigbench.errors import InputError


@pytest.fixture
def repository(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    (tmp_path / "bench").mkdir()
    (tmp_path / "bench/spec.yml").write_text("workloads: [{name: w, command: x}]")
    git(tmp_path, "init", "-b", "trunk")
    assert checkout(tmp_path / "bench/spec.yml") is None
    git(tmp_path, "add", ".")
    git(tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "a")
    return tmp_path


def test_a_checkout_is_dirty_by_changed_tracked_files_or_an_untracked_spec(repository):
    commit = git(repository, "rev-parse", "HEAD")
    (repository / "notes").touch()
    spec = repository / "bench/spec.yml"
    assert checkout(spec) == {"commit": commit, "branch": "trunk", "dirty": False}
    assert checkout(repository / "notes")["dirty"]
    git(repository, "checkout", "--detach")
    spec.write_text("")
    assert checkout(spec) == {"commit": commit, "branch": None, "dirty": True}


def test_a_folder_outside_a_repository_has_no_commit(tmp_path):
    assert checkout(tmp_path / "spec.yml") is None


def test_a_run_records_both_and_a_resume_adds_labels(repository):
    def start(resume, **labels):
        spec, results = str(repository / "bench/spec.yml"), repository / "results"
        choices = planning.Choices(spec, results, resume, labels=labels)
        planned = planning.plan(choices, {"a": {}}, (), with_secrets=False)
        return opening.open_run(planned, results, []).record()

    first = start(None, pr=12, nightly=True)
    assert first["git"]["commit"] == git(repository, "rev-parse", "HEAD")
    assert start("latest", pr="13")["labels"] == {"pr": "13", "nightly": "true"}


def test_a_playbook_gives_labels_in_any_form():
    for given in ({"pr": 1, "label": "a b"}, ["pr=1", "a b"]):
        assert checked_labels(labels_of_variable(given)) == {"pr": "1", "label": "a b"}
    assert (labels_of_variable("a=b=c"), labels_of_variable(None)) == ({"a": "b=c"}, {})


@pytest.mark.parametrize("labels", [{"a b": "x"}, {"a": ["x"]}, {"a": None}, {"a": "x" * 1001}])
def test_a_wrong_label_is_refused(labels):
    with pytest.raises(InputError, match=r"the label '?a"):
        checked_labels(labels)
