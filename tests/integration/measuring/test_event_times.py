"""The times of a workload's lines, and what becomes of them when rigbench is held up."""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from rigbench.measuring.resources import Resources
from tests.support.trials import PAUSE, python
from tests.support.waiting import wait_until


def say(line):
    return f"echo {line} > $RIGBENCH_EVENTS"


@contextmanager
def measuring(folder, command, *options):
    """Yields rigbench's process, and a list that gets the trial, once the workload is waiting."""
    words = [sys.executable, "-m", "rigbench", "measure", "--json", "-", *options, "--", command]
    trials = []
    with psutil.Popen(words, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            wait_until((folder / "waiting").exists)
            yield process, trials
        finally:
            (folder / "go").touch()
            process.send_signal(signal.SIGCONT)
        trials += json.loads(process.stdout.read())


@pytest.mark.parametrize("before", [200, 30_000])
def test_a_plain_line_is_timed_whatever_came_before_it(run, before):
    source = f"""
        import os, time
        from rigbench import metric
        pipe = os.open(os.environ["RIGBENCH_EVENTS"], os.O_WRONLY)
        for turn in range(5):
            for _ in range({before} // 5): metric("tokens", 1)
            began = time.monotonic()
            os.write(pipe, b"begin step\\n")
            metric("samples", 1)
            time.sleep(0.05)
            os.write(pipe, b"end step\\n")
            metric("true_s", time.monotonic() - began)
    """
    trial = run(python(source))
    assert trial["reported"]["tokens"] == before
    assert [step["reported"] for step in trial["phases"]] == [{"samples": 1}] * 5
    timed = zip(trial["phases"], trial["reported"]["true_s"])
    errors = sorted(abs((step["metrics"]["wall_s"] or 0) - true_s) for step, true_s in timed)
    assert errors[1] < 0.01  # A busy host may delay some.


@pytest.mark.parametrize(
    "clock", ["lambda _: real() + 1e6", "lambda _: real() - 1", "lambda _, then=real(): then"]
)
def test_a_stamp_of_another_clock_gives_way_to_the_arrival(run, clock):
    source = f"""
        import time
        real = time.monotonic
        time.clock_gettime, time.monotonic = {clock}, lambda: 0.0
        from rigbench import metric, phase
        for _ in range(100): metric("tokens", 1)
        time.sleep(0.2)
        with phase("work"): time.sleep(0.8)
        time.sleep(0.2)
    """
    (work,) = run(python(source))["phases"]
    assert work["metrics"]["wall_s"] == pytest.approx(0.8, abs=0.09)
    assert work["start_s"] > 0.2


@pytest.mark.parametrize("ends_meanwhile", [True, False])
def test_a_hold_up_is_flagged_and_what_was_read_late_is_null(tmp_path, ends_meanwhile):
    command = [say("begin early"), "sleep 1", say("end"), "sleep 0.2", PAUSE]
    command += [say("begin late"), "sleep 0.1", say("end"), f"sleep {0 if ends_meanwhile else 1.5}"]
    with measuring(tmp_path, "; ".join(command), "--interval", "60") as (process, trials):
        process.suspend()
        began = time.monotonic()
        (tmp_path / "go").touch()
        time.sleep(1)
        stopped_s = time.monotonic() - began
    (trial,) = trials
    (said_s,) = re.findall(r"held up .* for ([\d.]+) s", trial["flag_details"]["held_up"])
    assert float(said_s) == pytest.approx(stopped_s, abs=0.3)
    early, late = trial["phases"]
    assert early["metrics"]["wall_s"] > 0.9
    assert set(late["metrics"].values()) == {None}
    assert "held up" in late["missing"]["wall_s"]


def test_a_full_pipe_loses_no_count(tmp_path):
    (tmp_path / "work.py").write_text(
        "from rigbench import *\nwith phase('train'):\n"
        "    for _ in range(4000): metric('samples', 1); metric('note', 'x' * 400)"
    )
    with measuring(tmp_path, f"{PAUSE}; {sys.executable} -S work.py") as (process, trials):
        process.suspend()
        (tmp_path / "go").touch()
        time.sleep(1)
    (train,) = trials[0]["phases"]
    assert train["reported"]["samples"] == 4000
    assert "bad_event" not in trials[0]["flags"]


def test_a_suspended_host_is_flagged(run, monkeypatch):
    real, asleep_s = time.clock_gettime, [0]
    monkeypatch.setattr(time, "clock_gettime", lambda clock: real(clock) + asleep_s[0])
    window = run.bench.window(folder=run.folder, interval_s=0.001)
    window.open()
    wait_until(lambda: (run.folder / "samples.csv").stat().st_size > 500)
    asleep_s[0] = 90
    assert "suspended for 90.0 s" in window.close()["flag_details"]["held_up"]


def test_a_block_that_holds_the_gil_is_no_hold_up(run):
    window = run.bench.window()
    window.open()
    time.sleep(0.05)
    ctypes.PyDLL(None).usleep(1_200_000)
    assert "held_up" not in window.close()["flags"]


def test_a_slow_reading_is_no_hold_up(run, monkeypatch):
    real, delays = Resources.poll_host, [1.3]

    def slowly(*arguments):
        time.sleep(delays.pop() if delays else 0)
        real(*arguments)

    monkeypatch.setattr(Resources, "poll_host", slowly)
    trial = run("sleep 1.6")
    assert (delays, "held_up" in trial["flags"]) == ([], False)


def test_temporary_folders_go_when_their_owner_is_killed(tmp_path):
    source = """
import time
from rigbench.measuring.profiling import Profiler
from rigbench.measuring.probe_folder import ProbeFolder
kept = ProbeFolder(), Profiler()
print(flush=True); time.sleep(60)
"""
    folder = tmp_path / "a $temporary folder"
    folder.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", source],
        env={**os.environ, "TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as owner:
        owner.stdout.readline()
        made = os.listdir(folder)
        os.killpg(owner.pid, signal.SIGKILL)
    assert len(made) == 2
    wait_until(lambda: not os.listdir(folder))


def test_a_hold_up_that_falls_in_a_reading_is_flagged():
    source = """if True:
        import os, time
        from rigbench.measuring.bench import Bench
        from rigbench.measuring.sampler import Sampler

        stops = [f"kill -STOP {os.getpid()}; sleep 2; kill -CONT {os.getpid()}"]
        Sampler.sample = lambda *_: stops and os.system(stops.pop())
        with Bench() as bench:
            window = bench.window()
            window.open()
            time.sleep(1)
            print(window.close()["flags"])
    """
    assert "held_up" in subprocess.check_output([sys.executable, "-c", source], text=True)
