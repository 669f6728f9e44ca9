"""A server's launch, readiness and end, and a command as its client."""

import json
import shlex
import socket
import sys
import time

import psutil
import pytest

from rigbench.agent.scheduler import agent_command
from rigbench.linux import subreaper
from rigbench.measuring.resources import Resources
from rigbench.serving import launched_server
from tests.support import chat_server, in_process
from tests.support.nvml import SimulatedNvml
from tests.support.rapl import SimulatedRapl
from tests.support.trials import MIB
from tests.support.waiting import is_alive, wait_until

TWO_BY_TWO = {"matrix": {"users": [1, 2]}, "top": {"repetitions": 2}}
USERS = {"concurrency": "{{ users }}"}
FETCH = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1] + '/v1/models').status)"
CLIENT = [sys.executable, "-I", "-c", FETCH, "$RIGBENCH_URL"]
TABLE = """Serving Benchmark Result
Successful requests: 10
Benchmark duration (s): {}
Total input tokens: 1000
Total generated tokens: 2000
"""


def pids(serving):
    return [launch["pid"] for launch in serving.logged("launch")]


def test_cases_with_one_server_share_a_launch_in_each_round(serving):
    server = {"command": serving.command(loading=0.3) + " --models {{ model }}"}
    matrix = {"users": [1, 2], "model": ["a", "b"]}
    load = {**USERS, "duration": 0.1}
    trials = serving.run(load=load, server=server, matrix=matrix, top={"repetitions": 2})
    assert [trial["status"] for trial in trials] == ["ok"] * 8
    assert len(pids(serving)) == 4 and not any(map(is_alive, pids(serving)))
    for first, second in zip(trials[::2], trials[1::2], strict=True):
        assert first["startup"] == second["startup"]
        assert first["load"]["model"] == second["load"]["model"] == first["params"]["model"]
    for trial in trials:
        assert trial["metrics"]["startup_s"] > 0.3  # The port opened before that.
        assert (trial["folder"] / "server/stdout.log").read_text().startswith("listening on")


def test_cpu_time_and_memory_are_the_servers_within_the_trial(serving):
    burn = "import time\nwhile time.process_time() < {}: pass"
    python = f"{shlex.quote(sys.executable)} -I -S -c"
    loading = shlex.quote("held = b'x' * 2**28\n" + burn.format(0.3))
    server = {"command": f"{python} {loading}; exec {serving.command()}"}
    client = shlex.quote("held = b'x' * 2**27\n" + burn.format(0.5))
    trial = serving.one(server=server, command=f"{python} {client}")
    metrics = trial["metrics"]
    assert metrics["cpu_s"] < 0.1 and metrics["client_cpu_s"] >= 0.49
    assert 5 * MIB < metrics["peak_memory_bytes"] < 60 * MIB
    assert trial["startup"]["metrics"]["cpu_s"] >= 0.3
    assert "load" not in trial


@pytest.mark.timing
def test_a_busy_client_is_flagged_as_such_and_not_as_another_process(serving, monkeypatch):
    monkeypatch.setattr(Resources, "all_processes_cpu_s", lambda _: 0.5)  # The client's alone.
    burn = "import time\nwhile time.process_time() < 0.5: pass"
    flags = serving.one(command=[sys.executable, "-I", "-S", "-c", burn])["flags"]
    assert "client_busy" in flags and "cpu_busy" not in flags


@pytest.mark.slow
@pytest.mark.parametrize("rig", ["child"], indirect=True)
def test_only_a_process_that_had_the_gpu_before_the_launch_is_anothers(serving, rig, monkeypatch):
    nvml = SimulatedNvml(rig.folder / "nvml")
    for name, value in nvml.env.items():
        monkeypatch.setenv(name, value)
    for launch, earlier in enumerate((2**30, 0)):
        nvml.gpus[0].process = earlier
        serving.plan(command="true", before='until rm "$MARKS/gate"; do sleep 0.02; done')
        rig.perform("started", detach=True)
        [nvml.gpus[0].process] = wait_until(lambda n=launch: pids(serving)[n:])
        rig.let_go()
        rig.perform("finished")
        assert ("gpu_busy" in serving.trials()[0]["flags"]) == bool(earlier)


