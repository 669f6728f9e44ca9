"""Plans on a real Slurm, through the real commands, as an unprivileged user."""

import csv
import json
import shutil
import subprocess

import pytest

from tests.support.docs import Recipe, follow, repeated
from tests.support.marks import exhaustive
from tests.support.nvml import SimulatedNvml
from tests.support.rapl import SimulatedRapl, server
from tests.support.slurm import LOGIN, NODES, Slurm, attempts
from tests.support.sshd import USER

pytestmark = [pytest.mark.slow, pytest.mark.cluster]
WATTS = {"n1": 110, "n2": 60}


@pytest.fixture(scope="module")
def zones(slurm):
    return [SimulatedRapl(slurm.sysfs(n), server(1, WATTS[n] - 10)) for n in NODES]


@pytest.fixture
def counters(zones):
    """They cost CPU time, so they advance only for the tests that read them."""
    with zones[0], zones[1]:
        yield


def power_w(trial):
    return trial["metrics"]["energy_j"] / trial["metrics"]["wall_s"]


def test_one_job_runs_cases_of_one_and_two_nodes_and_skips_a_larger_one(slurm, counters):
    leaked = {"SBATCH_PARTITION": "nowhere", "SQUEUE_PARTITION": "single"}
    prologue = 'export LOADED="$LOADED on $SLURMD_NODENAME"; cat\n[ -f /nowhere ] && echo never'
    with slurm.lab(time="5m", prologue=prologue, env=leaked) as lab:
        (slurm.sshd.user_home / ".profile").write_text("export FROM_PROFILE=1\n")
        host = lab.hosts[LOGIN]
        host["rigbench_home"] += " 100%j 'ä'"
        lab.write("lab.yml", json.dumps({"all": {"hosts": lab.hosts}}))
        says = (
            "$(id -un) $SLURMD_NODENAME $RIGBENCH_NODE_RANK/$RIGBENCH_NODES $RIGBENCH_MASTER_ADDR"
        )
        workload = {
            "name": "ddp",
            "matrix": {"nodes": [1, 2, 3]},
            "nodes": "{{ nodes }}",
            "setup": 'mkdir built "$RIGBENCH_DATA/fetched"',  # It fails if the nodes share them.
            "command": f"echo {says} $LOADED $FROM_PROFILE $SLURM_STEP_ID; sleep 3",
        }
        lab.spec(workload, idle=0.5)
        lab.rigbench("run", "spec.yml")

        trials = {trial["params"]["nodes"]: trial for trial in lab.trials()}
        alone, job, large = (trials[count] for count in (1, 2, 3))
        assert lab.stdout(alone).strip() == f"{USER} n1 0/1 127.0.0.1 on n1 1"
        assert (alone["host"], alone["node"]) == (LOGIN, "n1")
        assert (job["host"], job["members"]) == (LOGIN, ["n1", "n2"])
        second = lab.latest / "hosts" / LOGIN / "trials" / job["id"] / "nodes/1"
        assert (second / "stdout.log").read_text().strip() == f"{USER} n2 1/2 127.0.0.1 on n2 1"
        assert power_w(alone) == pytest.approx(WATTS["n1"], rel=0.01)
        assert power_w(job) == pytest.approx(sum(WATTS.values()), rel=0.01)
        assert large["status"] == "skipped" and "3 nodes" in large["error"]

        facts = lab.stored(f"hosts/{LOGIN}/host.json")
        assert facts["energy_parts"] == ["cpu", "dram"]  # The login node has no counters.
        assert sorted(facts["nodes"]) == list(NODES)
        [batch] = facts["slurm_jobs"].values()
        assert batch["exclusive"] and batch["ended"] and batch["nodes"] == list(NODES)
        assert batch["consumed_energy_j"] is None
        assert batch["missing_codes"] == {"consumed_energy_j": "not_measured"}
        assert sorted(lock.name for lock in lab.home.parent.glob("lock*")) == ["lock.n1", "lock.n2"]
        assert not list(lab.home.parent.glob("cache*/hosts/*/runs/*"))
        assert not list(lab.home.parent.glob("cache*/hosts/*/work/*"))


def test_srun_and_mpirun_keep_to_their_cases_nodes_which_have_all_their_gpus():
    if not shutil.which("mpirun"):
        pytest.skip("needs mpirun (openmpi-bin)")
    with Slurm(nodes=(*NODES, "n3")) as slurm, slurm.lab(options=["--gpus=3"]) as lab:
        where = "printenv SLURMD_NODENAME"
        commands = {"srun": f"srun {where}", "mpirun": f"mpirun --map-by ppr:1:node {where}"}
        shape = {"matrix": {"nodes": [1, 2, 3]}, "nodes": "{{ nodes }}", "launch": "first"}
        stray = {"name": "stray", "command": f"srun --nodelist=n3 {where}; true"}
        gpus = {"name": "gpus", "nodes": 3, "command": '[ "$CUDA_VISIBLE_DEVICES" = 0,1 ]'}
        launched = ({"name": name, "command": each, **shape} for name, each in commands.items())
        lab.spec(stray, gpus, *launched)
        lab.rigbench("run", "spec.yml", expect=1)
        [strayed] = (trial for trial in lab.trials() if trial["status"] != "ok")
        assert "a task on n3" in strayed["error"] and not lab.stdout(strayed)
        trials = [each for each in lab.trials() if each["workload"] in commands]
        assert len(trials) == 6
        for trial in trials:
            used = sorted(lab.stdout(trial).split())
            assert used == list(slurm.nodes[: trial["params"]["nodes"]])


