"""What workloads and steps leave on a host: awkward files, secrets, servers and temporary files."""

import os
import signal

import pytest

from tests.support.marks import exhaustive
from tests.support.waiting import wait_until

SECRET = "hf_s3cr3tT0ken"
LITTER = """
import os, socket, sys
for root in sys.argv[1:]:
    os.chdir(root)
    os.makedirs("a", exist_ok=True); os.chdir("a")
    os.chdir(place := __import__("tempfile").mkdtemp(dir="."))
    for name in ("fine", "n" * 255, b"latin-\\xe4", "new\\nline", "unreadable"):
        open(name, "w").write("1")
    os.chmod("unreadable", 0)
    for mode in (0o644, 0, 0o555):
        os.mkdir(f"d{mode:o}"); open(f"d{mode:o}/f", "w").close(); os.chmod(f"d{mode:o}", mode)
    os.mkfifo("fifo"); socket.socket(socket.AF_UNIX).bind("socket")
    os.symlink("loop", "loop"); os.symlink("nowhere", "dangling")
    for _ in range(1200):
        os.mkdir("deep"); os.chdir("deep")
"""


def files_with_secret(home):
    paths = (path for path in home.rglob("*") if path.is_file())
    return [path for path in paths if SECRET.encode() in path.read_bytes()]


@pytest.mark.slow
def test_awkward_files_cost_only_a_reason(lab):
    home = lab.add_host("a", unprivileged=True) if os.geteuid() == 0 else lab.folder / "cache"
    lab.write("litter.py", LITTER)
    litter = 'python litter.py "$PWD" "$RIGBENCH_OUT"'
    lab.spec(
        {"name": "litter", "files": ["litter.py"], "command": litter, "artifacts": ["a"]},
        {"name": "closed", "command": 'touch f "$RIGBENCH_OUT/f"; chmod 0 . "$RIGBENCH_OUT"'},
        {"name": "gone", "command": 'rmdir "$RIGBENCH_OUT"; ln -s nil "$RIGBENCH_OUT"'},
        {
            "name": "reader",
            "needs": ["litter", "closed", "gone"],
            "command": "touch $RIGBENCH_OUT/f",
        },
        repetitions=2,
    )
    lab.rigbench("run", "spec.yml")

    assert [trial["status"] for trial in lab.trials()] == ["ok"] * 8
    trial = next(trial for trial in lab.trials() if trial["workload"] == "litter")
    for reason in ("d644/f cannot be read", "d0 cannot be read", "unreadable cannot be", "a link"):
        assert reason in trial["missing"]["artifacts"]
    kept = lab.latest.glob(f"hosts/*/trials/{trial['id']}/artifacts/**/*")
    names = {os.fsencode(path.name) for path in kept if path.is_file()}
    assert names == {b"fine", b"n" * 255, b"latin-\xe4", b"new\nline", b"f"}
    assert list(home.glob("hosts/*/work/*")) == []
    lab.rigbench("clean", *(["-i", "lab.yml"] if lab.hosts else []), "--days", "0")
    assert list(home.glob("hosts/*/outputs/*")) == []


@pytest.mark.parametrize("number", [exhaustive(signal.SIGTERM), signal.SIGKILL])
def test_a_secret_leaves_the_host_with_the_agent_and_the_run_resumes(lab, number):
    lab.env["TOKEN"] = SECRET
    login = {"secrets": ["TOKEN"], "setup": "echo $TOKEN | tee netrc"}
    wait = f"[ -e {lab.marks}/busy ] || {{ touch {lab.marks}/busy; sleep 60; }}"
    use = "cat {{ needs.login }}/token | tee copy $RIGBENCH_OUT/copy; wc -c < copy; " + wait
    lab.spec(
        {"name": "login", **login, "command": "cp netrc $RIGBENCH_OUT/token"},
        {"name": "use", "needs": ["login"], "command": use},
    )
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("busy")
    [agent] = lab.agents()
    agent.send_signal(number)
    run.wait()
    assert files_with_secret(lab.folder / "cache") == []

    lab.rigbench("run", "--resume", "latest")
    assert lab.stdout(lab.trials()[-1]) == f"***\n{len(SECRET) + 1}\n"
    assert files_with_secret(lab.folder / "cache") == files_with_secret(lab.latest) == []


def test_a_server_that_a_step_started_is_said_to_be_ended(lab):
    lab.spec(
        {"name": "client", "setup": "sleep 60 &", "command": "exit 7"},
        {"name": "fine", "before": "sleep 60 &", "command": "true"},
        {"name": "plain", "setup": "true", "before": "true", "command": "true"},
    )
    output = " ".join(lab.rigbench("run", "spec.yml", expect=1).split())
    trials = {trial["workload"]: trial for trial in lab.trials()}
    assert "code 7. The `setup:` of client left a process running" in trials["client"]["error"]
    assert (trials["fine"]["status"], trials["fine"]["error"]) == ("ok", None)
    assert "step_left_processes" not in trials["plain"]["flags"]
    for step in ("setup: of client", "before: of fine"):
        assert output.replace("`", "").count(f"{step} left a process running") == 1, output


@pytest.mark.slow
def test_a_stopped_pip_leaves_no_temporary_folder(lab):
    lab.env["TMPDIR"] = str(temporary := lab.folder / "tmp")
    temporary.mkdir()
    build = '[build-system]\nrequires = []\nbuild-backend = "slow"\nbackend-path = ["."]\n'
    lab.write("package/pyproject.toml", build)
    lab.write("package/slow.py", f"import time; open('{lab.marks}/busy', 'w'); time.sleep(60)")
    lab.spec({"name": "w", "pip": ["./package"], "command": "true"})
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    wait_until(lambda: (lab.marks / "busy").exists() or run.poll(), "pip builds", 180)
    os.killpg(run.pid, signal.SIGINT)
    lab.finish(run, expect=130)
    assert [*temporary.glob("pip-*"), *lab.folder.glob("cache/hosts/*/work/*/tmp")] == []
