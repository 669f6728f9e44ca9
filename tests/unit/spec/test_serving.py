import pytest

from rigbench.loadgen.prompt_file import read_prompts
from rigbench.spec.description import describe
from rigbench.spec.experiment import load

SERVER = "server: {command: serve}"
LOAD = "load: {concurrency: 8}"


def spec(*lines, top=""):
    return "workloads:\n  - " + "\n    ".join([*lines, "name: chat"]) + f"\n{top}\n"


@pytest.fixture
def case(plan):
    return lambda *lines, **options: plan(spec(*lines), **options)["cases"][0]


def test_a_server_under_load(case):
    planned = case(
        'server: {command: "serve --port $RIGBENCH_PORT", ready: up, start_timeout: 2m}',
        "load: {rate: '0,5', input_tokens: 9, output_tokens: 7, duration: 1m, slo: {TPOT: 100ms}}",
    )
    assert planned["command"] == "serve --port $RIGBENCH_PORT" and len(planned["processes"]) == 1
    assert planned["server"] == {"url": None, "port": None, "ready": "/up", "start_timeout_s": 120}
    assert planned["load"] == {
        "concurrency": None,
        "rate": 0.5,
        "input_tokens": 9,
        "output_tokens": 7,
        "duration_s": 60,
        "slo": {"tpot": 0.1},
        "request_timeout_s": 600,
        "prompts": None,
        "model": None,
        "body": {},
    }


def test_the_body_is_json_with_templates(case):
    body = "{a: 0.70, b: '1', c: [true, null, no], d: {e: '{{ k }}'}}"
    planned = case(SERVER, "params: {k: 3}", f"load: {{rate: 1, body: {body}}}")
    assert planned["load"]["body"] == {"a": 0.7, "b": "1", "c": [True, None, "no"], "d": {"e": 3}}


def test_a_server_may_differ_by_host(case):
    planned = case("server: {url: '{{ host.llm }}'}", LOAD, host={"llm": "localhost:80/"})
    assert planned["server"]["url"] == "http://localhost:80"


def test_a_container_is_the_servers_and_pip_its_clients(case):
    planned = case(SERVER, "image: engine", "command: bench", "pip: [bench]")
    server, client = planned["processes"]
    assert (server["command"], server["container"]["options"]) == ("serve", {"network": "host"})
    assert (client["command"], client["container"], planned["pip"]) == ("bench", None, ["bench"])


def test_a_command_warms_a_server_up_only_if_asked(case, plan):
    assert case(SERVER, "command: bench")["warmup"] == 0
    assert plan(spec(SERVER, "command: bench", top="warmup: 1"))["cases"][0]["warmup"] == 1


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ([LOAD], "load: there is no server"),
        ([SERVER], "server: it needs a client"),
        (["command: x", SERVER, LOAD], "command: give either `load:` or"),
        (["server: {ready: /}", LOAD], "server: give either `command:`"),
        (["server: {url: 'http://a:1', port: 2}", LOAD], "server: `port:` goes with"),
        (["server: {url: 'ftp://a'}", LOAD], "server.url: expected an address"),
        (["server: {url: 'http://a:$RIGBENCH_PORT'}", LOAD], "server.url: expected an address"),
        (["server: {url: 'http://me:hunter2@a'}", LOAD], "server.url: a URL must not hold a login"),
        (["server: {command: x, ready: 'http://a/up'}", LOAD], "server.ready: expected a path"),
        (["image: x", "server: {url: 'a:1'}", LOAD], "image: this is for a server that rigbench"),
        (["container: {network: none}", "image: x", SERVER, LOAD], "container: no client could"),
        (["load: {rate: 1, concurrency: 1}", SERVER], "load: give either `concurrency:` or"),
        (["load: {concurrency: 0}", SERVER], "load.concurrency: expected a whole number from 1"),
        (["load: {rate: 0.1, duration: 5}", SERVER], "load: at this rate, `duration:` must be 10s"),
        (["load: {rate: 1, slo: {itl: 1}}", SERVER], "load.slo: unknown key 'itl'"),
        (["load: {rate: 1, body: {max_tokens: 1}}", SERVER], "load.body: `max_tokens:` cannot"),
        (["load: {rate: 1, prompts: absent}", SERVER], "load.prompts: 'absent' is not found"),
        ([LOAD, SERVER, "timeout: 1m"], "load: `timeout:` would end it after 60 s"),
        (["tokens: 5", SERVER, LOAD], "tokens: under `load:`, the work is the window"),
        (["profile: true", SERVER, LOAD], "profile: a server outlives the trial"),
        (["concurrency: 8", SERVER], "unknown key 'concurrency' in a workload; it belongs under"),
    ],
)
def test_a_mistake_is_refused_with_its_line(refusal, lines, problem):
    message = refusal(spec(*lines))
    assert message.startswith(f"spec.yml:2: {problem}") and "hunter2" not in message


def test_a_server_has_no_output_for_others(refusal):
    other = "  - {name: after, command: x, needs: chat}"
    assert "needs: chat has a server" in refusal(spec(SERVER, LOAD, top=other))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_prompts_in_each_form(tmp_path, encoding, ending):
    user = [{"role": "user", "content": "é\u2028x"}]
    forms = {
        "a.jsonl": ['{"Prompt": "é\u2028x"}', "", '"é\u2028x"'],
        "b.jsonl": ['{"messages": [{"role": "user", "content": "é\u2028x"}]}'] * 2,
        "b.json": ["[", '"é\u2028x",', '{"prompt": "é\u2028x"}', "]"],
        "c.TXT": ["é\u2028x", " ", "é\u2028x", ""],
    }
    for name, lines in forms.items():
        (tmp_path / name).write_bytes(ending.join(lines).encode(encoding))
        assert read_prompts(tmp_path / name) == [user, user]


def test_prompts_are_checked_at_once_and_shipped(case, refusal, tmp_path):
    lines = (SERVER, "load: {rate: 1, prompts: p.jsonl}")
    (tmp_path / "p.jsonl").write_text('"a"\n{"question": "b"}\n')
    assert "load.prompts: p.jsonl:2: expected {" in refusal(spec(*lines))
    (tmp_path / "p.jsonl").write_text('["a", 5]')
    assert "load.prompts: p.jsonl: item 2: expected {" in refusal(spec(*lines))
    (tmp_path / "p.jsonl").write_text('[{"role": "user", "content": "a"}]\n')
    planned = case(*lines)
    assert (
        [each["name"] for each in planned["files"]] == [planned["load"]["prompts"]] == ["p.jsonl"]
    )


def test_a_dry_run_shows_the_server_and_the_load(write):
    text = describe(load(write(spec(SERVER, LOAD))).plan({}, "a"))
    assert "  server     serve\n" in text and "command" not in text
    assert "8 users for 60 s, 512 tokens in and 128 tokens out" in text
