"""green_ai's build-and-run path, on a real engine and a stand-in for NVIDIA's repository."""

import shutil
import subprocess
from pathlib import Path

import pytest

from rigbench.spec.experiment import load
from rigbench.spec.studies import find_spec
from tests.support.nvml import SimulatedNvml

# The test image has no cp.
CP = """#!/usr/bin/python3
import os, shutil, sys
shutil.copytree(sys.argv[2], os.path.join(sys.argv[3], os.path.basename(sys.argv[2])))
"""


def stand_in_repository(folder, image):
    """Returns the commit to build. A later one must not be built in its place."""
    for source in Path(__file__).with_name("stand_in").iterdir():
        model = shutil.copytree(source, folder / source.name / "Translation/GNMT")
        (model / "cp").write_text(CP)
        (model / "cp").chmod(0o755)
        recipe = f"FROM {image}\nWORKDIR /workspace/gnmt\nCOPY . .\nCOPY cp /usr/bin/\n"
        (model / "Dockerfile").write_text(recipe)

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)

    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--message=Add GNMT")
    commit = git("rev-parse", "HEAD").strip()
    git("rm", "--quiet", "-r", ".")
    git("commit", "--quiet", "--message=Remove GNMT")
    return commit


def test_every_command_is_valid_shell():
    for case in load(find_spec("green_ai")).plan({}, "host")["cases"]:
        script = "\n".join(
            filter(None, (case["setup"], case["before"], case["processes"][0]["command"]))
        )
        assert "\n" not in case["processes"][0]["command"]
        subprocess.run(["sh", "-n", "-c", script], check=True)


@pytest.mark.slow
def test_it_builds_trains_infers_and_reads_the_logs(
    docker_engine,
    run_study,
    edited_study,
    cpufreq,
    tmp_path,
):
    commit = stand_in_repository(tmp_path / "repository", docker_engine.image)
    (tmp_path / "wmt16").mkdir()
    (tmp_path / "wmt16/vocab.bpe.32000").write_text("seven!\n")
    # This engine has no network or GPU runtime, and may not raise limits.
    study = edited_study(
        "green_ai",
        {
            "\n  gpus: 1\n": "\n  gpus: 0\n",
            "ulimits: {memlock: -1, stack: 67108864}": "network: none",
            "idle: 30": "idle: 0",
        },
    )
    settings = {
        "repository": (tmp_path / "repository").as_uri(),
        "commit": commit,
        "wmt16_pytorch": tmp_path / "wmt16",
        "wmt16_tensorflow": tmp_path / "wmt16",
        "cooldown": 0,
    }
    as_found = cpufreq.files()
    run = run_study(
        study,
        *(f"--only=gnmt-{f}-{t}" for f in ("pytorch", "tensorflow") for t in ("train", "infer")),
        *(f"--set={name}={value}" for name, value in settings.items()),
        env={
            **docker_engine.env,
            **SimulatedNvml(tmp_path / "gpu").env,
            **cpufreq.env,
        },
    )

    reported = {trial["workload"]: trial["reported"] for trial in run.succeeded()}
    assert reported["gnmt-pytorch-train"]["train_throughput"] == 61000.5
    assert reported["gnmt-tensorflow-train"]["bleu"] == [24.31]
    # The seven bytes of data reached each inference through its training's checkpoint.
    assert reported["gnmt-pytorch-infer"]["bleu"] == 7
    assert reported["gnmt-tensorflow-infer"]["eval_tokens_per_sec"] == [7]
    assert cpufreq.files() == as_found
    assert docker_engine.containers() == []
