"""What a real Slurm cannot be made to do quickly. tests/integration/slurm has the rest."""

import json
import subprocess
import time

import pytest

from rigbench.agent.outputs import Outputs
from rigbench.agent.schedule import Schedule
from rigbench.agent.workspace import Workspace
from rigbench.errors import RigbenchError
from rigbench.measuring.hardware import Hardware
from rigbench.model.slurm import GRANT_VARIABLE
from rigbench.schedulers.slurm import allocation, commands, members, queue, submitting
from rigbench.schedulers.slurm.journal import SlurmJournal
from rigbench.schedulers.slurm.order import OrderFiles
from rigbench.schedulers.slurm.scheduler import for_any_number_of_jobs
from rigbench.schedulers.slurm.script import batch_script
from tests.support.in_process import HOST, Rig, ThreadScheduler
from tests.support.programs import program  # noqa: F401
from tests.support.rapl import SimulatedRapl


@pytest.fixture
def journal(tmp_path):
    made = SlurmJournal.of(tmp_path / "it's 100%\n$(here)", "login", "run")
    made.create()
    made.add_job("7")
    made.say("waiting", None)
    return made


ORDER = {
    "job": {"secrets": {"token": "hunter2 ä\udcff"}},
    "environment": {"URL": "a:hunter2@b"},
    "meters": [],
}


@pytest.fixture
def files(journal):
    made = OrderFiles(journal.folder, "a")
    made.write(ORDER)
    return made


@pytest.fixture
def slurm(program):  # noqa: F811
    commands.client_variables.cache_clear()
    for name in ("sbatch", "scancel", "sinfo"):
        program(name, "")
    return program


@pytest.mark.parametrize(
    ("listed", "is_alive", "state", "said"),
    [
        ("7|PENDING|Priority|gpu", True, "waiting", "Slurm job 7 is PENDING (Priority)"),
        ("7|PENDING|QOSMaxJobsPerUserLimit|gpu", True, "waiting", "QOSMaxJobsPerUserLimit"),
        ("7|PENDING|AssocGrpGRES|gpu", True, "waiting", "AssocGrpGRES"),
        ("7|NEWLY_INVENTED|None|gpu", True, "waiting", "is NEWLY_INVENTED"),
        ("7|PENDING|QOSMaxWallDurationPerJobLimit|gpu", False, "broken", "could never start"),
        ("7|PENDING|AssocMaxGRESPerJob|gpu", False, "broken", "could never start"),
        ("7|OUT_OF_MEMORY|None|gpu", False, "broken", "ended as OUT_OF_MEMORY"),
        ("7|FAILED|None|gpu", False, "broken", "check that the nodes can write"),
        ("7|CANCELLED|None|gpu", False, "cancelled", ""),
        ("70|RUNNING|None|gpu", False, "broken", "job 7 has ended"),  # Slurm has forgotten it.
    ],
)
def test_the_queue_says_whether_a_job_lives(slurm, journal, files, listed, is_alive, state, said):
    slurm("squeue", f"echo '{listed}'")
    assert (
        queue.Queue(journal).has_job() == is_alive == files.order.exists() == files.secrets.exists()
    )
    assert journal.progress()["state"] == state
    assert said in (journal.progress()["message"] or "")
    assert ("scancel --quiet 7" in slurm.calls()) == ("never" in said)


def test_polling_backs_off_to_a_minute(slurm, journal, monkeypatch):
    slurm("squeue", "echo '7|PENDING|Resources|gpu'")
    asked = []
    for now in range(0, 400, 4):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        assert queue.Queue(journal, is_polling=True).has_job()
        asked += [now] * (len(slurm.calls()) - len(asked))
    assert len(asked) < 15 and asked[-1] - asked[-2] == 60


def test_a_cancel_that_slurm_did_not_hear_is_an_error_and_withdraws_the_order(
    slurm, journal, files
):
    slurm("squeue", "echo Unable to contact slurm controller >&2; exit 1")
    with pytest.raises(RigbenchError, match="cannot cancel Slurm job 7: Unable to contact"):
        queue.Queue(journal).cancel(1)
    assert files.read() is None and not files.secrets.exists()


