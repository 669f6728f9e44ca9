"""Phases from lines of output, and declared counts, with real programs."""

import gc
import json
import os
import shlex
import shutil
import subprocess
import sys
import time

import pytest

from rigbench.masking.redaction import Secrets
from rigbench.measuring import matcher_process, observation, output
from rigbench.measuring.bench import Bench
from rigbench.measuring.line_buffering import flushing
from rigbench.model.plan import main_process
from rigbench.model.work import untimed_phases, work_phase
from tests.support.line_edges import PHASES, edge_errors_s, marking
from tests.support.nvml import STEP_S, SimulatedNvml
from tests.support.rapl import SimulatedRapl
from tests.support.trials import PAUSE, Runner, paused, python

PYTHON = shlex.quote(sys.executable)
STEPS = "echo begin; sleep 0.15; echo end"
C_SOURCE = """#include <stdio.h>
#include <unistd.h>
int main(int chatty, char **_) {
    puts("begin");
    for (int i = 0; i < 30; i++) { usleep(8000); if (chatty > 1) printf("%0400d\\n", i); }
    puts("end");
    usleep(100000);
}"""


@pytest.fixture(autouse=True)
def _no_lag_unless_timed(request, monkeypatch):
    """On a busy machine a line is rightly found to be late, and its short phase is not timed."""
    put = matcher_process.MatcherProcess.put
    if not request.node.get_closest_marker("timing"):
        monkeypatch.setattr(matcher_process.MatcherProcess, "put", lambda *a: put(*a[:-1], 0.0))


def seconds(trial):
    return [(phase["name"], phase["metrics"]["wall_s"]) for phase in trial["phases"]]


@pytest.mark.timing
@pytest.mark.parametrize(
    ("command", "how", "options"),
    [
        (f"{PYTHON} w.py | tee copy", "print", {"secrets": {"TOKEN": "s3cret" * 20}}),
        (f"cd . && {PYTHON} -I w.py", "print", {}),
        (f"env -u PYTHONUNBUFFERED {PYTHON} w.py | sed -u s/x/y/", "print", {}),
        (f"{PYTHON} w.py", "bar", {"env": {"PYTHONUNBUFFERED": ""}}),
        (f"{PYTHON} w.py", "chatty", {}),
    ],
)
def test_an_edge_is_within_10_ms_of_its_line(run, command, how, options):
    (run.folder / "w.py").write_text(marking(how, runs=3, seconds=0.04))
    trial = run(command, phases=PHASES, **options)
    errors = sorted(map(abs, edge_errors_s(trial, run.folder)))
    assert len(errors) == 6 and errors[-2] < 0.01  # A busy machine may delay one.


@pytest.mark.timing
def test_a_phase_has_its_own_energy_and_the_declared_work(sysfs, tmp_path):
    phases = {"load": {"begin": None, "end": "^begin"}, **PHASES}
    phases["save"] = {"begin": "^end", "end": None}
    with SimulatedRapl(sysfs) as rapl, Bench() as bench:
        trial = Runner(bench, tmp_path)(
            "sleep 0.1; echo begin; sleep 0.4; echo end >&2; sleep 0.1",
            phases=phases,
            declared={"samples": 50},
            work_phase="train",
        )
    load, train, save = (phase["metrics"] for phase in trial["phases"])
    assert train["cpu_energy_j"] == pytest.approx(rapl.watts("cpu") * 0.4, rel=0.1)
    for name in ("wall_s", "energy_j"):
        assert load[name] + train[name] + save[name] == pytest.approx(trial["metrics"][name])
    for span in (train, trial["metrics"]):
        assert span["energy_per_sample_j"] == pytest.approx(span["energy_j"] / 50)
    assert [phase["reported"] for phase in trial["phases"]] == [{}, {"samples": 50}, {}]


IN_NEW_PROCESS = """
import json, pathlib, sys
from rigbench.measuring.bench import Bench
from tests.support.trials import Runner
with Bench() as bench:
    run = Runner(bench, pathlib.Path(sys.argv[1]))
    print(json.dumps(run(sys.argv[2], phases=json.loads(sys.argv[3]))))
"""


