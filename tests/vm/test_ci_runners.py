"""Both roles through site.yml: in a chroot with a stand-in systemctl, and in a VM with systemd."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.apt_server import AptServer
from tests.support.ci_standins import systemctl
from tests.support.ci_standins.github import GitHub
from tests.support.ci_standins.gitlab import GitLab
from tests.support.vm import VirtualMachine, requires_guest
from tests.support.vm_chroot import Chroot
from tests.support.vm_guest import PROJECT
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.vm, requires_guest, pytest.mark.timeout(3600)]
ROLES = ("github_runner", "gitlab_runner")
UNITS = ("rigbench-github-runner.service", "rigbench-gitlab-runner.service")
RESTARTS = [f"{verb} {unit}" for unit in UNITS for verb in ("stop", "start")]
TAG = ("--tags", "ci_runner")
RELEASE = "0de8c76"
# Fails if the lock is free; then says who the job is, and whether it can enter.
JOB = "if flock -n /run/lock/rigbench.lock true; then exit 9; fi; id -un; test $RIGBENCH_LOCK_TOKEN"


class ChrootWithServices(Chroot):
    def _start_command(self):
        # A shell as process 1 reaps the services, and Ansible then believes /run/systemd/system.
        command = list(map(str, super()._start_command()))
        return [x.replace('chroot "$0"', """chroot "$0" sh -c '"$@"; :' -""") for x in command]

    def _prepare(self):
        program = Path(systemctl.__file__)
        self.write("/usr/local/bin/systemctl", program.read_text(), "755")
        self.run("mkdir -p /run/systemd/system")

    def calls(self):
        """What systemd was made to do since this was last asked."""
        return self.run("cd /run/systemd; cat */calls; rm */calls", check=False).splitlines()


def both(**variables):
    return {f"{role}_{name}": value for role in ROLES for name, value in variables.items()}


@pytest.fixture
def servers(monkeypatch):
    monkeypatch.setenv("ANSIBLE_DISPLAY_ARGS_TO_STDOUT", "true")
    for name in ("GITHUB_RUNNER_API_TOKEN", "GITLAB_RUNNER_API_TOKEN", "GITLAB_RUNNER_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with GitHub() as github, GitLab() as gitlab:
        yield github, gitlab


@contextmanager
def served(guest, servers):
    with guest:
        for server in servers:
            guest.forward(server.port)
            guest.variables.update(server.variables())
        guest.variables.update(both(packages=[]))  # The stand-ins use none; one test has them.
        yield guest


@pytest.fixture
def chroot(tmp_path, servers):
    with served(ChrootWithServices(tmp_path / "chroot"), servers) as guest:
        yield guest


@pytest.fixture
def vm(tmp_path, servers):
    with served(VirtualMachine(tmp_path / "vm"), servers) as guest:
        yield guest


def states(play):
    return [play.outcomes[role][0] for role in ROLES]


def assert_ready(play):
    assert (play.returncode, states(play)) == (0, ["ready", "ready"])


def assert_failed(play, *words):
    assert states(play) == ["failed", "failed"]
    assert [(role, x) for role in ROLES for x in words if x not in play.outcomes[role][1]] == []


def assert_jobs_run(servers, script=JOB):
    for server, user in zip(servers, ("rigbench-github", "rigbench-gitlab")):
        job = server.submit(script)
        result = wait_until(lambda: server.finished.get(job), "it ends", 600)  # noqa: B023
        assert (result["exit_code"], result["log"].splitlines()[-1]) == (0, user), result


def assert_no_token_in(text, servers):
    assert [secret for server in servers for secret in server.secrets if secret in text] == []


def assert_removed(guest, servers):
    assert [server.runners for server in servers] == [{}, {}]
    folders = "ls /opt /var/lib; ls -R /etc/systemd/system /etc/needrestart"
    assert "rigbench-git" not in guest.run(f"cat /etc/passwd; {folders}; ps axuww")


def test_from_check_mode_to_removal(chroot, servers):
    preview = chroot.playbook(*TAG, "--check", "--diff")
    assert (preview.returncode, states(preview)) == (0, ["checked", "checked"])
    for change in ("+User=rigbench-github", "install version 19.3.0", "register as guest"):
        assert change in preview.output
    assert "rigbench" not in chroot.run("cat /etc/passwd; ls /opt /etc/systemd/system /var/cache")
    assert ([server.writes() for server in servers], chroot.calls()) == ([[], []], [])

    first = chroot.playbook(*TAG, "-vvvv", "--diff")
    assert_ready(first)
    assert chroot.calls() == [x for unit in UNITS for x in ("daemon-reload", f"start {unit}")]
    assert chroot.run("stat -c %a /var/lib/rigbench-*") == "700\n700\n"
    assert chroot.run("find /opt ! -user root -o -perm /022; ls /etc/needrestart/*").split() == [
        *("rigbench-github-runner.conf", "rigbench-gitlab-runner.conf")
    ]
    assert_jobs_run(servers)

    second = chroot.playbook(*TAG, "-vvvv")
    assert (second.returncode, second.changed, chroot.calls()) == (0, 0, [])
    assert_no_token_in(first.output + second.output + chroot.run("ps axeww"), servers)

    assert_ready(chroot.playbook(*TAG, **both(state="absent")))
    assert_removed(chroot, servers)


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


@pytest.mark.slow
def test_a_working_runner_outlasts_a_bad_download_lock_or_registration(chroot, servers):
    assert_ready(chroot.playbook(*TAG))
    chroot.calls()
    for server in servers:
        server.publish("99.0.0")
    proxy = {"ftp_proxy": "x", "https_proxy": "http://me:hush@127.0.0.1:9"}
    wrong = both(version="99.0.0", sha256="0" * 64)
    play = chroot.playbook(*TAG, "-vvvv", rigbench_env=proxy, **wrong)
    assert_failed(play, "has SHA-256", "was not installed")
    assert "hush" not in play.output
    # A host's first request goes by the proxy, here one that is down, even if that has a password.
    proxy = {"http_proxy": "http://me:hush@127.0.0.1:9"}
    play = chroot.playbook(*TAG, "-vvvv", rigbench_env=proxy, **wrong)
    assert_failed(play, "refused")
    assert "cannot download" in play.outcomes["github_runner"][1]
    assert "runners/verify failed" in play.outcomes["gitlab_runner"][1]
    assert "hush" not in play.output
    chroot.run("chmod 700 /home/bench")
    play = chroot.playbook(*TAG, rigbench_lock="/home/bench/lock")
    assert_failed(play, "cannot open the host's lock")
    assert chroot.calls() == []
    assert "staging" not in chroot.run("ls /opt/*")

    play = chroot.playbook(
        *TAG,
        github_runner_group="no such group",
        gitlab_runner_api_token="",
        gitlab_runner_token="glrt-mistyped",
    )
    assert (states(play), chroot.calls()) == (["failed", "failed"], RESTARTS)
    assert "no such group" in play.outcomes["github_runner"][1]
    assert "is not valid" in play.outcomes["gitlab_runner"][1]
    assert "mistyped" not in play.output
    assert_jobs_run(servers)


@pytest.mark.slow
def test_a_runner_with_a_job_is_left_alone(chroot, servers):
    assert_ready(chroot.playbook(*TAG))
    chroot.calls()
    # A job holds the lock, so it meets a provisioning run only while it waits for its turn.
    with chroot.start_playbook(*TAG, **both(unix_groups=["daemon"])) as run:
        output = ""
        for line in run.stdout:
            output += line
            if "Check the variables and the API token" in line:
                break
        jobs = [server.submit("true") for server in servers]
        output += run.stdout.read()
    assert output.count("failed   the runner has taken a job") == 2, output
    for server, job in zip(servers, jobs):
        assert wait_until(lambda: server.finished.get(job), "it ends")["exit_code"] == 0  # noqa: B023
    assert chroot.calls() == []
    assert "daemon" not in chroot.run("cat /etc/systemd/system/rigbench-*")


@pytest.mark.slow
def test_an_upgrade_a_lost_registration_and_a_new_unit_restart_and_only_that_reloads(
    chroot, servers
):
    chroot.variables["rigbench_lock"] = '/run/lock/100% "$odd".lock'
    assert_ready(chroot.playbook(*TAG))
    chroot.calls()
    ids = [list(server.runners) for server in servers]
    for server in servers:
        server.publish("99.0.0")
    chroot.variables.update(both(version="99.0.0"))
    assert_ready(chroot.playbook(*TAG))
    assert (chroot.calls(), [list(server.runners) for server in servers]) == (RESTARTS, ids)
    installed = chroot.run("ls /var/lib/rigbench-github/runner/bin; tail -1 /opt/*/gitlab-runner")
    assert installed.split() == ["Runner.Listener", "only-in-99.0.0", "#", "99.0.0"]

    for server in servers:
        server.runners.clear()
    # Without pipelining, a module's arguments travel in a file.
    repair = chroot.playbook(*TAG, "-vvvv", rigbench_pipelining=False)
    assert_ready(repair)
    assert_no_token_in(repair.output, servers)
    assert "daemon-reload" not in chroot.calls()

    assert_ready(chroot.playbook(*TAG, **both(unix_groups=["daemon", "no-such-group"])))
    assert chroot.calls().count("daemon-reload") == 2
    assert chroot.run("cat /etc/systemd/system/rigbench-*").count("Groups=daemon\n") == 2
    assert_jobs_run(servers, """flock -n '/run/lock/100% "$odd".lock' true || id -un""")

    chroot.variables.update(both(state="absent"))
    preview = chroot.playbook(*TAG, "--check")
    assert (states(preview), preview.changed > 0) == (["checked", "checked"], True)
    assert (chroot.calls(), [len(server.runners) for server in servers]) == ([], [1, 1])
    assert_ready(chroot.playbook(*TAG))
    assert chroot.playbook(*TAG).changed == 0


@pytest.mark.slow
def test_an_upgrade_does_not_write_through_a_link_in_the_home(chroot, servers):
    chroot.variables["gitlab_runner_url"] = ""
    assert chroot.playbook(*TAG).returncode == 0
    chroot.run("mkdir -p /srv/roots/bin; cd /var/lib/rigbench-github; mv runner old")
    chroot.run("ln -s /srv/roots /var/lib/rigbench-github/runner")
    servers[0].runners.clear()
    play = chroot.playbook(*TAG)
    assert "Permission denied" in play.outcomes["github_runner"][1]
    assert chroot.run("find /srv/roots").split() == ["/srv/roots", "/srv/roots/bin"]


@pytest.mark.slow
def test_the_releases_runners_are_taken_over_without_registering(chroot, servers, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the repository's history back to {RELEASE}")
    (release := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-xC", release], input=archive.stdout, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(release / "python"))
        patch.setenv("ANSIBLE_CONFIG", str(release / "ansible.cfg"))
        assert_ready(chroot.playbook(*TAG, playbook=release / "site.yml"))
    assert "gitlab_keeper" in chroot.run("cat /etc/systemd/system/rigbench-*")
    credentials = "cat /var/lib/rigbench-*/{runner/.credentials_rsaparams,.gitlab-runner/*.toml}"
    before = (chroot.run(credentials), [server.writes() for server in servers])

    play = chroot.playbook(*TAG)
    assert_ready(play)
    assert (chroot.run(credentials), [server.writes() for server in servers]) == before
    assert_jobs_run(servers)
    assert chroot.playbook(*TAG).changed == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "libraries"),
    [("bookworm", ["libicu72", "liblttng-ust1"]), ("trixie", ["libicu76", "liblttng-ust1t64"])],
)
def test_the_roles_alone_give_jobs_git_and_venv(tmp_path, servers, suite, libraries):
    roles = [f"rigbench.lab.{role}" for role in ROLES]
    playbook = tmp_path / "own.yml"
    playbook.write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "become": True, "roles": roles}])
    )
    guest = ChrootWithServices(tmp_path / "chroot", suite)
    with AptServer(tmp_path / "apt") as mirror, served(guest, servers):
        guest.use_debian(mirror, ["git", "python3-venv", *libraries])
        for name in both(packages=[]):
            del guest.variables[name]
        assert guest.playbook(playbook=playbook).returncode == 0
        guest.run(f"dpkg --status {' '.join(libraries)}")
        assert_jobs_run(servers, f"git init -q job; python3 -m venv job; job/bin/pip -V; {JOB}")


@pytest.mark.slow
def test_needrestart_skips_the_runners_and_nothing_else(tmp_path):
    with AptServer(tmp_path / "apt") as mirror, Chroot(tmp_path / "chroot") as guest:
        guest.use_debian(mirror, ["needrestart"])
        guest.run("apt-get update; apt-get install -y --no-install-recommends needrestart")
        for file in (PROJECT / "roles/ci_runner/files").iterdir():
            guest.write(f"/etc/needrestart/conf.d/{file.name}", file.read_text())
        ask = """
            do '/etc/needrestart/needrestart.conf'; die $@ if $@;
            my $rules = $nrconf{override_rc};
            for my $unit (@ARGV) { print "$unit\\n" if grep { $unit =~ $_ && !$rules->{$_} } keys %$rules }
        """  # noqa: E501
        skipped = guest.run(f"perl - {' '.join(UNITS)} cron.service dbus.service", input=ask)
    assert skipped.split() == [*UNITS, "dbus.service"]


def reloads(guest):
    return guest.run("journalctl -q _PID=1").count("Reloading")


@pytest.mark.slow
def test_under_systemd_both_take_jobs_also_after_a_reboot_and_are_removed(vm, servers):
    first = vm.playbook(*TAG, "-vvvv", "--diff")
    assert_ready(first)
    assert [server.named("guest")[0]["status"] for server in servers] == ["online", "online"]
    assert_jobs_run(servers)

    before = reloads(vm)
    second = vm.playbook(*TAG, "-vvvv")
    assert (second.returncode, second.changed, reloads(vm)) == (0, 0, before)
    assert before > 0

    journal = vm.run("journalctl -q -o verbose")
    assert_no_token_in(first.output + second.output + journal + vm.run("ps axeww"), servers)
    assert ("Configuration loaded" in journal, "no content" in journal) == (True, False)
    search = "grep -rlFf - /etc /home /opt /root /run /tmp /var/lib/rigbench-* /var/log"
    assert vm.run(search, check=False, input="\n".join(s.api_token for s in servers)) == ""

    vm.reboot()
    assert_jobs_run(servers)
    assert_ready(vm.playbook(*TAG, **both(state="absent")))
    assert_removed(vm, servers)
    assert "rigbench-git" not in vm.run("ls /run")


@pytest.mark.slow
def test_under_systemd_a_dying_runner_fails_and_an_ephemeral_one_stays_down(vm, servers):
    github, gitlab = servers
    gitlab.publish("19.3.0", dies_after_s=7)
    play = vm.playbook(*TAG, github_runner_ephemeral=True)
    assert (states(play), gitlab.named("guest")[0]["status"]) == (["ready", "failed"], "online")
    assert "did not stay up" in play.outcomes["gitlab_runner"][1]

    restarts = f"systemctl show --value -p NRestarts {UNITS[1]}; sleep 2"
    wait_until(lambda: int(vm.run(restarts)) > 0, "it has restarted", 600)
    again = vm.playbook(*TAG, github_runner_url="")
    assert "did not stay up" in again.outcomes["gitlab_runner"][1]

    assert_jobs_run([github])
    state = f"sleep 5; systemctl show --value -p ActiveState {UNITS[0]}"
    wait_until(lambda: vm.run(state) == "inactive\n", "it stays down", 600)
    assert github.runners == {}
