"""`cwd`, `python`, `pip`, `cpus` and `numa`, from a spec to the trial."""

import json
import os
import platform
import subprocess
import sys
import venv

import pytest

from rigbench.agent.environments import PipEnvironment
from tests.support.in_process import HOST
from tests.support.project import write_project
from tests.support.wheel import write_wheel

ALLOWED = os.sched_getaffinity(0)
SHOW_CPUS = "grep Cpus_allowed_list /proc/self/status | cut -f2"


@pytest.fixture
def run(rig):
    """Runs workloads once. By workload and parameters: the output, or else the error."""

    def run(**workloads):
        listed = [{"name": name, **keys} for name, keys in workloads.items()]
        spec = {"name": "x", "repetitions": 1, "warmup": 0, "idle": 0, "workloads": listed}
        (rig.folder / "spec.yml").write_text(json.dumps(spec))
        rig.open()
        rig.perform("finished")
        host = rig.run.host_folder(HOST)
        run.packages = json.loads((host / "host.json").read_text())["packages"]
        said, run.folders, run.cases = {}, {}, {}
        for file in host.glob("trials/*/trial.json"):
            trial = json.loads(file.read_text())
            name = " ".join([trial["workload"], *map(str, trial["params"].values())])
            said[name] = trial["error"] or (file.parent / "stdout.log").read_text().strip()
            run.folders[name], run.cases[name] = file.parent, trial["case"]
        return said

    return run


def test_commands_start_in_cwd(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("code/small", "mine"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "old").write_text("old")
    (tmp_path / "mine").chmod(0o750)
    steps = {"setup": "echo s > s", "before": "echo b > b", "command": "cat old s b | tee new"}
    steps["artifacts"] = ["new", "old"]
    said = run(
        inside={"files": "code", "cwd": "code/small", **steps},
        home={"cwd": "~/mine", **steps},
        made={"cwd": "build", "setup": "mkdir build", "command": "basename $PWD"},
        typo={"files": "code", "cwd": "code/smal", "command": "true"},
        unshipped={"cwd": "code", "command": "true"},
    )
    assert said.pop("unshipped").endswith("gets there through `files:`")
    assert said == {
        "inside": "olds\nb",
        "home": "olds\nb",
        "made": "build",
        "typo": "cwd: there is no folder code/smal to enter; code has small/",
    }
    for name in ("inside", "home"):
        assert os.listdir(run.folders[name] / "artifacts") == ["new"]
    assert sorted(os.listdir(tmp_path / "mine")) == ["b", "new", "old", "s"]


@pytest.mark.skipif(len(ALLOWED) < 2, reason="needs two CPUs")
def test_a_pin_holds_for_its_case_alone(run):
    last = max(ALLOWED)
    parents = "cat /proc/$PPID/status /proc/$AGENT/status | grep Cpus_allowed_list | cut -f2 | uniq"
    policy = "head -1 /proc/self/numa_maps | cut -d' ' -f2"
    said = run(
        one={"cpus": last, "command": f"({SHOW_CPUS}); {parents}", "env": {"AGENT": os.getpid()}},
        node={"numa": 0, "command": policy},
        free={"command": f"{SHOW_CPUS}; {policy}", "before": "true"},
        absent={"cpus": [last, 8000], "command": "true"},
    )
    everywhere = subprocess.check_output(SHOW_CPUS, shell=True, text=True).strip()
    assert said["one"] == f"{last}\n{everywhere}"
    assert "lacks CPU 8000" in said["absent"]
    if os.path.exists("/proc/self/numa_maps"):
        assert (said["node"], said["free"]) == ("bind:0", f"{everywhere}\ndefault")


def environment(folder, version):
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "only.py").write_text(f"VERSION = {version}")
    (site / "half-removed.dist-info").mkdir()
    (site / "only-1.dist-info").mkdir()
    (site / "only-1.dist-info/METADATA").write_text(f"Name: only\nVersion: {version}\n")
    return folder


def test_an_existing_environment_is_activated_and_recorded(run, tmp_path):
    environment(tmp_path / "a", 1)
    programs = environment(tmp_path / "it's b", 2) / "bin"
    for each in list(programs.glob("python*")):
        each.unlink()
    (programs / "python3.99").symlink_to(os.path.realpath(sys.executable))
    (tmp_path / "dead/bin").mkdir(parents=True)
    (tmp_path / "dead/bin/python").symlink_to("/gone/python")
    script = "import only; from rigbench import phase; print(only.VERSION)"
    command = f'python -c "{script}" && python3 -c "{script}" && basename "$VIRTUAL_ENV"'
    said = run(
        axis={"matrix": {"env": ["a", "it's b"]}, "python": "./{{ env }}", "command": command},
        same={"matrix": {"n": [1, 2]}, "python": "a/bin/python", "command": "true"},
        path={"python": "./a", "env": {"PATH": "/usr/bin:/bin"}, "command": command},
        old={"python": "./a", "requires": {"python": "3.99"}, "command": "true"},
        dead={"python": "./dead", "command": "true"},
        other={"python": "/bin/true", "command": "true"},
        absent={"python": "no-such-python", "command": "true"},
    )
    assert (said["axis a"], said["axis it's b"]) == ("1\n1\na", "2\n2\nit's b")
    assert said["path"] == said["axis a"]
    version = platform.python_version()
    assert run.packages == {
        run.cases["axis a"]: {"only": "1", "python": version},
        run.cases["axis it's b"]: {"only": "2", "python": version},
        "same": {"only": "1", "python": version},
        "path": {"only": "1", "python": version},
    }
    assert f"requires Python 3.99 or later, and {tmp_path}/a is {version}" in said["old"]
    assert "leads to /gone/python, which is gone" in said["dead"]
    assert "is not a working Python" in said["other"]
    assert "neither on this host's PATH" in said["absent"]


