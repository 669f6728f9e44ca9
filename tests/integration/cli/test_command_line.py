import subprocess
import sys

import pexpect
import pytest
from click.testing import CliRunner

from rigbench import __version__
from rigbench.cli.main import COMMANDS, main


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name):
    result = CliRunner().invoke(main, [name, "--help"])
    assert result.exit_code == 0
    assert f"rigbench {name}" in result.output.partition("Example")[2]


def test_version():
    assert __version__ in CliRunner().invoke(main, ["--version"]).output


def test_the_shell_completes_commands_and_options(lab):
    lab.env |= {"_RIGBENCH_COMPLETE": "bash_complete", "COMP_CWORD": "2"}
    lab.env["COMP_WORDS"] = "rigbench run --dr"
    assert lab.rigbench() == "plain,--dry-run\n"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["run", "smoke", "--set", "steps"], "NAME=VALUE"),
        (["run", "smoke", "-r", "0"], "repetitions"),
        (["run", "smok"], "smoke"),
        (["run", "--retry-failed"], "--resume"),
        (["run", "--resume", "latest"], "no run"),
        (["status"], "no run"),
        (["provision", "--tags", "dokcer"], "no such tag"),
    ],
)
def test_a_mistake_exits_2_with_advice(arguments, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 2
    assert advice in result.output


@pytest.mark.parametrize("asked_by", ["flag", "configuration"])
def test_a_terminal_gets_bars_and_can_be_asked_for_a_password(lab, asked_by):
    lab.write("password", "open sesame")
    lab.write("vault.yml", "word: hidden")
    lab.run(
        [lab.bin / "ansible-vault", "encrypt", "--vault-password-file", "password", "vault.yml"]
    )
    lab.spec({"name": "w", "command": "echo {{ host.word }}"}, repetitions=2)
    lab.write("ansible.cfg", f"[defaults]\nask_vault_pass = {asked_by == 'configuration'}\n")
    arguments = ["run", "spec.yml", *["-J"] * (asked_by == "flag"), "-e", "@vault.yml"]
    env = {**lab.env, "TERM": "xterm", "NO_COLOR": "1"}
    child = pexpect.spawn(
        str(lab.bin / "rigbench"), arguments, cwd=lab.cwd, env=env, encoding="utf-8", timeout=200
    )
    child.expect("Vault password: ")
    child.sendline("open sesame")
    screen = child.read()
    assert child.wait() == 0, screen
    assert "━" in screen and "2/2" in screen
    assert "\x1b[3" not in screen and "sesame" not in screen
    assert lab.stdout(lab.trials()[0]) == "hidden\n"


def test_the_controllers_code_loads_where_linux_is_absent():
    """As on macOS: the names that only Linux has are gone before anything of ours is imported."""
    program = """
import importlib, os, pkgutil, psutil, select, socket, sys
for module, names in {
    os: "sched_getaffinity pidfd_open memfd_create pipe2 eventfd O_PATH O_TMPFILE waitid",
    select: "epoll",
    socket: "SO_PEERCRED",
}.items():
    for name in names.split():
        module.__dict__.pop(name, None)
for package in ("cli", "ansible", "controller", "spec", "analysis", "report"):
    path = importlib.import_module(f"rigbench.{package}").__path__
    for found in pkgutil.walk_packages(path, f"rigbench.{package}."):
        importlib.import_module(found.name)
print([name for name in sys.modules if name.startswith("rigbench.measuring")])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
