"""The names of a stored run's files."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

FORMAT = 1

LATEST = "latest"
RUN = "run.json"
TRIALS_TABLE = "trials.csv"
SUMMARY = "summary.json"
REPORT_HTML = "report.html"
REPORT_MARKDOWN = "report.md"
HOSTS = "hosts"

HOST = "host.json"
PLAN = "plan.json"
TRIALS = "trials"
REPLACED = "replaced"  # Trials that no longer count, since the run was amended.

TRIAL = "trial.json"
SAMPLES = "samples.csv"
STDOUT = "stdout.log"
STDERR = "stderr.log"
LOGS = (STDOUT, STDERR)
ARTIFACTS = "artifacts"
MONITORS = "monitors"
REQUESTS = "requests.csv"
SERVER = "server"  # A folder with its two logs.
NODES = "nodes"  # In a job's folder: a folder for each rank, laid out as a trial's.
PROFILE = "profile.pstats"

_LONGEST_NAME = 80
_PLAIN_NAME = re.compile(r"[a-z0-9_][a-z0-9_.-]*")


def folder_name(name: str) -> str:
    """A safe file name that differs for different names, even where the disk ignores case."""
    if _PLAIN_NAME.fullmatch(name) and len(name) <= _LONGEST_NAME:
        return name
    readable = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-.")[:_LONGEST_NAME]
    digest = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:8]
    return f"{readable}-{digest}" if readable else digest


def node_folder(job_folder: Path, rank: int) -> Path:
    return job_folder / NODES / str(rank)


def host_folder(run_folder: Path, host: str) -> Path:
    return run_folder / HOSTS / folder_name(host)
