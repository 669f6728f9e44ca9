"""The main job, through the real playbook and a real sshd."""

import contextlib
import json
import re

import pytest

from tests.support.lab import ROOT
from tests.support.nvml import STEP_S, SimulatedNvml
from tests.support.rapl import SimulatedRapl, server
from tests.support.sshd import USER, needs_root
from tests.support.wheel import write_wheel


@needs_root
def test_three_hosts_bring_back_the_true_energy(lab):
    truth = {}
    with contextlib.ExitStack() as stack:
        for number, name in enumerate(["a", "b", "bare"], 1):
            zones = server(cpu_w=60.0 * number, dram_w=7.0 * number)
            rapl = stack.enter_context(SimulatedRapl(lab.folder / f"sys-{name}", zones))
            nvml = SimulatedNvml(lab.folder / f"nvml-{name}", watts=[100.0 * number, 75.0])
            lab.add_host(name, unprivileged=name == "bare", env={**rapl.env, **nvml.env})
            truth[name] = rapl.watts("cpu"), rapl.watts("dram"), 100.0 * number
        lab.spec({"name": "w", "command": "id -un; python -V; sleep 5", "gpus": 1}, idle=1)
        output = lab.playbook()

    trials = lab.trials()
    assert [trial["host"] for trial in trials] == ["a", "b", "bare"]
    for trial in trials:
        cpu_w, dram_w, gpu_w = truth[trial["host"]]
        metrics = trial["metrics"]
        wall_s = metrics["wall_s"]
        assert metrics["cpu_energy_j"] == pytest.approx(cpu_w * wall_s, rel=0.005)
        assert metrics["dram_energy_j"] == pytest.approx(dram_w * wall_s, rel=0.005)
        assert metrics["gpu_energy_j"] == pytest.approx(gpu_w * wall_s, abs=gpu_w * STEP_S)
        assert "controller_contact" not in trial["flags"]
        idle = lab.stored(f"hosts/{trial['host']}/host.json")["idle"]
        assert idle["cpu_power_w"] == pytest.approx(cpu_w, rel=0.03)
        assert f"{trial['host']}: 1 of 1 trials" in output
    assert lab.stdout(trials[2]).startswith(f"{USER}\nPython 3.9.")
    for name in ("trials.csv", "summary.json", "report.md", "report.html"):
        assert (lab.latest / name).stat().st_size


def test_smoke_runs_on_this_machine_from_the_checkout(lab):
    lab.cwd, results = ROOT, lab.cwd / "results"
    site = ["site.yml", "--tags", "experiment", "-e", "experiment=smoke", "-e", "repetitions=2"]
    options = ["-e", "task=test", "-e", json.dumps({"results_dir": str(results)})]
    output = lab.run([lab.bin / "ansible-playbook", *site, *options])
    lab.cwd = results.parent
    assert [(t["task"], t["status"]) for t in lab.trials()] == [("infer", "ok")] * 2
    assert all(trial["reported"]["samples_per_second"] > 0 for trial in lab.trials())
    assert "95% interval" in output


def test_failures_are_results_and_the_rest_goes_on(lab):
    lab.add_host("good")
    lab.add_host("gone", ansible_port=1)
    lab.spec(
        {"name": "fine", "command": "true"},
        {"name": "exits", "command": "echo out of cheese >&2; exit 3"},
        {"name": "absent", "command": ["no-such-program"]},
        {"name": "hangs", "command": "sleep 60", "timeout": 0.2},
        repetitions=5,
    )
    output = lab.rigbench("run", "spec.yml", expect=1)

    def statuses(workload):
        return [trial["status"] for trial in lab.trials() if trial["workload"] == workload]

    assert statuses("fine") == ["ok"] * 5
    assert statuses("exits") == statuses("absent") == ["failed"] * 3 + ["skipped"] * 2
    assert statuses("hangs") == ["timeout"] * 3 + ["skipped"] * 2
    assert lab.outcomes() == {"good": "failed", "gone": "unreachable"}
    for expected in ("out of cheese", "given up after 3", "--resume", "Connection refused"):
        assert expected in output
    assert f"go on with: rigbench run --resume '{lab.latest.resolve()}'\n" in output


