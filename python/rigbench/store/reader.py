"""Reads a stored run, whole or partial, on the controller."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path
from typing import TypeVar

from rigbench.errors import InputError
from rigbench.model.records import Host, Run, Trial
from rigbench.store import layout
from rigbench.store.amendments import is_replaced
from rigbench.store.stored_run import StoredRun, StoredTrial
from rigbench.store.validation import validated

_LARGEST_RECORD_BYTES = 256 << 20
_Record = TypeVar("_Record", Trial, Host, Run)


def find_run(text: str | os.PathLike[str]) -> Path:
    """The folder of a run, given that folder, its run.json, or its experiment's folder."""
    path = Path(text).expanduser()
    if path.name == layout.RUN and path.is_file():
        return path.parent.resolve()
    for folder in (path, path / layout.LATEST):
        if (folder / layout.RUN).is_file():
            return folder.resolve()
    # Archives and CI artifacts lose the link; the stamps sort by time.
    if runs := sorted(path.glob(f"[0-9][0-9][0-9][0-9]*/{layout.RUN}")):
        return runs[-1].parent.resolve()
    if not path.exists():
        raise InputError(f"{path} does not exist; give a run such as results/NAME/{layout.LATEST}")
    inside = sorted({str(found.parents[1]) for found in path.glob(f"*/*/{layout.RUN}")})
    hint = f"one of {', '.join(inside)}" if inside else f"a folder that holds a {layout.RUN}"
    raise InputError(f"{path} is not a run; give {hint}")


def start_time(record: Run) -> datetime | None:
    """In UTC, which a stamp with no zone is taken to be. None if the stamp is damaged."""
    try:
        started = datetime.fromisoformat(record["started"])
        return started.replace(tzinfo=started.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        return None


def read_record(folder: Path) -> Run:
    """A run's run.json alone."""
    path = folder / layout.RUN
    try:
        return _read(path, Run)
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); restore it from a copy") from error


def read_hosts(run: StoredRun) -> None:
    """Adds the hosts' facts to a run that has only its record, and reads no trial."""
    for name in run.record["hosts"]:
        path = layout.host_folder(run.folder, name) / layout.HOST
        if os.path.lexists(path) and (host := _read_or_note(run, path, Host)):
            run.hosts[name] = host


def read_runs(given: Iterable[str | os.PathLike[str]]) -> list[StoredRun]:
    """Each once: a pattern such as results/NAME/* gives the newest run again as `latest`."""
    return [read_run(folder) for folder in dict.fromkeys(map(find_run, given))]


def read_run(text: str | os.PathLike[str]) -> StoredRun:
    """Damaged host and trial files are left out and listed; a newer format is refused."""
    folder = find_run(text)
    run = StoredRun(folder, read_record(folder))
    amended = {layout.host_folder(folder, host): host for host in run.record.get("history", ())}
    for host_folder in _folders(run, folder / layout.HOSTS):
        path = host_folder / layout.HOST
        earlier = len(run.trials)
        _read_trials(run, host_folder, amended.get(host_folder))
        # Only a host that was never reached has no host.json.
        expected = len(run.trials) > earlier or os.path.lexists(path)
        if expected and (host := _read_or_note(run, path, Host)):
            run.hosts[host["host"]] = host
    _place_jobs(run)
    _mark_superseded(run.trials)
    for trials in (run.trials, run.replaced):
        trials.sort(key=lambda t: (t.record["host"], t.record["started"], t.record["repetition"]))
    return run


def _read_trials(run: StoredRun, host_folder: Path, amended_host: str | None) -> None:
    """run.json says which are replaced, since their folders are moved only afterwards."""
    places = (layout.REPLACED, layout.TRIALS) if amended_host else (layout.TRIALS,)
    folders = {each.name: each for place in places for each in _folders(run, host_folder / place)}
    for name, folder in folders.items():
        if amended_host and is_replaced(run.record, amended_host, name):
            with contextlib.suppress(ValueError):  # No figure rests on it.
                trial = _read(folder / layout.TRIAL, Trial)
                run.replaced.append(_with_nodes(run, StoredTrial(trial, folder, replaced=True)))
        elif found := _read_or_note(run, folder / layout.TRIAL, Trial):
            run.trials.append(_with_nodes(run, StoredTrial(found, folder)))


def _with_nodes(run: StoredRun, job: StoredTrial) -> StoredTrial:
    """A job that ended well has every node's record; another may lack those that were lost."""
    for rank in range(len(job.record.get("members", ()))):
        folder = layout.node_folder(job.folder, rank)
        if job.record["status"] != "ok" and not os.path.lexists(folder):
            continue
        try:
            record = _read(folder / layout.TRIAL, Trial)
            if record.get("rank") != rank:
                raise ValueError(f"it is not the record of rank {rank}")
            job.nodes.append(StoredTrial(record, folder, replaced=job.replaced))
        except ValueError as error:
            if not job.replaced:
                _note(run, folder / layout.TRIAL, error)
    return job


def _place_jobs(run: StoredRun) -> None:
    for host in run.record["hosts"]:
        run.placement.add_plan(host, layout.host_folder(run.folder, host) / layout.PLAN)
    for trial in run.trials:
        if trial.leader != trial.record["host"]:
            run.placement.add_job(trial.record["case"], trial.record["members"])


def _folders(run: StoredRun, parent: Path) -> list[Path]:
    try:
        with os.scandir(parent) as entries:
            names = [e.name for e in entries if e.is_dir() and not e.name.startswith(".")]
    except FileNotFoundError:
        return []
    except OSError as error:
        _note(run, parent, error.strerror)
        return []
    return [parent / name for name in sorted(names)]


def _read(path: Path, kind: type[_Record]) -> _Record:
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > _LARGEST_RECORD_BYTES:
                raise ValueError(f"larger than {_LARGEST_RECORD_BYTES >> 20} MiB")
            record = json.loads(file.read())
    except OSError as error:
        raise ValueError(error.strerror) from error
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"not JSON: {error}") from error
    version = record.get("format") if isinstance(record, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("it has no format number")
    if version > layout.FORMAT:
        raise InputError(
            f"{path} has results format {version}, newer than format {layout.FORMAT} which this "
            "rigbench reads; upgrade rigbench"
        )
    return validated(record, kind)


def _read_or_note(run: StoredRun, path: Path, kind: type[_Record]) -> _Record | None:
    try:
        return _read(path, kind)
    except ValueError as error:
        _note(run, path, error)
        return None


def _note(run: StoredRun, path: Path, why: object) -> None:
    name = path.relative_to(run.folder).as_posix()
    run.damage[name] = f"{name} is damaged and was left out ({why})."


def _mark_superseded(trials: list[StoredTrial]) -> None:
    seen = set()
    for trial in sorted(trials, key=lambda trial: -trial.record["attempt"]):
        record = trial.record
        place = (record["host"], record["case"], record["repetition"], trial.profiled)
        trial.superseded = place in seen
        seen.add(place)
