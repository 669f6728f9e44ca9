"""How right and how light the load generator is, beside GuideLLM.

Run `python -m benchmarks.serving` from the project's root, on an idle machine. The server logs
when it really sent its tokens, and the energy counters are simulated, so the truth is known.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.peers import install
from benchmarks.table import Row, print_table
from tests.support import chat_server
from tests.support.rapl import SimulatedRapl

# With torch unpinned, pip may choose a build that brings gigabytes of CUDA.
PEERS = ("guidellm==0.8.1", "torch==2.13.0")
PEERS_VENV = Path(__file__).resolve().parents[1] / ".venv-guidellm"
STREAMS = 64
INPUT_WORDS = 32
PEER_RAMP_S, PEER_WARMUP_S, PEER_COOLDOWN_S = 2, 6, 2
PATIENCE_S = 300
MARK = "RIGBENCH_BENCHMARK"  # In the environment of each process of a client.

MOST_TTFT_ERROR_MS = 5.0
MOST_TPOT_ERROR = 0.01
MOST_CPU_RATIO = 0.2
MOST_ENERGY_ERROR = 0.02
MOST_GROWTH_MIB = 2.0  # One float kept for each token would be far more.


class Scenario(NamedTuple):
    ttft_s: float
    tpot_s: float
    output_tokens: int
    duration_s: float
    watched_s: float  # A steady part of the duration, over which the client's cost is taken.


CHAT = Scenario(ttft_s=0.2, tpot_s=0.02, output_tokens=64, duration_s=30, watched_s=15)
LONG = Scenario(ttft_s=0.05, tpot_s=0.005, output_tokens=512, duration_s=120, watched_s=100)


class Reply(NamedTuple):
    """As the server logged it, by the monotonic clock."""

    arrived: float
    first: float
    last: float
    tokens: int

    @property
    def tpot_s(self) -> float:
        return (self.last - self.first) / (self.tokens - 1)


class Server(NamedTuple):
    url: str
    log: Path

    def replies(self) -> list[Reply]:
        keys = ("arrived", "first", "last", "completion_tokens")
        return [Reply(*(line[key] for key in keys)) for line in chat_server.logged(self.log)]

    def tokens_between(self, begin: float, end: float) -> float:
        """A reply's tokens are evenly spaced."""

        def sent_by(reply: Reply, moment: float) -> float:
            if moment < reply.first or moment >= reply.last:
                return reply.tokens * (moment >= reply.last)
            return 1 + (moment - reply.first) // reply.tpot_s

        return sum(sent_by(reply, end) - sent_by(reply, begin) for reply in self.replies())


class Usage(NamedTuple):
    """Of all a client's processes."""

    moment: float
    cpu_s: float
    rss_mib: float


class Figures(NamedTuple):
    """What a client says of its window."""

    begin: float
    end: float
    ttft_p50_s: float
    tpot_mean_s: float
    energy_per_token_j: float | None = None


class Client(NamedTuple):
    command: list[str | Path]
    figures: Callable[[], Figures]


class Outcome(NamedTuple):
    figures: Figures
    ttft_error_ms: float
    tpot_error: float
    tokens_in_window: float
    watched_tokens: float
    before: Usage
    after: Usage

    @property
    def cpu_per_token_ms(self) -> float:
        return 1000 * (self.after.cpu_s - self.before.cpu_s) / self.watched_tokens


