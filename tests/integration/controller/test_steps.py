"""Tuning, requirements, unmeasured steps and secrets, through real runs."""

import json

import pytest

from tests.support.cpufreq import SimulatedCpufreq
from tests.support.nvml import SimulatedNvml
from tests.support.sshd import UID, needs_root

SECRET = "hf_s3cr3tT0ken"


@needs_root
def test_a_sweep_tunes_the_host_as_root_and_runs_the_workload_as_the_user(lab):
    cpufreq = SimulatedCpufreq(lab.folder / "sys")
    nvml = SimulatedNvml(lab.folder / "nvml")
    nvml.gpus[0].limit_mw = 280_000
    found = cpufreq.files()
    home = lab.add_host("a", unprivileged=True, env={**cpufreq.env, **nvml.env})
    lab.write(
        "show.sh",
        'id -u; cat "$RIGBENCH_SYSFS"/devices/system/cpu/cpufreq/policy0/scaling_governor',
    )
    matrix = {"governor": ["performance", "powersave"], "gpu_power_limit": [150, 200]}
    command = 'sh show.sh && touch here "$RIGBENCH_OUT/there" "$RIGBENCH_DATA/kept"'
    lab.spec(
        {"name": "w", "files": ["show.sh"], "command": command, "matrix": matrix, "gpu_clock": 900}
    )
    lab.rigbench("run", "spec.yml")

    assert len(lab.trials()) == 4
    for trial in lab.trials():
        assert lab.stdout(trial) == f"{UID}\n{trial['params']['governor']}\n"
        assert trial["tuning"]["gpu_power_limit_w"] == trial["params"]["gpu_power_limit"]
        assert trial["tuning"]["gpu_clock_mhz"] == 900
    assert cpufreq.files() == found
    gpu = nvml.gpus[0]
    assert (gpu.limit_mw, gpu.locked_max, gpu.persistence) == (280_000, 0, 0)
    assert {path.stat().st_uid for path in home.rglob("*")} == {UID}
    assert {path.stat().st_uid for path in (lab.folder / "root-0").rglob("*")} == {0}


def test_a_host_that_lacks_what_a_case_requires_skips_it_or_fails(lab):
    lab.add_host("cpu")
    lab.add_host("gpu", env=SimulatedNvml(lab.folder / "nvml").env)
    needs = {"one": {"gpus": 1}, "large": {"gpu_memory": "40GiB"}, "docker": {"docker": True}}
    lab.spec(*({"name": name, "command": "true", "requires": need} for name, need in needs.items()))
    output = lab.rigbench("run", "spec.yml")
    ran = [(trial["host"], trial["workload"]) for trial in lab.trials() if trial["status"] == "ok"]
    assert ran == [("gpu", "one")]
    for reason in ("requires 1 GPU, and this host has 0", "of 40 GiB", "requires Docker"):
        assert reason in " ".join(output.split())
    lab.rigbench("run", "spec.yml", "--no-skip", "--only", "one", expect=1)
    assert lab.outcomes() == {"cpu": "failed", "gpu": "ok"}


@needs_root
def test_a_python_that_is_too_old_fails_the_case_before_pip_runs(lab):
    home = lab.add_host("old", unprivileged=True)
    lab.spec(
        {"name": "new", "command": "true", "pip": ["pip"], "requires": {"python": "3.10"}},
        {"name": "gpu", "command": "true", "requires": {"python": "3.10", "gpus": 1}},
        {"name": "any", "command": "true", "requires": {"python": "3.9"}},
    )
    output = " ".join(lab.rigbench("run", "spec.yml", expect=1).split())
    statuses = {(trial["workload"], trial["status"]) for trial in lab.trials()}
    assert statuses == {("new", "failed"), ("gpu", "skipped"), ("any", "ok")}
    assert "requires Python 3.10 or later, and this host uses 3.9." in output
    assert "set ansible_python_interpreter" in output
    assert home.exists() and not list(home.rglob("environments"))


