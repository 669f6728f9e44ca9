import pytest

from rigbench.ci import convergence
from rigbench.ci.github import api_url_for
from rigbench.errors import RigbenchError


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://github.com/lab/models", "https://api.github.com"),
        ("https://WWW.GitHub.com/lab", "https://api.github.com"),
        ("https://lab.ghe.com/lab", "https://api.lab.ghe.com"),
        ("https://git.example.org:8443/lab", "https://git.example.org:8443/api/v3"),
    ],
)
def test_the_api_follows_from_the_address(url, api):
    assert api_url_for(url) == api


@pytest.mark.parametrize(("path", "scope"), [("lab/", "orgs/lab"), ("enterprises/big",) * 2])
@pytest.mark.slow
def test_an_organisation_or_enterprise_with_a_group(github, path, scope):
    github.converge(url=f"{github.server.url}/{path}", group="GPU hosts")
    assert (github.runner()["scope"], github.runner()["group"]) == (scope, "GPU hosts")


def test_an_ephemeral_runner_takes_one_job_and_the_next_run_brings_the_next(github):
    github.converge(ephemeral="true")
    assert github.converge().changes == []
    first, second = github.server.submit("true"), github.server.submit("true")
    assert github.result_of(first)["exit_code"] == 0
    github.service.process.wait()
    assert (github.server.runners, list(github.server.finished)) == ({}, [first])
    github.server.jobs.clear()
    assert "register as gpu1" in github.converge().changes
    assert second not in github.server.finished
    assert github.runner()["ephemeral"]


def test_another_machines_runner_is_neither_replaced_nor_removed(github):
    theirs = github.server.add("gpu1", status="online")
    with pytest.raises(RigbenchError, match=r"another machine.*github_runner_name"):
        github.converge()
    assert github.converge(state="absent").changes == []
    assert github.runner() is theirs


@pytest.mark.slow
def test_our_own_service_is_not_taken_for_another_machine(github):
    github.converge()
    (github.home / "runner/.runner").write_text("{damaged")
    assert "register as gpu1" in github.converge().changes


@pytest.mark.slow
def test_githubs_own_labels_and_letter_case_are_no_change(github):
    github.converge(labels=["Linux", "Nightly"])
    assert github.converge(labels=["linux", "nightly"]).changes == []


def test_a_runner_that_never_connects_fails_with_where_to_look(github, monkeypatch):
    monkeypatch.setattr(convergence, "ONLINE_WITHIN_S", 0)
    github.server.lets_runners_in = False
    with pytest.raises(RigbenchError, match=r"journalctl -u runner\.service"):
        github.converge()


def test_the_token_is_not_sent_for_another_servers_release_notes(github):
    github.converge(check=True)
    (request,) = (r for r in github.server.requests if r.path.startswith("/releases"))
    assert request.bearer == ""


def test_the_outcome_says_whether_job_containers_can_have_the_gpus(github, machine):
    machine.update(gpu_names=(["Tesla T4"], None), has_docker=True)
    assert github.converge(unix_groups="docker").detail.endswith("--tags nvidia")
    assert not github.plan.gpu_containers
    machine["has_gpu_runtime"] = True
    assert "--tags" not in github.converge().detail
    assert github.plan.gpu_containers


def test_a_failed_registration_leaves_the_working_runner_as_it_was(github):
    github.converge()
    root = github.home / "runner"
    before = {path: path.read_bytes() for path in root.glob(".*") if path.is_file()}
    assert root / ".credentials" in before
    (root / "config.sh").write_text("#!/bin/sh\necho half > .runner\necho No such group\nexit 1\n")
    with pytest.raises(RigbenchError, match="No such group"):
        github.converge(name="renamed")
    assert {path: path.read_bytes() for path in root.glob(".*") if path.is_file()} == before
    github.service.start()
    assert github.result_of(github.server.submit("exit 3"))["exit_code"] == 3
