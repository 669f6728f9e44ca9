"""The roles' dealings with real apt, on hosts in a chroot."""

import json

import pytest

from tests.support.apt_server import build_deb
from tests.support.apt_vendors import docker_repository, toolkit_repository
from tests.support.vm import requires_guest
from tests.support.vm_chroot import Chroot
from tests.support.vm_gpu import add_gpu

pytestmark = [pytest.mark.vm, pytest.mark.timeout(1800), requires_guest]


@pytest.fixture
def vendors(guest, server):
    guest.use_debian(server, [], [build_deb(guest.folder, "apparmor", "1")])
    guest.variables |= docker_repository(server, guest.folder, guest.suite)
    guest.variables |= toolkit_repository(server, guest.folder)
    guest.variables |= {"docker_source": "vendor", "nvidia_runtime_force": True}
    return guest


def test_check_mode_passes_on_a_clean_gpu_host_and_changes_nothing(vendors):
    add_gpu(vendors)
    vendors.variables["nvidia_driver_source"] = "distribution"
    vendors.run("dpkg --purge python3-apt")
    listing = "find /etc /usr /var /home -type f -printf '%p %T@\\n' | sort | md5sum"
    before = vendors.run(listing)
    play = vendors.playbook(
        "--check", "--diff", "--tags", "provision", "-e", "user=bench", pcm_source="git"
    )
    assert play.returncode == 0
    assert [state for state, _ in play.outcomes.values()].count("checked") == 7
    assert "install nvidia-kernel-dkms" in play.output
    assert "install gcc libc6-dev python3-dev" in play.output
    assert "WARNING" not in play.output
    assert '+            "path": "nvidia-container-runtime"' in play.output
    assert vendors.run(listing) == before


@pytest.mark.slow
def test_an_old_docker_list_with_another_key_leaves_one_entry(vendors, server):
    url = vendors.variables["docker_repository_url"]
    vendors.write("/usr/share/keyrings/old.asc", server.key.decode())
    vendors.write(
        "/etc/apt/sources.list.d/docker.list",
        f"deb [arch=amd64 signed-by=/usr/share/keyrings/old.asc] {url}/ bookworm stable\n",
    )
    play = vendors.playbook("--tags", "docker", "-e", "user=bench", docker_version="28.3.0")
    assert play.outcomes == {"docker": ("ready", "Docker 28.3.0 ran a container for bench")}
    vendors.run("apt-get update --error-on=any")
    assert vendors.run(f"grep -r {url} /etc/apt").count("\n") == 1


@pytest.mark.slow
@pytest.mark.parametrize("order", [("docker", "nvidia_runtime"), ("nvidia_runtime", "docker")])
def test_data_root_is_kept_in_either_order_of_the_roles(vendors, order):
    vendors.write("/etc/docker/daemon.json", '{"data-root": "/big"}')
    vendors.variables["docker_settings"] = {"features": {"buildkit": True}}
    for role in order:
        assert vendors.playbook("--tags", role).returncode == 0
    assert json.loads(vendors.run("cat /etc/docker/daemon.json")) == {
        "data-root": "/big",
        "features": {"buildkit": True, "cdi": True},
        "runtimes": {"nvidia": {"args": [], "path": "nvidia-container-runtime"}},
    }


@pytest.mark.slow
def test_a_broken_daemon_json_stops_the_role_before_it_installs(vendors):
    vendors.write("/etc/docker/daemon.json", '{"data-root": "/big",}')
    play = vendors.playbook("--tags", "docker")
    assert "daemon.json, line 1: not valid JSON" in play.outcomes["docker"][1]
    assert vendors.run("cat /etc/docker/daemon.json") == '{"data-root": "/big",}'
    assert not (vendors.root / "usr/bin/dockerd").exists()


@pytest.mark.slow
def test_a_repository_that_apt_cannot_use_is_taken_back(vendors, server):
    play = vendors.playbook(
        *("--tags", "docker"),
        docker_repository_url=f"{server.url}/mistyped",
        docker_key_url=f"{server.url}/docker/gpg",
    )
    assert "its sources are as before" in play.outcomes["docker"][1]
    vendors.run("apt-get update --error-on=any")


@pytest.mark.slow
def test_another_engines_packages_are_not_removed_unasked(vendors, server):
    deb = build_deb(vendors.root / "tmp", "runc", "1")
    vendors.run(f"dpkg -i /tmp/{deb.name}")
    play = vendors.playbook("--tags", "docker")
    assert play.outcomes["docker"][0] == "failed"
    assert "conflicts with runc. Set docker_remove_conflicts" in play.outcomes["docker"][1]
    vendors.variables["docker_remove_conflicts"] = True
    assert vendors.playbook("--tags", "docker", docker_version="2.83").returncode != 0
    assert "runc" in vendors.run("dpkg-query -W").split()
    assert vendors.playbook("--tags", "docker").returncode == 0
    assert "runc" not in vendors.run("dpkg-query -W").split()

    vendors.write("/etc/containers.running", "1\n")
    busy = vendors.playbook("--tags", "docker", docker_version="28.3.0")
    assert "would stop running containers" in busy.outcomes["docker"][1]


@pytest.mark.slow
def test_debian_13_gets_its_own_packages(tmp_path, server):
    with Chroot(tmp_path / "guest", "trixie") as guest:
        guest.use_debian(server, ["docker.io", "docker-cli", "apparmor", "sysstat", "pcm"])
        play = guest.playbook("--tags", "sysstat,pcm,docker")
        assert play.outcomes["sysstat"][0] == "ready"
        # No engine can run in the chroot, and the role does not pretend that one does.
        assert play.outcomes["docker"][1].startswith("no container runs")
        assert "26.1" in guest.run("docker --version; test -x /usr/sbin/pcm")
