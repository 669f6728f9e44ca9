"""GitHub Enterprise Server's self-hosted runner API and the runner's release, from their reference.

The runner's private protocol with GitHub is not public; /standin/ takes its place.
"""

import hashlib
import io
import json
import tarfile
from pathlib import Path

from .server import Reply, Server, route

RUNNERS = r"/api/v3/(repos/[^/]+/[^/]+|orgs/[^/]+|enterprises/[^/]+)/actions/runners"
DEFAULT_LABELS = ("self-hosted", "Linux", "X64")
WRAPPER = '#!/bin/sh\ncd "$(dirname "$0")" && exec bin/Runner.Listener {} "$@"\n'


class GitHub(Server):
    def __init__(self):
        super().__init__()
        self.api_token = self.secret("ghp_")
        self.scopes = {"repos/lab/models", "repos/lab/other", "orgs/lab", "enterprises/big"}
        self.filters_by_name = True  # Older Enterprise Servers ignore the filter.
        self.lets_runners_in = True
        self._registration_tokens = {}
        self.publish("2.336.0")

    def variables(self):
        return {
            "github_runner_url": f"{self.url}/lab/models",
            "github_runner_api_token": self.api_token,
            "github_runner_version": "2.336.0",
            "github_runner_download_url": f"{self.url}/download",
            "github_runner_releases_url": f"{self.url}/releases",
        }

    def publish(self, version):
        members = {
            "config.sh": WRAPPER.format("configure"),
            "run.sh": WRAPPER.format("run"),
            "bin/Runner.Listener": Path(__file__).with_name("actions_runner.py").read_text(),
            f"bin/only-in-{version}": "",
        }
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for name, text in members.items():
                member = tarfile.TarInfo(f"./{name}")
                member.size, member.mode = len(text.encode()), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        notes = f"<!-- BEGIN SHA win-x64 -->{'0' * 64}<!-- END SHA win-x64 -->\r\n"
        for platform in ("linux-x64", "linux-arm64"):
            name = f"actions-runner-{platform}-{version}.tar.gz"
            self.files[f"/download/v{version}/{name}"] = packed.getvalue()
            sha256 = hashlib.sha256(packed.getvalue()).hexdigest()
            notes += (
                f"- {name} <!-- BEGIN SHA {platform} -->{sha256}<!-- END SHA {platform} -->\r\n"
            )
        self.files[f"/releases/tags/v{version}"] = json.dumps({"body": notes}).encode()
        return sha256

    def add(self, name, scope="repos/lab/models", **more):
        runner = {"id": self.next_id(), "name": name, "scope": scope, "custom": []}
        self.runners[runner["id"]] = {**runner, "status": "offline", "busy": False, **more}
        return self.runners[runner["id"]]

    def named(self, name):
        return [runner for runner in list(self.runners.values()) if runner["name"] == name]

    def _admit(self, request, scope, runner_id=None):
        if request.bearer != self.api_token:
            raise Reply(401, "Bad credentials")
        if scope not in self.scopes:
            raise Reply(404, "Not Found")
        if runner_id and self.runners.get(int(runner_id), {}).get("scope") != scope:
            raise Reply(404, "Not Found")
        return runner_id and self.runners[int(runner_id)]

    @staticmethod
    def _shown(runner):
        labels = [{"name": name, "type": "read-only"} for name in DEFAULT_LABELS]
        labels += [{"name": name, "type": "custom"} for name in runner["custom"]]
        return {**{key: runner[key] for key in ("id", "name", "status", "busy")}, "labels": labels}

    @route("GET", RUNNERS)
    def on_list(self, request, scope):
        self._admit(request, scope)
        found = [runner for runner in self.runners.values() if runner["scope"] == scope]
        if self.filters_by_name and "name" in request.query:
            found = [runner for runner in found if runner["name"] == request.query["name"]]
        shown = [self._shown(runner) for runner in self.page(request, found, 30)]
        return {"total_count": len(found), "runners": shown}

    @route("POST", RUNNERS + "/registration-token", 201)
    def on_registration_token(self, request, scope):
        self._admit(request, scope)
        token = self.secret("AABF")
        self._registration_tokens[token] = scope
        return {"token": token, "expires_at": "2099-01-01T00:00:00Z"}

    @route("PUT", RUNNERS + r"/(\d+)/labels")
    def on_labels(self, request, scope, runner_id):
        runner = self._admit(request, scope, runner_id)
        if {label.lower() for label in request.body["labels"]} & {"self-hosted", "linux", "x64"}:
            raise Reply(422, "Cannot add read-only labels")
        runner["custom"] = request.body["labels"]
        return {"labels": self._shown(runner)["labels"]}

    @route("DELETE", RUNNERS + r"/(\d+)", 204)
    def on_delete(self, request, scope, runner_id):
        if self._admit(request, scope, runner_id)["busy"]:
            raise Reply(422, "Bad request - Runner is still running a job")
        del self.runners[int(runner_id)]

    @route("POST", "/standin/configure")
    def on_configure(self, request):
        asked = request.body
        scope = self._registration_tokens.get(request.bearer, "")
        if not f"/{scope}".endswith(asked["url"].removeprefix(self.url)):
            raise Reply(404, f"No such token as {request.bearer}")
        if asked["runnergroup"] and scope.startswith("repos/"):
            raise Reply(404, f"Could not find the runner group {asked['runnergroup']}")
        for other in self.named(asked["name"]):
            if other["scope"] == scope:
                if not asked["replace"]:
                    raise Reply(409, "A runner exists with the same name")
                del self.runners[other["id"]]
        return self.add(
            asked["name"],
            scope,
            custom=[label for label in asked["labels"].split(",") if label not in DEFAULT_LABELS],
            ephemeral=asked["ephemeral"],
            group=asked["runnergroup"],
            credential=self.secret("rsa-"),
        )

    @route("POST", "/standin/(listen|leave|done)")
    def on_session(self, request, event):
        found = [r for r in self.runners.values() if r.get("credential") == request.bearer]
        if not found or not self.lets_runners_in:
            raise Reply(404, "Runner not found")
        runner = found[0]
        job = self.jobs.pop(0) if event == "listen" and self.jobs else None
        runner.update(status="offline" if event == "leave" else "online", busy=bool(job))
        if event == "done" and runner["ephemeral"]:
            del self.runners[runner["id"]]
        return job