@pytest.mark.timing
def test_a_gpus_energy_is_split_at_the_lines_to_a_step_of_its_counter(tmp_path, pytestconfig):
    nvml = SimulatedNvml(tmp_path / "nvml", watts=[50])
    steps = "echo go; sleep 0.27; echo stop"
    command = f"{steps}; sleep 0.1; {steps}; echo begin; {PAUSE}; echo end; sleep 0.2"
    phases = json.dumps({**PHASES, "steps": {"begin": "^go", "end": "^stop"}})
    words = [sys.executable, "-c", IN_NEW_PROCESS, tmp_path, command, phases]
    env = {**os.environ, **nvml.env, "CUDA_VISIBLE_DEVICES": "0"}
    with paused(
        tmp_path, subprocess.check_output, words, env=env, cwd=pytestconfig.rootpath
    ) as future:
        nvml.gpus[0].set_watts(300)
        time.sleep(0.6)
        nvml.gpus[0].set_watts(50)
    trial = json.loads(future.result())
    assert trial["phases"][-1]["metrics"]["gpu_energy_j"] == pytest.approx(180, abs=350 * STEP_S)
    assert trial["flag_details"]["short_phase"].startswith("the runs of 'steps' took under 0.5 s")


@pytest.mark.timing
@pytest.mark.skipif(not all(map(shutil.which, ("cc", "perl", "stdbuf"))), reason="needs cc, perl")
def test_programs_that_buffer_are_timed_or_give_no_figure(run):
    subprocess.run(["cc", "-xc", "-o", run.folder / "c", "-"], input=C_SOURCE.encode(), check=True)
    perl = ["perl", "-E", "say 'begin'; select undef, undef, undef, 0.24; say 'end'"]
    for command in ("./c", perl):
        assert seconds(run(command, phases=PHASES)) == [("train", pytest.approx(0.27, abs=0.1))]
    for command, code in {"./c": "too_short", "./c chatty": "buffered_output"}.items():
        trial = run(command, env={"_STDBUF_O": ""}, phases=PHASES, declared={"samples": 5})
        why = untimed_phases(trial)["train"]
        assert (trial["phases"], trial["reported"], why.code) == ([], {}, code)
        assert "stdbuf -oL" in why.text


def test_a_line_that_came_at_the_exit_with_all_the_others_is_not_trusted(run):
    command = f"({STEPS}) | tail"
    load = {"load": {"begin": None, "end": "^begin"}}
    assert "out of a buffer" in run(command, phases=load)["flag_details"]["late_edge"]
    assert list(untimed_phases(run(command, phases=load | PHASES))) == ["load", "train"]


@pytest.mark.parametrize(
    ("command", "is_preloaded"),
    [
        ("./prog --model=a.sh.bin 2>&1 | tee log", True),
        ("cd . && OMP_NUM_THREADS=1 nice ./prog 2>/dev/null || true", True),
        (["./prog", "a|b>c"], True),
        ("echo begin; seq 9 | sort; echo end", False),
        ("./prog > data", False),
        ("./prog $(seq 9)", False),
        ("./script", False),
        ("/bin/sh script", False),
        (["mpirun", "python3", "-m", "train"], False),
    ],
)
def test_no_program_that_may_write_data_is_made_to_flush(tmp_path, command, is_preloaded):
    (tmp_path / "prog").write_bytes(b"\x7fELF")
    (tmp_path / "script").write_text("#!/bin/sh\nseq 9 | sort\n")
    _, env = flushing(main_process(command), {"PATH": "/usr/bin:/bin"}, tmp_path)
    assert ("PERL5OPT" in env) == is_preloaded
    assert is_preloaded or "LD_PRELOAD" not in env


@pytest.mark.timing
def test_neither_a_slow_disk_nor_a_full_collection_delays_a_line(run, monkeypatch):
    write, thresholds, before = output._Stream.write, [], gc.get_threshold()

    def slowly(stream, data, **options):
        if b"begin" in data:
            thresholds.append(gc.get_threshold()[2])
            time.sleep(0.3)
        write(stream, data, **options)

    monkeypatch.setattr(output._Stream, "write", slowly)
    trial = run("echo begin; sleep 0.1; echo end; sleep 0.1", phases=PHASES)
    assert seconds(trial) == [("train", pytest.approx(0.11, abs=0.03))]
    assert run.text() == "begin\nend\n"
    assert thresholds[0] > 10**6 and gc.get_threshold() == before


def test_a_first_line_is_not_taken_to_have_waited_since_before_the_launch(tmp_path):
    logs, written_after = output.Output(tmp_path, Secrets([]), False, None), []
    logs.listener = lambda _stream, _data, moment, lag_s: written_after.append(moment - lag_s)
    os.write(logs.stdout, b"begin\n")  # As if the reading thread were slow to start.
    launched = time.monotonic()
    logs.start()
    logs.close()
    assert written_after[0] >= launched