def test_a_command_is_a_client_with_the_address_and_a_new_seed_each_time(serving):
    command = f'echo $RIGBENCH_SEED >> "$MARKS/seeds"; {shlex.join(CLIENT[:-1])} $RIGBENCH_URL'
    before = 'echo $RIGBENCH_URL >> "$MARKS/before"'
    trials = serving.run(command=command, before=before, warmup=1, **TWO_BY_TWO)
    assert [(t["folder"] / "stdout.log").read_text() for t in trials] == ["200\n"] * 4
    assert len({*(serving.rig.marks / "seeds").read_text().split()}) == 4 + 2  # A warm-up a launch.
    urls = {f"http://127.0.0.1:{launch['port']}" for launch in serving.logged("launch")}
    assert {*(serving.rig.marks / "before").read_text().split()} == urls
    assert not any("prompts_may_repeat" in trial["flags"] for trial in trials)


def test_a_client_without_the_seed_is_flagged_once_the_server_has_had_its_prompts(serving):
    server = {"command": [*shlex.split(serving.command()), "--port", "${RIGBENCH_PORT}"]}
    trials = serving.run(server=server, command=CLIENT, **TWO_BY_TWO)
    assert [trial["status"] for trial in trials] == ["ok"] * 4
    assert ["prompts_may_repeat" in trial["flags"] for trial in trials] == [False, True] * 2


@pytest.mark.timing
def test_a_clients_tokens_divide_the_energy_only_of_a_span_as_long_as_its_load(serving, sysfs):
    command = f"sleep 0.3; echo Traffic; sleep 1; echo {shlex.quote(TABLE.format(1))}"
    phases = {"load": {"begin": "^Traffic", "end": "^Serving"}}
    with SimulatedRapl(sysfs):
        whole = serving.one(command=command)
        [phase] = serving.one(command=command, phases=phases)["phases"]
    assert whole["metrics"]["energy_per_token_j"] is None
    assert "the client's load took 1 s" in whole["missing"]["energy_per_token_j"]
    assert phase["metrics"]["energy_per_token_j"] == pytest.approx(220 / 2000, rel=0.05)


def test_an_amendment_names_the_server_and_keeps_what_a_longer_wait_cannot_change(serving):
    serving.one(command="true")
    rig, spec = serving.rig, json.loads((serving.rig.folder / "spec.yml").read_text())
    [old] = spec["workloads"]

    def verdict(**keys):
        (rig.folder / "spec.yml").write_text(json.dumps({**spec, "workloads": [old | keys]}))
        return " ".join(rig.dry_run(str(rig.run.path), amend=True).notes())

    assert "(server changed)" in verdict(server={"command": "other"})
    assert "(command changed)" in verdict(command="other")
    assert "(finished)" in verdict(server={**old["server"], "start_timeout": "1h"})


def test_a_server_that_exits_fails_each_rounds_trials_with_one_launch_and_its_log(serving):
    server = {"command": 'echo >> "$MARKS/runs"; echo no such model >&2; exit 3'}
    trials = serving.run(load=USERS, server=server, **TWO_BY_TWO)
    why = "the server ended before it was ready: the command exited with code 3\nno such model"
    assert [(trial["status"], trial["error"]) for trial in trials] == [("failed", why)] * 4
    assert (serving.rig.marks / "runs").read_text() == "\n" * 2
    assert (trials[-1]["folder"] / "server/stderr.log").read_text() == "no such model\n"


def test_a_server_that_is_never_ready_is_waited_for_once(serving):
    server = {"command": 'echo $$ >> "$MARKS/runs"; echo loading; exec sleep 60'}
    trials = serving.run(load=USERS, server={**server, "start_timeout": 0.5}, **TWO_BY_TWO)
    assert len(trials) == 4 and serving.rig.times_run == 1
    for trial in trials:
        assert trial["error"].startswith("the server was not ready within 0.5 s: nothing listens")
        assert trial["error"].endswith("\nloading")
    assert not is_alive((serving.rig.marks / "runs").read_text())


@pytest.mark.timing
def test_a_server_on_another_port_is_told_so(serving):
    trial = serving.one(server={"command": serving.command(port=0), "start_timeout": 1})
    [launch] = serving.logged("launch")
    assert f"it listens on 127.0.0.1 port {launch['port']}, but must" in trial["error"]


def test_a_server_that_goes_to_the_background_once_it_is_ready_is_told_not_to(serving):
    server = {"command": f'{serving.command()} & until [ -e "$MARKS/go" ]; do sleep 0.02; done'}
    trial = serving.one(server=server, command='touch "$MARKS/go"; sleep 600')
    assert "died: the command exited with code 0; keep it in the foreground" in trial["error"]
    assert not any(map(is_alive, pids(serving)))


