"""What the parts share: the Bench, a Python for workloads, the time budget and the records."""

from __future__ import annotations

import json
import os
import shlex
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from rigbench.agent.interpreters import name_as_python
from rigbench.measuring.bench import Bench
from rigbench.model.plan import Command, main_process
from rigbench.model.records import Measurement
from rigbench.paths import PACKAGE
from rigbench.runtimes.request import TrialRequest
from rigbench.store import layout
from rigbench.store.files import last_lines

HERE = Path(__file__).parent
LONGEST_COMMAND_S = 120  # The first import of PyTorch from a cold disk can take a minute.


@dataclass
class Session:
    bench: Bench
    scratch: Path  # The workloads' working directory.
    out: Path
    deadline: float
    device: str = "gpu"  # What computes. It is the CPU in a rehearsal.
    scale: float = 1.0  # Of the time that energy and the counter are measured for.

    def __post_init__(self) -> None:
        programs = name_as_python(self.scratch / "bin", sys.executable, link=False)
        torchrun = programs / "torchrun"  # The one on PATH may be another Python's.
        python = shlex.quote(sys.executable)
        torchrun.write_text(f'#!/bin/sh\nexec {python} -m torch.distributed.run "$@"\n')
        torchrun.chmod(0o755)
        brought = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        self.env = {
            **os.environ,
            "PATH": f"{programs}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "PYTHONPATH": os.pathsep.join([str(PACKAGE.parent), *map(os.path.abspath, brought)]),
            "HF_HUB_OFFLINE": "1",
        }
        self.under_load: Measurement | None = None
        self.records = self.out / "trials.jsonl"
        self.records.write_text("")

    @property
    def gpu(self):
        """The one that a case with `gpus: 1` gets."""
        (uuid,) = self.bench.select_gpus(1, None, self.env)
        return self.bench.driver.parent_of(uuid) or {g.uuid: g for g in self.bench.gpus}[uuid]

    @property
    def left_s(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def patience_s(self) -> float:
        return max(min(self.left_s, LONGEST_COMMAND_S), 0.1)

    def load_command(self, *arguments: object) -> list[str]:
        return [sys.executable, *map(str, (HERE / "load.py", self.device, *arguments))]

    def request(self, command: Command, env: dict[str, str] | None = None, **keys) -> TrialRequest:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        (folder / "out").mkdir()
        request = TrialRequest(
            [main_process(command, env)],
            folder=folder,
            cwd=self.scratch,
            out=folder / "out",
            host_env=self.env,
            timeout_s=self.patience_s,
        )
        return replace(request, **keys)

    def run(self, name: str, request: TrialRequest) -> tuple[Measurement, str]:
        """The trial, and the end of what it printed."""
        trial = self.bench.run(request)
        said = last_lines(request.folder / layout.STDERR, 60)
        said = said or last_lines(request.folder / layout.STDOUT, 60)
        self.keep(name, command=request.processes[0]["command"], output=said, **trial)
        return trial, said

    def keep(self, name: str, /, **record: object) -> None:
        with self.records.open("a") as file:
            print(json.dumps({"name": name, **record}), file=file)


def tail(text: str, lines: int = 6) -> str:
    return "\n".join(line[:200] for line in text.splitlines()[-lines:])
