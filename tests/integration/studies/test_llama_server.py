"""The load generator against a real llama-server, whose own log says what it did."""

import csv
import re
import shutil
import statistics
from typing import NamedTuple

import pytest

from tests.support.lab import open_lab

pytestmark = pytest.mark.slow

INPUT_TOKENS, OUTPUT_TOKENS = 96, 64
TIMINGS = re.compile(
    r"prompt eval time = +\S+ ms / +(\d+) tokens.*\n +eval time = +(\S+) ms / +(\d+) tokens"
)


class Served(NamedTuple):
    uncached_tokens: int
    decoding_s: float
    output_tokens: int


class Trial(NamedTuple):
    record: dict
    rows: list[dict]
    served: list[Served]  # One user sends the requests, so these are in the order of the rows.

    def in_window(self):
        assert len(self.rows) == len(self.served)
        return [pair for pair in zip(self.rows, self.served) if pair[0]["stage"] == "window"]


def read_trial(lab, record):
    folder = lab.latest / "hosts" / record["host"] / "trials" / record["id"]
    with (folder / "requests.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    log = (folder / "server/stderr.log").read_text(errors="replace")
    served = [Served(int(a), float(ms) / 1000, int(b)) for a, ms, b in TIMINGS.findall(log)]
    return Trial(record, rows, served)


@pytest.fixture(scope="module")
def trials():
    """By kind. The two sound ones share a launch of the server."""
    if not (program := shutil.which("llama-server")):
        pytest.skip("needs llama-server, from llama.cpp")
    from tests.support.gguf_model import VOCABULARY, write_model

    # Once it has used each letter, it writes a byte that is not UTF-8, and the server gives up.
    stray_byte = {"presence_penalty": 10, "logit_bias": {list(VOCABULARY).index("<0xFF>"): 0.001}}
    with open_lab() as lab:
        write_model(model := lab.folder / "random.gguf")
        options = "--host 127.0.0.1 --port $RIGBENCH_PORT --parallel 1 --threads 1 --offline"
        server = {"command": [program, "--model", str(model), *options.split()]}
        load = {"concurrency": 1, "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        sound = {"server": server, "load": {**load, "duration": 1.5}}
        broken = {"server": server, "load": {**load, "duration": 1.5, "body": stray_byte}}
        lab.spec(
            {"name": "sound", "matrix": {"kind": ["one", "another"]}, **sound},
            {"name": "broken", "params": {"kind": "broken"}, **broken},
        )
        lab.rigbench("run", "spec.yml", expect=1)
        return {record["params"]["kind"]: read_trial(lab, record) for record in lab.trials()}


@pytest.fixture(params=["one", "another"])
def trial(request, trials):
    found = trials[request.param]
    assert found.record["status"] == "ok", found.record["error"]
    return found


def test_the_token_counts_are_the_servers_own(trial):
    assert len(trial.rows) == len(trial.served)
    for row, served in zip(trial.rows, trial.served):
        assert int(row["output_tokens"]) == served.output_tokens
        assert int(row["input_tokens"]) == served.uncached_tokens + int(row["cached_tokens"])
    metrics = trial.record["metrics"]
    assert metrics["requests"] == len(trial.in_window()) > 0
    assert metrics["output_tokens_mean"] == OUTPUT_TOKENS
    assert metrics["input_tokens_mean"] == pytest.approx(INPUT_TOKENS, abs=5)  # A word is 5.


def test_tpot_agrees_with_the_servers_timings(trial):
    # Its clock for decoding starts at the first token.
    true_s = [each.decoding_s / (each.output_tokens - 1) for _, each in trial.in_window()]
    assert trial.record["metrics"]["tpot_mean_s"] == pytest.approx(
        statistics.mean(true_s), rel=0.05
    )


def test_a_later_trial_finds_no_prompt_in_the_prefix_cache(trials):
    one, another = trials["one"], trials["another"]
    assert one.record["startup"] == another.record["startup"]
    for each in (one, another):
        # The cache is on, and holds the chat template.
        assert each.record["metrics"]["cached_tokens_mean"] > 0
        assert all(served.uncached_tokens > 0.75 * INPUT_TOKENS for _, served in each.in_window())
        assert "prefix_cached" not in each.record["flags"]


def test_an_error_inside_a_stream_is_a_failed_request(trials):
    record, rows, _ = trials["broken"]
    in_window = [row for row in rows if row["stage"] == "window"]
    assert {row["status"] for row in in_window} == {"failed"}
    assert all(int(row["chunks"]) > 0 for row in in_window)
    assert record["status"] == "failed"
    assert "an error in the stream" in record["error"]
