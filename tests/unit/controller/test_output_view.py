"""From the bytes of a log to the lines that a watcher prints."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.agent import tail
from rigbench.ansible import messages
from rigbench.controller.output_view import LONGEST_LINE_BYTES, OutputView

STEP = {"kind": "trial", "workload": "w", "params": {"amp": True}, "repetition": 2}


def shown(*polls, chunks=(), is_labelled=False):
    lines = []
    view = OutputView("a", is_labelled, lines.extend)
    view.add(STEP, chunks)
    for data in polls:
        view.add(STEP, [{"log": "stdout.log", "skipped": 0, "data": base64.b64encode(data)}])
        view.flush()
    view.end_output()
    view.flush()
    assert lines[0] == "==> a: w amp=true, repetition 2 <=="
    return lines[1:]


@pytest.mark.parametrize(
    ("polls", "expected"),
    [
        ([b"a\r\n\r\nb\r", b"\n"], ["a", "", "b"]),
        ([b"caf\xc3", b"\xa9 \xff\0\n"], ["café \ufffd"]),
        ([b"\x1b]0;title\x07\x1b[2", b"Jx\tz\n"], ["x\tz"]),
        ([b"\r 1%\r 2%", b"\r 50%", b"\r100%\ndone\n"], [" 2%", "100%", "done"]),
        ([b"1/2\b\b\b2/2\r\x1b[K\n"], ["2/2"]),
        ([b"\r9%" * LONGEST_LINE_BYTES, b"\rend"], ["9%", "end"]),
    ],
)
def test_output_becomes_plain_lines(polls, expected):
    assert shown(*polls) == expected


def test_lines_name_their_host_where_there_are_several():
    assert shown(b"x\n", is_labelled=True) == ["a | x"]


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_an_endless_line_is_cut(end):
    long = b"x" * (LONGEST_LINE_BYTES + 5) + end
    assert shown(long) == ["x" * LONGEST_LINE_BYTES + " [5 more bytes]"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("aé😀 \n"), st.integers(1, 5))
def test_the_lines_do_not_depend_on_where_polls_fall(text, size):
    data = text.encode()
    assert shown(*(data[n : n + size] for n in range(0, len(data), size))) == text.splitlines()


def test_a_flood_is_skipped_up_to_a_whole_line_and_that_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "MOST_BYTES", 8)
    (tmp_path / "stdout.log").write_bytes(b"one\ntwo\nthree\nfour\n")
    (tmp_path / "stderr.log").touch()
    chunks, offsets = tail.read_logs(tmp_path, {"stdout.log": 4})
    assert shown(chunks=chunks) == ["[10 bytes of stdout.log are not shown]", "four"]
    assert tail.read_logs(tmp_path, offsets) == ([], offsets)


def test_only_this_commands_mark_makes_an_event():
    lines = [messages.MARK + '{"kind": "a"}', '@rigbench {"kind": "b"}', messages.MARK + "{}\r"]
    assert messages.parse("\n".join(lines)) == [{"kind": "a"}, {}]
