"""The energy counter's step, whether reading it lowers it, and what NVML's queries cost."""

from __future__ import annotations

import math
import random
import select
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rigbench.model.reason import Unavailable
from tests.gpu.session import LONGEST_COMMAND_S, Session, tail
from tests.gpu.table import FAIL, FIGURE, PASS, SKIP, CheckError, Row, judged

OUR_RATE = 1  # Reads a second, during a trial.
RATES = (0, OUR_RATE, 10, 50)
ROUNDS, STUDENTS_T = 6, 2.571  # For a 95% interval from that many.
BLOCK_S = 2
MOST_LOSS = 0.02
_QUERIES = (
    "energy_mj",
    "utilization_percent",
    "used_memory_bytes",
    "temperature_c",
    "clock_mhz",
    "clock_events",
    "compute_pids",
)
_HEALTH_QUERIES = (
    "ecc_errors",
    "remapped_rows",
    "retired_pages",
    "pcie_link",
    "pcie_replays",
    "nvlinks_up",
    "memory_clock_mhz",
)


def checks(session: Session) -> Iterator[Row]:
    gpu = session.gpu
    with _steady_load(session):
        queries = {"power": gpu.power_reader(), **{name: getattr(gpu, name) for name in _QUERIES}}
        yield Row("NVML under load, median ms a query (and its share of CPU)", costs(queries))
        queries = {name: getattr(gpu.health, name) for name in _HEALTH_QUERIES}
        queries["watch_xids"] = lambda: gpu.health.watch_xids().finish()
        yield Row("The same for health", costs(queries))
        try:
            gpu.energy_mj()
        except Unavailable as error:
            if error.reason.code != "unsupported":
                raise
            yield Row("Energy counter", error.reason.text, SKIP)
            return
        yield step(gpu.energy_mj, gpu.refresh_s, max(3 * session.scale, 5 * gpu.refresh_s))
        steps = max(int(BLOCK_S * session.scale / gpu.refresh_s), 1)  # Whole ones add no error.
        watts = interleaved(gpu.energy_mj, steps * gpu.refresh_s)
    session.keep("counter", watts_by_reads_a_second=watts)
    yield from losses(watts)


def costs(queries: dict[str, Callable[[], object]]) -> str:
    shown = []
    for name, query in queries.items():
        seconds, cpu_before = [], time.thread_time()
        try:
            while len(seconds) < 100 and sum(seconds) < 0.25:
                began = time.perf_counter()
                query()
                seconds.append(time.perf_counter() - began)
        except Unavailable as error:
            shown.append(f"{name} {error.reason.code}")
            continue
        cpu_share = min((time.thread_time() - cpu_before) / sum(seconds), 1)
        shown.append(f"{name} {1000 * statistics.median(seconds):.3f} ({cpu_share:.0%})")
    return ", ".join(shown)


def step(read_mj: Callable[[], int], assumed_s: float, seconds: float) -> Row:
    """The limits of a short phase rest on the assumed step, and a finer step does no harm."""
    moves, last_mj, reads, began = [], read_mj(), 0, time.monotonic()
    while time.monotonic() < began + seconds:
        time.sleep(0.002)
        reads += 1
        if (now_mj := read_mj()) != last_mj:
            moves.append(time.monotonic())
        last_mj = now_mj
    check = "The counter's step"
    if len(moves) < 3:
        return Row(check, f"it moved {len(moves)} times in {seconds:g} s", FAIL)
    step_s = statistics.median(later - earlier for earlier, later in zip(moves, moves[1:]))
    result = f"{1000 * step_s:.0f} ms, read every {1000 * seconds / reads:.0f} ms"
    result += f"; rigbench assumes {1000 * assumed_s:.0f}"
    return judged(check, result, step_s < 1.5 * assumed_s)


def interleaved(read_mj: Callable[[], int], block_s: float) -> dict[int, list[float]]:
    """The counter's watts in each round, by reads a second. A new order each round evens drift."""
    watts, order = {rate: [] for rate in RATES}, random.Random(0)
    for _ in range(ROUNDS):
        for rate in order.sample(RATES, len(RATES)):
            # A step keeps the last block's loss out. A random part of another makes the error of
            # the steps show in the interval, and not as a bias.
            time.sleep(block_s / 20 * order.uniform(1, 2))
            began, first_mj = time.monotonic(), read_mj()
            read_s = time.monotonic() - began
            for read in range(round(rate * block_s)):
                _sleep_until(began + (read + 0.5) / rate)
                if time.monotonic() + read_s >= began + block_s:  # All must be equally long.
                    break
                read_mj()
            _sleep_until(began + block_s)
            ended = time.monotonic()
            watts[rate].append((read_mj() - first_mj) / 1000 / (ended - began))
    return watts


def losses(watts: dict[int, list[float]]) -> Iterator[Row]:
    unread_w = statistics.mean(watts[0])
    if unread_w <= 0:
        raise CheckError("the counter stood still or went back")
    for rate in RATES[1:]:
        changes = [(read - unread) / unread_w for read, unread in zip(watts[rate], watts[0])]
        change = statistics.mean(changes)
        error = STUDENTS_T * statistics.stdev(changes) / math.sqrt(len(changes))
        verdict = "lower" if change + error < -0.0005 else "no loss shown"
        result = f"{change:+.1%} ± {error:.1%} against {unread_w:.0f} W unread: {verdict}"
        outcome = FIGURE
        if rate == OUR_RATE:
            outcome = FAIL if change + error < -MOST_LOSS else PASS
        yield Row(f"The counter, read at {rate} Hz", result, outcome)


def _sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.monotonic(), 0))


@contextmanager
def _steady_load(session: Session) -> Iterator[None]:
    """Outside a trial, whose sampler would read the counter too."""
    errors = session.scratch / "load.log"
    (uuid,) = session.bench.select_gpus(1, None, session.env)
    with errors.open("w") as stderr:
        load = subprocess.Popen(
            session.load_command(LONGEST_COMMAND_S),
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**session.env, "CUDA_VISIBLE_DEVICES": uuid},
        )
    with load:
        try:
            has_spoken = select.select([load.stdout], [], [], session.patience_s)[0]
            if not has_spoken or not load.stdout.readline():
                raise CheckError(f"the load did not start\n{tail(errors.read_text())}")
            time.sleep(2 * session.scale)  # Clocks and power settle.
            yield
            if load.poll() is not None:
                raise CheckError(f"the load ended early\n{tail(errors.read_text())}")
        finally:
            load.kill()
