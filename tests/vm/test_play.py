"""The play around the roles, on a host in a chroot: the refusal, the lock and the table."""

import fcntl
import json
from contextlib import contextmanager

import pytest

from tests.support.vm import requires_guest
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.vm, pytest.mark.timeout(1800), requires_guest]


@contextmanager
def lock_file(guest):
    path = guest.root / "run/lock/rigbench.lock"
    with path.open("a") as file:
        path.chmod(0o666)
        yield file


def is_free(guest):
    with lock_file(guest) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.fixture
def stalling(guest):
    """A host whose sysstat proof lasts until /tmp/go exists."""
    sample = {"sysstat": {"hosts": [{"statistics": [{"cpu-load": [{"idle": 99}]}]}]}}
    with (guest.root / "var/lib/dpkg/status").open("a") as status:
        status.write("Package: sysstat\nStatus: install ok installed\nVersion: 1\n\n")
    script = (
        f"touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.1; done; echo '{json.dumps(sample)}'"
    )
    guest.write("/usr/bin/mpstat", f"#!/bin/sh\n{script}\n", "755")
    return guest


def test_another_system_is_refused_untouched_and_still_measured(guest):
    guest.write("/etc/os-release", 'NAME="Rocky Linux"\nID="rocky"\nVERSION_ID="9.4"\n')
    listing = "find /etc /usr -type f -printf '%p %T@\\n' | sort | md5sum"
    before = guest.run(listing)

    named = guest.playbook("--tags", "provision")
    assert named.returncode != 0
    assert named.outcomes.keys() == {"provision"}
    assert "this is Rocky Linux 9.4" in named.outcomes["provision"][1]

    spec = guest.folder / "tiny.yml"
    spec.write_text("{repetitions: 1, workloads: [{name: nothing, command: 'true'}]}")
    bare = guest.playbook(rigbench_experiment=str(spec), rigbench_results_dir=str(guest.folder))
    assert (bare.returncode, bare.outcomes["provision"][0]) == (0, "skipped")
    assert len(list(guest.folder.glob("tiny/latest/hosts/guest/trials/*/trial.json"))) == 1
    assert guest.run(listing) == before


def test_provisioning_waits_for_the_lock_holds_it_and_frees_it(stalling):
    with lock_file(stalling) as trial:
        fcntl.flock(trial, fcntl.LOCK_EX)
        play = stalling.start_playbook("--tags", "sysstat")
        assert any("waiting for the lock" in line for line in play.stdout)
        assert not (stalling.root / "tmp/begun").exists()
    with play:
        wait_until((stalling.root / "tmp/begun").exists, "the role runs", 600)
        held = not is_free(stalling)
        (stalling.root / "tmp/go").touch()
        play.communicate()
    assert (held, play.returncode) == (True, 0)
    wait_until(lambda: is_free(stalling), "the lock is free", timeout_s=60)


def test_the_lock_is_freed_when_the_controller_is_killed(stalling):
    with stalling.start_playbook("--tags", "sysstat") as play:
        wait_until((stalling.root / "tmp/begun").exists, "the role runs", 600)
        held = not is_free(stalling)
        play.kill()
        wait_until(lambda: is_free(stalling), "the lock is free", timeout_s=90)
        (stalling.root / "tmp/go").touch()
    assert held


@pytest.mark.slow
def test_a_failed_role_stops_no_other_but_fails_the_host(guest, server):
    guest.use_debian(server, ["sysstat"])
    play = guest.playbook("--tags", "msr,sysstat,nvidia", "-e", "user=nobody-here")
    assert play.returncode != 0
    assert play.outcomes["msr"] == (
        "failed",
        "there is no user nobody-here on this host; create it, or name another",
    )
    assert play.outcomes["sysstat"][0] == "ready"
    assert play.outcomes["nvidia_driver"] == ("skipped", "no NVIDIA GPU is on the PCI bus")
    wait_until(lambda: is_free(guest), "the lock is free", timeout_s=60)


@pytest.mark.slow
def test_a_role_works_alone_in_another_playbook(guest, server):
    guest.use_debian(server, ["sysstat"])
    playbook = guest.folder / "mine.yml"
    playbook.write_text("[{hosts: all, become: true, gather_facts: false, roles: [sysstat]}]")
    assert guest.playbook(playbook=playbook).returncode == 0
    assert (guest.root / "usr/bin/mpstat").exists()


def test_each_use_of_the_provision_role_has_its_own_rows_and_stays_root(guest):
    roles = {
        "broken": [{"fail": {"msg": "out of order"}}],
        "mine": [{"setup": {"gather_subset": "user"}}, {"command": "touch /etc/mine"}],
    }
    for name, tasks in roles.items():
        (guest.folder / f"roles/{name}/tasks").mkdir(parents=True)
        (guest.folder / f"roles/{name}/tasks/main.yml").write_text(json.dumps(tasks))

    def provision(*names, **variables):
        variables["provision_roles"] = names
        return {"include_role": {"name": "provision"}, "vars": variables}

    tasks = [
        {"block": [provision("broken")], "rescue": [{"debug": {"msg": "going on"}}]},
        provision("mine", "governor", provision_report=False),
        {"provision_report": None},
    ]
    playbook = guest.folder / "mine.yml"
    playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    play = guest.playbook(playbook=playbook)
    assert play.returncode == 0
    assert play.output.count("failed   out of order") == 1
    assert "governor" in play.outcomes
    assert (guest.root / "etc/mine").exists()
