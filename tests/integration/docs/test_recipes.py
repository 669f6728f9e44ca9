"""The recipes, followed as a reader would. Those that need a special host are tested beside it."""

import csv
import pathlib
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.integration.controller.test_idle_power import following
from tests.support.docs import RECIPES, follow, repeated
from tests.support.lab import ROOT
from tests.support.marks import exhaustive
from tests.support.nvml import SimulatedNvml
from tests.support.rapl import SimulatedRapl

# The reader's own script, which takes as long as `seconds` says.
TRAIN = """
import os, sys, time, rigbench
seconds = {seconds}
with rigbench.phase("train"):
    time.sleep(seconds)
    rigbench.metric("samples", 6400)
"""


def rows(lab):
    with (lab.latest / "trials.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_every_recipe_has_a_test_and_is_in_the_index():
    names = {page.stem for page in RECIPES.glob("*.md")} - {"README"}
    tests = "".join(file.read_text() for file in (ROOT / "tests/integration").rglob("test_*.py"))
    assert set(re.findall(r'follow\(\s*"([\w-]+)"', tests)) == names
    assert set(re.findall(r"\]\(([\w-]+)\.md\)", (RECIPES / "README.md").read_text())) == names


@pytest.mark.slow
@pytest.mark.timing  # Its verdict rests on a few short trials.
def test_the_first_experiment_says_which_sort_is_faster(lab):
    smaller = {"1000000": "200000", "repetitions: 5": repeated(5)}
    with (
        SimulatedRapl(lab.folder / "sys") as rapl,
        follow("first-experiment", lab, smaller) as recipe,
    ):
        lab.env |= rapl.env
        assert "Energy" in recipe.run("rigbench measure")
        assert "CPU energy" in recipe.run("rigbench doctor")
        assert "python sort.py heap 200000" in recipe.run("rigbench run sorting.yml --dry-run")
        recipe.shows(
            recipe.run("rigbench run"),
            "Samples/s",
            "J/sample",
            "method=heap takes [0-9.]+× as long",
        )
        assert float(recipe.run("python")) > 0
    assert [trial["status"] for trial in lab.trials()] == ["ok"] * 10
    assert (lab.latest / "report.html").exists()


def virtual_environment(folder):
    """It borrows NumPy from the tests' own, and so needs no download."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    for path in pathlib.Path(sysconfig.get_path("platlib")).glob("numpy*"):
        (packages / path.name).symlink_to(path)


def conda_environment(folder):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "numpy"]
    subprocess.run(create, check=True, capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize("make_conda", [virtual_environment, exhaustive(conda_environment)])
def test_each_case_runs_in_its_existing_environment(lab, make_conda):
    lab.env["HOME"] = str(home := lab.folder / "home")
    folders = {"conda": home / "miniconda3/envs/ml", "venv": home / "project/.venv"}
    make_conda(folders["conda"])
    virtual_environment(folders["venv"])
    ours = {
        "repetitions: 5": repeated(1),
        "1500, 1500": "100, 100",
        "import numpy as np": "import numpy as np; print(np.__file__, np.__version__)",
    }
    with follow("existing-environment", lab, ours) as recipe:
        recipe.shows(recipe.run("rigbench run"), "environment=conda", "environment=venv")

    packages = lab.stored("hosts/localhost/host.json")["packages"]
    assert len(lab.trials()) == 2
    for trial in lab.trials():
        file, version = lab.stdout(trial).split()
        assert file.startswith(str(folders[trial["params"]["environment"]]))
        assert packages[trial["case"]]["numpy"] == version
        assert "rigbench" not in packages[trial["case"]]


@pytest.mark.slow
def test_the_server_is_measured_at_each_load(lab):
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server, from llama.cpp")
    from tests.support.gguf_model import write_model

    write_model(model := lab.folder / "random.gguf")
    ours = {
        "repetitions: 3": repeated(1),
        "~/models/model.gguf": f"{model} --threads 1 --offline",
        "[1, 4, 16]": "[1, 4]",
        "input_tokens: 512": "input_tokens: 48",
        "output_tokens: 128": "output_tokens: 4",
        "60s": "1.5s",
    }
    with (
        SimulatedRapl(lab.folder / "sys") as rapl,
        follow("inference-server", lab, ours) as recipe,
    ):
        lab.env |= rapl.env
        recipe.shows(recipe.run("rigbench run"), "TTFT", "TPOT", "Goodput", "J/token")

    watts = rapl.watts("cpu") + rapl.watts("dram")
    assert sorted(trial["params"]["users"] for trial in lab.trials()) == [1, 4]
    for trial in lab.trials():
        metrics = trial["metrics"]
        assert metrics["failed_requests"] == 0 and metrics["slo_met_percent"] is not None
        truth_j = watts / metrics["tokens_per_second"]
        assert metrics["energy_per_token_j"] == pytest.approx(truth_j, rel=0.02)
    assert len(list(lab.latest.glob("hosts/*/trials/*/requests.csv"))) == 2


@pytest.mark.slow
@pytest.mark.timing  # Its verdict rests on a few short trials.
def test_the_fleets_slow_host_is_named(lab):
    for name, seconds in {"gpu1": 0.1, "gpu2": 0.1, "gpu3": 0.2, "gpu4": 0.1}.items():
        lab.add_host(name, env={"TRAIN_SECONDS": seconds})
    lab.write("train.py", TRAIN.format(seconds="float(os.environ['TRAIN_SECONDS'])"))
    with follow("fleet", lab, {"repetitions: 5": repeated(4)}) as recipe:
        examined = recipe.run("rigbench doctor")
        assert all(name in examined for name in lab.hosts)
        recipe.shows(recipe.run("rigbench run"), "gpu3 is a straggler")
    assert lab.outcomes() == dict.fromkeys(lab.hosts, "ok") and len(lab.trials()) == 4 * 2 * 4


@pytest.mark.slow
@pytest.mark.timing  # Its verdict rests on a few short trials.
def test_the_power_limit_with_the_least_energy_is_found_within_the_slowdown(lab):
    nvml = SimulatedNvml(lab.folder / "nvml", watts=[300])
    [gpu] = nvml.gpus
    # The lowest limit uses the least energy, and is too slow.
    takes = {300: 0.6, 210: 0.6, 120: 0.8}
    limit = "pynvml.nvmlDeviceGetPowerManagementLimit(pynvml.nvmlDeviceGetHandleByIndex(0))"
    script = TRAIN.format(seconds=f"{takes}[{limit} // 1000]")
    lab.write("train.py", f"import pynvml; pynvml.nvmlInit(){script}")

    def draw_the_limit():
        if gpu.watts != gpu.limit_mw / 1000:
            gpu.set_watts(gpu.limit_mw / 1000)

    lab.env |= nvml.env | {"RIGBENCH_SYSFS": str(lab.folder / "no-sensors")}
    ours = {
        "repetitions: 5": repeated(2),
        "100%, 85%, 70%, 55%, 40%": "100%, 70%, 40%",
        "-K": "-e ansible_become=false",  # sudo would drop the way to the simulated GPU.
    }
    with following(draw_the_limit), follow("power-limit", lab, ours) as recipe:
        recipe.shows(recipe.run("rigbench run"), "gpu_power_limit=70% uses the least energy")
    assert {trial["tuning"]["gpu_power_limit_w"] for trial in lab.trials()} == set(takes)
    assert gpu.limit_mw == 300_000
