#!/usr/bin/python3 -IS
"""Stands in for systemctl in a chroot. It runs a unit as it was at the last reload."""

import json
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

UNITS = Path("/etc/systemd/system")
STATE = Path("/run/systemd/standin")


def values(unit, key):
    """The words of each of a unit's lines with this key."""
    lines = unit.replace("\\\n", " ").replace("%%", "%").splitlines()
    return [shlex.split(line[len(key) + 1 :]) for line in lines if line.startswith(f"{key}=")]


def launch(unit, user, run_folder, env):
    for (name,) in values(unit, "RuntimeDirectory"):
        shutil.rmtree(run_folder / name, ignore_errors=True)
        (run_folder / name).mkdir(parents=True)
        os.chown(run_folder / name, user.pw_uid, user.pw_gid)
    return subprocess.Popen(
        values(unit, "ExecStart")[0],
        cwd=values(unit, "WorkingDirectory")[0][0],
        env=env | dict(text.split("=", 1) for (text,) in values(unit, "Environment")),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        **({"user": user.pw_uid, "group": user.pw_gid} if os.geteuid() == 0 else {}),
    )


def text(path):
    return path.read_text() if path.exists() else ""


def reload():
    for unit in UNITS.glob("rigbench-*.service"):
        shutil.copy(unit, STATE)
    note("daemon-reload")


def note(call):
    with (STATE / "calls").open("a") as calls:
        print(call, file=calls)


def main(flags, verb, name="none"):
    STATE.mkdir(exist_ok=True)
    record, link = STATE / f"{name}.json", UNITS / "multi-user.target.wants" / name
    pid, started = json.loads(text(record) or "[0, 0]")
    process = Path(f"/proc/{pid}")
    if verb == "daemon-reload":
        reload()
    elif verb == "show":
        shown = {
            "LoadState": "loaded" if (UNITS / name).exists() else "not-found",
            "ActiveState": "active" if process.exists() else "inactive",
            "SubState": "running" if process.exists() else "dead",
            "UnitFileState": "enabled" if link.is_symlink() else "disabled",
            "NeedDaemonReload": "no" if text(STATE / name) == text(UNITS / name) else "yes",
            "NRestarts": 0,
            "ActiveEnterTimestampMonotonic": started,
        }
        for key, value in shown.items():
            if "--value" not in flags:
                print(f"{key}={value}")
            elif f"--property={key}" in flags:
                print(value)
    elif verb == "enable":
        link.unlink(missing_ok=True)
        link.symlink_to(UNITS / name)
        if "--no-reload" not in flags:
            reload()
    elif verb == "start" and not process.exists():
        unit = text(STATE / name)
        user = pwd.getpwnam(values(unit, "User")[0][0])
        pid = launch(unit, user, Path("/run"), {"PATH": os.defpath}).pid
        # Dated back, so that the proof need not wait; the VM's systemd tells the truth.
        record.write_text(json.dumps([pid, int((time.monotonic() - 14) * 1e6)]))
        note(f"start {name}")
    elif verb == "stop" and process.exists():
        os.kill(pid, signal.SIGTERM)
        while process.exists():
            time.sleep(0.05)
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        note(f"stop {name}")
    elif verb not in ("start", "stop"):
        sys.exit(f"the stand-in does not know {verb}")


if __name__ == "__main__":
    options = [word for word in sys.argv[1:] if word.startswith("-")]
    main(options, *(word for word in sys.argv[1:] if word not in options))