def test_values_files_and_host_variables_reach_the_workload(lab):
    lab.add_host("a", data_dir="/srv/{{ label }} it's")
    lab.write("code/show.py", "import sys, os; print(sys.argv[1:], os.environ['THREADS'])")
    command = "python code/show.py {{ batch }} {{ vars.note }} {{ host.data_dir }}"
    workload = {"name": "w", "files": ["code"], "command": command, "env": {"THREADS": 2}}
    lab.spec({**workload, "matrix": {"batch": [1, 2]}}, vars={"note": ""})
    lab.rigbench("run", "spec.yml", "--set", "note={{ 6 * 7 }} $(id)")
    assert sorted(map(lab.stdout, lab.trials())) == [
        f"['{batch}', '{{{{ 6 * 7 }}}} $(id)', \"/srv/a it's\"] 2\n" for batch in (1, 2)
    ]


@pytest.mark.slow
def test_a_second_run_ships_nothing_and_more_trials_take_no_more_tasks(lab):
    home = lab.add_host("a")
    lab.write("job.sh", "true")
    lab.spec({"name": "w", "files": ["job.sh"], "command": "sh job.sh"})
    first = lab.playbook("-vvv")
    second = lab.playbook("-vvv", "-e", "repetitions=30")
    assert (first.count("> PUT "), second.count("> PUT ")) == (2, 0)
    assert first.count("\nTASK [") == second.count("\nTASK [")
    assert sorted(trial["repetition"] for trial in lab.trials()) == list(range(1, 31))
    assert not list(home.glob("hosts/*/runs/*")) + list(home.glob("hosts/*/work/*"))


@pytest.mark.slow
def test_the_plan_is_printed_and_checked_without_running(lab):
    home = lab.add_host("a", data_dir="/data")
    lab.spec({"name": "w", "command": "train {{ host.data_dir }}"})
    assert "/data" in lab.playbook("--check")
    assert not home.exists()
    lab.sshd.stop()
    assert "/data" in lab.rigbench("run", "spec.yml", "--dry-run")
    assert not (lab.cwd / "results").exists()

    lab.spec({"name": "w", "command": "train {{ host.datadir }}"})
    output = lab.rigbench("run", "spec.yml", expect=2)
    assert re.search(r"spec.yml:\d+.*data_dir", output, re.DOTALL)
    lab.spec({"name": "w", "comand": "true"})
    assert re.search(r"spec.yml:\d+.*command", lab.playbook(expect=2), re.DOTALL)


def test_a_wrong_inventory_or_limit_is_not_a_success(lab):
    lab.spec({"name": "w", "command": "true"})
    assert "missing.yml" in lab.rigbench("run", "spec.yml", "-i", "missing.yml", expect=2)
    assert "nobody" in lab.rigbench("run", "spec.yml", "-l", "nobody", expect=2)


@pytest.mark.slow  # Builds two environments.
def test_a_pip_environment_is_cached_by_content(lab):
    command = "python -c 'import tiny, rigbench; print(tiny.ANSWER)'"
    lab.spec({"name": "w", "command": command}, pip=["./tiny-1.0-py3-none-any.whl"])
    write_wheel(lab.cwd, 1)
    assert "installing" in lab.rigbench("run", "spec.yml")
    assert "installing" not in lab.rigbench("run", "spec.yml")
    assert lab.stored("hosts/localhost/host.json")["packages"]["w"]["tiny"] == "1.0"
    write_wheel(lab.cwd, 2)
    lab.rigbench("run", "spec.yml")
    assert lab.stdout(lab.trials()[0]) == "2\n"

    environments = lab.folder / "cache/environments"
    lab.rigbench("clean")
    assert len(list(environments.glob("*/bin"))) == 2
    lab.rigbench("clean", "--days", "0")
    assert not list(environments.glob("*/bin"))


@pytest.mark.slow
def test_more_hosts_than_forks_all_start_at_once(lab):
    lab.add_host("a")
    lab.add_host("b")
    both = "[ -e {{ host.marks }}/a -a -e {{ host.marks }}/b ]"
    command = "touch {{ host.marks }}/{{ host.label }}; until " + both + "; do sleep 0.1; done"
    lab.spec({"name": "w", "command": command, "timeout": 60})
    lab.playbook("--forks", "1")
    assert lab.outcomes() == {"a": "ok", "b": "ok"}
