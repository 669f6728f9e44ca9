"""GitLab's runners API and GitLab Runner's downloads, from their source and reference."""

import hashlib
from pathlib import Path

from .server import Reply, Server, route

OWNERS = {
    "projects": {"lab/models": 11, "lab/other": 12},
    "groups": {"lab": 21, "lab/vision": 22},
}
PARENT_GROUP = {22: 21}


class GitLab(Server):
    def __init__(self):
        super().__init__()
        self.api_token = self.secret("glpat-")
        self.hands_out_jobs = True
        self.publish("19.3.0")

    def variables(self):
        return {
            "gitlab_runner_url": self.url,
            "gitlab_runner_project": "lab/models",
            "gitlab_runner_api_token": self.api_token,
            "gitlab_runner_version": "19.3.0",
            "gitlab_runner_download_url": f"{self.url}/download",
            "gitlab_runner_executor": "shell",
        }

    def publish(self, version, dies_after_s=None):
        program = Path(__file__).with_name("gitlab_runner.py").read_bytes()
        program = program.replace(b"DIES_AFTER_S = None", f"DIES_AFTER_S = {dies_after_s}".encode())
        program += f"# {version}\n".encode()
        sha256 = hashlib.sha256(program).hexdigest()
        sums = f"{'0' * 64}\tbinaries/gitlab-runner-linux-amd64-fips\n"
        for architecture in ("amd64", "arm64"):
            name = f"binaries/gitlab-runner-linux-{architecture}"
            self.files[f"/download/v{version}/{name}"] = program
            sums += f"{sha256}\t{name}\n"
        self.files[f"/download/v{version}/release.sha256"] = sums.encode()
        return sha256

    def add(self, name, runner_type="project_type", owner=11, tag_list=("rigbench",), **more):
        runner = {"id": self.next_id(), "description": name, "runner_type": runner_type}
        runner.update(owner=owner, tag_list=list(tag_list), token=self.secret("glrt-"))
        self.runners[runner["id"]] = {**runner, "status": "never_contacted", **more}
        return self.runners[runner["id"]]

    def named(self, name):
        return [runner for runner in list(self.runners.values()) if runner["description"] == name]

    def _admit(self, request, runner_id=None):
        if request.bearer != self.api_token:
            raise Reply(401, "401 Unauthorized")
        if runner_id and int(runner_id) not in self.runners:
            raise Reply(404, "404 Runner Not Found")
        return runner_id and self.runners[int(runner_id)]

    def _by_token(self, request):
        for runner in self.runners.values():
            if runner["token"] == request.body.get("token"):
                return runner
        raise Reply(403, "403 Forbidden")

    def _listed(self, request, runners):
        tags = set(filter(None, request.query.get("tag_list", "").split(",")))
        found = [
            {key: runner[key] for key in ("id", "description", "runner_type", "status")}
            for runner in runners
            if request.query.get("type", runner["runner_type"]) == runner["runner_type"]
            and tags <= set(runner["tag_list"])
        ]
        return self.page(request, found, 20)

    @route("GET", "/api/v4/(projects|groups)/([^/]+)")
    def on_owner(self, request, kind, path):
        self._admit(request)
        for known, number in OWNERS[kind].items():
            if path in (known, str(number)):
                return {"id": number}
        raise Reply(404, "404 Not Found")

    @route("GET", "/api/v4/(projects|groups)/([^/]+)/runners")
    def on_list(self, request, kind, path):
        number = self.on_owner(request, kind, path)["id"]
        visible = (number, PARENT_GROUP.get(number), None)
        return self._listed(request, [r for r in self.runners.values() if r["owner"] in visible])

    @route("GET", "/api/v4/runners/all")
    def on_list_all(self, request):
        self._admit(request)
        return self._listed(request, self.runners.values())

    @route("POST", "/api/v4/user/runners", 201)
    def on_create(self, request):
        self._admit(request)
        asked = request.body
        key = {"project_type": "project_id", "group_type": "group_id"}.get(asked["runner_type"])
        if key and not isinstance(asked.get(key), int):
            raise Reply(400, f"{key} is invalid")
        runner = self.add(
            asked["description"],
            asked["runner_type"],
            asked.get(key),
            asked["tag_list"],
            run_untagged=asked.get("run_untagged", True),
        )
        return {"id": runner["id"], "token": runner["token"], "token_expires_at": None}

    @route("GET", r"/api/v4/runners/(\d+)")
    def on_details(self, request, runner_id):
        runner = self._admit(request, runner_id)
        shown = {key: value for key, value in runner.items() if key not in ("token", "owner")}
        for kind, owners in OWNERS.items():
            shown[kind] = [{"id": runner["owner"]}] if runner["owner"] in owners.values() else []
        return shown

    @route("PUT", r"/api/v4/runners/(\d+)")
    def on_update(self, request, runner_id):
        self._admit(request, runner_id).update(request.body)
        return self.on_details(request, runner_id)

    @route("DELETE", r"/api/v4/runners/(\d+)", 204)
    def on_delete(self, request, runner_id):
        del self.runners[self._admit(request, runner_id)["id"]]

    @route("POST", r"/api/v4/runners/(\d+)/reset_authentication_token", 201)
    def on_reset(self, request, runner_id):
        runner = self._admit(request, runner_id)
        runner["token"] = self.secret("glrt-")
        return {"token": runner["token"], "token_expires_at": None}

    @route("POST", "/api/v4/runners/verify")
    def on_verify(self, request):
        runner = self._by_token(request)
        if not request.body.get("system_id"):
            raise Reply(400, "system_id is missing")
        runner["status"] = "online"  # A contact like any other, and it counts for two hours.
        runner["argv"] = request.body.get("argv", runner.get("argv"))
        return {"id": runner["id"], "token": runner["token"], "token_expires_at": None}

    @route("DELETE", "/api/v4/runners/managers", 204)
    def on_unregister(self, request):
        self._by_token(request)["status"] = "offline"

    @route("POST", "/api/v4/jobs/request", 201)
    def on_job_request(self, request):
        if not self.hands_out_jobs:
            raise Reply(403, "403 Forbidden")
        self._by_token(request)["status"] = "online"
        return self.jobs.pop(0) if self.jobs else None
