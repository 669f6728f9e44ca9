"""Programs that use the API, each run in a process with no past of its own."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

_HEAD = """
import json, multiprocessing, os, signal, subprocess, sys, threading, time
from rigbench import benchmark, measure, metric, phase

def spike(mib):
    b"x" * (mib * 2**20)  # Holding the GIL, so that no sample sees it.

def burn(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass

def mib(m):
    return m.metrics["peak_memory_bytes"] / 2**20

def say(*values):
    print(json.dumps(values))

def forked(function, *arguments):
    if pid := os.fork():
        return pid
    function(*arguments)
    os._exit(0)
"""


def script(source):
    body = textwrap.dedent(source)
    Path("main.py").write_text(_HEAD + body)
    return [sys.executable, "main.py"]


def said(source):
    done = subprocess.run(script(source), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
