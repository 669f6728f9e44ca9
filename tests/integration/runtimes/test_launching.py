"""What a workload finds in its container, and what is measured of it."""

import json
import os
import time

import pytest

from rigbench.runtimes.docker import DockerRuntime
from rigbench.runtimes.runtime import Launch, LaunchError

MIB = 2**20
BURN = "import time\nwhile time.process_time() < 0.5: pass\nprint(time.process_time())"


@pytest.mark.timing
def test_cpu_time_is_the_containers_with_its_detached_children(run, tmp_path):
    (tmp_path / "cwd/burn.py").write_text(BURN)
    trial = run("(setsid python3 burn.py &) | cat; python3 burn.py; sleep 0.3")
    truth_s = sum(map(float, trial["stdout"].split()))
    assert truth_s > 1
    assert truth_s <= trial["metrics"]["cpu_s"] < truth_s + 0.15


@pytest.mark.timing
def test_the_window_leaves_out_starting_and_removing_the_container(run, engine):
    before = time.monotonic()
    trial = run("true")
    around_s = time.monotonic() - before
    assert (trial["status"], trial["exit_code"]) == ("ok", 0)
    assert trial["metrics"]["wall_s"] < around_s / 4
    assert 0 < trial["metrics"]["cpu_s"] < 0.02
    assert 0 < trial["metrics"]["peak_memory_bytes"] < 4 * MIB
    digest = engine.client.images.get(engine.image).id
    assert trial["image"] == {"name": engine.image, "digest": digest}


def test_processes_left_in_the_background_are_flagged(run):
    assert "left 2 running" in run("sleep 60 & sleep 60 &")["flag_details"]["left_processes"]
    assert "left_processes" not in run("(sleep 0.1 &) | cat; sleep 0.2")["flags"]


@pytest.mark.timing  # The cache must not be reclaimed meanwhile, as no sample would see that.
def test_peak_memory_counts_shared_pages_once_and_no_page_cache(run):
    program = """
import os, time
with open("/tmp/data", "wb") as file:
    for _ in range(100): file.write(bytes(2**20))
held = b"x" * (100 * 2**20)
for _ in range(3):
    if not os.fork(): time.sleep(0.2); os._exit(0)
for _ in range(3): os.wait()
"""
    # No sample falls in the trial, so the peak must come from the kernel's mark.
    trial = run(["python3", "-c", program], interval_s=60)
    assert 99 * MIB < trial["metrics"]["peak_memory_bytes"] < 115 * MIB


def test_the_images_workdir_entrypoint_and_path_hold_beside_the_files(run, engine, tmp_path):
    image = engine.derive(
        "WORKDIR /app\nENV PYTHONPATH=/app/lib\n"
        "RUN mkdir lib && echo 'NAME = \"image\"' > lib/theirs.py\n"
        'ENTRYPOINT ["python3", "main.py"]\nCMD ["unused"]'
    )
    (tmp_path / "cwd/lib").mkdir()
    (tmp_path / "cwd/lib/ours.py").write_text("NAME = 'files'")
    (tmp_path / "cwd/main.py").write_text(
        "import json, os, sys, ours, rigbench, theirs\n"
        "with rigbench.phase('train'): rigbench.metric('loss', 0.5)\n"
        "print(json.dumps([os.getcwd(), sys.argv[1:], ours.NAME, theirs.NAME]))\n"
        "open(os.environ['RIGBENCH_OUT'] + '/o', 'w').write(os.environ['GREETING'])\n"
        "open(os.environ['RIGBENCH_DATA'] + '/d', 'w').write(str('HOST_ONLY' in os.environ))\n"
    )
    words = ["two words", "$HOME; 'é'", ""]
    trial = run(words, image=image, env={"GREETING": "hello"}, host_env={"HOST_ONLY": "1"})
    assert json.loads(trial["stdout"]) == ["/app", words, "files", "image"]
    assert trial["reported"]["loss"] == 0.5
    assert [phase["name"] for phase in trial["phases"]] == ["train"]
    assert (trial["request"].out / "o").read_text() == "hello"
    assert (tmp_path / "data/d").read_text() == "False"


