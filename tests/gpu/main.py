"""Checks that there is a GPU and PyTorch, runs the parts, and gives the exit code."""

from __future__ import annotations

import argparse
import json
import math
import platform
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from importlib import metadata, util
from pathlib import Path

from rigbench import __version__
from rigbench.errors import RigbenchError
from rigbench.measuring.bench import Bench
from tests.gpu import cases, counter, energy, health, studies
from tests.gpu.session import LONGEST_COMMAND_S, Session, tail
from tests.gpu.table import LEFT_OUT, CheckError, Row, Table

# With the seconds that each needs.
PARTS = {
    "idle": (energy.idle, 15),
    "load": (energy.under_load, 30),
    "health": (health.figures, 30),
    "counter": (counter.checks, 70),
}
_NEEDED = {"torch": "torch", "pynvml": "nvidia-ml-py"}
_ASK_TORCH = """import json, os, torch
has_bytecode = os.path.exists(torch.__spec__.cached)
print(json.dumps([torch.__version__, torch.cuda.is_available(), has_bytecode]))"""


def main() -> int:
    began = time.monotonic()
    parser = _parser()
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or nvidia-smi would log for ever.
    try:
        chosen, origin = _cases(options.size)
        names = [*PARTS, *dict.fromkeys(case["study"] for case in chosen)]
        if unknown := set(options.only or ()) - set(names):
            parser.error(f"--only: there is no {min(unknown)!r}; choose from {', '.join(names)}")
        _check_packages()
        with Bench() as bench, tempfile.TemporaryDirectory(prefix="rigbench-gpu-") as scratch:
            if not bench.gpus:
                raise CheckError(f"there is no GPU to test: {bench.driver.problem}")
            options.out.mkdir(parents=True, exist_ok=True)
            deadline, device = began + options.budget, "cpu" if options.rehearse else "gpu"
            session = Session(bench, Path(scratch), options.out, deadline, device, options.scale)
            title = f"{_title(session)} The {options.size} size, {origin}."
            with (options.out / "table.md").open("w", encoding="utf-8") as file:
                table = Table(sys.stdout, file)
                table.begin(title)
                _run(session, table, chosen, options.only or names)
                return 0 if table.end(time.monotonic() - began) else 1
    except (CheckError, RigbenchError, OSError) as error:
        print(f"test-gpu: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _run(session: Session, table: Table, chosen: list[dict], names: list[str]) -> None:
    for name, (part, needs_s) in PARTS.items():
        if name in names and session.left_s > needs_s * session.scale:
            table.add_part(name, partial(part, session))
        elif name in names:
            table.add_part(name, partial(list, [Row(name, "the time budget was spent", LEFT_OUT)]))
    if chosen := [case for case in chosen if case["study"] in names]:
        table.add_part("studies", partial(studies.run, session, chosen))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tests.gpu", description="See docs/gpu-tests.md"
    )
    add = parser.add_argument
    add("--only", metavar="NAMES", type=_names, help=f"of {', '.join(PARTS)} and the studies")
    add("--budget", metavar="SECONDS", type=_positive, default=450, help="default 450")
    add("--out", metavar="FOLDER", type=Path, default=Path("results/test-gpu"))
    add("--size", choices=["full", "small"], default="full", help="of the studies")
    add("--scale", type=_positive, default=1.0, help="of the time for idle, load and counter")
    add("--rehearse", action="store_true", help="compute on the CPU, beside a simulated GPU")
    return parser


def _names(text: str) -> list[str]:
    return text.lower().replace("-", "_").replace(",", " ").split()


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"give a number above 0, not {text}")
    return float(text)


def _cases(size: str) -> tuple[list[dict], str]:
    try:
        return cases.planned(size), "planned from the studies"
    except ImportError as error:
        if size != "full":
            raise CheckError(f"--size {size} needs rigbench's own packages: {error}") from None
        return cases.stored(), "from the stored plan"


def _check_packages() -> None:
    if absent := [name for module, name in _NEEDED.items() if not util.find_spec(module)]:
        raise CheckError(
            f"{sys.executable} lacks {' and '.join(absent)}. Name a Python that has PyTorch, as in "
            "`make test-gpu PYTHON=/opt/ml/bin/python`. docs/gpu-tests.md says how to bring "
            "other packages to a machine with no network"
        )


def _title(session: Session) -> str:
    versions = {"rigbench": __version__, "Python": platform.python_version()}
    versions["PyTorch"] = _open_torch(session)
    for name in ("torchvision", "transformers", "nvidia-ml-py"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    driver = session.bench.driver.versions()
    return (
        ("**A rehearsal: nothing was computed on a GPU.** " if session.device == "cpu" else "")
        + f"{session.gpu.name} (1 of {len(session.bench.gpus)}), "
        + f"driver {driver.get('nvidia_driver')}, CUDA {driver.get('cuda_driver')}, "
        + f"Linux {platform.release()}, {time.strftime('%Y-%m-%d')}. "
        + f"{', '.join(f'{name} {version}' for name, version in versions.items())}."
    )


def _open_torch(session: Session) -> str:
    """Its version. This also brings it from the disk, which would lengthen the first trial."""
    try:
        asked = subprocess.run(
            [sys.executable, "-c", _ASK_TORCH],
            env=session.env,
            capture_output=True,
            text=True,
            timeout=LONGEST_COMMAND_S,
        )
    except subprocess.TimeoutExpired:
        raise CheckError(f"PyTorch did not start in {LONGEST_COMMAND_S} s") from None
    if asked.returncode:
        raise CheckError(f"PyTorch does not start:\n{tail(asked.stderr)}")
    version, has_gpu, has_bytecode = json.loads(asked.stdout.splitlines()[-1])
    if session.device == "gpu" and not has_gpu:
        raise CheckError(f"PyTorch {version} can use no GPU\n{tail(asked.stderr)}".strip())
    if not has_bytecode:  # In a read-only environment, every case would compile PyTorch anew.
        session.env["PYTHONPYCACHEPREFIX"] = str(session.scratch / "bytecode")
        session.env.pop("PYTHONDONTWRITEBYTECODE", None)
    return version