def test_secrets_have_a_file_of_their_own_without_which_a_job_asks_for_a_resume(files):
    assert files.read() == ORDER and "hunter2" not in files.order.read_text()
    assert {file.stat().st_mode & 0o777 for file in (files.order, files.secrets)} == {0o600}
    files.secrets.unlink()
    with pytest.raises(RigbenchError, match="--resume"):
        files.read()
    files.write_secrets(ORDER)
    assert files.read() == ORDER


@pytest.mark.parametrize("job", [None, {"secrets": {}}])
def test_a_meters_command_waits_among_the_secrets(journal, job):
    meters = [{"type": "command", "command": "read-plug hunter2"}]
    files = OrderFiles(journal.folder, "a")
    files.write({**ORDER, "job": job and {**job, "meters": meters}, "meters": meters})
    assert "hunter2" not in files.order.read_text()
    assert files.secrets.stat().st_mode & 0o077 == 0
    assert files.read()["meters"] == meters


def test_an_order_without_secrets_needs_no_second_file(journal):
    files, order = OrderFiles(journal.folder, "a"), {**ORDER, "job": {"secrets": {}}}
    files.write(order)
    assert files.read() == order and not files.secrets.exists()


@pytest.mark.parametrize(
    ("prologue", "fails"),
    [
        ('echo "it\'s {here}" # a comment', False),
        ("echo 'false; true' > lenient; . ./lenient; [ -f none ] && echo", False),
        ("false\ntrue", True),
        ("echo 'unclosed", True),
    ],
)
def test_a_script_stops_at_a_prologues_fault_and_keeps_text_as_text(
    slurm, journal, files, tmp_path, prologue, fails
):
    given = {"settings": {"prologue": prologue}, "environment": {"PYTHONPATH": "a b$(touch x)"}}
    script = batch_script(journal, given, files).replace("\nexec ", '\nprintf "%s|" "$PYTHONPATH" ')
    (tmp_path / "script").write_text(script)
    done = subprocess.run(["bash", "script"], cwd=tmp_path, capture_output=True, text=True)
    assert ("prologue failed" in done.stderr) == fails != files.secrets.exists()
    assert fails or ("a b$(touch x)|" in done.stdout and f"|{journal.folder}|" in done.stdout)


