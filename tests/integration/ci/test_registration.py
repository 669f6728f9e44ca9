"""What holds for both vendors."""

import pytest

from rigbench.errors import RigbenchError
from tests.support.ci_standins.server import Reply

A100 = "NVIDIA A100-SXM4-80GB"


def test_check_mode_then_a_first_run_then_no_change(lab, machine):
    machine["gpu_names"] = ([A100, A100], None)
    preview = lab.converge(check=True, labels="nightly")
    assert lab.server.writes() == []

    assert lab.converge().changes == preview.changes
    assert lab.runner()["status"] == "online"
    assert lab.labels() == [
        *("rigbench", "gpu", "gpu-count-2", "gpu-a100", "gpu-a100-sxm4-80gb", "nightly")
    ]

    before = lab.server.writes()
    assert lab.converge().changes == lab.converge(check=True).changes == []
    assert lab.server.writes() == before


def test_ours_is_found_behind_150_others_and_after_its_host_lost_it(lab):
    lab.server.filters_by_name = False
    for number in range(150):
        lab.server.add(f"gpu1-{number}")
    lab.converge()
    assert lab.converge().changes == []

    lab.lose_registration()
    assert "register as gpu1" in lab.converge().changes
    assert lab.runner()["status"] == "online"
    assert len(lab.server.runners) == 151


def test_a_runner_that_the_server_dropped_registers_again(lab):
    lab.converge()
    lab.server.runners.clear()
    assert "register as gpu1" in lab.converge().changes
    assert lab.runner()["status"] == "online"


def test_labels_and_api_token_change_without_a_restart(lab):
    lab.converge(labels=["old"])
    lab.server.api_token = lab.server.secret("new-")
    with pytest.raises(RigbenchError, match=rf"401.*{lab.vendor}_runner_api_token"):
        lab.converge()
    assert lab.converge(api_token=lab.server.api_token).changes == []

    preview = lab.converge(check=True, labels=["new"])
    assert (preview.diff[0]["before"], lab.labels()) == ("old\nrigbench\n", ["rigbench", "old"])
    assert lab.converge().changes == ["set the labels"]
    assert lab.labels() == ["rigbench", "new"]


@pytest.mark.slow
def test_a_new_name_or_home_leaves_no_runner_behind(lab):
    lab.converge()
    lab.converge(name="gpu2")
    assert list(lab.server.runners.values()) == [lab.runner("gpu2")]
    moved = {"github": {"url": f"{lab.server.url}/lab/other"}, "gitlab": {"project": "lab/other"}}
    lab.converge(**moved[lab.vendor])
    (runner,) = lab.server.runners.values()
    assert runner.get("scope", runner.get("owner")) in ("repos/lab/other", 12)
    assert lab.converge().changes == []


def test_an_upgrade_has_the_published_checksum_or_the_given_one_and_keeps_the_registration(lab):
    lab.converge()
    published = lab.server.publish("99.0.0")
    for given, expected in (("", published), ("0" * 64, "0" * 64)):
        preview = lab.converge(check=True, version="v99.0.0", sha256=given)
        assert (preview.changes, lab.plan.release["sha256"]) == (
            ["install version 99.0.0"],
            expected,
        )


def test_an_unknown_version_stops_before_any_change(lab):
    with pytest.raises(RigbenchError, match=r"no checksum for version 1.2.3.*_runner_version"):
        lab.converge(version="1.2.3")
    assert lab.server.writes() == []


def test_a_changed_unit_or_bundle_or_a_stopped_service_needs_no_more_than_that(lab):
    lab.converge()
    lab.service.end()
    assert lab.converge().changes == ["start runner.service"]
    assert lab.converge(unix_groups=["daemon", "none"]).changes == [f"write {lab.service.file}"]
    assert "SupplementaryGroups=daemon\n" in lab.service.file.read_text()
    (lab.opt / "lib/rigbench/linux/lock.py").write_text("")
    assert lab.converge(check=True).changes == ["copy rigbench's bundle"]


def test_removal_deletes_only_our_runner_and_only_once(lab):
    other = lab.server.add("gpu2")
    lab.converge()
    preview = lab.converge(check=True, state="absent")
    assert len(lab.server.runners) == 2
    assert lab.converge().changes == preview.changes != []
    assert list(lab.server.runners.values()) == [other]
    assert lab.converge().changes == []


def test_a_gpu_with_a_broken_driver_is_not_registered_as_no_gpu(lab, machine):
    machine["gpu_names"] = ([], "Driver/library version mismatch")
    with pytest.raises(RigbenchError, match=r"version mismatch.*--tags nvidia"):
        lab.converge(gpu_on_bus=True)
    assert not lab.server.runners


def test_the_api_token_stays_and_no_token_comes_back_or_is_an_argument(lab):
    result = lab.converge()
    lab.converge()
    assert lab.server.api_token not in repr(lab.sent)
    public = repr([lab.returned, result, lab.runner().get("argv"), lab.service.file.read_text()])
    public += repr([request.body.get("argv") for request in lab.server.requests])
    public += (lab.folder / "opt/installed.json").read_text()
    assert "--url" in public
    assert [secret for secret in lab.server.secrets if secret in public] == []


def test_a_redirect_does_not_carry_the_token_along(lab):
    for path in ("v3/repos/lab/models/actions/runners", "v4/projects/lab%2Fmodels/runners"):
        lab.server.moved[f"/api/{path}"] = f"{lab.server.url}/elsewhere"
    with pytest.raises(RigbenchError, match=r"moved to .*/elsewhere"):
        lab.converge()
    assert len(lab.server.requests) == 1


def test_a_rate_limit_is_not_blamed_on_the_token(lab):
    lab.server.faults = [Reply(403, "Forbidden", {"Retry-After": "3600"})]
    with pytest.raises(RigbenchError, match="rate limit; run this again in 3600 s") as failure:
        lab.converge()
    assert "token" not in str(failure.value)
