#!/usr/bin/python3 -IS
"""Stands in for GitHub's Runner.Listener and Runner.Worker, as their source has them behave."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

STATE = (Path(".runner"), Path(".credentials"), Path(".credentials_rsaparams"))


def post(server, path, token, body=None):
    headers = {"Authorization": f"RemoteAuth {token}"}
    request = urllib.request.Request(server + path, json.dumps(body or {}).encode(), headers)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def configure(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("unattended", "replace", "ephemeral", "disableupdate"):
        parser.add_argument(f"--{flag}", action="store_true")
    for option in ("url", "token", "name", "labels", "runnergroup", "work"):
        parser.add_argument(
            f"--{option}", default=os.environ.get(f"ACTIONS_RUNNER_INPUT_{option.upper()}")
        )
    asked = vars(parser.parse_args(arguments))
    if STATE[0].exists():
        sys.exit("Cannot configure the runner because it is already configured.")
    if not asked["unattended"]:
        sys.exit("Cannot read keys when console input has been redirected.")
    server = "/".join(asked["url"].split("/")[:3])
    try:
        body = {**asked, "argv": sys.argv}
        runner = post(server, "/standin/configure", asked["token"], body)
    except urllib.error.HTTPError as error:
        sys.exit(f"Http response code: {error.code} {error.read().decode()}")
    settings = {"agentId": runner["id"], "agentName": runner["name"], "serverUrl": server}
    settings.update(gitHubUrl=asked["url"], ephemeral=asked["ephemeral"])
    STATE[0].write_text(json.dumps(settings, indent=2), encoding="utf-8-sig")  # .NET writes a BOM.
    STATE[1].write_text("{}")
    STATE[2].write_text(runner["credential"])


def run(_):
    settings = json.loads(STATE[0].read_text(encoding="utf-8-sig"))
    server, credential = settings["serverUrl"], STATE[2].read_text()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while True:
            job = post(server, "/standin/listen", credential)
            if not job:
                post(server, "/standin/wait", "")
                continue
            worker = [os.path.abspath(sys.argv[0]), "spawnclient", job["script"]]
            done = subprocess.run(worker, stdout=subprocess.PIPE, text=True)
            post(server, "/standin/done", credential)
            if settings["ephemeral"]:
                for path in STATE:
                    path.unlink()
            result = {"exit_code": done.returncode, "log": done.stdout}
            post(server, f"/standin/finished/{job['id']}", "", result)
            if settings["ephemeral"]:
                return
    except urllib.error.HTTPError:
        print("The runner registration has been deleted from the server, please re-configure.")
    except KeyboardInterrupt:
        post(server, "/standin/leave", credential)


def spawnclient(arguments):
    """One job: the hook, whose output is read to its end, then a step with what the hook set."""
    with tempfile.NamedTemporaryFile("r") as exported:
        env = {**os.environ, "GITHUB_ENV": exported.name, "WORKER_PID": str(os.getpid())}
        hook = os.environ["ACTIONS_RUNNER_HOOK_JOB_STARTED"]
        if not hook.endswith((".sh", ".ps1", ".js")):
            sys.exit(f"{hook} is not a valid path to a script.")
        step(["bash", "-e", hook], env)
        env.update(line.split("=", 1) for line in exported.read().splitlines())
    step(["bash", "-e", "-c", arguments[0]], env)


def step(command, env):
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    os.write(1, done.stdout)
    if done.returncode:
        sys.exit(done.returncode)


if __name__ == "__main__":
    if os.getuid() == 0:
        sys.exit("Must not run with sudo")
    {"configure": configure, "run": run, "spawnclient": spawnclient}[sys.argv[1]](sys.argv[2:])
