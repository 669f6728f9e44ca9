"""A sudo password on a host whose sudo is sudo-rs, laid out as on Ubuntu 26.04."""

import json

import pytest
from ansible.release import __version__ as ansible_version

from tests.support.marks import exhaustive
from tests.support.vm import requires_guest
from tests.support.vm_chroot import Chroot
from tests.support.vm_image import USER

pytestmark = [pytest.mark.vm, pytest.mark.timeout(1800), requires_guest]
KNOWS_PROMPT = tuple(map(int, ansible_version.split(".")[:3])) >= (2, 21, 6)
PASSWORD = "c0rrect-horse"
REMEDY = "ansible-core 2.21.6 or later, or set ansible_become_exe to the classic sudo (sudo.ws"


@pytest.fixture(scope="module")
def host(server, tmp_path_factory):
    with Chroot(tmp_path_factory.mktemp("guest"), "trixie") as guest:
        guest.use_debian(server, ["sudo-rs"])
        guest.run(f"""
            apt-get update; apt-get install --yes --no-install-recommends sudo-rs
            mv /usr/bin/sudo /usr/bin/sudo.ws; ln -s sudo-rs /usr/bin/sudo
            echo {USER}:{PASSWORD} | chpasswd
            rm /etc/sudoers.d/offline
            printf 'Defaults timestamp_timeout=0\\n{USER} ALL=(ALL) ALL\\n' > /etc/sudoers.d/{USER}
        """)
        guest.variables |= {"ansible_become_password": PASSWORD, "ansible_ssh_timeout": 10}
        yield guest


def experiment(host, folder, **variables):
    """The host's outcome."""
    spec = folder / "tiny.yml"
    spec.write_text("{repetitions: 1, idle: 0, workloads: [{name: nothing, command: 'true'}]}")
    variables |= {"rigbench_experiment": str(spec), "rigbench_results_dir": str(folder)}
    host.playbook("--tags", "experiment", "--become", **variables)
    return json.loads((folder / "tiny/latest/run.json").read_text())["hosts"]["guest"]


def test_an_experiment_runs_or_its_outcome_names_the_remedy(host, tmp_path):
    outcome = experiment(host, tmp_path)
    assert outcome["status"] == ("ok" if KNOWS_PROMPT else "failed")
    assert KNOWS_PROMPT or REMEDY in outcome["message"]


@pytest.mark.parametrize("options", [(), exhaustive(("--check",)), exhaustive(("--become",))])
def test_provisioning_runs_or_its_table_names_the_remedy(host, options):
    play = host.playbook("--tags", "governor", *options)
    assert (play.returncode == 0) == KNOWS_PROMPT
    assert KNOWS_PROMPT or REMEDY in play.outcomes["provision"][1]
    assert PASSWORD not in play.output


def test_the_classic_sudo_is_a_remedy(host, tmp_path):
    assert experiment(host, tmp_path, ansible_become_exe="sudo.ws")["status"] == "ok"
    assert host.playbook("--tags", "governor", ansible_become_exe="sudo.ws").returncode == 0


def test_another_sudo_that_never_asks_is_not_blamed_on_sudo_rs(host, tmp_path):
    script = '#!/bin/sh\n[ "$1" = --version ] || sleep 15\nexec sudo.ws "$@"\n'
    host.write("/usr/local/bin/slow-sudo", script, "755")
    outcome = experiment(host, tmp_path, ansible_become_exe="slow-sudo", rigbench_reconnect=0)
    assert outcome["status"] == "unreachable"
    assert "sudo-rs" not in outcome["message"]