def test_no_server_runs_during_another_workloads_trial(serving):
    server = {"command": f'echo $$ > "$MARKS/pid"; exec {serving.command()}'}
    served = {"name": "chat", "server": server, "command": "true"}
    plain = {"name": "plain", "command": '! kill -0 "$(cat "$MARKS/pid")"', "warmup": 0}
    trials = serving.run(top={"workloads": [served, plain], "repetitions": 2, "seed": 1})
    assert [trial["status"] for trial in trials] == ["ok"] * 4
    assert "chat plain" in " ".join(trial["workload"] for trial in trials)


def test_a_server_that_goes_to_the_background_is_ended_and_told_not_to(serving):
    trial = serving.one(server={"command": 'sleep 60 & echo $! > "$MARKS/pid"'})
    assert trial["error"].endswith("exited with code 0; keep it in the foreground")
    assert not is_alive((serving.rig.marks / "pid").read_text())


def test_a_server_that_dies_fails_the_trial_at_once_and_the_next_case_gets_another(serving):
    load = {**USERS, "duration": "1h"}
    trials = serving.run({"fail_from": 8, "fault": "exit"}, load, matrix={"users": [1, 2]})
    assert len(trials) == len(pids(serving)) == 2
    for trial in trials:
        first, *log = trial["error"].splitlines()
        assert first == "the server died: the command exited with code 3"
        assert log[-1] == "CUDA out of memory" and trial["metrics"]["wall_s"] is None
        assert trial["status"] == "failed" and serving.requests(trial)


def test_a_client_is_stopped_when_its_server_dies(serving):
    server = {"command": f'echo $$ > "$MARKS/pid"; exec {serving.command()}'}
    trial = serving.one(server=server, command='kill -9 $(cat "$MARKS/pid"); sleep 600')
    assert trial["error"].startswith("the server died: the command was killed by SIGKILL")


def test_a_trial_fails_when_its_servers_parent_is_killed(serving):
    server = {"command": f'echo $$ > "$MARKS/pid"; exec {serving.command()}'}
    kill = 'kill -9 $(cut -d " " -f 4 /proc/$(cat "$MARKS/pid")/stat); sleep 600'
    trial = serving.one(server=server, command=kill)
    assert trial["status"] == "failed" and "parent process was killed" in trial["error"]
    assert not any(map(is_alive, pids(serving)))


def test_a_secret_is_masked_in_the_logs_of_both_server_and_client(serving):
    serving.rig.variables["TOKEN"] = "hf_s3cr3tT0ken"
    server = {"command": f'echo "$TOKEN"; exec {serving.command()}'}
    trial = serving.one(server=server, command='echo "$TOKEN"', secrets=["TOKEN"])
    for log in ("stdout.log", "server/stdout.log"):
        assert (trial["folder"] / log).read_text().startswith("***\n")


def test_workers_get_time_to_end_and_none_outlives_the_launch(serving, monkeypatch):
    monkeypatch.setattr(subreaper, "GRACE_S", 0.01)  # A command's.
    monkeypatch.setattr(launched_server, "GRACE_S", 1.5)
    slow = """sh -c 'trap "sleep 0.3; touch $MARKS/tidy; exit" TERM; sleep 600 & wait'"""
    deaf = """setsid sh -c 'trap "" TERM; echo $$ > "$MARKS/deaf"; exec sleep 600'"""
    trial = serving.one(server={"command": f"{slow} & {deaf} & exec {serving.command()}"})
    assert trial["status"] == "ok" and (serving.rig.marks / "tidy").exists()
    assert not is_alive((serving.rig.marks / "deaf").read_text())


def test_a_timeout_ends_a_load_that_never_gets_steady(serving):
    trial = serving.one({"fail_from": 3, "fault": "hang"}, timeout=1)
    assert trial["status"] == "timeout"
    assert trial["error"].startswith("the load was stopped at its timeout of 1 s")


@pytest.mark.parametrize("chat", [{"loading": 600}, {}], ids=["start-up", "window"])
def test_a_cancel_ends_the_server(serving, chat):
    serving.plan(chat, {"duration": "1h"})
    serving.rig.perform("started", detach=True)
    wait_until(lambda: len(serving.logged()) > 8 or (chat and pids(serving)))
    assert serving.rig.perform("cancelled")["status"] == "cancelled"
    assert not any(map(is_alive, pids(serving)))
    assert [trial["status"] for trial in serving.trials()] == ([] if chat else ["cancelled"])


