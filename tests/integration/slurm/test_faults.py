"""Time limits, requeues, preemption, lost nodes and cancelling, each caused on a real Slurm."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from tests.support.marks import exhaustive
from tests.support.slurm import LOGIN, attempts, held
from tests.support.waiting import is_alive, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.cluster]
SECRET, PASSWORD = "s3cret-t0ken", "pr0xy-passw0rd"
CUT_SHORT = [(1, "ok"), (2, "cancelled"), (2, "ok"), (3, "ok")]


def start(lab):
    return lab.start(lab.rigbench_command("run", "spec.yml"))


def shown(run, text):
    wait_until(lambda: text in run.output() or run.poll() is not None, f"{text} is shown")
    assert text in run.output()


def held_job(lab):
    return lab.wait_for_mark("held").strip()


def jobs_used(lab):
    return [tuple(line.split()) for line in lab.mark_lines("runs")]


def status(lab, expect=0):
    return " ".join(lab.rigbench("status", expect=expect).split())


def secret_files(lab):
    return list(lab.home.glob("hosts/*/runs/*/*.secrets"))


def files_with_secrets(slurm, lab, job):
    """Neither Slurm nor a command line may show them."""
    shown = slurm.run("scontrol", "-dd", "show", "job", job)
    shown += slurm.run("scontrol", "write", "batch_script", job, "-")
    shown += str([each.info for each in psutil.process_iter(["cmdline"])])
    assert SECRET not in shown and PASSWORD not in shown
    folders = [lab.home.parent, slurm.folder / "state", *slurm.folder.glob("spool-*")]
    search = ["grep", "-rlsFf-", "--devices=skip", *folders]
    found = subprocess.run(search, input=f"{SECRET}\n{PASSWORD}", text=True, capture_output=True)
    return found.stdout.splitlines()


def test_a_detached_plan_outlasts_the_time_limit_and_starts_no_trial_that_would_not_fit(slurm):
    with slurm.lab(time=1) as lab:
        keys = {"nodes": 2, "setup": "echo >> {{ host.marks }}/setups"}
        command = held(0, "[ $(wc -l < runs) != 1 ] || sleep 27")  # Two such would not fit.
        lab.spec({"name": "w", "command": command, **keys}, repetitions=3)
        lab.rigbench("run", "spec.yml", "--detach")
        slurm.wait_until(lambda: not slurm.jobs(), "the plan has ended")
        status(lab)
        assert attempts(lab) == [(1, "ok"), (2, "ok"), (3, "ok")]
        assert len(set(jobs_used(lab))) == len(lab.stored(f"hosts/{LOGIN}/host.json")["slurm_jobs"])
        assert len(set(jobs_used(lab))) == 2 and len(lab.mark_lines("setups")) == 2


def test_the_limit_cuts_a_trial_short_and_a_job_without_progress_is_the_last(slurm):
    """Both wait for Slurm's own signal, so they run side by side."""
    saves_and_exits = "trap 'exit 0' TERM; "
    with slurm.lab(time=1) as slow_once, slurm.lab(time=1) as too_long:
        slow_once.spec({"name": "w", "command": saves_and_exits + held(2)}, repetitions=3)
        too_long.spec({"name": "w", "command": held(1)})
        first, second = start(slow_once), start(too_long)
        slow_once.finish(first)
        assert attempts(slow_once) == CUT_SHORT
        said = " ".join(too_long.finish(second, expect=1).split())
        assert "reached its time limit during a trial of w" in said and "Raise `time`" in said
        assert attempts(too_long) == [(1, "cancelled")]
        slurm.wait_until(lambda: not slurm.jobs(), "no job is left")


def test_secrets_wait_unseen_in_the_queue_and_outlive_a_requeue(slurm):
    with slurm.lab(env={"PROXY": PASSWORD}, variables={"token": SECRET}) as lab:
        blocker = slurm.occupy("--exclusive", "--nodes=2")
        lengths = '[ $(printf %s "$TOKEN$PROXY" | wc -c) = 26 ]'
        workload = {"name": "w", "nodes": 2, "secrets": {"TOKEN": "token"}}
        lab.spec({**workload, "command": f"{lengths} || exit 3\n{held(2)}"}, repetitions=3)
        run = start(lab)
        shown(run, "is PENDING (")
        [job] = slurm.jobs().keys() - {blocker}
        [waiting] = secret_files(lab)
        assert files_with_secrets(slurm, lab, job) == [str(waiting)]
        assert waiting.stat().st_mode & 0o777 == 0o600
        assert "is at work here" in lab.rigbench("clean", "-i", "lab.yml", expect=1)

        slurm.run("scancel", blocker)
        assert held_job(lab) == job
        assert not files_with_secrets(slurm, lab, job)
        slurm.run("scontrol", "requeue", job, as_user=True)
        lab.finish(run)
        assert attempts(lab) == CUT_SHORT
        assert [used[:2] for used in jobs_used(lab)] == [(job, "0")] * 2 + [(job, "1")] * 2
        assert not waiting.exists()