def chat_rows(folder: Path) -> Iterator[Row]:
    install(PEERS_VENV, PEERS)
    # The simulator takes some CPU, so it runs beside the peer too.
    with SimulatedRapl(folder / "sys") as rapl:
        ours = measure(rigbench, CHAT, folder / "rigbench", rapl.env)
        peer = measure(guidellm, CHAT, folder / "guidellm", rapl.env)
    error_ms = abs(ours.ttft_error_ms)
    yield (
        "Error of the median TTFT",
        *(f"{each.ttft_error_ms:+.1f} ms" for each in (ours, peer)),
        f"{MOST_TTFT_ERROR_MS:g} ms, and less than the peer's",
        error_ms <= MOST_TTFT_ERROR_MS and error_ms < abs(peer.ttft_error_ms),
    )
    yield (
        "Error of the mean TPOT",
        *(f"{each.tpot_error:+.2%}" for each in (ours, peer)),
        f"{MOST_TPOT_ERROR:.0%}",
        abs(ours.tpot_error) <= MOST_TPOT_ERROR,
    )
    ratio = ours.cpu_per_token_ms / peer.cpu_per_token_ms
    yield (
        "CPU time per token",
        f"{ours.cpu_per_token_ms:.3f} ms, {ratio:.2f} of the peer's",
        f"{peer.cpu_per_token_ms:.3f} ms",
        f"{MOST_CPU_RATIO:g} of the peer's",
        ratio <= MOST_CPU_RATIO,
    )
    true_j = (rapl.watts("cpu") + rapl.watts("dram")) * CHAT.duration_s / ours.tokens_in_window
    error = ours.figures.energy_per_token_j / true_j - 1
    yield (
        "Error of joules per token",
        f"{error:+.2%}",
        "not measured",
        f"{MOST_ENERGY_ERROR:.0%}",
        abs(error) <= MOST_ENERGY_ERROR,
    )


def memory_rows(folder: Path) -> Iterator[Row]:
    with SimulatedRapl(folder / "sys") as rapl:
        ours = measure(rigbench, LONG, folder / "rigbench", rapl.env)
    growth_mib = ours.after.rss_mib - ours.before.rss_mib
    yield (
        f"Growth in memory over {ours.watched_tokens:,.0f} tokens",
        f"{growth_mib:+.1f} MiB",
        "",
        f"{MOST_GROWTH_MIB:g} MiB",
        growth_mib <= MOST_GROWTH_MIB,
    )


def rigbench(url: str, scenario: Scenario, folder: Path) -> Client:
    load = {
        "concurrency": STREAMS,
        "input_tokens": INPUT_WORDS,
        "output_tokens": scenario.output_tokens,
        "duration": scenario.duration_s,
    }
    workload = {"name": "chat", "server": {"url": url}, "load": load}
    spec = {"repetitions": 1, "warmup": 0, "idle": 0, "workloads": [workload]}
    (folder / "spec.yml").write_text(json.dumps(spec))

    def figures() -> Figures:
        (path,) = folder.glob("results/spec/latest/hosts/*/trials/*/trial.json")
        trial = json.loads(path.read_text())
        metrics, begin = trial["metrics"], datetime.fromisoformat(trial["started"]).timestamp()
        if metrics["failed_requests"]:
            raise SystemExit(f"{metrics['failed_requests']} of rigbench's requests failed")
        edges = (_monotonic(begin), _monotonic(begin + scenario.duration_s))
        return Figures(*edges, *(metrics[name] for name in Figures._fields[2:]))

    return Client([sys.executable, "-m", "rigbench", "run", "spec.yml"], figures)


def guidellm(url: str, scenario: Scenario, folder: Path) -> Client:
    """Its prompts are ready-made, and its start and end are left out, as rigbench's are."""
    seconds = PEER_WARMUP_S + scenario.duration_s + PEER_COOLDOWN_S
    most_requests = int(STREAMS * seconds / (scenario.tpot_s * scenario.output_tokens))
    prompt = {"prompt": "word " * INPUT_WORDS, "output_tokens_count": scenario.output_tokens}
    (folder / "prompts.jsonl").write_text(f"{json.dumps(prompt)}\n" * 2 * most_requests)
    phases = f"rampup_duration={PEER_RAMP_S},warmup={PEER_WARMUP_S},cooldown={PEER_COOLDOWN_S}"
    command = [
        *(PEERS_VENV / "bin/guidellm", "run", "--disable-console"),
        *("--backend", f"kind=openai_http,target={url}"),
        *("--profile", f"kind=concurrent,streams={STREAMS},{phases}"),
        *("--constraint", f"kind=max_duration,seconds={seconds}"),
        *("--data", "kind=json_file,path=prompts.jsonl", "--output", "kind=json,path=out.json"),
    ]

    def figures() -> Figures:
        (found,) = json.loads((folder / "out.json").read_text())["benchmarks"]
        metrics = found["metrics"]
        if errors := metrics["request_totals"]["errored"]:
            raise SystemExit(f"{errors} of GuideLLM's requests failed")
        return Figures(
            _monotonic(found["start_time"]),
            _monotonic(found["end_time"]),
            metrics["time_to_first_token_ms"]["successful"]["median"] / 1000,
            # What it calls TPOT includes the first token's wait. This is the usual one.
            metrics["inter_token_latency_ms"]["successful"]["mean"] / 1000,
        )

    return Client(command, figures)


