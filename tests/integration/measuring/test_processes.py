import errno
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from rigbench.linux.orphans import end_orphans
from rigbench.measuring.bench import Bench
from rigbench.model.metrics import METRICS
from rigbench.runtimes.request import RunAs
from tests.support.trials import MIB, PAUSE, Runner, paused, python
from tests.support.waiting import is_alive, wait_until

BURN = """
import os, time
def burn(seconds):
    while time.process_time() < seconds:
        pass
    os._exit(0)
"""


def test_every_metric_is_a_number_or_has_a_reason(run):
    trial = run(["true"])
    assert (trial["status"], trial["exit_code"], trial["error"]) == ("ok", 0, None)
    assert list(trial["metrics"]) == list(METRICS)
    assert {name for name, value in trial["metrics"].items() if value is None} == set(
        trial["missing"]
    )
    assert "modprobe intel_rapl_msr" in trial["missing"]["cpu_energy_j"]


def test_the_window_holds_the_whole_command(run):
    trial = run(
        python("import time; a = time.monotonic(); time.sleep(0.2); print(time.monotonic() - a)")
    )
    assert trial["metrics"]["wall_s"] > float(run.text()) >= 0.2


@pytest.mark.parametrize(
    ("command", "exit_code", "error"),
    [
        ("exit 3", 3, "exited with code 3"),
        (["no-such-program"], 127, "not found"),
        (["/etc/passwd"], 126, "cannot be executed"),
        ("kill -SEGV $$", -11, "killed by SIGSEGV"),
        ([], None, "empty"),
        (["echo", "a\0b"], None, "null byte"),
        (["echo", "x" * 200_000], None, "too long"),
    ],
)
def test_a_failure_is_a_result_and_the_next_trial_runs(run, command, exit_code, error):
    trial = run(command, env={"PATH": os.defpath})
    assert (trial["status"], trial["exit_code"]) == ("failed", exit_code)
    assert error in trial["error"]
    assert run(["true"])["status"] == "ok"


def test_a_program_in_a_closed_folder_of_the_path_is_explained(open_folder):
    closed = open_folder / "closed"
    closed.mkdir(mode=0)
    user = RunAs("someone", 54321, 54322, (), "/nowhere")
    with Bench() as bench:
        trial = Runner(bench, open_folder)(["train"], env={"PATH": str(closed)}, run_as=user)
    assert trial["status"] == "failed"
    explanation = {126: "no folder of PATH that this user may open", 127: "not found"}
    assert explanation[trial["exit_code"]] in trial["error"]  # Which one depends on /bin/sh.


def test_a_missing_working_folder_is_named(run):
    assert "gone" in run(["true"], cwd=run.folder / "gone")["error"]


@pytest.mark.timing
def test_two_children_burning_a_second_each_give_two_cpu_seconds(run):
    trial = run(python(BURN + "for _ in 1, 2: os.fork() or burn(1)\nos.wait(); os.wait()"))
    assert 2 <= trial["metrics"]["cpu_s"] < 2.2


@pytest.mark.timing
def test_a_daemon_that_left_the_session_is_counted(run):
    source = """
ended, held = os.pipe()
if not os.fork():
    os.setsid()
    os._exit(0) if os.fork() else burn(0.4)
os.close(held); os.read(ended, 1)
"""
    assert 0.4 <= run(python(BURN + source))["metrics"]["cpu_s"] < 0.6


@pytest.mark.timing
def test_children_of_a_parent_that_ignores_sigchld_are_counted_and_flagged(run):
    source = """
import signal
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
ended, held = os.pipe()
os.fork() or burn(0.5)
os.close(held); os.read(ended, 1)
"""
    trial = run(python(BURN + source), interval_s=0.01)
    assert 0.35 < trial["metrics"]["cpu_s"] < 0.7
    assert "cpu_time_incomplete" in trial["flags"]


@pytest.mark.timing
def test_our_other_children_are_neither_counted_nor_reaped(run):
    other = subprocess.Popen(python(BURN + "while time.process_time() < 0.2: pass\nos._exit(7)"))
    with paused(run.folder, run, PAUSE) as trial:
        wait_until(lambda: not is_alive(other.pid))
    assert trial.result()["metrics"]["cpu_s"] < 0.2
    assert other.wait() == 7