@pytest.mark.timing
def test_the_matchers_cpu_time_is_ours_and_not_the_workloads(run, monkeypatch):
    close, ours = observation.Observation.close, []

    def noting(self, closed):
        close(self, closed)
        ours.append(self._observers_cpu_s)

    monkeypatch.setattr(observation.Observation, "close", noting)
    phases = {"train": {"begin": "^(y+)+z|^begin", "end": None}}
    trial = run(f"echo {'y' * 22}; sleep 0.4; echo begin", phases=phases)
    assert trial["metrics"]["cpu_s"] < 0.04 < ours[0]


def test_without_phases_the_workload_is_left_alone(run):
    run("env")
    assert not {"_STDBUF_O", "PERL5OPT", "RIGBENCH_FLUSH_LINES"} & {
        line.partition("=")[0] for line in run.text().splitlines()
    }


def test_a_pattern_that_never_matches_gives_no_figure_and_no_other_span_its_work(run):
    source = "import rigbench\nwith rigbench.phase('own'): print('begin')"
    trial = run(python(source), phases=PHASES, declared={"tokens": 9}, work_phase="train")
    assert (trial["status"], trial["reported"]) == ("ok", {})
    assert [phase["name"] for phase in trial["phases"]] == ["own"]
    assert "matches its end, `^end`" in trial["flag_details"]["phase_not_timed"]
    assert trial["missing"]["tokens"] == trial["missing"]["train/wall_s"]
    assert "energy_per_token_j" not in trial["metrics"] and work_phase([trial]) is None


def test_a_flood_or_a_slow_pattern_does_not_hold_the_workload_up(run, monkeypatch):
    monkeypatch.setattr(matcher_process, "MOST_WAITING_BYTES", 2**22)
    phases = {"train": {"begin": "^(y+)+z", "end": None}}
    trial = run(f"yes {'y' * 60} | head -c 20000000", phases=phases)
    assert trial["metrics"]["wall_s"] < 3
    assert "could not keep up" in untimed_phases(trial)["train"].text


@pytest.mark.timing
def test_a_slow_pattern_does_not_move_an_edge(run):
    phases = {"train": {"begin": "^begin", "end": "^(y+)+z|^end"}}
    trial = run(f"echo begin; sleep 0.05; echo {'y' * 22}; sleep 0.1; echo end", phases=phases)
    assert seconds(trial) == [("train", pytest.approx(0.17, abs=0.06))]


def marks(*names, samples=None):
    inside = f"metric('samples', {samples})" if samples else "pass"
    blocks = (f"with phase({name!r}): {inside}" for name in names)
    return python("\n".join(["from rigbench import *", *blocks]))


@pytest.mark.parametrize(
    ("command", "options", "whole", "by_phase", "flag"),
    [
        ("true", {}, 60, [], None),
        (marks("a"), {}, 60, [60], None),
        (marks("a", "a", "a"), {}, 60, [20, 20, 20], None),
        (marks("a", samples=60), {}, 60, [60], None),
        (marks("a", samples=70), {}, 70, [60], "count_disagrees"),
        (marks("a", "b", samples=60), {"work_phase": "b"}, 120, [60, 60], None),
        (marks("a", "b"), {}, None, [None, None], "work_phase_unclear"),
        (marks("a", "b"), {"work_phase": "none"}, 60, [None, None], None),
        (marks("a"), {"work_phase": "b"}, None, [None], None),
        (f"{STEPS}; echo metric samples 60 >$RIGBENCH_EVENTS", {"phases": PHASES}, 60, [60], None),
    ],
)
def test_whose_the_declared_samples_are(run, command, options, whole, by_phase, flag):
    trial = run(command, declared={"samples": 60}, **options)
    assert trial["reported"].get("samples") == whole
    assert ("samples" in trial["missing"]) == (whole is None)
    assert [phase["reported"].get("samples") for phase in trial["phases"]] == by_phase
    assert {"count_disagrees", "work_phase_unclear"} & {*trial["flags"]} == {flag} - {None}


@pytest.mark.timing
def test_the_specs_phase_replaces_the_workloads_of_that_name_and_no_secret_is_quoted(run):
    events = "echo begin train >$RIGBENCH_EVENTS; sleep 0.3; echo end >$RIGBENCH_EVENTS"
    phases = {**PHASES, "other": {"begin": "^hunter2222", "end": None}}
    trial = run(f"{events}; {STEPS}; echo . $T", phases=phases, secrets={"T": "hunter2222"})
    assert seconds(trial) == [("train", pytest.approx(0.17, abs=0.08))]
    assert "phase_name_taken" in trial["flags"] and "hunter2222" not in json.dumps(trial)