def measure(
    tool: Callable[[str, Scenario, Path], Client],
    scenario: Scenario,
    folder: Path,
    env: dict[str, str],
) -> Outcome:
    folder.mkdir()
    with _serving(scenario, folder) as server:
        client = tool(server.url, scenario, folder)
        with _running(client.command, folder, env) as process:
            deadline = time.monotonic() + PATIENCE_S
            # By then each client has warmed up.
            while server.log.read_text().count("\n") < 4 * STREAMS and process.poll() is None:
                if time.monotonic() > deadline:
                    raise SystemExit(f"{tool.__name__} sent no load in {PATIENCE_S} s")
                time.sleep(0.5)
            before = _usage(folder)
            with suppress(subprocess.TimeoutExpired):
                process.wait(scenario.watched_s)
            after = _usage(folder)
            if process.wait(scenario.duration_s + PATIENCE_S):
                raise SystemExit(f"{tool.__name__} failed:\n{(folder / 'output').read_text()}")
    figures = client.figures()
    if after.moment > figures.end:
        raise SystemExit(
            f"{tool.__name__} warmed up too slowly to be measured; is the machine idle?"
        )
    due = [reply for reply in server.replies() if figures.begin <= reply.arrived < figures.end]
    return Outcome(
        figures,
        1000 * (figures.ttft_p50_s - statistics.median(each.first - each.arrived for each in due)),
        figures.tpot_mean_s / statistics.mean(each.tpot_s for each in due) - 1,
        server.tokens_between(figures.begin, figures.end),
        server.tokens_between(before.moment, after.moment),
        before,
        after,
    )


@contextmanager
def _serving(scenario: Scenario, folder: Path) -> Iterator[Server]:
    log = folder / "truth.jsonl"
    line = chat_server.command(ttft=scenario.ttft_s, tpot=scenario.tpot_s, log=log)
    with chat_server.running(line) as port:
        yield Server(f"http://127.0.0.1:{port}", log)


@contextmanager
def _running(
    command: list[str | Path], folder: Path, env: dict[str, str]
) -> Iterator[subprocess.Popen]:
    own = {
        MARK: str(folder),
        "RIGBENCH_HOME": str(folder / "home"),
        "RIGBENCH_LOCK": str(folder / "lock"),
        "DOCKER_HOST": f"unix://{folder}/no-engine",
        "HF_HOME": str(folder / "huggingface"),
        "HF_HUB_OFFLINE": "1",
        "no_proxy": "127.0.0.1",
    }
    env = {**os.environ, **env, **own}
    with (
        (folder / "output").open("w") as output,
        subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def _usage(folder: Path) -> Usage:
    """rigbench's agent leaves the tree of the command that started it, but keeps the mark."""
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder):
                found.update([process, *process.children(recursive=True)])
    cpu_s = rss_bytes = 0
    for process in found:
        with suppress(psutil.Error):
            cpu_s += sum(process.cpu_times()[:4])  # With the children that have ended.
            rss_bytes += process.memory_info().rss
    return Usage(time.monotonic(), cpu_s, rss_bytes / 2**20)


def _monotonic(epoch_s: float) -> float:
    return epoch_s - time.time() + time.monotonic()


PARTS = {"chat": chat_rows, "memory": memory_rows}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    chosen = parser.parse_args().only or list(PARTS)
    return 0 if print_table((PARTS[name] for name in chosen), "GuideLLM") else 1


if __name__ == "__main__":
    sys.exit(main())