@pytest.mark.parametrize("partition", [exhaustive("main"), "cheap"], ids=["requeued", "cancelled"])
def test_a_preempted_plan_goes_on_on_another_node_with_its_setup_and_needs(slurm, partition):
    with slurm.lab(partition=partition) as lab:
        train = {"name": "train", "task": "train", "command": "date +%N > $RIGBENCH_OUT/model"}
        reads = "cat {{ needs.train }}/model built; "
        infer = {"name": "infer", "needs": "train", "setup": "date +%N >> built"}
        lab.spec(train, {**infer, "command": reads + held(2)}, repetitions=3)
        lab.rigbench("run", "spec.yml", "--only", "infer", "--detach")
        held_job(lab)
        # This collects the first trial, which the next job must still know of.
        assert "repetition 2, for" in status(lab)
        urgent = slurm.occupy("--partition=urgent", "--exclusive", "--nodelist=n1")
        slurm.wait_until(lambda: slurm.jobs() == {urgent: "RUNNING"}, "only the urgent job is left")
        status(lab)
        assert attempts(lab) == CUT_SHORT
        assert [trial["node"] for trial in lab.trials()] == ["n1", "n1", "n2", "n2"]
        assert len({lab.stdout(trial) for trial in lab.trials()}) == 1
        assert not any("controller_contact" in trial["flags"] for trial in lab.trials())
        facts = lab.stored(f"hosts/{LOGIN}/host.json")
        assert sorted(facts["nodes"]) == ["n1", "n2"] and "earlier" not in facts


@pytest.mark.exhaustive
def test_a_step_that_a_preemptions_grace_time_ends_is_no_failure(slurm):
    with slurm.lab(partition="graceful") as lab:
        lab.spec({"name": "w", "command": ["srun", "-n1", "sh", "-c", held(2)]}, repetitions=3)
        run = start(lab)
        held_job(lab)
        slurm.occupy("--partition=urgent", "--exclusive", "--nodelist=n1")
        lab.finish(run)
        assert attempts(lab) == CUT_SHORT


@pytest.mark.exhaustive
@pytest.mark.parametrize("secrets", [{"TOKEN": "token"}, {}], ids=["secrets", "none"])
def test_a_node_that_dies_loses_no_trial_and_only_secrets_need_a_resume(slurm, secrets):
    with slurm.lab(env={"PROXY": PASSWORD}, variables={"token": SECRET}) as lab:
        command = held(2, '[ -n "$PROXY" ]' + ' && [ -n "$TOKEN" ]' * len(secrets))
        lab.spec({"name": "w", "command": command, "secrets": secrets}, repetitions=3)
        run = start(lab)
        held_job(lab)
        workload = psutil.Process(int(lab.wait_for_mark("pid")))
        ours = [each for each in workload.parents() if each.uids() == workload.uids()]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for each in (*ours[:-1], workload):
                each.send_signal(number)
        ours[-1].suspend()  # The batch script's process, which gets no time to act.
        slurm.run("scontrol", "update", "NodeName=n1", "State=DOWN", "Reason=test")
        ours[-1].kill()
        if secrets:
            assert "the secrets were lost" in " ".join(lab.finish(run, expect=1).split())
            run = lab.start(lab.rigbench_command("run", "--resume", "latest"))
        lab.finish(run)
        assert attempts(lab) == [(1, "ok"), (2, "ok"), (3, "ok")]
        slurm.revive("n1")


def test_a_lost_follower_is_replaced_in_a_further_job(slurm):
    with slurm.lab() as lab:
        lab.spec({"name": "w", "nodes": 2, "command": held(2)}, repetitions=3)
        run = start(lab)
        held_job(lab)
        [undo] = lab.home.glob("hosts/*/runs/*/nodes/n2/undo.json")
        os.kill(json.loads(undo.read_text())["agent"][0], signal.SIGKILL)
        lab.finish(run)
        assert attempts(lab) == CUT_SHORT


