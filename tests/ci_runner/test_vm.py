"""Both roles through site.yml, on a bare Debian machine with systemd."""

import pytest

from tests.ci_runner.lab import eventually
from tests.ci_runner.standins.github import GitHub
from tests.ci_runner.standins.gitlab import GitLab
from tests.support.apt_server import AptServer, build_deb
from tests.support.vm import VirtualMachine, requires_guest
from tests.support.vm_chroot import Chroot

pytestmark = [pytest.mark.vm, requires_guest, pytest.mark.timeout(3600)]
ROLES = ("github_runner", "gitlab_runner")
TAG = ("--tags", "ci_runner")
# Fails if the lock is free; then says who the job is, and whether it can enter.
JOB = "if flock -n /run/lock/rigbench.lock true; then exit 9; fi; id -un; test $RIGBENCH_LOCK_TOKEN"


@pytest.fixture
def servers(monkeypatch):
    monkeypatch.setenv("ANSIBLE_DISPLAY_ARGS_TO_STDOUT", "true")
    for name in ("GITHUB_RUNNER_API_TOKEN", "GITLAB_RUNNER_API_TOKEN", "GITLAB_RUNNER_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with GitHub() as github, GitLab() as gitlab:
        yield github, gitlab


@pytest.fixture
def guest(tmp_path, servers):
    with AptServer(tmp_path / "apt") as mirror, VirtualMachine(tmp_path / "vm") as guest:
        # Unpacking the real ones takes minutes under emulation, and the stand-ins use neither.
        empty = [build_deb(tmp_path, name, "1", files={}) for name in ("git", "libicu72")]
        guest.use_debian(mirror, [], empty)
        for server in servers:
            guest.forward(server.port)
            guest.variables.update(server.variables())
        guest.variables["gitlab_runner_packages"] = []  # The other role brings git.
        yield guest


def states(play):
    return [play.outcomes[role][0] for role in ROLES]


def reloads(guest):
    return guest.run("journalctl -q _PID=1").count("Reloading")


def assert_jobs_run(servers):
    for server, user in zip(servers, ("rigbench-github", "rigbench-gitlab")):
        job = server.submit(JOB)
        result = eventually(lambda: server.finished.get(job), 600)  # noqa: B023
        assert (result["exit_code"], result["log"].splitlines()[-1]) == (0, user), result


def assert_no_token_in(text, servers):
    assert [secret for server in servers for secret in server.secrets if secret in text] == []


def register_work_and_stay_unchanged(guest, servers):
    first = guest.playbook(*TAG, "-vvvv", "--diff")
    assert (first.returncode, states(first)) == (0, ["ready", "ready"])
    assert [server.named("guest")[0]["status"] for server in servers] == ["online", "online"]
    assert_jobs_run(servers)

    before = reloads(guest)
    second = guest.playbook(*TAG, "-vvvv")
    assert (second.returncode, second.changed, reloads(guest)) == (0, 0, before)
    assert before > 0

    seen = first.output + second.output + guest.run("journalctl -q -o verbose; ps axeww")
    assert_no_token_in(seen, servers)
    search = "grep -rlFf - /etc /home /opt /root /run /tmp /var/lib/rigbench-* /var/log"
    assert guest.run(search, check=False, input="\n".join(s.api_token for s in servers)) == ""


@pytest.mark.slow
def test_both_register_take_a_job_and_do_not_change_again(guest, servers):
    register_work_and_stay_unchanged(guest, servers)


@pytest.mark.slow
def test_from_check_mode_through_repairs_to_removal(guest, servers):
    github, gitlab = servers
    preview = guest.playbook(*TAG, "--check", "--diff")
    assert (preview.returncode, states(preview)) == (0, ["checked", "checked"])
    assert "+User=rigbench-github" in preview.output
    assert "rigbench" not in guest.run("cat /etc/passwd; ls /opt /etc/systemd/system /var/cache")
    assert github.writes() == gitlab.writes() == []

    register_work_and_stay_unchanged(guest, servers)

    before = reloads(guest)
    gitlab.runners.clear()
    # Without pipelining, a module's arguments travel in a file.
    repair = guest.playbook(
        *TAG, "-vvvv", "-e", "github_runner_ephemeral=true", rigbench_pipelining=False
    )
    assert (states(repair), reloads(guest)) == (["ready", "ready"], before)
    assert_no_token_in(repair.output, servers)
    assert_jobs_run(servers)
    state = "sleep 5; systemctl show --value -p ActiveState rigbench-github-runner"
    eventually(lambda: guest.run(state) == "inactive\n", 600)
    assert github.runners == {}

    absent = {f"{role}_state": "absent" for role in ROLES}
    assert guest.playbook(*TAG, **absent).returncode == 0
    assert gitlab.runners == {}
    left = guest.run("cat /etc/passwd; ls /opt /var/lib /run; ls -R /etc/systemd/system; ps axuww")
    assert "rigbench-git" not in left


@pytest.mark.slow
def test_both_take_jobs_after_a_reboot(guest, servers):
    assert states(guest.playbook(*TAG)) == ["ready", "ready"]
    guest.reboot()
    assert_jobs_run(servers)


def test_refusals_name_the_variable_and_show_no_token(tmp_path, servers):
    with Chroot(tmp_path / "chroot") as guest:
        play = guest.playbook(*TAG)
        assert (play.returncode, play.changed, states(play)) == (0, 0, ["skipped", "skipped"])
        variables = servers[0].variables() | servers[1].variables()
        variables.update(github_runner_api_token="ghp_revoked", gitlab_runner_executor="podman")
        play = guest.playbook(*TAG, "-vvvv", **variables)
    assert (play.returncode, play.changed, states(play)) == (2, 0, ["failed", "failed"])
    assert "github_runner_api_token" in play.outcomes["github_runner"][1]
    assert "gitlab_runner_executor" in play.outcomes["gitlab_runner"][1]
    assert "ghp_revoked" not in play.output
    assert_no_token_in(play.output, servers)