def test_true_peaks_at_a_few_mib_even_after_a_large_trial(run):
    large = run(python("b'x' * 500 * 2**20"), interval_s=60)  # A spike that no sample sees.
    assert 500 * MIB < large["metrics"]["peak_memory_bytes"] < 520 * MIB
    assert run(["true"])["metrics"]["peak_memory_bytes"] < 4 * MIB


@pytest.mark.parametrize(("shared_mib", "own_mib"), [(200, 0), (0, 50)])
def test_pages_shared_by_forks_count_once_and_their_own_add_up(run, shared_mib, own_mib):
    source = f"""
        import os, time
        shared = b"x" * {shared_mib} * 2**20
        ready, say_ready = os.pipe()
        over, say_over = os.pipe()
        for _ in range(4):
            if not os.fork():
                own = b"y" * {own_mib} * 2**20
                os.write(say_ready, b"!"); os.read(over, 1); os._exit(0)
        for _ in range(4): os.read(ready, 1)
        time.sleep(1.2)
        os.write(say_over, b"!!!!")
        for _ in range(4): os.wait()
    """
    assert 200 * MIB < run(python(source))["metrics"]["peak_memory_bytes"] < 235 * MIB


def test_a_mapped_data_set_is_page_cache_and_not_counted(run):
    with (run.folder / "data").open("wb") as file:
        file.truncate(150 * MIB)
    source = """
        import mmap, time
        file = open("data", "rb")
        data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        data[::4096]
        time.sleep(0.4)
    """
    assert run(python(source), interval_s=0.02)["metrics"]["peak_memory_bytes"] < 40 * MIB


def test_a_timeout_leaves_nothing_even_if_sigterm_is_ignored(run):
    command = "trap '' TERM; setsid sleep 300 & echo $!; sleep 300 & echo $!; wait"
    trial = run(command, timeout_s=1)
    assert (trial["status"], trial["exit_code"]) == ("timeout", -9)
    assert "1 s" in trial["error"]
    assert [is_alive(pid) for pid in run.text().split()] == [False, False]


def test_a_timeout_asks_first_and_stays_a_timeout_after_a_clean_exit(run):
    trial = run("trap 'echo saved; exit 0' TERM; sleep 300 & wait", timeout_s=0.5)
    assert (trial["status"], run.text()) == ("timeout", "saved\n")


def test_the_trial_ends_with_its_command_and_the_background_is_ended(run):
    trial = run("sleep 300 & echo $!; exit 0")
    assert trial["status"] == "ok"
    assert "left_processes" in trial["flags"]
    assert not is_alive(run.text())


def test_a_gigabyte_of_output_neither_blocks_nor_grows_our_memory(run):
    (run.folder / "stderr.log").symlink_to(os.devnull)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    trial = run("head -c 100M /dev/zero & head -c 924M /dev/zero >&2; wait", parser="none")
    assert trial["status"] == "ok"
    assert (run.folder / "stdout.log").stat().st_size == 100 * MIB
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 20 * 1024
    (run.folder / "stdout.log").unlink()


def test_reopening_stderr_keeps_the_log(run):
    run("echo one >&2; echo two > /dev/stderr")
    assert run.text("stderr.log") == "one\ntwo\n"


@pytest.mark.parametrize("name", ["stdout.log", "samples.csv"])
def test_a_full_disk_is_an_oserror(run, name):
    (run.folder / name).symlink_to("/dev/full")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        run("head -c 3M /dev/zero", parser="none")


def test_arguments_and_environment_arrive_as_given(run):
    words = ["a b", "$HOME", "", "*", "\n", "-n", "é"]
    env = {"a.b": "1 $x", "BASH_FUNC_f%%": "() { :\n}", "PLAIN": "two words"}
    source = f"""
        import os, sys
        assert sys.argv[1:] == {words!r}
        assert os.environ.items() >= {env!r}.items()
    """
    assert run([*python(source), *words], env=env)["status"] == "ok", run.text("stderr.log")


def test_the_workload_gets_its_folders_and_nothing_else_of_ours(run):
    command = (
        "echo $RIGBENCH_OUT $RIGBENCH_DATA; cat;"
        " grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd"
    )
    run(command, data=Path("/data"))
    out, data, _, blocked, _, ignored, *descriptors = run.text().split()
    assert (out, data) == (str(run.folder), "/data")
    assert int(blocked, 16) == int(ignored, 16) & 0x7FFFFFFF == 0
    assert descriptors == ["0", "1", "2", "3"]