@pytest.mark.exhaustive
def test_a_suspended_trial_is_not_counted(slurm):
    with slurm.lab() as lab:
        lab.spec({"name": "w", "nodes": 2, "command": held(2)}, repetitions=3)
        run = start(lab)
        job = held_job(lab)
        slurm.run("scontrol", "suspend", job)
        shown(run, "is SUSPENDED")
        (lab.marks / "gate").touch()
        slurm.run("scontrol", "resume", job)
        lab.finish(run)
        assert attempts(lab) == CUT_SHORT
        assert len(set(jobs_used(lab))) == 1


@pytest.mark.exhaustive
def test_a_warned_job_that_may_not_submit_another_requeues_itself(slurm):
    env = {"PATH": f"{slurm.folder}/bin:/usr/bin:/bin"}
    with slurm.lab(env=env, variables={"token": SECRET}) as lab:
        (slurm.folder / "bin").mkdir()
        sbatch = slurm.folder / "bin/sbatch"
        refusal = f"[ -e {lab.marks}/held ] && echo Access denied >&2 && exit 1"
        sbatch.write_text(f'#!/bin/sh\n{refusal}\nexec /usr/bin/sbatch "$@"\n')
        sbatch.chmod(0o755)
        lab.spec({"name": "w", "command": held(2), "secrets": {"TOKEN": "token"}}, repetitions=3)
        run = start(lab)
        job = held_job(lab)
        slurm.run("scancel", "--batch", "--signal=USR2", job)
        lab.finish(run)
        assert attempts(lab) == CUT_SHORT
        assert jobs_used(lab)[-1][:2] == (job, "1")


def test_cancel_removes_a_queued_job_and_its_secrets(slurm):
    with slurm.lab(variables={"token": SECRET}) as lab:
        lab.spec({"name": "w", "nodes": 2, "command": "true", "secrets": {"TOKEN": "token"}})
        blocker = slurm.occupy("--exclusive")
        assert "is PENDING" in lab.rigbench("run", "spec.yml", "--detach")
        assert secret_files(lab)
        lab.rigbench("cancel")
        assert list(slurm.jobs()) == [blocker] and lab.outcomes() == {LOGIN: "cancelled"}
        assert not secret_files(lab)


@pytest.mark.exhaustive
def test_scancel_and_ctrl_c_stop_a_run_until_it_is_resumed(slurm):
    with slurm.lab(variables={"token": SECRET}) as lab:
        workload = {"name": "w", "nodes": 2, "secrets": {"TOKEN": "token"}}
        lab.spec({**workload, "command": "echo hello; " + held(2)}, repetitions=3)
        lab.rigbench("run", "spec.yml", "--detach")
        job = held_job(lab)
        assert "hello" in lab.rigbench("logs")
        slurm.run("scancel", job, as_user=True)
        slurm.wait_until(lambda: not slurm.jobs(), "the job has ended, with none after it")
        assert not secret_files(lab)
        status(lab, expect=1)
        assert lab.outcomes() == {LOGIN: "cancelled"}

        (lab.marks / "held").unlink()
        (lab.marks / "runs").write_text("")
        run = lab.start(lab.rigbench_command("run", "--resume", "latest"))
        held_job(lab)
        os.killpg(run.pid, signal.SIGINT)
        lab.finish(run, expect=130)
        assert not is_alive(lab.wait_for_mark("pid"))
        lab.rigbench("run", "--resume", "latest")
        assert attempts(lab) == [*CUT_SHORT[:3], (3, "cancelled"), (3, "ok")]


@pytest.mark.exhaustive
def test_a_controller_that_is_down_is_not_taken_for_the_jobs_end(slurm):
    with slurm.lab() as lab:
        lab.spec({"name": "w", "command": held(1)})
        lab.rigbench("run", "spec.yml", "--detach")
        held_job(lab)
        slurm.stop("slurmctld")
        try:
            status(lab)
            assert lab.outcomes() == {LOGIN: "running"}
            (lab.marks / "gate").touch()
        finally:
            slurm.start("slurmctld")
        lab.rigbench("run", "--resume", "latest")
        assert attempts(lab) == [(1, "ok")]
