"""Behaves as Intel's `pcm SECONDS -csv=FILE` does on a CPU that it supports, with known figures.

Like the real one, it writes its file through a buffer, and flushes it only when stopped gently.
"""

import os
import signal
import sys
import time
from datetime import datetime

LOAD = os.environ["PCM_LOAD"]  # While this file exists, the machine is busy.
UNCORE = os.environ.get("PCM_UNCORE")
NAMES = COLUMNS = ["IPC", "L3HIT", "L2HIT", "READ", "WRITE", "INST", "ACYC"]
if UNCORE == "absent":
    COLUMNS = [name for name in COLUMNS if name not in ("READ", "WRITE")]


def figures(seconds):
    seconds *= UNCORE != "frozen"
    busy = [2.5, 0.75, 0.5, 8 * seconds, 2 * seconds, 5000, 2000]
    if UNCORE == "absurd":
        busy[1:4] = [7.5, -0.5, 1e15]
    return dict(zip(NAMES, busy if os.path.exists(LOAD) else [0.1, 0.1, 0.1, 0, 0, 10, 100]))


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
assert not sys.stdin.read()
with open(sys.argv[2].removeprefix("-csv="), "w", buffering=2**20) as file:
    file.write("System," * (2 + len(COLUMNS)) + "Socket 0," * len(COLUMNS) + "\n")
    file.write(",".join(["Date", "Time", *COLUMNS, *COLUMNS, ""]))
    print('\nDetected Xeon "Intel(r) microarchitecture codename Icelake-SP"', file=sys.stderr)
    last = datetime.now()
    try:
        while True:
            time.sleep(float(sys.argv[1]))
            now = datetime.now()
            row, last = figures((now - last).total_seconds()), now
            cells = "".join(f"{row[name]:.2f}," for name in COLUMNS)
            file.write(f"\n{now:%Y-%m-%d,%H:%M:%S}.{now.microsecond // 1000:03},{cells}{cells}")
    finally:
        file.write("\n")
        print("Cleaning up", file=sys.stderr)
