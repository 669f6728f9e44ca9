"""Hosts with strict settings, odd disks and poor connections either work or say why not."""

import json
import signal
import subprocess

import pytest

from tests.support.marks import exhaustive
from tests.support.nvml import SimulatedNvml
from tests.support.sshd import UID, Sshd, needs_root

SECRET = "hf_s3cr3tT0ken"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def script(lab, name, text):
    (path := lab.folder / name).write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def one_line(text):
    return " ".join(text.split())


@needs_root
@pytest.mark.parametrize("umask", [0o077, exhaustive(0o027)])
def test_a_strict_host_without_pipelining_gives_its_results_and_keeps_no_secret(lab, umask):
    lab.sshd = Sshd(lab.folder / "sshd", umask)
    lab.sshd.start()
    env = {"PROXY": SECRET + "env", "LD_LIBRARY_PATH": "/opt/lib"}
    lab.add_host("a", unprivileged=True, env=env, rigbench_pipelining=False)
    lab.env |= {"TOKEN": SECRET, "ANSIBLE_KEEP_REMOTE_FILES": "1"}
    lab.write(
        "work.py",
        "import os, rigbench\n"
        "with rigbench.phase('train'):\n"
        "    print(os.getuid(), os.umask(0), len(os.environ['TOKEN'] + os.environ['PROXY']))",
    )
    workload = {"name": "w", "files": ["work.py"], "command": "python work.py", "profile": True}
    lab.spec({**workload, "secrets": ["TOKEN"]})
    assert SECRET not in lab.rigbench("run", "spec.yml", "-b", "-vvvv")
    trial, profiled = lab.trials()
    assert profiled.get("profile"), profiled["missing"].get("profile")
    assert lab.stdout(trial) == f"{UID} {umask} {2 * len(SECRET) + 3}\n"
    assert trial["phases"]
    assert list(lab.folder.glob("host-0/tmp/*/AnsiballZ_*"))
    places = [lab.folder / name for name in ("host-0", "root-0", "ansible")] + [lab.cwd / "results"]
    found = subprocess.run(["grep", "-rl", "-D", "skip", SECRET, *places], capture_output=True)
    assert found.stdout == b""


def test_doctor_and_check_see_the_environment_that_a_run_sees(lab):
    lab.add_host("a", env=SimulatedNvml(lab.folder / "nvml").env)
    hosts = json.loads(lab.rigbench("doctor", "-i", "lab.yml", "--json"))
    assert hosts["a"]["facts"]["energy_parts"][-1] == "gpu"


@needs_root
@pytest.mark.slow
def test_each_kind_of_unusable_disk_is_named(lab):
    mounts = {"noexec": "noexec", "readonly": "ro", "full": "size=64k"}
    for name, options in mounts.items():
        home = lab.add_host(name)
        home.mkdir()
        lab.sshd.mount("-t", "tmpfs", "-o", f"{options},mode=755", "none", home)
    # Ansible's own folder is in the user's home too.
    closed, small = (lab.hosts[name]["rigbench_home"] + "/tmp" for name in ("readonly", "full"))
    lab.add_host("closed-tmp", ansible_remote_tmp=closed)
    lab.add_host("full-tmp", ansible_remote_tmp=small)
    lab.spec({"name": "w", "command": "true"})
    checked = lab.rigbench("run", "spec.yml", "--check", "-l", "noexec,readonly", expect=1)
    assert "noexec, where" in checked and "Read-only file system" in checked
    lab.rigbench("run", "spec.yml", expect=1)
    hosts = lab.stored("run.json")["hosts"]
    assert hosts.pop("closed-tmp")["status"] == "ok"
    assert {outcome["status"] for outcome in hosts.values()} == {"failed"}
    for name, (reason, fix) in {
        "noexec": ("mounted noexec", "rigbench_home"),
        "readonly": ("Read-only file system", "rigbench_home"),
        "full": ("No space left", "rigbench_home"),
        "full-tmp": ("No space left", "ansible_remote_tmp"),
    }.items():
        assert reason in hosts[name]["message"] and fix in hosts[name]["message"]


@pytest.mark.slow
@pytest.mark.parametrize("detach", [[], exhaustive(["--detach"])])
def test_a_connection_that_drops_in_the_first_calls_is_tried_again(lab, detach):
    count = f"echo >> {lab.marks}/calls; n=$(wc -l < {lab.marks}/calls)"
    before = 'if [ $n = 1 ]; then echo "kex_exchange_identification: reset" >&2; exit 255; fi'
    # The call that starts the agent gets through, and its answer is lost.
    lost = f"{lab.marks}/lost"
    after = (
        f'answer=$(ssh "$@"); code=$?; case "$answer" in *progress*) [ -e {lost} ] || '
        f'{{ touch {lost}; exit 255; }};; esac; echo "$answer"; exit $code'
    )
    lab.add_host("a", ansible_ssh_executable=script(lab, "ssh", f"{count}\n{before}\n{after}"))
    lab.spec({"name": "w", "command": f"echo >> {lab.marks}/runs"})
    assert "trying again" in lab.rigbench("run", "spec.yml", *detach)
    lab.rigbench("run", "--resume", "latest")
    assert (lab.marks / "lost").exists() and len(lab.mark_lines("runs")) == 1
    assert lab.outcomes() == {"a": "ok"}


@pytest.mark.slow
def test_a_fetch_that_fails_says_why_and_leaves_no_archive(lab):
    refuse = 'case "$order" in get*) echo "remote open: Permission denied" >&2; exit 1;; esac'
    sftp = script(lab, "sftp", f'order=$(cat); {refuse}; echo "$order" | sftp "$@"')
    home = lab.add_host("a", ansible_sftp_executable=sftp, ansible_ssh_transfer_method="sftp")
    lab.spec({"name": "w", "command": "true"})
    output = one_line(lab.rigbench("run", "spec.yml", expect=1))
    assert "cannot be fetched: remote open: Permission denied" in output
    assert list(home.glob("hosts/*/runs/*/rigbench-*")) == []
    lab.rigbench("run", "--resume", "latest", "-e", "ansible_sftp_executable=sftp")
    assert lab.outcomes() == {"a": "ok"}


def test_an_ascii_locale_and_ignored_signals_do_not_reach_the_work(lab):
    lab.env |= ASCII
    lab.add_host("a", env=ASCII)
    lab.write("dätä.txt", "größe\n")
    command = "cat dätä.txt; grep SigIgn /proc/self/status"
    lab.spec({"name": "w", "files": ["dätä.txt"], "command": command})
    ignoring = ["sh", "-c", 'trap "" INT QUIT HUP TERM; exec "$@"', "sh"]
    lab.run([*ignoring, *lab.rigbench_command("run", "spec.yml")])
    text, _, ignored = lab.stdout(lab.trials()[0]).partition("SigIgn:")
    assert text == "größe\n"
    # make leaves glibc's two private signals ignored, and libc lets no program reset those.
    assert [number for number in signal.valid_signals() if int(ignored, 16) >> number - 1 & 1] == []
