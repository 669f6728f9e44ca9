"""What `files:` ships, and what is said when it changes."""

import pytest

from rigbench.controller import opening, planning, shipping, uploads
from rigbench.errors import InputError


def begin(lab, files, results="results"):
    lab.write("code/train.py", "1")
    lab.write("code/old.py", "1")
    command = "echo {{ n }} {{ host.data }}"
    lab.spec({"name": "w", "files": files, "command": command, "matrix": {"n": [1, 2, 3]}})
    choices = planning.Choices(str(lab.cwd / "spec.yml"), lab.cwd / results)
    hosts = {"a": {"data": "/a"}, "b": {"data": "/b"}}
    planned = planning.plan(choices, hosts, (), with_secrets=False)
    choices.resume = str(opening.open_run(planned, choices.results_dir, []).path)
    return lambda: planning.plan(choices, hosts, (), with_secrets=False)


@pytest.mark.parametrize(("files", "results"), [(".", "."), ("*", "results"), ("code", "code/r")])
def test_results_among_the_shipped_files_do_not_stop_a_resume(lab, files, results):
    assert begin(lab, [files], results)().resumed


def test_a_refused_resume_names_each_file_once_and_advises_a_new_run(lab):
    resume = begin(lab, ["code"])
    lab.write("code/train.py", "2")
    (lab.cwd / "code/old.py").rename(lab.cwd / "code/new.py")
    with pytest.raises(InputError) as refusal:
        resume()
    _, *changes, advice = str(refusal.value).splitlines()
    told = ["old.py is gone", "train.py has changed", "new.py is new"]
    assert changes == [f"  {lab.cwd}/code/{each}" for each in told]
    assert advice.startswith("Add --amend") and "start a new run" in advice


@pytest.mark.parametrize("content", ["", "longer", None])
def test_a_file_that_changes_while_it_is_shipped_is_named(lab, content):
    file = lab.write("code/notes.txt", "one")
    listing = uploads.list_files(file.parent)
    digest = uploads.digest(listing)
    upload = {"source": str(file.parent), "name": "code", "digest": digest}
    plan = {"cases": [{"files": [upload], "pip": [], "processes": []}]}
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(InputError, match=r"code/notes\.txt changed while"):
        shipping.archive(plan, digest, lambda _: listing, lab.marks)
    assert not any(path.is_file() for path in lab.marks.iterdir())
