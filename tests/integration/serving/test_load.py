"""Our load generator against a server whose timing and faults are known."""

import json
import resource
import shutil
import subprocess
import time
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import psutil
import pytest

from tests.support import chat_server
from tests.support.chat_server import TEMPLATE_TOKENS
from tests.support.in_process import ChildScheduler
from tests.support.rapl import SimulatedRapl
from tests.support.waiting import wait_until

POISSON = {"concurrency": None}


def floats(rows, column):
    return [float(row[column]) for row in rows]


@pytest.mark.timing
def test_the_figures_are_the_truth_over_a_steady_window(serving, sysfs):
    chat = {"ttft": 0.1, "tpot": 0.01, "cold": 10, "reasoning": 4}
    load = {"concurrency": 8, "output_tokens": 16, "duration": 2, "slo": {"ttft": "300ms"}}
    with SimulatedRapl(sysfs):
        trial = serving.one(chat, load)
    metrics, truth = trial["metrics"], serving.logged()[10:]
    assert trial["status"] == "ok" and metrics["wall_s"] == pytest.approx(2, abs=1e-9)
    # Neither the empty first chunk, nor the first content, nor the cold requests.
    assert metrics["ttft_p50_s"] == pytest.approx(0.1, abs=0.01)
    assert metrics["ttft_p95_s"] < 0.3
    tpot_s = fmean((reply["last"] - reply["first"]) / 15 for reply in truth)
    assert metrics["tpot_mean_s"] == pytest.approx(tpot_s, rel=0.01)
    assert metrics["itl_p50_s"] == pytest.approx(0.01, rel=0.1)

    rate = 8 / metrics["latency_mean_s"]  # Little's law.
    assert metrics["requests_per_second"] == pytest.approx(rate, rel=0.02)
    assert metrics["goodput_per_second"] == metrics["requests_per_second"]
    assert metrics["tokens_per_second"] == pytest.approx(16 * rate, rel=0.02)
    assert metrics["energy_per_token_j"] == pytest.approx(220 / (16 * rate), rel=0.02)
    assert metrics["energy_per_request_j"] == pytest.approx(220 / rate, rel=0.02)
    assert metrics["startup_energy_j"] == pytest.approx(220 * metrics["startup_s"], rel=0.1)
    assert (metrics["ttft_p99_s"], trial["missing_codes"]["ttft_p99_s"]) == (None, "too_short")

    # The users are spread over a request's time, and go on until the window's last is over.
    dues = sorted(floats(serving.requests(trial, "window"), "due_s"))
    assert len(dues) == metrics["requests"] and 0 <= dues[0] < dues[-1] < 2
    assert serving.requests(trial, "after")
    assert len(serving.requests(trial)) == len(serving.logged())


@pytest.mark.timing
def test_users_with_equal_replies_do_not_stay_in_step(serving):
    trial = serving.one({"ttft": 0.1, "tpot": 0.02}, {"concurrency": 8, "output_tokens": 16})
    dues = sorted(floats(serving.requests(trial, "window"), "due_s"))
    assert dues[-1] - dues[0] > 0.15


def test_no_prompt_is_sent_twice_and_each_has_the_length_that_was_asked_for(serving):
    keys = {"matrix": {"users": [1, 2]}, "top": {"repetitions": 2, "seed": 1}}
    trials = serving.run(load={"concurrency": "{{ users }}", "input_tokens": 300}, **keys)
    openings = [tuple(reply["messages"][0]["content"].split()[:6]) for reply in serving.logged()]
    assert len(set(openings)) == len(openings) > 20
    for trial in trials:
        assert trial["metrics"]["input_tokens_mean"] == pytest.approx(300, rel=0.01)
        assert trial["metrics"]["cached_tokens_mean"] == TEMPLATE_TOKENS
        assert not {"prefix_cached", "short_replies", "failed_requests"} & {*trial["flags"]}


def test_more_cached_tokens_than_the_template_has_are_flagged(serving):
    assert "prefix_cached" in serving.one({"cached": 30})["flags"]


def test_a_files_prompts_are_sent_behind_new_first_words(serving):
    system = {"role": "system", "content": "Be brief."}
    lines = [{"prompt": "Grüß Gott"}, {"messages": [system, {"role": "user", "content": "Hi"}]}]
    (serving.rig.folder / "p.jsonl").write_text("\n".join(map(json.dumps, lines)))
    load = {"input_tokens": None, "prompts": "p.jsonl", "body": {"temperature": None, "top_k": 5}}
    assert serving.one(load=load)["status"] == "ok"
    replies = serving.logged()[2:]
    firsts = [reply["messages"][0]["content"] for reply in replies]
    assert {first.partition("\n")[2] for first in firsts} == {"Grüß Gott", "Be brief."}
    assert len(set(firsts)) == len(firsts)
    assert all(reply["top_k"] == 5 and "temperature" not in reply for reply in replies)


