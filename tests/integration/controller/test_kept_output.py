"""When the output that a case `needs` may be used again."""

import pytest

from rigbench.agent.outputs import Outputs
from rigbench.agent.workspace import Workspace
from rigbench.errors import RigbenchError
from rigbench.model.plan import Upload

CHAIN = {"data": {}, "train": {"data": "data"}, "infer": {"train": "train"}}
UPLOAD = {"source": "/a", "name": "f", "digest": "1"}
MAIN = {"name": "main", "command": "make", "env": {"source": "a"}, "container": None}


def job_in(home):
    names = {"home": str(home), "host": "host", "run": "run"}
    return {**names, "user": None, "secrets": {}, "plan": {"cases": []}}


@pytest.fixture
def made_in(tmp_path):
    def run(name, selected, data=None):
        """The cases that have to run for `selected`, in order."""
        common = {"processes": [MAIN], "metrics": {}, "files": [UPLOAD]}
        cases = {
            case: {"case": case, "needs": needs, "selected": case in selected, **common}
            for case, needs in CHAIN.items()
        }
        cases["data"].update(data or {})
        job = {**job_in(tmp_path), "run": name, "plan": {"cases": cases.values()}}
        workspace = Workspace(job)
        workspace.create()
        outputs = Outputs(job, workspace)
        made = []

        def obtain(case):
            if not outputs.has(cases[case]):
                for needed in CHAIN[case]:
                    obtain(needed)
                outputs.keep(cases[case], workspace.empty("out"))
                made.append(case)

        for case in selected:
            obtain(case)
        return made

    assert run("first", ["infer"]) == ["data", "train", "infer"]
    return run


@pytest.mark.parametrize(
    "change",
    [
        {"processes": [{**MAIN, "command": "other"}]},
        {"processes": [{**MAIN, "env": {"source": "b"}}]},
        {"files": [{**UPLOAD, "digest": "2"}]},
        {"gpus": 2},
        {"secrets": {"TOKEN": "other"}},
        {"metrics": {"rows": {"min": 5, "max": None}}},
        {"a_key_of_the_future": 1},
    ],
)
def test_a_change_reaches_down_the_whole_chain(made_in, change):
    assert made_in("second", ["infer"], change) == ["data", "train", "infer"]


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"monitors": ["top"]},
        {"files": [{**UPLOAD, "source": "/moved"}]},
        {"files": [{**dict.fromkeys(Upload.__annotations__, "any"), **UPLOAD}]},
    ],
)
def test_what_cannot_matter_keeps_the_output(made_in, change):
    assert made_in("second", ["infer"], change) == ["infer"]


def test_output_is_stale_once_its_input_was_made_again(made_in):
    assert made_in("second", ["data"]) == ["data"]
    assert made_in("third", ["infer"]) == ["train", "infer"]
    assert made_in("fourth", ["infer", "data"]) == ["data", "train", "infer"]
    assert made_in("fourth", ["infer", "data"]) == []


def test_output_is_stale_once_its_images_tag_has_moved(made_in, docker_engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_engine.env["DOCKER_HOST"])
    inside = {"processes": [{**MAIN, "container": {"image": "moving:latest"}}]}
    for run, version, made in (("a", 1, 3), ("b", 1, 1), ("c", 2, 3)):
        docker_engine.client.api.tag(docker_engine.derive(f"ENV V={version}"), "moving")
        assert len(made_in(run, ["infer"], inside)) == made


def test_a_home_that_cannot_be_written_is_named_with_the_fix(tmp_path):
    (tmp_path / "home").write_text("a file, which not even root can put a folder in")
    with pytest.raises(RigbenchError, match=r"cannot write to .*home: .* set rigbench_home"):
        Workspace(job_in(tmp_path / "home")).create()
