"""Both roles through site.yml, on a bare Debian machine with systemd."""

import pytest

from tests.ci_runner.lab import eventually
from tests.ci_runner.standins.github import GitHub
from tests.ci_runner.standins.gitlab import GitLab
from tests.support.apt_server import AptServer, build_deb
from tests.support.vm import VirtualMachine, requires_guest

pytestmark = [pytest.mark.vm, requires_guest, pytest.mark.timeout(3600)]
ROLES = ("github_runner", "gitlab_runner")
TAG = ("--tags", "ci_runner")
# Fails if the lock is free; then says who the job is, and whether it can enter.
JOB = "if flock -n /run/lock/rigbench.lock true; then exit 9; fi; id -un; test $RIGBENCH_LOCK_TOKEN"


@pytest.fixture
def servers():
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


def test_both_register_take_a_job_and_do_not_change_again(guest, servers, monkeypatch):
    monkeypatch.setenv("ANSIBLE_DISPLAY_ARGS_TO_STDOUT", "true")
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
    search = "grep -rlFf - /etc /home /opt /root /run /tmp /var/cache /var/lib/rigbench-* /var/log"
    assert guest.run(search, check=False, input="\n".join(s.api_token for s in servers)) == ""


@pytest.mark.slow
def test_check_mode_faults_a_reboot_and_removal(guest, servers):
    github, gitlab = servers
    preview = guest.playbook(*TAG, "--check", "--diff")
    assert (preview.returncode, states(preview)) == (0, ["checked", "checked"])
    assert "+User=rigbench-github" in preview.output
    assert "rigbench" not in guest.run("cat /etc/passwd; ls /opt /etc/systemd/system /var/cache")
    assert github.writes() == gitlab.writes() == []

    faulty = guest.playbook(
        *TAG, "-vvvv", github_runner_api_token="ghp_revoked", gitlab_runner_executor="kubernetes"
    )
    assert (faulty.returncode, states(faulty)) == (2, ["failed", "failed"])
    assert "github_runner_api_token" in faulty.outcomes["github_runner"][1]
    assert "ghp_revoked" not in faulty.output
    assert_no_token_in(faulty.output, servers)

    # Without pipelining, a module's arguments travel in a file.
    first = guest.playbook(*TAG, "-vvvv", rigbench_pipelining=False)
    assert states(first) == ["ready", "ready"]
    assert_no_token_in(first.output, servers)
    guest.reboot()
    assert_jobs_run(servers)

    before = reloads(guest)
    gitlab.runners.clear()
    assert states(guest.playbook(*TAG, "-e", "github_runner_ephemeral=true")) == ["ready", "ready"]
    assert reloads(guest) == before
    assert_jobs_run(servers)
    state = "systemctl show --value -p ActiveState rigbench-github-runner"
    eventually(lambda: guest.run(state) == "inactive\n", 600)
    assert github.runners == {}

    guest.variables.update({f"{role}_state": "absent" for role in ROLES})
    assert guest.playbook(*TAG).returncode == 0
    assert gitlab.runners == {}
    left = guest.run("cat /etc/passwd; ls /opt /var/lib /run; ls -R /etc/systemd/system; ps axu")
    assert "rigbench-git" not in left
    assert guest.playbook(*TAG).changed == 0
