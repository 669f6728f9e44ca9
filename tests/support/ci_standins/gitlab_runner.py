#!/usr/bin/python3 -IS
"""Stands in for gitlab-runner, as its source has it behave. It needs Python 3.11 for tomllib."""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import tomllib

DIES_AFTER_S = None
SERVER_SIDE = ("tag-list", "run-untagged", "locked", "access-level", "maximum-timeout", "paused")
RUNNER = ("name", "url", "token", "executor", "limit", "pre-get-sources-script", "pre-build-script")
DOCKER = ("image", "gpus", "shm-size", "pull-policy", "network-mode")


def post(url, body):
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        return json.load(reply)


def log(message, level="info", **fields):
    if level == "debug" and options.log_level != "debug":
        return
    line = json.dumps({"level": level, "msg": message, **fields})
    print(line if options.log_format == "json" else message, file=sys.stderr, flush=True)


def register():
    given = vars(options)
    if any(given[name.replace("-", "_")] for name in SERVER_SIDE):
        sys.exit("FATAL: Runner configuration other than name and executor is reserved")
    if not options.non_interactive or (options.executor == "docker" and not options.docker_image):
        sys.exit("PANIC: a value needs to be entered")
    options.token = options.token or os.environ["CI_SERVER_TOKEN"]
    system_id = options.config.with_name(".runner_system_id")
    options.config.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    system_id.write_text("s_0123456789ab")
    try:
        body = {"token": options.token, "system_id": system_id.read_text(), "argv": sys.argv}
        runner = post(f"{options.url}/api/v4/runners/verify", body)
    except urllib.error.HTTPError:
        sys.exit(f"Verifying runner {options.token}... is not valid\nPANIC: Failed to verify")

    def table(names, prefix=""):
        keys = [name.replace("-", "_") for name in names]
        return [
            f"  {key} = {json.dumps(given[prefix + key])}" for key in keys if given[prefix + key]
        ]

    # Registering again appends a second runner.
    lines = [options.config.read_text() if options.config.exists() else "concurrent = 1\n"]
    lines += ["[[runners]]", f"  id = {runner['id']}", *table(RUNNER)]
    lines += ["  token_expires_at = 0001-01-01T00:00:00Z"]
    if options.executor == "docker":
        lines += ["  [runners.docker]", *table([*DOCKER, "volumes"], "docker_")]
    options.config.touch(mode=0o600)
    options.config.write_text("\n".join(lines) + "\n")


def run():
    os.chdir(options.working_directory)
    (runner,) = tomllib.loads(options.config.read_text())["runners"]
    log("Configuration loaded")
    if DIES_AFTER_S:
        signal.setitimer(signal.ITIMER_REAL, DIES_AFTER_S)
    while True:
        try:
            job = post(f"{runner['url']}/api/v4/jobs/request", {"token": runner["token"]})
            if not job:
                log("Checking for jobs...no content", "debug", status="204 No Content")
                post(f"{runner['url']}/standin/wait", {})
                continue
        except OSError as error:
            log("Checking for jobs... failed", "warning", status=str(error))
            time.sleep(3)
            continue
        log("Checking for jobs... received", job=job["id"])
        log("Added job to processing list", job=job["id"])
        result = {"exit_code": 0, "log": ""}
        for script in (
            runner["pre_get_sources_script"],
            f"{runner['pre_build_script']}\n{job['script']}",
        ):
            if not result["exit_code"]:
                done = stage(runner, job, script)
                result = {"exit_code": done.returncode, "log": result["log"] + done.stdout}
        log("Removed job from processing list", job=job["id"])
        post(f"{runner['url']}/standin/finished/{job['id']}", result)


def stage(runner, job, script):
    """Each stage is a new shell, in a new container if the executor is docker."""
    shell = ["bash"]
    if runner["executor"] == "docker":
        docker = runner["docker"]
        mounts = [f"--volume={volume}" for volume in docker["volumes"]]
        shell = ["docker", f"--host={os.environ['DOCKER_HOST']}", "run", "--rm", "-i"]
        shell += ["--network=none", *mounts, docker["image"], "sh"]
    text = f"set -e\n(eval {shlex.quote(script)}) </dev/null\n"
    text = f"export CI_JOB_ID={job['id']} RUNNER_PID={os.getpid()}\n{text}"
    return subprocess.run(
        shell, input=text, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--log-format")
    parser.add_argument("--log-level")
    commands = parser.add_subparsers(required=True)
    running, registering = commands.add_parser("run"), commands.add_parser("register")
    for command, action in ((running, run), (registering, register)):
        command.add_argument("--config", type=Path, required=True)
        command.set_defaults(action=action)
    running.add_argument("--working-directory")
    for name in (*RUNNER, *SERVER_SIDE, *(f"docker-{name}" for name in DOCKER)):
        registering.add_argument(f"--{name}")
    registering.add_argument("--docker-volumes", action="append")
    registering.add_argument("--non-interactive", action="store_true")
    registering.add_argument("--leave-runner", action="store_true")
    options = parser.parse_args()
    options.action()