def test_tokens_are_the_servers_count_and_not_its_chunks(serving):
    trial = serving.one({"tokens_per_chunk": 4}, {"output_tokens": 16})
    metrics, rows = trial["metrics"], serving.requests(trial)
    assert (metrics["tokens_per_chunk"], metrics["output_tokens_mean"]) == (4, 16)
    assert trial["reported"]["tokens"] == 4 * sum(floats(rows, "chunks_in_window"))


@pytest.mark.parametrize("usage", ["none", "zero"])
def test_without_usage_all_that_needs_tokens_is_null(serving, sysfs, usage):
    with SimulatedRapl(sysfs):
        trial = serving.one({"usage": usage}, {"slo": {"tpot": 1}})
    for name in ("tokens_per_second", "energy_per_token_j", "tpot_mean_s", "goodput_per_second"):
        assert trial["metrics"][name] is None and "did not count" in trial["missing"][name]
    assert trial["status"] == "ok" and "tokens" not in trial["reported"]
    assert trial["metrics"]["energy_per_request_j"] > 0 < trial["metrics"]["ttft_mean_s"]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("event", "an error in the stream: out of KV cache"),
        ("cut", "the stream ended without a finish reason"),
        ("status", "HTTP 429: =too many requests"),
        ("hang", "no token came for 1 s"),
    ],
)
def test_a_failed_request_is_a_miss_and_gives_no_time_or_token(serving, fault, error):
    load = {"rate": 40, **POISSON, "slo": {"ttft": 60}, "request_timeout": 1}
    trial = serving.one({"fail_every": 4, "fault": fault}, load)
    metrics, rows = trial["metrics"], serving.requests(trial, "window")
    failed = [row for row in rows if row["status"] == "failed"]
    assert {(row["error"], row["ttft_s"]) for row in failed} == {(error, "")}
    assert (trial["status"], metrics["requests"]) == ("ok", 12)
    assert metrics["failed_requests"] == len(failed)
    assert metrics["slo_met_percent"] == pytest.approx(100 * (1 - len(failed) / 12))
    good = [row for row in serving.requests(trial) if row["status"] == "ok"]
    assert trial["reported"]["tokens"] == sum(floats(good, "chunks_in_window"))
    assert error in trial["flag_details"]["failed_requests"]


@pytest.mark.parametrize(
    ("first", "cause"), [(1, "the server failed its first requests"), (3, "every request failed")]
)
def test_a_trial_with_no_success_fails_with_the_servers_words_and_log(serving, first, cause):
    trial = serving.one({"fail_from": first})
    assert trial["status"] == "failed" and trial["metrics"].get("tokens_per_second") is None
    assert trial["error"].startswith(f"{cause}: an error in the stream: out of KV cache\nlistening")


def test_a_server_that_fails_only_at_first_is_measured(serving):
    trial = serving.one({"fail_first": 5})
    assert trial["status"] == "ok" and "failed_requests" not in trial["flags"]


def test_a_server_that_stalls_after_the_warm_up_fails_the_trial(serving):
    load = {"concurrency": 1, "request_timeout": 1}
    trial = serving.one({"fail_from": 4, "fault": "hang"}, load)
    assert trial["status"] == "failed"
    assert trial["error"].startswith("every request failed: no token came for 1 s")


def test_a_reply_that_outlasts_the_window_is_timed_whole(serving):
    load = {"concurrency": 1, "output_tokens": 80, "duration": 0.3}
    metrics = serving.one(load=load)["metrics"]
    assert metrics["requests"] == 1 and metrics["latency_mean_s"] > 0.3


