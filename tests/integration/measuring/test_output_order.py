"""Values in stdout and stderr are taken in the order in which they were written."""

import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.logs.transcript import Transcript
from rigbench.logs.trial_metrics import read_transcript
from tests.support.trials import python, rule

PATTERN = {"x": r"x (\S+)"}
# Waits until rigbench has logged the line, so that no load on the machine can blur the order.
SAY = (
    'out() { echo "$1"; until grep -qxF "$1" stdout.log; do sleep .01; done; }; '
    'err() { echo "$1" >&2; until grep -qxF "$1" stderr.log; do sleep .01; done; }; '
)


def transcript_of(folder, turns):
    transcript = Transcript(folder / "stdout.log", folder / "stderr.log")
    for place, log in enumerate(transcript.logs):
        log.path.write_bytes(b"".join(turn[place] for turn in turns))
    for turn in turns:
        transcript.add_turn(*map(len, turn))
    return transcript


def read(transcript, **counted_from):
    logs, flags = read_transcript(transcript, "none", PATTERN, counted_from)
    return logs.reported, {name: str(reason) for name, reason in logs.reasons.items()}, list(flags)


def test_a_series_and_its_limit_follow_the_order_of_writing(run):
    limited = {"x": rule(PATTERN["x"], least=0.9)}
    trial = run(SAY + "err 'x 0.1'; out 'x 0.5'; err 'x 0.7'; out 'x 0.91'", metrics=limited)
    assert (trial["status"], trial["reported"]) == ("ok", {"x": [0.1, 0.5, 0.7, 0.91]})
    assert (run.text(), run.text("stderr.log")) == ("x 0.5\nx 0.91\n", "x 0.1\nx 0.7\n")
    trial = run(SAY + "err 'x 0.91'; out 'x 0.1'", metrics=limited)
    assert "x is 0.1, below its minimum" in trial["error"]
    trial = run(SAY + "err 'x 0.91'; out 'x nan'", metrics=limited)
    assert (trial["status"], trial["reported"]) == ("failed", {})


def test_a_format_reads_in_that_order_too(run):
    trial = run(SAY + "err 'total images/sec: 1.00'; out 'total images/sec: 2.00'")
    assert trial["reported"] == {"samples_per_second": 2}


@pytest.mark.parametrize("streams", [(1, 2), (2, 1), (2, 1, 2), (1, 1, 2), (1, 2) * 300])
def test_lines_with_no_time_between_them_give_the_last_value_or_none(run, streams):
    command = "; ".join(f"echo x {n} >&{stream}" for n, stream in enumerate(streams))
    for _ in range(5):
        trial = run(command, metrics={"x": rule(PATTERN["x"])})
        if "x" not in trial["reported"]:
            assert "too close together" in trial["missing"]["x"]
            continue
        series, written = trial["reported"]["x"], list(range(len(streams)))
        assert (sorted(series), series[-1]) == (written, written[-1])
        assert series == written or "series_order_unknown" in trial["flags"]


def test_an_unknown_order_matters_only_where_it_changes_the_value_that_counts(tmp_path):
    tied = transcript_of(tmp_path, [(b"x 0\n", b""), (b"x 1\n", b"x 2\n")])
    assert "2>&1" in read(tied)[1]["x"]
    assert "x" in read(tied, x=2)[1]
    assert read(tied, x=1) == ({"x": [0, 1, 2]}, {}, ["series_order_unknown"])
    for turn, value in (((b"x 1\n", b"x 1\n"), [1, 1]), ((b"x 1\n", b"warning\n"), 1)):
        assert read(transcript_of(tmp_path, [turn])) == ({"x": value}, {}, [])


def test_a_line_is_never_spliced_and_dates_from_its_last_character(tmp_path):
    turns = [(b"x 0.", b""), (b"", b"\rx 1"), (b"9\n", b""), (b"", b"\n")]
    assert read(transcript_of(tmp_path, turns))[0] == {"x": [1, 0.9]}


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(0, 9))))
def test_lines_come_back_as_written_however_they_were_cut(tmp_path_factory, lines):
    turns = []
    for number, (is_error, end, cut) in enumerate(lines):
        line = f"é x {number}{end}".encode()
        turns += [(b"", part) if is_error else (part, b"") for part in (line[:cut], line[cut:])]
    transcript = transcript_of(tmp_path_factory.getbasetemp(), turns)
    assert "".join(transcript.blocks()) == "".join(f"é x {n}\n" for n in range(len(lines)))


def test_a_nan_keeps_its_place_in_a_series(tmp_path):
    transcript = transcript_of(tmp_path, [(b"x value\nx 1\nx nan\nx n/a\nx 4\n", b"")])
    assert read(transcript)[0] == {"x": [1, None, None, 4]}


def test_what_python_printed_survives_its_end_unless_the_user_wants_buffering(run, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = python("import os; print('epoch 1'); os.kill(os.getpid(), 15)")
    run(command)
    assert run.text() == "epoch 1\n"
    for setting in ("env", "host_env"):
        run(command, **{setting: {"PYTHONUNBUFFERED": ""}})
        assert run.text() == ""


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_lines_of_two_processes_do_not_mix(run, monkeypatch, stream):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    source = f"""if True:
        import os, sys
        class Interrupted:
            def __str__(self):
                os.system("(echo 7; echo x 8) > /dev/{stream}")
                return ""
        print("x 7", Interrupted(), sep="", file=sys.{stream})
        os.kill(os.getpid(), 9)
    """
    trial = run([sys.executable, "-c", source], metrics={"x": rule(PATTERN["x"])})
    assert trial["reported"] == {"x": [8, 7]}


def test_python_that_is_asked_for_no_buffer_has_none(run, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    prompt = ["-c", "import os; print('>', end=''); os._exit(0)"]
    for options, env in ((["-Bu"], {}), ([], {"PYTHONUNBUFFERED": "1"})):
        run([sys.executable, *options, *prompt], env=env)
        assert run.text() == ">"


def test_the_workloads_own_sitecustomize_still_runs(run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('own')")
    source = "import os, sitecustomize as s; print(os.path.dirname(s.__file__))"
    run(f"PYTHONPATH=$PYTHONPATH:{tmp_path} {sys.executable} -c '{source}'")
    assert (run.text(), run.text("stderr.log")) == (f"own\n{tmp_path}\n", "")