@pytest.mark.slow
def test_setup_before_and_needs(lab):
    lab.add_host("a", rigbench_home=str(lab.folder / "it's a home"))
    log = ">> {{ host.marks }}/log"
    train = {
        "name": "train",
        "setup": f"echo setup {log}",
        "command": f'echo train {log}; echo $$ > "$RIGBENCH_OUT/model"',
    }
    infer = {
        "name": "infer",
        "task": "infer",
        "needs": ["train"],
        "before": f"echo before {log}",
        "command": "cat {{ needs.train }}/model; echo infer " + log,
    }
    lab.spec(infer, train, repetitions=2)
    lab.rigbench("run", "spec.yml", "-t", "infer")
    assert lab.mark_lines("log") == ["setup", "train", *["before", "infer"] * 2]
    assert {trial["workload"] for trial in lab.trials()} == {"infer"}
    first_model = lab.stdout(lab.trials()[0])

    (lab.marks / "log").unlink()
    lab.rigbench("run", "spec.yml")
    assert lab.mark_lines("log")[:2] == ["setup", "train"]
    assert lab.mark_lines("log").count("train") == 2
    [model] = {lab.stdout(trial) for trial in lab.trials() if trial["workload"] == "infer"}
    assert model != first_model

    (lab.marks / "log").unlink()
    lab.rigbench("run", "spec.yml", "-t", "infer")
    assert "train" not in lab.mark_lines("log")
    assert lab.stdout(lab.trials()[0]) == model


def test_a_failed_step_fails_what_depends_on_it_and_nothing_else(lab):
    lab.spec(
        {"name": "train", "command": "exit 1"},
        {"name": "infer", "command": "true", "needs": ["train"]},
        {"name": "unset", "command": "true", "setup": "echo no data >&2; exit 1"},
        {"name": "unready", "command": "true", "before": "exit 1"},
        {"name": "fine", "command": "true"},
    )
    assert "no data" in lab.rigbench("run", "spec.yml", expect=1)
    trials = {trial["workload"]: trial for trial in lab.trials()}
    assert [name for name, trial in trials.items() if trial["status"] != "failed"] == ["fine"]
    assert "needs the output of train" in trials["infer"]["error"]
    assert trials["unready"]["metrics"]["wall_s"] is None


def test_secrets_reach_the_workload_and_nothing_else(lab):
    lab.add_host("a")
    lab.write("password", "open sesame")
    lab.write("vault.yml", json.dumps({"hub_token": SECRET + "vault"}))
    vault = ["--vault-password-file", "password"]
    lab.run([lab.bin / "ansible-vault", "encrypt", *vault, "vault.yml"])
    lab.write("host_vars/a.yml", (lab.cwd / "vault.yml").read_text())
    lab.env["FROM_ENV"] = SECRET + "env"
    command = (
        'echo "$A $B" | tee /dev/stderr; echo "$A $B" > {{ host.marks }}/seen; '
        "cat /proc/[0-9]*/cmdline > {{ host.marks }}/processes; "
        'grep -rlF -e "$A" -e "$B" {{ host.rigbench_home }} --exclude-dir partial; true'
    )
    lab.spec({"name": "w", "command": command, "secrets": {"A": "hub_token", "B": "FROM_ENV"}})
    output = lab.rigbench("run", "spec.yml", *vault, "-vvvvv")

    assert lab.mark_lines("seen") == [f"{SECRET}vault {SECRET}env"]
    assert len(lab.stdout(lab.trials()[0]).splitlines()) == 1
    files = [lab.marks / "processes", *(p for p in lab.latest.rglob("*") if p.is_file())]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    assert SECRET not in output
    del lab.env["FROM_ENV"]
    assert "FROM_ENV" in lab.rigbench("run", "spec.yml", *vault, expect=2)


def test_a_cooldown_waits_for_the_temperature_but_not_for_ever(lab):
    nvml = SimulatedNvml(lab.folder / "nvml")
    lab.env.update(nvml.env)
    lab.spec(
        {"name": "cool", "command": "true", "cooldown": {"below": 70}},
        {"name": "hot", "command": "true", "cooldown": {"below": 40, "max_wait": 1}},
    )
    lab.rigbench("run", "spec.yml")
    flagged = {trial["workload"]: "not_cooled" in trial["flags"] for trial in lab.trials()}
    assert flagged == {"cool": False, "hot": True}


@pytest.mark.slow
def test_each_case_runs_its_own_build_and_a_retry_reads_the_same_output(lab):
    build = {"name": "build", "matrix": {"level": [0, 3]}, "env": {"LEVEL": "{{ level }}"}}
    infer = f"cat {{{{ needs.train }}}}/model; [ -e {lab.marks}/mended ]"
    lab.spec(
        {**build, "setup": "echo $LEVEL > built", "command": "[ $(cat built) = {{ level }} ]"},
        {"name": "train", "command": 'echo $$ > "$RIGBENCH_OUT/model"'},
        {"name": "infer", "needs": ["train"], "command": infer},
    )
    lab.rigbench("run", "spec.yml", expect=1)
    assert [trial["workload"] for trial in lab.trials() if trial["status"] != "ok"] == ["infer"]
    (lab.marks / "mended").touch()
    lab.rigbench("run", "--resume", "latest", "--retry-failed")
    first, second = [lab.stdout(trial) for trial in lab.trials() if trial["workload"] == "infer"]
    assert first == second
