import pytest
import tomllib

from rigbench.errors import RigbenchError
from rigbench.provision.ci import service
from tests.support.waiting import wait_until


def config_file(lab):
    return lab.home / ".gitlab-runner/config.toml"


def config(lab):
    (runner,) = tomllib.loads(config_file(lab).read_text())["runners"]
    return runner


def renew_token(lab, runner):
    """As gitlab-runner does when its token nears its end."""
    old, runner["token"] = runner["token"], lab.server.secret("glrt-")
    config_file(lab).write_text(config_file(lab).read_text().replace(old, runner["token"]))


def test_job_containers_get_the_gpus(gitlab, machine):
    machine["gpu_names"] = (["Tesla T4"], None)
    with pytest.raises(RigbenchError, match="--tags docker"):
        gitlab.converge(executor="docker", register_args=["--docker-pull-policy", "never"])
    machine["has_docker"] = True
    with pytest.raises(RigbenchError, match="--tags nvidia"):
        gitlab.converge()
    assert not gitlab.server.runners
    machine["has_gpu_runtime"] = True
    gitlab.converge()
    assert gitlab.plan.gpu_containers
    docker = config(gitlab)["docker"]
    assert (docker["gpus"], docker["pull_policy"]) == ("all", "never")
    assert gitlab.runner()["run_untagged"] is False

    machine["gpu_names"] = ([], None)
    gitlab.converge()
    assert "gpus" not in config(gitlab)["docker"]
    assert gitlab.labels() == ["rigbench"]


def test_a_given_token_is_replaced_when_it_changes_but_not_when_it_is_renewed(gitlab):
    first, second = gitlab.server.add("first"), gitlab.server.add("second")
    assert "tags to give it" in gitlab.converge(api_token="", token=first["token"]).detail
    renew_token(gitlab, first)
    assert gitlab.converge().changes == []
    gitlab.converge(name="renamed")
    assert (config(gitlab)["name"], config(gitlab)["token"]) == ("renamed", first["token"])

    gitlab.converge(token=second["token"])
    assert config(gitlab)["token"] == second["token"]
    assert "delete the runner itself" in gitlab.converge(state="absent").detail
    assert len(gitlab.server.runners) == 2
    gitlab.host.unregister()
    assert (first["status"], second["status"]) == ("online", "offline")


def test_a_wrong_token_is_not_shown_and_the_old_registration_is_kept(gitlab):
    good = gitlab.server.add("good")["token"]
    gitlab.converge(api_token="", token=good)
    with pytest.raises(RigbenchError, match=r"\*\*\*\*\.\.\. is not valid") as failure:
        gitlab.converge(token="glrt-mistyped")
    assert "mistyped" not in str(failure.value)
    assert config(gitlab)["token"] == good


def test_a_token_reset_on_the_server_is_replaced_and_the_runner_kept(gitlab):
    gitlab.converge()
    runner = gitlab.runner()
    runner["token"] = gitlab.server.secret("glrt-")
    assert "register as gpu1" in gitlab.converge().changes
    assert gitlab.runner() is runner
    assert config(gitlab)["token"] == runner["token"]


def test_namesakes_in_a_parent_group_or_without_our_tag_are_left_alone(gitlab):
    others = [
        dict(gitlab.server.add("gpu1", "group_type", 21)),
        dict(gitlab.server.add("gpu1", "group_type", 22, tag_list=["theirs"])),
    ]
    gitlab.converge(project="", group="lab/vision")
    assert [runner["owner"] for runner in gitlab.server.named("gpu1")] == [21, 22, 22]
    gitlab.converge(state="absent")
    assert gitlab.server.named("gpu1") == others


@pytest.mark.slow
def test_with_no_project_or_group_it_serves_the_instance(gitlab):
    gitlab.converge(project="")
    assert gitlab.runner()["runner_type"] == "instance_type"
    assert gitlab.converge().changes == []


def test_an_outage_is_not_taken_for_a_lost_registration(gitlab):
    gitlab.converge()
    gitlab.server.files["/api/v4/runners/verify"] = b"<html>Down for maintenance</html>"
    writes = gitlab.server.writes()
    with pytest.raises(RigbenchError, match="did not answer with JSON"):
        gitlab.converge()
    assert gitlab.server.writes() == writes


@pytest.fixture(params=["api_token", "token"])
def tokens(request, gitlab):
    given = {"api_token": "", "token": gitlab.server.add("gpu1")["token"]}
    return given if request.param == "token" else {}


def test_a_runner_that_dies_after_its_start_fails_though_the_server_shows_it_online(
    gitlab, tokens, monkeypatch
):
    gitlab.server.publish("19.3.0", dies_after_s=0.5)
    monkeypatch.setattr(service, "STAYS_UP_S", 60)
    with pytest.raises(RigbenchError, match=r"did not stay up.*journalctl -u runner\.service"):
        gitlab.converge(**tokens)
    assert gitlab.runner()["status"] == "online"


def test_a_runner_whose_requests_fail_is_not_online(gitlab, tokens, monkeypatch):
    gitlab.converge(**tokens)
    gitlab.service.end()
    gitlab.server.hands_out_jobs = False
    gitlab.service.start()
    wait_until((gitlab.folder / "run/rigbench-gitlab-runner/contact").exists, "GitLab has answered")
    monkeypatch.setattr(service, "ANSWERED_WITHIN_S", 0)
    with pytest.raises(RigbenchError, match=r"last request for a job failed.*403"):
        gitlab.converge()
    assert gitlab.runner()["status"] == "online"


def test_a_runner_that_hangs_does_not_pass_on_an_earlier_answer(gitlab, monkeypatch):
    gitlab.converge()
    gitlab.service.end()
    (gitlab.opt / "gitlab-runner").write_text("#!/bin/sh\nexec sleep 600\n")
    monkeypatch.setattr(service, "ANSWERED_WITHIN_S", 1)
    with pytest.raises(RigbenchError, match="answered none of its requests"):
        gitlab.converge()
