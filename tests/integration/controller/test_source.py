"""What `source:` and `files:` put in a working directory, from real repositories."""

import json
import os
import re
import shutil
import socket
import tempfile
import time
import zipfile
from pathlib import Path

import psutil
import pytest

from rigbench.agent import shipped_files
from rigbench.agent.workspace import Workspace
from rigbench.controller import git as git_module
from rigbench.controller import opening, planning, repositories, shipping
from rigbench.errors import InputError
from tests.support.docs import follow, repeated
from tests.support.git import commit, git, needs_git, needs_lfs, serving, write

pytestmark = needs_git


class Bench:
    """Plans a run, and unpacks what it ships as a host would."""

    def __init__(self, folder):
        self.folder, self.repo = folder, folder / "repo"
        self.home, self.results = folder / "host", folder / "results"

    def plan(self, where="repo", rev=None, *, options=None, top=None, hosts="a", **keys):
        source = {"source": {"git": str(where), **({"rev": rev} if rev else {})}} if where else {}
        workload = {"name": "w", "command": "true", **source, **keys}
        lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in workload.items())
        rest = "".join(f"{key}: {json.dumps(value)}\n" for key, value in (top or {}).items())
        (self.folder / "spec.yml").write_text(f"workloads: [{{{lines}}}]\n{rest}")
        self.hosts = {host: {} for host in hosts}
        return self._plan(str(self.folder / "spec.yml"), None, options or {})

    def resume(self):
        return self._plan(None, str(self.run.path), {})

    def _plan(self, spec, run, options):
        choices = planning.Choices(spec, self.results, run, options)
        self.planned = planning.plan(choices, self.hosts, (), with_secrets=False)
        self.cases = self.planned.plans["a"]["cases"]
        self.notes = "\n".join(self.planned.notes())
        return self

    def open(self):
        results = self.results / os.urandom(4).hex()  # Runs of one folder are a second apart.
        self.run = opening.open_run(self.planned, results, [])
        return self

    def directories(self):
        plan, scratch = self.open().run.plan("a"), Path(tempfile.mkdtemp(dir=self.folder))
        self.sent = shipped_files.lacking(self.home, plan)
        for digest in self.sent:
            archive = shipping.archive(plan, digest, self.run.listing, scratch)
            shipped_files.add(self.home, digest, archive)
        job = {"home": str(self.home), "user": None, "host": "a", "secrets": {}}
        workspace = Workspace({**job, "run": scratch.name, "plan": plan})
        workspace.create()
        return [workspace.working_directory(case) for case in plan["cases"]]

    def arrived(self):
        return contents(self.directories()[0])

    @property
    def commits(self):
        return [case["source"]["commit"] for case in self.cases]


