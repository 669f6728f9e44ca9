"""One virtual machine's way from bare Debian to a measured container, in the order of this file.

systemd, udev, apt, Docker, sysstat, PCM, msr and the reboot are real. cpufreq is a stand-in.
"""

import json
import subprocess

import pytest

from tests.support.apt_vendors import toolkit_repository
from tests.support.docker_image import root_file_system
from tests.support.vm import VirtualMachine, requires_guest
from tests.support.wheel import write_wheel

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600), requires_guest]

GOVERNORS = "cat /sys/devices/system/cpu/cpufreq/policy*/scaling_governor"
RELOADS = "journalctl -b _PID=1 -o cat | grep -c ^Reloading || true"
FILES = "find /etc /usr /var/lib/dpkg /var/cache /home -type f -printf '%p %T@\\n'"
CPUFREQ = """\
[Unit]
DefaultDependencies=no
Before=sysinit.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'cp -r /opt/cpufreq /run; mount --bind /run/cpufreq /sys/devices/system/cpu/cpufreq'
[Install]
WantedBy=sysinit.target
"""  # noqa: E501
RIVAL = """\
[Unit]
After=rigbench-governor.service
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'echo ondemand > /sys/devices/system/cpu/cpufreq/policy0/scaling_governor'
[Install]
WantedBy=multi-user.target
"""
PREPARE = f"""
for policy in /opt/cpufreq/policy0 /opt/cpufreq/policy1; do
    mkdir -p $policy
    echo ondemand > $policy/scaling_governor
    echo ondemand performance powersave > $policy/scaling_available_governors
    echo acpi-cpufreq > $policy/scaling_driver
done
echo 1 > /opt/cpufreq/boost
cd /etc/systemd/system
cat > cpufreq.service <<'END'\n{CPUFREQ}END
cat > ondemand.service <<'END'\n{RIVAL}END
cp ondemand.service /lib/systemd/system/tuned.service
systemctl enable cpufreq ondemand tuned
systemctl start cpufreq
mkdir /etc/docker
echo '{{"data-root": "/srv/docker"}}' > /etc/docker/daemon.json
"""


@pytest.fixture(scope="module")
def vm(tmp_path_factory, server):
    with VirtualMachine(tmp_path_factory.mktemp("vm")) as guest:
        guest.use_debian(server, ["docker.io", "apparmor", "sysstat", "pcm", "python3-venv"])
        guest.run(PREPARE)
        guest.variables |= {"rigbench_user": "bench", "governor_turbo": False}
        yield guest


def experiment(vm, name, workload):
    """The variables that make site.yml run this workload once."""
    spec = vm.folder / f"{name}.yml"
    spec.write_text(json.dumps({"repetitions": 1, "warmup": 0, "workloads": [workload]}))
    return {"rigbench_experiment": str(spec), "rigbench_results_dir": str(vm.folder / "results")}


def only_trial(vm, name):
    (file,) = (vm.folder / "results" / name / "latest").glob("hosts/guest/trials/*/trial.json")
    return json.loads(file.read_text()), (file.parent / "stdout.log").read_text()


@pytest.fixture(scope="module")
def first_run(vm):
    assert "ensurepip" in vm.run("python3 -m venv /tmp/tried", check=False)
    write_wheel(vm.folder, 42)
    workload = {
        "name": "groups",
        "pip": ["./tiny-1.0-py3-none-any.whl"],
        "command": "python -c 'import tiny; print(tiny.ANSWER)'; id -un; id -nG; sleep 3",
        "monitors": ["sysstat"],
    }
    play = vm.playbook(**experiment(vm, "first", workload))
    assert play.returncode == 0
    return play


@pytest.fixture(scope="module")
def rebooted(vm, first_run):
    # The guest has no RAPL, so a copy of the rule is aimed at a file that it does have.
    vm.run(
        "cd /etc/udev/rules.d\n"
        "sed 's/powercap/rtc/; s/energy_uj/since_epoch/g' *rapl.rules > copy.rules"
    )
    vm.reboot()