def test_a_conda_environment_gets_its_variables(run, tmp_path, monkeypatch):
    prefix = tmp_path / "envs/ml"
    answer = "rigbench:" + json.dumps([f"{prefix}/bin/python", str(prefix), "3.12.1", []])
    for name, text in {
        "bin/python": f"#!/bin/sh\necho '{answer}'",
        "conda-meta/mkl-2025.1-h0_1.json": "{}",
        "conda-meta/state": '{"env_vars": {"SET": "set"}}',
        "etc/conda/activate.d/a.sh": 'echo noise; export HOOK="$CONDA_DEFAULT_ENV"; false',
        "../../.conda/environments.txt": f"{prefix}\n",
    }.items():
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        (prefix / name).write_text(text)
        (prefix / name).chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("VIRTUAL_ENV", "/another")
    said = run(w={"python": "ml", "command": "echo $CONDA_PREFIX $HOOK $SET $VIRTUAL_ENV"})
    assert said == {"w": f"{prefix} ml set"}
    assert run.packages == {"w": {"mkl": "2025.1", "python": "3.12.1"}}


@pytest.fixture
def revisions(tmp_path):
    """Of the folder `repo`. Only v2 has local.txt, and the working copy is newer than both."""
    repo = tmp_path / "repo"

    def git(*arguments):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
        subprocess.run(["git", "-C", repo, *identity, *arguments], check=True, capture_output=True)

    for number in (1, 2):
        write_project(repo, number)
        (repo / "src/package").mkdir(exist_ok=True)
        (repo / "src/package/__init__.py").write_text(f"print({number})")
        (repo / "plain.txt").write_text("--no-index\n./tiny-1.0-py3-none-any.whl\n")
        if number == 1:
            write_wheel(repo, 7)
            git("init")
        else:
            (repo / "local.txt").write_text("-r plain.txt\r\n-e .\r\n", "utf-16")
        git("add", ".")
        git("commit", "-m", "m")
        git("tag", f"v{number}")
    write_project(repo, 3)
    return {"source": {"git": "repo", "rev": "{{ rev }}"}, "matrix": {"rev": ["v1", "v2"]}}


def test_revisions_share_an_environment_only_if_it_holds_none_of_their_code(
    run, revisions, monkeypatch
):
    def install(self, _):
        self.folder.mkdir()
        (self.folder / "rigbench-ready").touch()

    monkeypatch.setattr(PipEnvironment, "_install", install)
    keys = {**revisions, "command": "echo $VIRTUAL_ENV"}
    said = run(
        plain={"pip": "plain.txt", **keys},
        own={"pip": ".", **keys},
        listed={"pip": "local.txt", **keys},
    )
    assert said["plain v1"] == said["plain v2"]
    assert len({said[name] for name in ("plain v1", "own v1", "own v2", "listed v2")}) == 4
    assert "local.txt is not a file, in revision v1" in said["listed v1"]


def test_a_setup_may_not_install_one_revision_for_all(run, revisions, tmp_path):
    [site] = environment(tmp_path / "env", 1).glob("lib/*/site-packages")
    said = run(
        w={**revisions, "python": "./env", "setup": f"pwd > {site}/a.egg-link", "command": "true"}
    )
    assert ["which other revisions use too" in error for error in said.values()] == [True, True]


def test_an_installed_copy_may_not_stand_in_for_the_revisions(run, revisions, tmp_path):
    [site] = environment(tmp_path / "env", 1).glob("lib/*/site-packages")
    (site / "editable.pth").write_text(str(tmp_path / "repo/src"))
    keys = {**revisions, "python": "./env", "command": "python -c 'import package'"}
    said = run(bare=keys, mended={**keys, "env": {"PYTHONPATH": "src"}})
    assert said["bare v1"].startswith(f"every revision would import {tmp_path}/repo/src/package")
    assert (said["mended v1"], said["mended v2"]) == ("1", "2")


@pytest.mark.slow
def test_each_revision_runs_its_own_editable_code_in_this_run_and_the_next(
    run, rig, revisions, tmp_path
):
    (tmp_path / "local.txt").write_text("-r plain.txt\n-e .\n")  # For v1, which has none.
    script = "import mine, tiny, os; print(mine.ANSWER, tiny.ANSWER, os.stat(tiny.__file__).st_ino)"
    workload = {**revisions, "pip": "-r local.txt", "command": ["python", "-c", script]}
    said = run(w=workload)
    shared = said["w v1"].split()[-1]
    assert said == {"w v1": f"1 7 {shared}", "w v2": f"2 7 {shared}"}
    assert run.packages["w"]["mine"] == "1.0"
    assert not list(rig.transport.home.glob("hosts/*/work/*"))
    assert run(w=workload) == said
    assert len(list(rig.transport.home.glob("environments/*/pyvenv.cfg"))) == 2