@pytest.mark.parametrize("rig", ["child"], indirect=True)
def test_a_killed_agent_leaves_no_server_and_no_load(serving, rig):
    serving.plan(load={"duration": "1h"})
    rig.perform("started", detach=True)
    wait_until(lambda: len(serving.logged()) > 8)
    family = psutil.Process(rig.scheduler._agent.pid).children(recursive=True)
    rig.scheduler.kill(rig.journal)
    wait_until(lambda: not any(is_alive(member.pid) for member in family), "all have ended")


def test_a_server_that_already_runs_is_measured_and_left_running(serving):
    with chat_server.running(serving.command()) as port:
        trial = serving.one(server={"url": f"http://localhost:{port}/v1/"})
        taken = serving.one(server={"command": serving.command(), "port": port})
    assert trial["status"] == "ok" and trial["metrics"]["tokens_per_second"] > 0
    for name in ("cpu_s", "peak_memory_bytes", "startup_s", "startup_energy_j"):
        assert trial["metrics"][name] is None
        assert trial["missing"][name] == "rigbench did not start the server"
    assert taken["error"].startswith(f"another program listens on port {port}")


def test_a_url_where_nothing_listens_fails_without_a_wait(serving):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port, began = unused.getsockname()[1], time.monotonic()
        trial = serving.one(server={"url": f"127.0.0.1:{port}"})
    assert f"nothing listens on port {port}" in trial["error"] and time.monotonic() - began < 60


def test_the_servers_files_are_artifacts_of_the_trial_in_which_they_were_written(serving):
    log = "$RIGBENCH_OUT/truth.jsonl"
    server = {"command": f"touch $RIGBENCH_OUT/early; exec {serving.command()} --log {log}"}
    trial = serving.one(server=server, artifacts=["*.jsonl"])
    assert [file.name for file in (trial["folder"] / "artifacts").iterdir()] == ["truth.jsonl"]


@pytest.fixture
def in_container(serving, docker_engine, monkeypatch):
    """A workload's keys. The engine has a network of its own, so the agent joins it there."""
    engine = (docker_engine.socket.parent / "pid").read_text().strip()
    joined = ["nsenter", f"--net=/proc/{engine}/ns/net"]
    monkeypatch.setattr(in_process, "agent_command", lambda j: [*joined, *agent_command(j)])
    monkeypatch.setenv("DOCKER_HOST", docker_engine.env["DOCKER_HOST"])
    serving.rig.scheduler = serving.rig.transport.scheduler = in_process.ChildScheduler()
    volumes = [f"{serving.rig.marks}:/marks"]
    yield {"image": docker_engine.image, "files": [chat_server.__file__], "volumes": volumes}
    assert not docker_engine.containers()


def test_a_server_in_a_container_whose_workers_get_time_to_end(serving, in_container):
    slow = """sh -c 'trap "sleep 0.3; touch /marks/tidy; exit" TERM; sleep 600 & wait'"""
    trial = serving.one(server={"command": f"{slow} & python3 chat_server.py"}, **in_container)
    assert (trial["status"], trial["image"]["name"]) == ("ok", in_container["image"])
    assert trial["metrics"]["cpu_s"] > 0 and trial["metrics"]["peak_memory_bytes"] > 5 * MIB
    assert (trial["folder"] / "server/stdout.log").read_text().startswith("listening on")
    assert (serving.rig.marks / "tidy").exists()


@pytest.mark.slow
def test_a_server_on_a_bridge_has_its_port_published(serving, in_container, docker_engine, request):
    network = docker_engine.client.networks.create("served")
    request.addfinalizer(network.remove)
    keys = {**in_container, "container": {"network": network.name}, "command": CLIENT}
    hidden = {"command": ["python3", "chat_server.py"], "start_timeout": 5}
    assert "must listen on 0.0.0.0" in serving.one(server=hidden, **keys)["error"]
    source = "open('chat_server.py').read()"
    server = {"command": ["python3", "-c", f"exec({source}.replace('127.0.0.1', '0.0.0.0'))"]}
    assert serving.one(server=server, **keys)["status"] == "ok"


@pytest.mark.slow
def test_a_server_that_dies_in_a_container_fails_with_its_log(serving, in_container):
    server = {"command": "python3 chat_server.py --fail-from 8 --fault exit"}
    error = serving.one(load={"duration": "1h"}, server=server, **in_container)["error"]
    assert error.startswith("the server died: the command exited with code 3")
    assert error.endswith("CUDA out of memory")