def test_trials_leak_no_descriptor_thread_or_folder(tmp_path, monkeypatch):
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with Bench() as bench:
        run = Runner(bench, tmp_path)
        run(["true"])
        before = psutil.Process().num_fds(), threading.active_count()
        for command in (["true"], "exit 1", [], ["a\0"], 'rm "$RIGBENCH_EVENTS"', ["true"]):
            run(command)
        assert (psutil.Process().num_fds(), threading.active_count()) == before
        assert len(list(scratch.iterdir())) == 1
    assert not list(scratch.iterdir())


def test_what_a_trials_leftovers_report_does_not_reach_the_next(run):
    run("""(trap 'echo metric late 1 > "$RIGBENCH_EVENTS"; exit' TERM; sleep 30 & wait) &""")
    assert run(["true"])["reported"] == {}


def test_cancel_stops_the_workload_and_all_later_ones(run):
    with paused(run.folder, run, "touch waiting; sleep 300") as trial:
        run.bench.cancel()
    assert trial.result()["status"] == "cancelled"
    assert run("touch ran")["status"] == "cancelled"
    assert not (run.folder / "ran").exists()


def test_an_interrupt_ends_the_workload_and_the_bench_goes_on(run):
    with pytest.raises(KeyboardInterrupt):
        run(f"echo $$; kill -INT {os.getpid()}; sleep 300")
    assert not is_alive(run.text())
    assert run(["true"])["status"] == "ok"


def test_a_workload_that_kills_its_parent_fails_and_is_ended(run):
    trial = run("echo $$; kill -9 $PPID; sleep 300")
    assert (trial["status"], trial["error"]) == (
        "failed",
        "the workload's parent process was killed",
    )
    assert not is_alive(run.text())
    assert run(["true"])["status"] == "ok"


def test_killing_the_measuring_process_leaves_nothing(tmp_path):
    script = 'setsid sleep 300 & echo $! $$ "$RIGBENCH_EVENTS" > a; mv a pids; sleep 300'
    command = [sys.executable, "-m", "rigbench", "measure", "--", script]
    with subprocess.Popen(
        command, cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as measuring:
        wait_until((tmp_path / "pids").exists)
        measuring.kill()
    *pids, events = (tmp_path / "pids").read_text().split()
    wait_until(lambda: not any(map(is_alive, pids)) and not os.path.exists(events))


def test_end_orphans_takes_only_its_owners_processes(tmp_path):
    ours, theirs = (
        subprocess.Popen(["sleep", "300"], env={**os.environ, "RIGBENCH_OWNER": owner})
        for owner in (str(tmp_path), f"{tmp_path}-other")
    )
    try:
        wait_until(lambda: "RIGBENCH_OWNER" in psutil.Process(ours.pid).environ())
        end_orphans(str(tmp_path))
        assert (ours.wait(), theirs.poll()) == (-signal.SIGKILL, None)
    finally:
        theirs.kill()
        theirs.wait()


def test_an_unmeasured_step_keeps_only_its_outcome_and_logs(run):
    step = run.bench.run(
        run.request('echo begin a > "$RIGBENCH_EVENTS"; echo hi; exit 2'), measured=False
    )
    assert (step["status"], step["exit_code"], run.text()) == ("failed", 2, "hi\n")
    assert set(step["metrics"].values()) == {None}
    assert not (run.folder / "samples.csv").exists()


def test_run_as_drops_every_privilege_and_keeps_the_probe(open_folder):
    user = RunAs("someone", 54321, 54322, (54323,), "/nowhere")
    command = (
        "id -u; id -G; echo $HOME; grep CapEff /proc/self/status > /dev/stdout;"
        ' echo metric seen 1 > "$RIGBENCH_EVENTS"; cat "${PYTHONPATH##*:}/rigbench/probe.py" >&2'
    )
    previous = os.umask(0o077)
    try:
        with Bench() as bench:
            run = Runner(bench, open_folder)
            trial = run(command, run_as=user, parser="none")
    finally:
        os.umask(previous)
    assert run.text().split() == ["54321", "54322", "54323", "/nowhere", "CapEff:", "0" * 16]
    assert (trial["status"], trial["reported"]) == ("ok", {"seen": 1})