@pytest.mark.parametrize(
    "settings", [{"exclusive": False}, exhaustive({"partition": "forced"})], ids=str
)
def test_a_shared_node_gives_only_the_energy_of_our_gpus(slurm, counters, settings):
    with slurm.lab(options=["--gpus=1"], **settings) as lab:
        nvml = SimulatedNvml(lab.folder / "nvml", watts=[250, 100])
        subprocess.run(["chmod", "-R", "a+rwX", lab.folder / "nvml"], check=True)
        lab.hosts[LOGIN]["rigbench_env"] |= nvml.env
        lab.write("lab.yml", json.dumps({"all": {"hosts": lab.hosts}}))
        ours = nvml.gpus
        if "exclusive" in settings:  # Another job has the first GPU.
            other = slurm.occupy("--gpus=1", "--nodelist=n1")
            slurm.occupy("--exclusive", "--nodelist=n2")
            slurm.wait_until(lambda: slurm.jobs()[other] == "RUNNING", "the other job runs")
            ours = nvml.gpus[1:]
        phase = "python -c 'import rigbench.probe as p, time\nwith p.phase(\"a\"): time.sleep(2)'"
        lab.spec({"name": "w", "command": f"echo $CUDA_VISIBLE_DEVICES; {phase}"}, idle=0.5)
        lab.rigbench("run", "spec.yml")

        [trial], facts = lab.trials(), lab.stored(f"hosts/{LOGIN}/host.json")
        for record in (trial, *trial["phases"]):
            for name in ("cpu_energy_j", "dram_energy_j"):
                assert record["metrics"][name] is None
                assert record["missing_codes"][name] == "shared_node"
        assert facts["idle"]["missing_codes"]["cpu_power_w"] == "shared_node"
        samples = lab.latest / "hosts" / LOGIN / "trials" / trial["id"] / "samples.csv"
        assert {row["cpu_power_w"] for row in csv.DictReader(samples.read_text().split())} == {""}
        assert trial["energy_parts"] == ["gpu"]
        assert power_w(trial) == pytest.approx(sum(gpu.watts for gpu in ours), rel=0.1)
        assert lab.stdout(trial).strip() == ",".join(gpu.uuid for gpu in ours)
        assert [gpu["uuid"] for gpu in facts["hardware"]["gpus"]] == [gpu.uuid for gpu in ours]
        assert not any(batch["exclusive"] for batch in facts["slurm_jobs"].values())


def test_the_recipes_doctor_examines_a_compute_node_and_its_run_is_collected(slurm, counters):
    ours = {
        "partition: gpu": "partition: single",
        "--gpus-per-node=4": "--gpus-per-node=2",
        "module load cuda": "export LOADED=cuda",
        "doctor -i cluster.yml": "doctor -i cluster.yml --json",
    }
    with slurm.lab() as lab:
        del lab.hosts[LOGIN]["rigbench_slurm"]  # The recipe's inventory gives it.
        Recipe("first-experiment", {"repetitions: 5": repeated(1)}).save(lab)
        with follow("slurm", lab, ours) as recipe:
            report = json.loads(recipe.run("rigbench doctor"))[LOGIN]
            findings = {finding["topic"]: finding for finding in report["findings"]}
            assert report["facts"]["energy_parts"] == ["cpu", "dram"]
            assert "ran on n2" in findings["Slurm"]["detail"]
            assert findings["Slurm partition"]["state"] == "missing"
            assert "accounting is off" in findings["Slurm version"]["detail"]
            assert not list(lab.home.glob("hosts/*/runs/*"))

            # The partition allows only ten minutes, as the doctor said.
            inventory = lab.cwd / "cluster.yml"
            inventory.write_text(inventory.read_text().replace("time: 4h", "time: 5m"))
            other = slurm.occupy("--partition=single")
            recipe.run("rigbench run")
            recipe.shows(recipe.run("rigbench status"), r"Slurm job \d+ is PENDING")
            slurm.run("scancel", other)
            recipe.shows(recipe.run("rigbench run --resume"), "J/sample")

        assert [(trial["status"], trial["node"]) for trial in lab.trials()] == [("ok", "n2")] * 2
        for trial in lab.trials():
            assert power_w(trial) == pytest.approx(WATTS["n2"], rel=0.05)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        exhaustive(
            {"partition": "nowhere"}, "refuses the job: invalid partition specified: nowhere"
        ),
        ({"time": "4h"}, "The partition main allows a time of 10:00"),
        exhaustive({"prologue": "modul load cuda\ntrue"}, "prologue failed with exit code 127"),
    ],
    ids=["refused", "hopeless", "prologue"],
)
def test_a_job_that_cannot_run_says_why(slurm, settings, said):
    with slurm.lab(**settings) as lab:
        lab.spec({"name": "w", "command": "true"})
        assert said in " ".join(lab.rigbench("run", "spec.yml", expect=1).split())
        assert attempts(lab) == [] and not slurm.jobs("--states=PENDING")
        assert not list(lab.home.glob("hosts/*/runs/*/*.order"))


@pytest.mark.exhaustive
def test_a_prologue_that_fails_on_a_later_node_ends_the_run(slurm):
    with slurm.lab(prologue='test "$SLURMD_NODENAME" = n1') as lab:
        lab.spec({"name": "w", "nodes": 2, "command": "true"})
        said = " ".join(lab.rigbench("run", "spec.yml", expect=1).split())
        assert "on n2, rigbench_slurm.prologue failed with exit code 1" in said


def test_nothing_is_submitted_for_what_needs_root_or_in_check_mode(slurm):
    with slurm.lab() as lab:
        before = slurm.jobs("--states=all").keys()
        lab.spec({"name": "w", "command": "true"})
        assert "without root" in lab.rigbench("run", "spec.yml", "-b", expect=2)
        lab.playbook("--check")
        assert slurm.jobs("--states=all").keys() <= before