def test_a_certificate_of_the_servers_own_must_be_trusted(serving, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    pem = serving.rig.folder / "tls.pem"
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    make = f"openssl req -x509 {new_key} -subj /CN=localhost -keyout - -out -"
    pem.write_bytes(subprocess.check_output(make.split(), stderr=subprocess.DEVNULL))
    with chat_server.running(serving.command(tls=pem)) as port:
        refused = serving.one(server={"url": f"https://localhost:{port}"})
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        trial = serving.one(server={"url": f"https://localhost:{port}"})
    assert "certificate verify failed" in refused["error"]
    assert trial["metrics"].get("output_tokens_mean") == 8, trial["error"]


def test_a_limit_on_a_metric_fails_the_trial(serving):
    trial = serving.one({"fail_every": 3}, metrics={"failed_requests": {"max": 0}})
    assert trial["status"] == "failed" and "above its maximum of 0" in trial["error"]


@pytest.mark.timing
def test_an_overloaded_server_is_timed_from_when_each_request_was_due(serving):
    load = {"rate": 200, **POISSON, "duration": 0.25, "output_tokens": 1, "slo": {"latency": 0.01}}
    trial = serving.one({"slots": 1, "ttft": 0.02}, load)
    metrics = trial["metrics"]
    assert metrics["requests"] == len(serving.requests(trial, "window")) == 50
    assert metrics["requests_per_second"] < 60 and metrics["ttft_mean_s"] > 0.3
    assert (metrics["goodput_per_second"], metrics["slo_met_percent"]) == (0, 0)
    assert "server_overloaded" in trial["flags"]


def test_a_client_that_is_held_up_times_from_the_due_time_and_says_so(serving):
    serving.plan(load={"rate": 50, **POISSON, "duration": 1.5})
    serving.rig.perform("started", detach=True)
    said = serving.rig.journal.steps.partial / "stdout.log"
    wait_until(lambda: said.exists() and "measuring" in said.read_text())
    children = [one for one in psutil.Process().children() if one.status() != psutil.STATUS_ZOMBIE]
    [client] = (child for child in children if "loadgen" in " ".join(child.cmdline()))
    client.suspend()
    time.sleep(0.5)
    client.resume()
    serving.rig.perform("finished")
    [trial] = serving.trials()
    rows = serving.requests(trial, "window")
    assert len(rows) == 75 and max(floats(rows, "late_s")) > 0.3
    assert all(float(row["ttft_s"]) > float(row["late_s"]) for row in rows)
    assert "client_lag" in trial["flags"] and trial["metrics"]["client_lag_p99_s"] > 0.3


class _FewFiles(ChildScheduler):
    def submit(self, journal, job):
        super().submit(journal, job)
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.prlimit(self._agent.pid, resource.RLIMIT_NOFILE, (128, most))


def test_neither_a_pool_nor_the_limit_on_open_files_caps_the_users(serving):
    serving.rig.scheduler = serving.rig.transport.scheduler = _FewFiles()
    server = {"command": f"ulimit -n 1024; exec {serving.command(ttft=0.4)}"}
    trial = serving.one(load={"concurrency": 300, "output_tokens": 1}, server=server)
    replies = serving.logged()
    edges = sorted([(r["arrived"], 1) for r in replies] + [(r["last"], -1) for r in replies])
    most = max(sum(step for _, step in edges[:end]) for end in range(len(edges)))
    assert trial["metrics"]["failed_requests"] == 0 and most > 200


@pytest.mark.parametrize(
    ("chat", "tokens", "flags"),
    [
        ({"ignore_eos": "obey"}, 8, set()),
        ({"ignore_eos": "refuse"}, 5, {"short_replies"}),
        ({"always": 12}, 12, {"long_replies"}),
    ],
)
def test_replies_keep_their_length_or_are_flagged(serving, chat, tokens, flags):
    trial = serving.one({"stop_after": 5, **chat})
    assert trial["metrics"]["output_tokens_mean"] == tokens
    assert {"short_replies", "long_replies"} & {*trial["flags"]} == flags


def test_a_wall_clock_that_leaps_an_hour_at_each_reading_plays_no_part(serving, monkeypatch):
    if not (library := next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)):
        pytest.skip("needs faketime")
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("FAKETIME", "+0 i3600")
    monkeypatch.setenv("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    trial = serving.one()
    assert 0.02 < trial["metrics"]["ttft_mean_s"] < 10
    dues = sorted(floats(serving.requests(trial), "due_s"))
    assert max(later - due for due, later in pairwise(dues)) < 10


def test_one_of_several_models_must_be_named(serving):
    error = serving.one({"models": "a,b"})["error"]
    assert "HTTP 400: which model?; it may need `model:`, which is one of a and b" in error
    assert serving.one({"models": "a,b"}, {"model": "b"})["load"]["model"] == "b"


def test_the_key_reaches_the_server_and_no_file(serving):
    serving.rig.variables["KEY"] = "sk-correct/horse"
    secrets = {"OPENAI_API_KEY": "KEY"}
    trial = serving.one({"key": "OPENAI_API_KEY", "fail_every": 3}, secrets=secrets)
    assert "out of KV cache ***" in trial["flag_details"]["failed_requests"]
    assert trial["load"]["model"] == "tiny"
    files = [file for file in serving.rig.folder.rglob("*") if file.is_file()]
    assert not [file for file in files if b"correct/horse" in file.read_bytes()]