def contents(folder):
    return {
        str(path.relative_to(folder)): f"-> {os.readlink(path)}"
        if path.is_symlink()
        else path.read_bytes().decode(errors="replace")
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGBENCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Bench(tmp_path)


def test_exactly_the_tracked_files_arrive_and_the_repository_is_only_read(bench, monkeypatch):
    files = {name: name for name in ("a b/ü\n'x", "-rf", "deep/" * 30 + "f", "tests/t.py")}
    files |= {"v.txt": "$Format:%H$\n", "run.sh": "", "__pycache__/kept": "", ".gitignore": ".env"}
    files[".gitattributes"] = "tests export-ignore\nv.txt export-subst eol=crlf\n"
    files[os.fsdecode(b"caf\xe9")] = "latin"
    write(bench.repo, files | {".env": "KEY=1"})
    (bench.repo / "run.sh").chmod(0o755)
    (bench.repo / "link").symlink_to("nowhere/else")
    commit(bench.repo)
    write(bench.repo, {"run.sh": "edited", "new.py": "", "other.py": ""})
    before = contents(bench.repo)
    monkeypatch.setenv("GIT_DIR", "/as/in/a/hook")

    (folder,) = bench.plan(command="python ./new.py").directories()
    assert contents(folder) == files | {"link": "-> nowhere/else"}
    assert [os.stat(folder / name).st_mode & 0o777 for name in ("run.sh", "-rf")] == [0o755, 0o644]
    assert contents(bench.repo) == before
    assert "uncommitted changes to run.sh," in bench.notes
    assert "repo/new.py is not committed" in bench.notes and "other.py" not in bench.notes
    assert bench.run.record()["cases"][0]["source"]["commit"] == bench.commits[0]
    assert f"at HEAD ({bench.commits[0][:12]}): 11 files, " in bench.planned.describe()


@pytest.mark.parametrize("where", ["{}", "file://{}"])
def test_each_way_to_name_a_revision(bench, where):
    first, second, third = (commit(bench.repo, {"f": text}) for text in "123")
    git(bench.repo, "tag", "-am", "annotated", "v1", first)
    refs = {"pull/1/head": second, "tags/1.10": first, "tags/007": second, "heads/--all": first}
    for ref, target in (refs | {"remotes/origin/main": third}).items():
        git(bench.repo, "update-ref", f"refs/{ref}", target)
    revs = {"main": third, "v1": first, second: second, "refs/pull/1/head": second}
    revs |= {"1.10": first, "007": second, "--all": first, "origin/main": third}
    revs |= {"HEAD~1": second, "main^^": first, first[:7]: first, "pull/1/head^": first}
    bench.plan(where.format(bench.repo), "{{ rev }}", matrix={"rev": list(revs)})
    assert bench.commits == list(revs.values())
    folders = bench.directories()
    texts = {first: "1", second: "2", third: "3"}
    assert [contents(folder)["f"] for folder in folders] == [texts[c] for c in revs.values()]
    assert "are the same commit" in bench.notes
    with pytest.raises(InputError, match=r"spec.yml:3: source: .*'mian'; did you mean 'main'"):
        bench.plan(where.format(bench.repo), "mian")


def test_each_kind_of_local_repository(bench):
    commit(bench.repo, {"f": "old"})
    git(bench.repo, "branch", "side")
    commit(bench.repo, {"f": "1", "sub/g": "2"})
    git(bench.folder, "clone", "-q", "--bare", "repo", "bare.git")
    git(
        bench.folder, "clone", "-q", "--depth=1", "--no-single-branch", f"file://{bench.repo}", "ci"
    )
    git(bench.repo, "worktree", "add", "-q", "--detach", "../tree")
    git(bench.repo, "bundle", "create", "../one.bundle", "--all")
    for number, where in enumerate(("bare.git", "ci", "tree", "repo/.git", "one.bundle")):
        assert bench.plan(where).arrived() == {"f": "1", "sub/g": "2"}
        assert bool(bench.sent) == (number == 0)
    assert bench.plan("repo/sub").arrived() == {"g": "2"}
    assert bench.plan("ci", "side").arrived() == {"f": "old"}
    write(bench.folder, {"plain/f": "", "repo/untracked/f": ""})
    mistakes = {
        ("ci", "HEAD~5"): "shallow clone",
        ("plain", None): "is not a git repository",
        ("rep", None): "not found.*did you mean 'repo'",
        ("repo/untracked", None): "no tracked file",
        ("repo", "^main"): "no revision",
        ("repo", "HEAD:f"): "no revision",
    }
    for arguments, message in mistakes.items():
        with pytest.raises(InputError, match=f"spec.yml:3: source.*{message}"):
            bench.plan(*arguments)


def test_a_controller_without_git_is_told(bench, monkeypatch):
    bench.repo.mkdir()
    monkeypatch.setenv("PATH", str(bench.folder))
    with pytest.raises(InputError, match=r"spec.yml:3: source: git is not installed"):
        bench.plan()
    assert bench.plan(None, files=["repo"]).cases


def test_files_go_on_top_and_never_through_a_link(bench):
    write(bench.folder, {"outside/f": "mine", "data/f": "new", "one": "new", "two/f": "new"})
    write(bench.folder, {"three": "new"})
    write(bench.repo, {"two": "old", "three/f": "old", "kept": "old"})
    (bench.repo / "data").symlink_to(bench.folder / "outside")
    (bench.repo / "one").symlink_to(bench.folder / "outside/f")
    commit(bench.repo)
    arrived = bench.plan(files=["data/f", "one", "two", "three"]).arrived()
    assert arrived == dict.fromkeys(["data/f", "one", "two/f", "three"], "new") | {"kept": "old"}
    assert contents(bench.folder / "outside") == {"f": "mine"}


def test_keys_that_would_not_do_what_was_meant_are_warned_of(bench):
    commit(bench.repo, {"train.py": "1", "config": "1"})
    commit(bench.repo, {"train.py": "2"})
    write(bench.folder, {"train.py": "3", "config": "3"})
    keys = {"rev": "{{ rev }}", "matrix": {"rev": ["HEAD", "HEAD^"]}}
    assert not bench.plan(**keys, files=["config"], ignore=["*.x"]).notes
    assert "differ in train.py, but `files:`" in bench.plan(**keys, files=["train.py"]).notes
    write(bench.repo, {"config": "edited"})
    assert "uncommitted changes to config" in bench.plan().notes
    assert not bench.plan(files=["config"]).notes
    assert "leaves nothing out" in bench.plan(ignore=["config"]).notes
    assert "Every rev of w runs" in bench.plan(matrix=keys["matrix"]).notes


def test_an_empty_rev_and_a_pattern_outside_the_working_directory_are_refused(bench):
    commit(bench.repo)
    unset = {"top": {"vars": {"base": "main"}}, "options": {"set": {"base": ""}}}
    with pytest.raises(InputError, match=r"spec.yml:3: source.rev: expected a commit"):
        bench.plan(rev="{{ vars.base }}", **unset)
    with pytest.raises(InputError, match=r"ignore: '../repo/.env' can match nothing"):
        bench.plan(None, files=["repo"], ignore=["../repo/.env"])


def test_a_git_lfs_pointer_under_files_is_named(bench):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 7\n"
    write(bench.folder, {"model/w.bin": pointer, "model/notes": f"A pointer:\n{pointer}"})
    assert "in place of model/w.bin. Get" in bench.plan(None, files=["model"]).notes


def test_commits_with_the_same_files_are_sent_once_and_share_no_directory(bench, monkeypatch):
    commit(bench.repo, {"f": "1"})
    commit(bench.repo)
    calls, started = [], git_module.started
    monkeypatch.setattr(git_module, "started", lambda *a, **k: calls.append(a) or started(*a, **k))
    bench.plan(rev="{{ rev }}", matrix={"rev": ["HEAD", "HEAD^"], "n": [1, 2, 3]}, hosts="abcd")
    assert [sum(word in call for call in calls) for word in ("ls-tree", "cat-file")] == [2, 4]
    assert (len(set(bench.directories())), len(bench.sent)) == (2, 1)


@pytest.mark.parametrize("where", ["{}", "file://{}"])
def test_a_resume_keeps_its_commit_also_for_a_host_that_lacks_the_files(bench, where):
    first = commit(bench.repo, {"f": "1"})
    then = bench.plan(where.format(bench.repo), "main").open().planned.plans["a"]
    second = commit(bench.repo, {"f": "2"})
    assert bench.resume().arrived() == {"f": "1"}
    assert ("has moved" in bench.notes) == (where == "{}")
    run = bench.run
    bench.plan(where.format(bench.repo), "main")
    (change,) = bench.planned.shipment.changes(then, bench.planned.plans["a"], run.listing)
    assert change.endswith(f"repo has moved from {first[:12]} to {second[:12]}")
    shutil.rmtree(bench.repo / ".git")
    assert bench.resume().commits == [first]
    assert ("cannot be read now" in bench.notes) == (where == "{}")


def test_a_commit_that_is_gone_when_a_host_asks_for_it_is_named(bench):
    commit(bench.repo, {"f": "1"})
    bench.plan()
    shutil.rmtree(bench.repo)
    with pytest.raises(InputError, match=r"cannot ship .*repo at HEAD .* no longer has it"):
        bench.arrived()


def with_submodules(top):
    commit(top / "inner", {"i": "inner"})
    for name, below in (("lib", "inner"), ("repo", "lib")):
        commit(top / name, {"f": name})
        git(top / name, "submodule", "add", "-q", "--name", "n.1", f"../{below}", f"x/{below}")
        commit(top / name)
    commit(top / "inner", {"i": "later"})


def test_submodules_come_from_the_clone_or_else_from_their_urls(bench):
    with_submodules(bench.folder / "server")
    git(bench.folder, "clone", "-q", "--recursive", "server/repo", "whole")
    git(bench.folder, "clone", "-q", "server/repo", "part")

    def arrived(*where):
        files = bench.plan(*where).arrived()
        return {name: text for name, text in files.items() if ".gitmodules" not in name}

    expected = {"f": "repo", "x/lib/f": "lib", "x/lib/x/inner/i": "inner"}
    assert arrived("part") == expected
    shutil.rmtree(bench.folder / "server")
    git(bench.folder / "whole", "rm", "-q", "x/lib")
    commit(bench.folder / "whole")
    assert arrived("whole", "HEAD^") == expected
    with pytest.raises(InputError, match=r"its submodule x/lib: .*server/lib"):
        bench.plan("part")


def test_a_login_opens_the_server_and_is_stored_and_shown_nowhere(bench, monkeypatch):
    with_submodules(bench.folder / "server")
    calls, started = [], git_module.started
    monkeypatch.setattr(git_module, "started", lambda *a, **k: calls.append(a) or started(*a, **k))
    with serving(bench.folder / "server") as url:
        login, server = url.removeprefix("http://").split("@")
        template = f"http://me:{{{{ vars.token }}}}@{server}/repo"
        ways = [
            (f"{url}/repo", {}),
            ("{{ vars.url }}", {"top": {"vars": {"url": f"{url}/repo"}}}),
            ("{{ url }}", {"params": {"url": "x"}, "options": {"set": {"url": f"{url}/repo"}}}),
            (template, {"top": {"vars": {"token": ""}}, "options": {"set": {"token": login[3:]}}}),
        ]
        for where, keys in ways:
            assert bench.plan(where, **keys).arrived()["x/lib/x/inner/i"] == "inner"
            assert "s3cret" not in bench.planned.describe()
            assert not bench.resume().notes
        for where, rev in ((f"{url}x/repo", None), (f"{url}/repo", "nope")):
            with pytest.raises(InputError) as refusal:
                bench.plan(where, rev)
            assert "s3cret" not in str(refusal.value)
        with pytest.raises(InputError, match=r"cannot read http://127.*terminal prompts disabled"):
            bench.plan(f"http://{server}/repo")
        with pytest.raises(InputError, match=r"token is a URL's password.*under `vars:`"):
            bench.plan(template.replace("vars.", ""), params={"token": login[3:]})
    assert "s3cret" not in str([calls, contents(bench.results), contents(bench.folder / "cache")])


def test_a_repository_on_a_server_cannot_take_in_one_of_the_controllers(bench):
    commit(bench.folder / "private", {"f": "mine"})
    commit(bench.repo)
    git(bench.repo, "submodule", "add", "-q", bench.folder / "private", "sub")
    commit(bench.repo)
    with serving(bench.folder) as url, pytest.raises(InputError, match="is on the controller"):
        bench.plan(f"{url}/repo")


def test_a_server_that_never_answers_is_given_up(bench, monkeypatch):
    monkeypatch.setattr(repositories, "_ANSWER_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/repo"
        with pytest.raises(InputError, match=r"gave no answer within 0\.2 s"):
            bench.plan(url)


@needs_lfs
def test_git_lfs_gives_its_content_or_an_error_or_a_warning(bench, monkeypatch):
    commit(bench.repo, {".gitattributes": "*.bin filter=lfs\n", "w.bin": "weights"})
    assert git(bench.repo, "show", "HEAD:w.bin").startswith("version https://git-lfs")
    git(bench.folder, "clone", "-q", "repo", "clone")
    for where in ("repo", "clone", f"file://{bench.repo}"):
        assert bench.plan(where).arrived()["w.bin"] == "weights"
    (stored,) = (bench.repo / ".git/lfs/objects").glob("*/*/*")
    write(bench.folder, {f"files/{stored.name}": "weights"})
    shutil.rmtree(bench.repo / ".git/lfs")
    with serving(bench.folder) as url:
        assert bench.plan(f"{url}/repo").arrived()["w.bin"] == "weights"
    assert "s3cret" not in str(contents(bench.folder / "cache"))
    for where in ("repo", "clone"):
        with pytest.raises(InputError, match=r"Git LFS holds the content of w\.bin"):
            bench.plan(where)
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    assert bench.plan().arrived()["w.bin"].startswith("version https://git-lfs")
    assert "pointers are shipped in place of w.bin" in bench.notes


def test_what_is_ignored_is_not_shipped_counted_or_compared(bench):
    files = ("data/a.csv", "data/b.ckpt", "data/keep.ckpt", "data/raw/c", "top.ckpt", "logs/x/y")
    write(bench.folder, dict.fromkeys(files, "x" * 1024))
    ignore = ["*.ckpt", "!keep.ckpt", "data/raw/", "logs"]
    bench.plan(None, files=["data", "*.ckpt", "logs/x/y"], ignore=ignore)
    assert set(bench.arrived()) == {"data/a.csv", "data/keep.ckpt"}
    assert "Shipped to a host that lacks it: 2 files, 2.0 KiB" in bench.planned.describe()
    write(bench.folder, {"data/b.ckpt": "", "data/raw/new": "", "new.ckpt": ""})
    assert bench.resume().planned.resumed
    write(bench.folder, {"data/keep.ckpt": ""})
    with pytest.raises(InputError, match=r"keep\.ckpt has changed"):
        bench.resume()


def test_git_ignored_files_that_would_be_shipped_are_named(bench):
    commit(bench.repo, {"train.py": "", "tracked.log": ""})
    commit(bench.repo, {".gitignore": ".env\n*.log\nout/\n"})
    write(bench.repo, {".env": "", "new.py": ""} | {f"out/{n}": "" for n in range(9)})
    notes = bench.plan(None, files=["repo"]).notes
    assert "repo/.env, repo/out/0, " in notes and '`ignore: ["repo/.env"]`' in notes
    assert "tracked.log" not in notes and "new.py" not in notes
    assert "repo/out/3" in bench.plan(None, files=["repo/out/3"]).notes
    assert not bench.plan(None, files=["repo"], ignore=[".env", "out"]).notes


# It prints as nanoGPT does. The first line says which revision it is.
NANOGPT = """
import pathlib, time, tiny
print({revision}, pathlib.Path("train.bin").read_text())
print("iter 0: loss 4.2")
time.sleep(0.02 + 0.3 * {revision})
print("iter 60: loss 2.6")
"""


@pytest.mark.slow
def test_the_recipe_compares_revisions_with_a_package_behind_a_login_on_a_host_over_ssh(lab):
    lab.add_host("a", unprivileged=True)
    repo = lab.folder / "server/repo"
    write(repo, {"data/shakespeare_char/prepare.py": "open('train.bin', 'w').write('prepared')"})
    commits = [commit(repo, {"train.py": NANOGPT.format(revision=n)}) for n in (0, 1)]
    git(repo, "branch", "-m", "master")
    (repo.parent / "files").mkdir()
    with zipfile.ZipFile(repo.parent / "files/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    package = "{{ vars.server }}/files/tiny-1-py3-none-any.whl"
    with serving(repo.parent) as url:
        ours = {
            "repetitions: 5": f"{repeated(3)}\nvars: {{server: '{url}'}}",
            "https://github.com/karpathy/nanoGPT": "{{ vars.server }}/repo",
            "7fe4a099": "master~1",
            "torch, numpy, requests": f"--no-index, '{package}'",
            "run gpt.yml": "run gpt.yml -i lab.yml",
        }
        with follow("two-revisions", lab, ours) as recipe:
            process, commands = recipe.start("rigbench run"), set()
            while process.poll() is None:
                commands |= {str(each.info) for each in psutil.process_iter(["cmdline"])}
                time.sleep(0.2)
            output = lab.finish(process)
            compared = recipe.run("rigbench compare")
    recipe.shows(compared, "train/wall_s")
    assert re.search(r"train/wall_s .* worse", compared)
    commit(repo)
    output += lab.rigbench("run", "--resume", "latest")
    printed = {(t["source"]["commit"], lab.stdout(t).splitlines()[0]) for t in lab.trials()}
    assert printed == {(commits[0], "0 prepared"), (commits[1], "1 prepared")}
    assert [trial["declared"] for trial in lab.trials()] == [["samples"]] * 6
    assert url not in str(commands) and "s3cret" not in str([output, contents(lab.latest)])
