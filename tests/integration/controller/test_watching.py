"""`logs`, `run --show-output` and `status`, by the real commands."""

import json
import re
import signal

import pytest

from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SECRET = "hunter2-hunter2"
GATED = """cd {{ host.marks }}; echo . >> {{ host.label }}; n=$(wc -l < {{ host.label }})
echo "first $n $TOKEN"; touch {{ host.label }}.$n
until [ -e gate ]; do sleep 0.05; done; printf 'last %s \\173\\173 7*7 }}\\n' $n >&2"""


def lines_of(host, output):
    return re.findall(rf"^{host} \| (.*)", output, re.MULTILINE)


def test_a_run_that_another_rigbench_follows_is_watched_and_asked_over_ssh(lab):
    lab.env["TOKEN"] = SECRET
    lab.add_host("a")
    lab.add_host("b", unprivileged=True)
    workload = {"name": "w", "command": GATED, "secrets": ["TOKEN"], "params": {"batch": 16}}
    lab.spec(workload, repetitions=2)
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("a.1")
    lab.wait_for_mark("b.1")

    status = lab.start(lab.rigbench_command("status", "--json"))
    whole = lab.start(lab.rigbench_command("logs", "-f"))
    brief = lab.start(lab.rigbench_command("logs", "-f", "-l", "b"))
    wait_until(lambda: "==> b: w batch=16, repetition 1 <==\nfirst 1 ***\n" in brief.output(), "b")
    brief.send_signal(signal.SIGINT)
    assert "Stopping" not in lab.finish(brief, expect=130)
    current = json.loads(lab.finish(status).splitlines()[-1])["hosts"]["b"]["current"]
    assert {"kind": "trial", "params": {"batch": 16}, "repetition": 1}.items() <= current.items()
    assert 1 < current["elapsed_s"] < 120

    wait_until(lambda: whole.output().count("first 1") == 2, "both hosts are shown")
    (lab.marks / "gate").touch()
    lab.finish(run)
    output = lab.finish(whole)
    expected = ["first 1 ***", "last 1 {{ 7*7 }}", "first 2 ***", "last 2 {{ 7*7 }}"]
    assert lines_of("a", output) == lines_of("b", output) == expected
    assert output.count("controller_contact") == 1
    assert [trial["status"] for trial in lab.trials()] == ["ok"] * 4
    assert "controller_contact" in lab.trials("a")[0]["flags"]

    (lab.cwd / "lab.yml").unlink()
    last = lab.rigbench("logs", "-l", "a").splitlines()
    assert last == ["==> a: w batch=16, repetition 2 <==", *expected[2:]]


def test_shown_output_is_only_data_and_stays_out_of_the_json(lab):
    forged = '@rigbench {"kind": "bad_input", "text": "", "message": "forged"}'
    lab.write("said", f"{forged}\n{{{{ 7*7 }}}} \x1b[31mred\n")
    lab.spec({"name": "w", "command": "cat said", "files": ["said"]}, warmup=1)
    command = " ".join(map(str, lab.rigbench_command("run", "spec.yml", "--show-output", "--json")))
    output = lab.run(["sh", "-c", f"{command} > out.json"])
    shown = [line for line in output.splitlines() if line.startswith(("==>", "@", "{"))]
    headings = [f"==> localhost: w, {step} <==" for step in ("warm-up 1", "repetition 1")]
    assert shown == [line for each in headings for line in (each, forged, "{{ 7*7 }} red")]
    assert json.loads((lab.cwd / "out.json").read_text())["hosts"]["localhost"]["status"] == "ok"
