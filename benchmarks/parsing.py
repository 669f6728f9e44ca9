"""How fast logs are read, and in how much memory. Run from the project's root.

The peer is the script that people write for themselves: a Python loop that tries one regular
expression on each line. It knows the format and cleans nothing; rigbench detects the format.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from rigbench.logs.parsing import read_log

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.log_writers import WRITERS

MB = 10**6
LEAST_MB_PER_S = 50
MOST_MEMORY_MB = 100
MOST_LONG_LINE_S = 10
# The formats that print a line for every step, and so grow long; with the peer's expression.
TRAINING_LOGS = {
    "caffe": r"Iteration (\d+), (?:lr|loss) = (\S+)",
    "cntk": r"Finished Epoch.*epochTime=([\d.]+)",
    "dllogger": r"train\.loss : (\S+)",
    "keras": r"(\d+)s \S+/step - .*loss: (\S+)",
    "lightning": r"Epoch (\d+): 100%.*train_loss=([\d.]+)",
    "megatron": r"elapsed time per iteration \(ms\): ([\d.]+)",
    "mlperf": r'"time_ms": (\d+).*"key": "run_st',
    "nanogpt": r"iter (\d+): loss (\S+), time ([\d.]+)ms",
    "tensorflow": r"\(([\d.]+) examples/sec; ([\d.]+) sec/batch",
    "tf_cnn_benchmarks": r"\(jitter = \S+\)\s+(\S+)",
    "timm": r"Train: .*\(([\d.]+)s, +([\d.]+)/s\)",
    "torchtitan": r"step: +(\d+) .*tps: ([\d,]+)",
    "transformers": r"'loss': '?([\d.]+)",
}
LONG_LINES = {"letters": b"x", "digits": b"1", "a log's words": b"Epoch 1/2 3/3 - loss: 1 DLL 2 "}


def sample(format_id: str, seed: int = 0) -> bytes:
    lines, _ = WRITERS[format_id](Random(seed), 20_000)
    return "".join(line + "\n" for line in lines).encode()


def write(path: Path, piece: bytes, size: int, end: bytes = b"") -> None:
    with path.open("wb") as file:
        while file.tell() < size:
            file.write(piece)
        file.write(end)


def ours(path: Path, format_id: str) -> None:
    with path.open("rb") as stream:
        if read_log(stream).format != format_id:
            sys.exit(f"the {format_id} log was not recognised")


def peer(path: Path, format_id: str) -> None:
    pattern, last = re.compile(TRAINING_LOGS[format_id]), None
    with path.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            last = pattern.search(line) or last
    if not last:
        sys.exit(f"the peer found nothing in the {format_id} log")


def speeds(path: Path, format_id: str) -> list[float]:
    """MB for each second of CPU time, ours and the peer's: the best of three, taken in turns."""
    best = [float("inf")] * 2
    for _ in range(3):
        for at, reader in enumerate((ours, peer)):
            start = time.process_time()
            reader(path, format_id)
            best[at] = min(best[at], time.process_time() - start)
    return [path.stat().st_size / MB / seconds for seconds in best]


def command(path: Path) -> tuple[float, float]:
    """CPU seconds and peak MB of the whole `rigbench parse`."""
    arguments = [sys.executable, "-m", "rigbench", "parse", "--json", str(path)]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"rigbench parse failed on {path}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / MB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="MB in the long log (1000)")
    size_mb = parser.parse_args().size
    verdicts = []

    def row(what: str, result: str, target: str, met: bool) -> None:
        verdicts.append(met)
        print(f"| {what} | {result} | {target} | {'yes' if met else 'NO'} |", flush=True)

    print("| Log | Result | Target | Met |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.log")
        # These come first: a child's peak memory starts at its parent's.
        write(path, sample("caffe"), size_mb * MB)
        seconds, peak_mb = command(path)
        speed = path.stat().st_size / MB / seconds
        row(
            f"caffe, {size_mb} MB, whole command",
            f"{speed:.0f} MB/s in {peak_mb:.0f} MB",
            f"{LEAST_MB_PER_S} MB/s in {MOST_MEMORY_MB} MB",
            speed >= LEAST_MB_PER_S and peak_mb < MOST_MEMORY_MB,
        )
        for name, piece in LONG_LINES.items():
            write(path, piece * 10_000, 100 * MB, b"\ntotal images/sec: 1.00\n")
            seconds, peak_mb = command(path)
            row(
                f"one 100 MB line of {name}",
                f"{seconds:.1f} s in {peak_mb:.0f} MB",
                f"{MOST_LONG_LINE_S} s in {MOST_MEMORY_MB} MB",
                seconds < MOST_LONG_LINE_S and peak_mb < MOST_MEMORY_MB,
            )
        cases = [(name, name, 0) for name in TRAINING_LOGS if name != "keras"]
        for title, format_id, seed in [*cases, ("keras 2", "keras", 1), ("keras 3", "keras", 0)]:
            write(path, sample(format_id, seed), 20 * MB)
            speed, peer_speed = speeds(path, format_id)
            result = f"{speed:.0f} MB/s, {speed / peer_speed:.1f}× the peer"
            row(title, result, f"{LEAST_MB_PER_S} MB/s", speed >= LEAST_MB_PER_S)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