def test_options_volumes_and_inputs_reach_the_container(run, tmp_path):
    (tmp_path / "a set").mkdir()
    (tmp_path / "a set/x").write_text("volume\n")
    (tmp_path / "needed").mkdir()
    (tmp_path / "needed/y").write_text("input\n")
    trial = run(
        f"cat /set/x {tmp_path}/needed/y; touch /set/z || echo read-only; ulimit -n; id -g; "
        "ls /dev/nothing; python3 -c \"import shutil; print(shutil.disk_usage('/dev/shm').total)\"",
        volumes=[f"{tmp_path}/a set:/set:ro"],
        inputs=[tmp_path / "needed"],
        options={
            "shm_size": 7 * MIB,
            "ulimits": {"nofile": [321, 654]},
            "user": "0:1234",
            "ipc": "private",
            "devices": ["/dev/null:/dev/nothing"],
        },
    )
    expected = ["volume", "input", "read-only", "321", "1234", "/dev/nothing", str(7 * MIB)]
    assert trial["stdout"].split() == expected


def test_a_failure_keeps_its_code_and_output_but_no_secret(run):
    trial = run('echo "bad $TOKEN" >&2; sleep 300 & exit 7', secrets={"TOKEN": "hf_s3cretvalue"})
    assert (trial["status"], trial["exit_code"]) == ("failed", 7)
    assert trial["stderr"].startswith("bad ")
    assert "s3cret" not in trial["stderr"]


def test_much_output_arrives_whole(run):
    trial = run("dd if=/dev/zero bs=1M count=20 status=none; echo end > /dev/stderr")
    assert (len(trial["stdout"]), trial["stderr"]) == (20 * MIB, "end\n")


def test_a_timeout_asks_first_then_kills_and_keeps_the_totals(run, monkeypatch):
    monkeypatch.setattr("rigbench.runtimes.docker.launcher.GRACE_S", 1)
    command = "trap 'echo asked' TERM; setsid sleep 300 & while :; do sleep 0.1; done"
    trial = run(command, timeout_s=1)
    assert trial["status"] == "timeout"
    assert "asked" in trial["stdout"]
    assert trial["metrics"]["cpu_s"] > 0


def test_artifacts_and_the_profile_come_from_the_workdir_too(run, engine, tmp_path):
    (tmp_path / "cwd/shipped.json").write_text("{}")
    os.utime(tmp_path / "cwd/shipped.json", (0, 0))
    (tmp_path / "cwd/main.py").write_text(
        "import os, rigbench\n"
        "def save(path): open(path, 'w').write(path)\n"
        "os.mkdir('logs'); save('logs/a.txt'); save('report.json'); save('other.bin')\n"
        "save(os.environ['RIGBENCH_OUT'] + '/out.json')\n"
    )
    image = engine.derive("WORKDIR /app")
    trial = run("python3 main.py", image=image, artifacts=["*.json", "logs"], profile=True)
    kept = trial["request"].folder / "artifacts"
    names = {str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file()}
    assert names == {"logs/a.txt", "report.json", "out.json"}
    assert (kept / "report.json").read_text() == "report.json"
    assert "artifacts" not in trial["missing"]
    assert "main.py:1" in {function["location"] for function in trial["profile"]["functions"]}


def test_a_missing_volume_is_an_error_not_an_empty_folder(run, tmp_path):
    trial = run("true", volumes=[f"{tmp_path}/typo:/set"])
    assert trial["status"] == "failed"
    assert "typo" in trial["error"] and "correct `volumes`" in trial["error"]
    assert not (tmp_path / "typo").exists()


def test_files_never_overwrite_a_volume(run, engine, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/train.py").write_text("precious")
    (tmp_path / "cwd/train.py").write_text("shipped")
    trial = run("true", image=engine.derive("WORKDIR /app"), volumes=[f"{tmp_path}/mine:/app"])
    assert "would be written into the volume at /app" in trial["error"]
    assert (tmp_path / "mine/train.py").read_text() == "precious"


def test_an_image_without_a_shell_is_refused_with_the_reason(run, engine):
    trial = run(["python3", "-V"], image=engine.derive('RUN ["rm", "/usr/bin/sh"]'))
    assert trial["status"] == "failed"
    assert "the image needs /bin/sh" in trial["error"]


def test_gpus_on_an_engine_without_the_toolkit_name_the_fix(request_for):
    request = request_for("true")
    with pytest.raises(LaunchError, match="rigbench provision --tags nvidia"):
        DockerRuntime().launch(Launch(request, request.processes[0], {}, gpu_ids=["GPU-1"]))
