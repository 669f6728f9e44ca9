"""A command that prints watts, or fails to."""

import os
import subprocess
import sys

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.meters.sources.named import command
from rigbench.meters.sources.named.command import watts_in
from tests.support.named_meters import children_named, why
from tests.support.waiting import is_alive, wait_until


def entry(text, **more):
    return {"type": "command", "command": text, **more}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.integers(1, 2_999_999),
    st.sampled_from(".,"),
    st.sampled_from(["{}", "{}\r\n", " {} W\n", "{}w", '"{}"\n', "{} Watts\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_every_usual_form_of_a_number_is_read(hundredths, point, form, encoding):
    number = f"{hundredths // 100}{point}{hundredths % 100:02}"
    assert watts_in(form.format(number).encode(encoding)) == hundredths / 100


@pytest.mark.parametrize(
    "text",
    ["", "null", "nan", "inf", "1 2", "1\n2\n", "1,234", "1.234,5", "2 kW", "9 VA", "0x10", "1_0"],
)
def test_anything_else_is_no_number(text):
    assert watts_in(text.encode()) is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("echo No Such Instance currently exists at this OID", "did not print one number"),
        ("echo 120; echo 130", "several numbers"),
        ("echo 1,234", "ambiguous"),
        ("echo 120; exit 3", "exited with 3"),
        ("true", "printed nothing"),
        ("./no-such-program", "not installed"),
        ("yes 1", "printed too much"),
        ("kill -9 $$", "was killed"),
        ("cat", "printed nothing"),
    ],
)
def test_a_fault_is_named(meter, text, said):
    assert said in why(meter(entry(text))).text


def test_what_it_said_is_shown_without_what_may_be_secret(meter, tmp_path):
    (tmp_path / "said").write_text("Timeout: No Response (401) for public Zm9vOmJhcg==")
    text = f'echo "$(cat {tmp_path}/said) $RIGBENCH_METER_PASSWORD" >&2; exit 1  # -cpublic'
    reason = why(meter(entry(text, password="a b")))
    assert reason.text == "its command exited with 1: Timeout: No Response (401) for *** *** ***"


def test_the_password_and_the_text_are_in_no_argument_and_not_in_our_environment(meter, tmp_path):
    text = (
        f"cat /proc/$$/cmdline >{tmp_path}/seen; env | grep -v _PASSWORD= >>{tmp_path}/seen;"
        """echo warning >&2; [ "$RIGBENCH_METER_PASSWORD" = 'a$b "c' ] && echo 250,125 # hunter2"""
    )
    assert meter(entry(text, password='a$b "c')).read_watts() == 250.125
    assert "hunter2" not in (tmp_path / "seen").read_text()
    assert not any(name.startswith("RIGBENCH_METER") for name in os.environ)


def test_children_end_with_their_reading_and_daemons_with_the_meter(meter, tmp_path):
    daemon = f"setsid sh -c 'echo $$ >{tmp_path}/daemon; exec sleep 1000' &"
    wait = f"until [ -s {tmp_path}/daemon ]; do sleep 0.01; done"
    descriptors = psutil.Process().num_fds()
    reading = meter(entry(f"sleep 1000 & echo $! >{tmp_path}/child; {daemon} {wait}; echo 5"))
    assert reading.read_watts() == 5
    assert psutil.Process().num_fds() <= descriptors
    wait_until(lambda: not is_alive((tmp_path / "child").read_text()), "the child has ended", 20)
    reading.close()
    assert not is_alive((tmp_path / "daemon").read_text())


def test_one_that_hangs_is_ended_and_tried_again(meter, tmp_path, monkeypatch):
    reading = meter(entry(f"trap '' TERM; cat {tmp_path}/watts || sleep 1000"))
    with monkeypatch.context() as patch:
        patch.setattr(command, "TIMEOUT_S", 0.1)
        assert "did not end within 0.1 s" in why(reading).text
    (tmp_path / "watts").write_text("77")
    assert reading.read_watts() == 77


def test_one_that_hangs_ends_when_we_are_killed():
    source = "from rigbench.meters.sources.named.command import create\n"
    source += f"create({entry('sleep 1000')}, 1).read_watts()"
    with subprocess.Popen([sys.executable, "-c", source]) as agent:
        [hung] = wait_until(lambda: children_named("sleep", agent.pid))
        agent.kill()
    wait_until(lambda: not is_alive(hung.pid), "it has ended", 20)


@pytest.mark.parametrize(("refresh_s", "least_s", "most_s"), [(0.2, 0.4, 1.5), (3, 1.5, 1.5)])
def test_a_costly_one_is_run_less_often(meter, refresh_s, least_s, most_s):
    spin = "import time\nwhile time.process_time() < 0.04: pass\nprint(9)"
    reading = meter(entry(f"{sys.executable} -S -c '{spin}'") | {"refresh_s": refresh_s})
    assert [reading.read_watts() for _ in range(3)] == [9, 9, 9]
    assert reading.child_cpu_s() >= 3 * 0.04
    assert least_s <= reading.poll_s <= most_s
