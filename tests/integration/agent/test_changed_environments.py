"""What may change in and around an environment between a run and its resume."""

import json

import pytest

from rigbench.analysis.changes import changes_on_resuming
from rigbench.analysis.series import HostInRun
from rigbench.errors import InputError
from rigbench.linux.folders import remove_tree
from rigbench.model.same_host import has_changed
from rigbench.spec import pip_entries
from rigbench.store.reader import read_run
from tests.integration.agent.test_placement import environment
from tests.support.in_process import HOST
from tests.support.project import write_project


def write_spec(rig, **keys):
    workload = {"name": "w", "command": "true", **keys}
    spec = {"name": "x", "repetitions": 1, "warmup": 0, "idle": 0, "workloads": [workload]}
    (rig.folder / "spec.yml").write_text(json.dumps(spec))


@pytest.mark.parametrize("host_forgets", [False, True])
def test_changed_packages_are_said_while_trials_from_before_count(rig, tmp_path, host_forgets):
    [about] = environment(tmp_path / "env", 1).glob("lib/*/site-packages/only-*/METADATA")

    def run(version, **keys):
        about.write_text(f"Name: only\nVersion: {version}\n")
        write_spec(rig, python="./env", **keys)
        rig.open(rig.run and str(rig.run.path), amend=bool(rig.run))
        rig.perform("finished")
        if host_forgets:
            remove_tree(rig.journal.folder)
        host = HostInRun(read_run(rig.run.path), HOST, HOST)
        assert not has_changed(host.facts)  # Or its idle power would be dropped.
        return [(one.what, one.before, one.after) for one in changes_on_resuming(host)]

    assert run(1, matrix={"n": [1]}) == []
    assert run(2, matrix={"n": [1, 2]}) == [("package only", "1", "2")]
    assert run(3, matrix={"n": [1, 2]}, command="true again") == []


def write_files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("a") as file:
            file.write("\n")


@pytest.mark.parametrize("pip", ["r.txt", "-e .", "."])
def test_a_project_is_its_code_and_not_the_output_beside_it(rig, tmp_path, pip):
    write_project(tmp_path, 1)
    (tmp_path / "r.txt").write_text("-e .\n")
    code = ["src/mine.py", "logs/tool.py", "pkg/__init__.py", "pkg/results/sample.log"]
    write_files(tmp_path, *code)
    write_spec(rig, pip=pip)
    first = rig.open().plans
    output = ["run.log", "nohup.out", "src/a.log", "wandb/1/a.py", "results/a.csv", "spec.yml"]
    write_files(tmp_path, *output, ".venv/pyvenv.cfg")
    assert rig.dry_run().plans == rig.dry_run(str(rig.run.path)).plans == first
    write_files(tmp_path, *code)
    with pytest.raises(InputError) as refusal:
        rig.dry_run(str(rig.run.path))
    assert [name for name in code if f"{name} has changed" not in str(refusal.value)] == []


def test_a_run_that_shipped_its_project_whole_still_resumes(rig, tmp_path, monkeypatch):
    write_project(tmp_path, 1)
    write_files(tmp_path, "run.log")
    write_spec(rig, pip=".")
    with monkeypatch.context() as earlier:
        whole = lambda self, _, path: pip_entries.upload(path, self.folder)  # noqa: E731
        earlier.setattr(pip_entries.LocalEntry, "_upload", whole)
        first = rig.open().plans
    assert rig.dry_run(str(rig.run.path)).plans == first
