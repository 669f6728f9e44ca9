"""How right and how quiet the measuring core is, beside CodeCarbon, Zeus and hyperfine.

Run `python -m benchmarks.measuring` from the project's root, on an idle machine. The hardware is
simulated, so the true energy is known. The peers get a venv of their own and no network.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks.peers import install
from benchmarks.table import Row, print_table
from rigbench.linux.process_tree import cpu_s_of
from rigbench.measuring.bench import Bench
from rigbench.model.plan import Container, main_process
from rigbench.runtimes.request import TrialRequest
from tests.support.docker_engine import find_dockerd, private_engine
from tests.support.line_edges import PHASES, edge_errors_s, marking
from tests.support.nvml import STEP_S, SimulatedNvml
from tests.support.rapl import AMD, INTEL, SimulatedRapl, Zone, dies, laptop, server

PEERS = ("codecarbon==3.3.3", "zeus==0.16.0")
PEERS_VENV = Path(__file__).resolve().parents[1] / ".venv-peers"
TOOLS_SCRIPT = Path(__file__).with_name("measuring_tools.py").resolve()
TOOLS = ("rigbench", "codecarbon", "zeus")
GPU_WATTS = [300.0] * 8

TRIAL_S = 5
MOST_ENERGY_ERROR = 0.005
OVERHEAD_TRIAL_S = 20
MOST_OVERHEAD_RATIO = 0.5
SAMPLES = 1_000_000
MOST_GROWTH_MIB = 1.0
MOST_WALL_GAP_MS = 1.0
MOST_START_S = 0.3
EDGES = 200
MOST_EDGE_MS = 10.0


def energy_rows(folder: Path) -> Iterator[Row]:
    hosts = {
        "2 sockets": (server(), INTEL),
        "laptop with psys and mmio": (laptop(), INTEL),
        "AMD, 16 dies": (dies(2, 8, 140, repeated=True), AMD),
        "a wrap every 0.4 s": (server(1, range_uj=40_000_000), INTEL),
        "frozen counter": ([Zone("intel-rapl:0", "package-0", 0, "cpu")], INTEL),
    }
    for number, (host, (zones, vendor)) in enumerate(hosts.items()):
        nvml = SimulatedNvml(folder / f"nvml{number}", GPU_WATTS)
        with SimulatedRapl(folder / f"sys{number}", zones, vendor) as rapl:
            results = {tool: _result(tool, {**rapl.env, **nvml.env}, folder) for tool in TOOLS}
        watts = {"cpu": rapl.watts("cpu")}
        if number == 0:
            watts |= {"dram": rapl.watts("dram"), "gpu": sum(GPU_WATTS)}
        for part, true_w in watts.items():
            yield _energy_row(f"{part.upper()} energy, {host}", part, true_w, results)


def _energy_row(title: str, part: str, true_w: float, results: dict[str, dict | None]) -> Row:
    def error(result: dict) -> float:
        return result[part] / (true_w * result["wall_s"]) - 1

    def shown(result: dict | None) -> str:
        if result is None:
            return "crashes"
        if result.get(part) is None:
            return "null" if part in result else "not measured"
        return f"{error(result):+.2%}" if true_w else f"{result[part]:.0f} J"

    ours = results["rigbench"]
    assert ours, "rigbench crashed"
    peers = f"CodeCarbon {shown(results['codecarbon'])}, Zeus {shown(results['zeus'])}"
    if not true_w:
        return title, shown(ours), peers, "null", ours[part] is None
    most = STEP_S / ours["wall_s"] if part == "gpu" else MOST_ENERGY_ERROR
    target = f"within one step ({most:.1%})" if part == "gpu" else f"within {most:.1%}"
    return title, shown(ours), peers, target, ours[part] is not None and abs(error(ours)) <= most


def overhead_rows(folder: Path) -> Iterator[Row]:
    nvml = SimulatedNvml(folder / "nvml", GPU_WATTS)
    shares = {}
    with SimulatedRapl(folder / "sys") as rapl:
        for tool in ("rigbench", "codecarbon"):
            with _measuring(tool, OVERHEAD_TRIAL_S, {**rapl.env, **nvml.env}, folder) as process:
                time.sleep(0.2)
                pids = {process.pid, *(p.pid for p in psutil.Process(process.pid).children(True))}
                before_s, span_s = cpu_s_of(pids), OVERHEAD_TRIAL_S - 0.5
                time.sleep(span_s)
                shares[tool] = (cpu_s_of(pids) - before_s) / span_s
    ratio = shares["rigbench"] / shares["codecarbon"]
    yield (
        "Share of a core at 10 Hz, 2 sockets and 8 GPUs",
        f"{shares['rigbench']:.2%} ({ratio:.2f}×)",
        f"CodeCarbon {shares['codecarbon']:.2%}",
        f"at most {MOST_OVERHEAD_RATIO}×",
        ratio <= MOST_OVERHEAD_RATIO,
    )


def memory_rows(folder: Path) -> Iterator[Row]:
    nvml = SimulatedNvml(folder / "nvml", GPU_WATTS)
    source = (
        "import pathlib, sys; from rigbench.measuring.bench import Bench\n"
        "window = Bench().window(interval_s=1e-6, folder=pathlib.Path.cwd())\n"
        "window.open(); print(flush=True); sys.stdin.read(); window.close()"
    )
    with (
        SimulatedRapl(folder / "sys") as rapl,
        subprocess.Popen(
            [sys.executable, "-c", source],
            cwd=folder,
            env={**os.environ, **rapl.env, **nvml.env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process,
    ):
        process.stdout.readline()
        rows, sizes = 0, []
        with (folder / "samples.csv").open("rb") as table:
            for wanted in (SAMPLES // 100, SAMPLES):
                while rows < wanted:
                    time.sleep(0.2)
                    assert process.poll() is None, "the sampler ended"
                    rows += table.read().count(b"\n")
                sizes.append(psutil.Process(process.pid).memory_info().rss / 2**20)
    growth = sizes[1] - sizes[0]
    ours, target = f"{growth:+.2f} MiB", f"under {MOST_GROWTH_MIB:g} MiB"
    yield f"Growth of memory over {SAMPLES:,} samples", ours, "", target, growth < MOST_GROWTH_MIB


def time_rows(folder: Path) -> Iterator[Row]:
    ours, theirs = [], []
    request = TrialRequest(
        [main_process(["sleep", "0.05"])], folder, folder, folder, host_env=os.environ
    )
    hyperfine = ["hyperfine", "-N", "-r", "10", "--export-json", folder / "times", "sleep 0.05"]
    with Bench() as bench:
        for _ in range(5):  # In turns, so that drift hits both alike.
            ours += [bench.run(request)["metrics"]["wall_s"] for _ in range(10)]
            subprocess.run(hyperfine, check=True, capture_output=True)
            theirs += json.loads((folder / "times").read_text())["results"][0]["times"]
    ours_ms, theirs_ms = (1000 * statistics.median(times) for times in (ours, theirs))
    yield (
        "Median wall time of `sleep 0.05`",
        f"{ours_ms:.2f} ms",
        f"hyperfine -N {theirs_ms:.2f} ms",
        f"within {MOST_WALL_GAP_MS:g} ms",
        abs(ours_ms - theirs_ms) <= MOST_WALL_GAP_MS,
    )

    # With compiled modules, as an installed package has them.
    env = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}

    def whole_command_s() -> float:
        began = time.monotonic()
        command = [sys.executable, "-m", "rigbench", "measure", "--", "true"]
        subprocess.run(command, check=True, capture_output=True, env=env)
        return time.monotonic() - began

    took_s = statistics.median(whole_command_s() for _ in range(9))
    title, target = "`rigbench measure -- true`, start to end", f"under {MOST_START_S} s"
    yield title, f"{took_s:.3f} s", "", target, took_s < MOST_START_S


def edge_rows(folder: Path) -> Iterator[Row]:
    yield from _edge_rows("a process", sys.executable, None, folder)
    if dockerd := find_dockerd():
        with private_engine(dockerd) as engine, patch.dict(os.environ, engine.env):
            options = {"network": "none"}
            container = {"image": engine.image, "build": None, "volumes": [], "options": options}
            yield from _edge_rows("a container", "python", container, folder)
    else:
        yield "A phase's edge, a container", "needs root and dockerd", "", "", False


def _edge_rows(where: str, python: str, container: Container | None, folder: Path) -> Iterator[Row]:
    for how, title in {"print": "quiet", "chatty": "amid thousands of lines a second"}.items():
        process = main_process([python, "-c", marking(how, EDGES // 2, 0.06)], None, container)
        with Bench() as bench:
            trial = bench.run(TrialRequest([process], folder, folder, folder, phases=PHASES))
        errors_ms = [1000 * abs(error) for error in edge_errors_s(trial, folder)]
        yield (
            f"A phase's edge after its line, {where}, {title}",
            f"median {statistics.median(errors_ms):.2f} ms, worst {max(errors_ms):.2f} ms",
            "",
            f"all {EDGES} within {MOST_EDGE_MS:g} ms",
            max(errors_ms) <= MOST_EDGE_MS,
        )


def _result(tool: str, env: dict[str, str], folder: Path) -> dict | None:
    with _measuring(tool, TRIAL_S, env, folder) as process:
        lines = [line for line in process.stdout if line.startswith("{")]
    return json.loads(lines[-1]) if lines else None


@contextmanager
def _measuring(
    tool: str, seconds: float, env: dict[str, str], folder: Path
) -> Iterator[subprocess.Popen]:
    """Yields once the tool's window is open, or it has crashed."""
    python = sys.executable if tool == "rigbench" else PEERS_VENV / "bin/python"
    offline = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    # CodeCarbon looks for GPUs only where an nvidia-smi runs.
    if not (folder / "nvidia-smi").exists():
        (folder / "nvidia-smi").symlink_to(shutil.which("true"))
    own = {"HOME": str(folder), "TMPDIR": str(folder), "PATH": f"{folder}:{os.environ['PATH']}"}
    with subprocess.Popen(
        [*offline, python, TOOLS_SCRIPT, tool, str(seconds)],
        cwd=folder,
        env={**os.environ, **env, **own},
        stdout=subprocess.PIPE,
        stderr=None if tool == "rigbench" else subprocess.DEVNULL,
        text=True,
    ) as process:
        while process.stdout.readline() not in ("open\n", ""):
            pass
        yield process
        process.stdout.read()


PARTS = {
    "energy": energy_rows,
    "overhead": overhead_rows,
    "memory": memory_rows,
    "time": time_rows,
    "edges": edge_rows,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    chosen = parser.parse_args().only or list(PARTS)
    if chosen != ["edges"]:
        if lacking := [name for name in ("cc", "hyperfine", "unshare") if not shutil.which(name)]:
            parser.error(f"install {', '.join(lacking)} first")
        install(PEERS_VENV, PEERS)
    return 0 if print_table((PARTS[name] for name in chosen), "Peers") else 1


if __name__ == "__main__":
    sys.exit(main())