def test_slurm_is_given_no_secret_and_no_inherited_option(slurm, monkeypatch):
    given = {"SLURM_CONF": "/c", "KEPT": "1", "HF_TOKEN": "tok", "URL": "a:tok@b", "PROXY": "p"}
    given |= {"SBATCH_GRES": "1", "SLURM_CPU_BIND": "1", "CUDA_VISIBLE_DEVICES": "3"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    exported = submitting.exported({"PROXY": "p", "SLURM_CONF": "/c"}, ["tok"])
    assert exported.keys() & given.keys() == {"SLURM_CONF", "KEPT"}


def test_slurm_is_found_where_only_a_login_shell_has_it(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bash").symlink_to("/bin/bash")
    for name in ("sbatch", "squeue"):
        (tmp_path / name).write_text('#!/bin/sh\necho "7|RUNNING|None|$SLURM_CONF"\n')
        (tmp_path / name).chmod(0o755)
    profile = f"echo Welcome; export SLURM_CONF=/site PATH={tmp_path}:/usr/bin"
    (tmp_path / ".bash_profile").write_text(profile)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("SLURM_CONF", raising=False)
    commands.client_variables.cache_clear()
    assert commands.queued() == [("7", "RUNNING", "None", "/site")]


def test_a_jobs_name_and_comment_cannot_pass_for_its_fields():
    text = "JobId=7 JobName=a OverSubscribe=NO\n   OverSubscribe=OK Features=(null)\n"
    [job] = commands.parse_records(text + "   Comment=OverSubscribe=NO OverSubscribe=NO\n")
    assert "OverSubscribe=OK" in allocation.why_shared(job, [])


def test_a_node_is_ours_alone_only_if_slurm_says_so_and_runs_nothing_else_there():
    assert allocation.why_shared({"OverSubscribe": "NO"}, []) is None
    assert "job 8" in allocation.why_shared({"OverSubscribe": "NO"}, ["8"])
    assert allocation.why_shared({"OverSubscribe": "USER"}, []) and allocation.why_shared({}, [])


def test_slurms_energy_is_that_of_the_step_that_spans_the_job():
    listed = "7.extern|9\n7.batch|1200\n7.0|2500"
    assert allocation.step_energy_j(listed, "batch") == 1200
    assert allocation.step_energy_j(listed, r"\d+") == 2500
    for nothing in ("", "7.batch|", "7.batch|0", f"7.batch|{2**64 - 2}"):
        assert allocation.step_energy_j(nothing, "batch").code == "not_measured"


@pytest.mark.parametrize(
    ("granted", "fewest"),
    [
        (["gpu:2(IDX:0-1)", "gpu:1(IDX:0)"], 1),
        (["gpu:a100:2(IDX:0,2),gpu:2080:1(IDX:1),scratch:9"], 3),
        (["gpu:4(IDX:0-3)", ""], 0),
        (["shard:2(2/8,0/8)"], 0),
        ([], 0),
    ],
)
def test_the_other_nodes_ask_for_as_many_gpus_as_every_node_has(granted, fewest):
    lines = (f"     Nodes=n[1-2] CPU_IDs=0-1 Mem=0 GRES={each}\n" for each in granted)
    assert allocation.fewest_gpus("   JOB_GRES=gpu:6\n" + "".join(lines)) == fewest


def test_a_smaller_case_sees_a_job_of_its_own_size():
    env = {"SLURM_TASKS_PER_NODE": "4(x2),2", "SLURM_NTASKS": "10"}
    seen = members.narrowed(env, ["a", "b"])
    assert (seen["SLURM_TASKS_PER_NODE"], seen["SLURM_NTASKS"]) == ("4,4", "8")
    assert (seen["SLURM_JOB_NODELIST"], seen["SLURM_NNODES"]) == ("a,b", "2")


def test_a_shared_node_has_no_cpu_meter(sysfs, monkeypatch):
    monkeypatch.setenv(GRANT_VARIABLE, json.dumps({"shared": "others", "whole_gpus": True}))
    with SimulatedRapl(sysfs):
        hardware = Hardware()
    assert hardware.meters(hardware.all_gpus) == hardware.energy_parts == []
    assert hardware.missing["dram_energy_j"].code == "shared_node"


def test_failed_trials_are_retried_once_and_not_in_every_job(tmp_path):
    rig = Rig(tmp_path, ThreadScheduler())
    rig.plan("true")
    plan = rig.run.plan(HOST)
    [case] = plan["cases"]
    failed = {"id": "a", "case": case["case"], "repetition": 1, "attempt": 1, "status": "failed"}
    job = for_any_number_of_jobs({"finished": [failed], "retry_failed": True})
    assert Schedule(plan, 0, job["finished"], job["retry_failed"]).wants(case, 1)
    again = [*job["finished"], {**failed, "attempt": 2}]
    assert not Schedule(plan, 0, again, job["retry_failed"]).wants(case, 1)


def test_a_run_leaves_the_output_that_another_is_reading(tmp_path):
    rig = Rig(tmp_path, ThreadScheduler())
    rig.plan("true")
    plan = rig.run.plan(HOST)
    job = {"home": str(tmp_path), "host": HOST, "user": None, "secrets": {}, "slot": 0}
    kept = []
    for run in ("first", "second"):
        own = {**job, "plan": plan, "run": run}
        (workspace := Workspace(own)).create()
        (workspace.empty("out") / "model").write_text(run)
        Outputs(own, workspace).keep(plan["cases"][0], workspace.scratch / "out")
        kept.append(Outputs(own, workspace))
    for outputs, run in zip(kept, ("first", "second")):
        assert outputs.has(plan["cases"][0])
        [folder] = outputs.needed_by({"needs": {"w": plan["cases"][0]["case"]}}).values()
        assert (folder / "model").read_text() == run