@pytest.mark.slow
def test_check_mode_passes_on_a_bare_host_and_changes_nothing(vm):
    before = set(vm.run(FILES).splitlines())
    play = vm.playbook("--check", "--diff", "--tags", "provision")
    assert play.returncode == 0
    assert "install docker.io" in play.output
    assert play.outcomes["governor"][0] == "checked"
    assert set(vm.run(FILES).splitlines()) ^ before == set()
    assert vm.run(GOVERNORS).split() == ["ondemand"] * 2


def test_a_bare_playbook_proves_every_role_that_has_its_hardware(vm, first_run):
    assert {role: state for role, (state, _) in first_run.outcomes.items()} == {
        **dict.fromkeys(["venv", "msr", "governor", "sysstat", "docker"], "ready"),
        **dict.fromkeys(["pcm", "nvidia_driver", "nvidia_runtime"], "skipped"),
    }
    assert "does not support the CPU" in first_run.outcomes["pcm"][1]
    assert vm.run(GOVERNORS).split() == ["performance"] * 2


def test_it_goes_on_to_measure_a_pip_workload_as_the_user_with_the_new_groups(vm, first_run):
    trial, output = only_trial(vm, "first")
    assert trial["status"] == "ok"
    assert trial["metrics"]["wall_s"] >= 3
    answer, user, groups = output.splitlines()
    assert (answer, user) == ("42", "bench")
    assert {"docker", "rigbench"} <= set(groups.split())


def test_a_second_provisioning_changes_nothing_and_reloads_nothing(vm, first_run):
    reloads = vm.run(RELOADS)
    play = vm.playbook("--tags", "provision")
    assert (play.returncode, play.changed) == (0, 0)
    assert vm.run(RELOADS) == reloads != "0\n"


@pytest.mark.slow
def test_settings_survive_a_reboot_and_rival_services(vm, rebooted):
    assert vm.run(GOVERNORS).split() == ["performance"] * 2
    assert vm.run("cat /sys/devices/system/cpu/cpufreq/boost") == "0\n"
    assert "msr" in vm.run("ls /dev/cpu/0").split()
    assert vm.run("stat -c '%G %a' /sys/class/rtc/rtc0/since_epoch") == "rigbench 440\n"


@pytest.mark.slow
def test_the_unprivileged_user_measures_a_container_after_the_reboot(vm, rebooted):
    with root_file_system().open("rb") as archive:
        command = vm.ssh(command="docker import - small:1", user="bench")
        subprocess.run(command, stdin=archive, check=True)
    workload = {"name": "boxed", "image": "small:1", "command": "ls /.dockerenv; sleep 2"}
    play = vm.playbook("--tags", "experiment", **experiment(vm, "boxed", workload))
    assert play.returncode == 0
    trial, output = only_trial(vm, "boxed")
    assert (trial["status"], output) == ("ok", "/.dockerenv\n")
    assert trial["metrics"]["cpu_s"] > 0
    assert trial["metrics"]["peak_memory_bytes"] > 0


@pytest.mark.slow
def test_settings_that_stop_docker_are_taken_back(vm, first_run):
    before = vm.run("cat /etc/docker/daemon.json")
    play = vm.playbook("--tags", "docker", docker_settings={"storage-driver": "no-such-driver"})
    assert play.returncode != 0
    assert "was put back, and it runs as before" in play.outcomes["docker"][1]
    assert vm.run("cat /etc/docker/daemon.json") == before
    assert vm.run("docker info --format '{{.DockerRootDir}}'") == "/srv/docker\n"


@pytest.mark.slow
def test_the_toolkit_is_registered_with_a_real_docker_beside_data_root(vm, first_run, server):
    toolkit = toolkit_repository(server, vm.folder)
    play = vm.playbook("--tags", "nvidia_runtime", nvidia_runtime_force=True, **toolkit)
    assert play.returncode == 0
    info = json.loads(vm.run("docker info --format '{{json .}}'"))
    assert info["DockerRootDir"] == "/srv/docker"
    assert info["Runtimes"]["nvidia"]["path"] == "nvidia-container-runtime"
