"""The options that every command which drives Ansible shares."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rigbench.ansible.playbook import AnsibleOptions

_REST = "rigbench.ansible_arguments"
_PROMPTS = {  # The flag, other words that ask for it, its setting, our prompt, Ansible's prompt.
    "ask_pass": ("--ask-pass", "-k", "DEFAULT_ASK_PASS", "SSH password", r"SSH password:\s*$"),
    "ask_become_pass": (
        "--ask-become-pass",
        "-K",
        "DEFAULT_BECOME_ASK_PASS",
        "Become password",
        r"BECOME password.*:\s*$",
    ),
    "ask_vault_pass": (
        "--ask-vault-pass",
        "-J --ask-vault-password",
        "DEFAULT_ASK_VAULT_PASS",
        "Vault password",
        r"Vault password:\s*$",
    ),
}
_OPTIONS = (
    click.option(
        "-i",
        "--inventory",
        multiple=True,
        metavar="INVENTORY",
        help="Ansible's, else this machine.",
    ),
    click.option("-l", "--limit", metavar="PATTERN", help="Only these hosts."),
    click.option("-u", "--user", metavar="NAME", help="Connect as this user."),
    click.option(
        "-e", "--extra-vars", multiple=True, metavar="NAME=VALUE", help="An Ansible variable."
    ),
    click.option("-b", "--become", is_flag=True, help="Read sensors as root."),
    click.option("-k", "--ask-pass", is_flag=True, help="Ask for the SSH password."),
    click.option("-K", "--ask-become-pass", is_flag=True, help="Ask for the sudo password."),
    click.option("-J", "--ask-vault-pass", is_flag=True, help="Ask for the vault password."),
    click.option("--vault-password-file", metavar="FILE", help="Read it from this file."),
    click.option("-v", "--verbose", count=True, help="Show Ansible's own output; repeat for more."),
)


class AnsibleCommand(click.Command):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["epilog"] = "Whatever follows -- goes to ansible-playbook as it is."
        super().__init__(*arguments, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if sys.getfilesystemencoding() != "utf-8":  # Ansible and the hosts name files in UTF-8.
            os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_REST] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])


def ansible_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and hands them to the command as one argument, `ansible`."""

    @functools.wraps(function)
    def collect(**given: Any) -> None:
        ansible = _take_options(given)
        function(ansible=ansible, **given)

    decorated: Callable[..., None] = collect
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _take_options(given: dict[str, Any]) -> AnsibleOptions:
    from rigbench.ansible import settings
    from rigbench.ansible.playbook import AnsibleOptions

    rest: list[str] = click.get_current_context().meta[_REST]
    arguments = [f"--extra-vars={pair}" for pair in given.pop("extra_vars")]
    for name in ("limit", "user", "vault_password_file"):
        if value := given.pop(name):
            arguments.append(f"--{name.replace('_', '-')}={value}")
    verbosity = given.pop("verbose")
    arguments += ["--become"] * given.pop("become") + ["-v"] * (verbosity - 1)
    answers = {}
    for name, (flag, others, setting, label, prompt) in _PROMPTS.items():
        if given.pop(name) or {flag, *others.split()} & set(rest) or settings.value(setting):
            arguments.append(flag)
            answers[prompt] = click.prompt(label, hide_input=True, err=True)
    for word in (*rest, *settings.value("DEFAULT_VAULT_IDENTITY_LIST")):
        if asked := re.fullmatch(r"(?:--vault-id=)?(?:(.+)@)?prompt", word):
            label = f"Vault password ({asked[1] or 'default'})"
            answers[re.escape(label) + r":\s*$"] = click.prompt(label, hide_input=True, err=True)
    return AnsibleOptions(given.pop("inventory"), [*arguments, *rest], answers, verbosity > 0)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
results_option = click.option(
    "-o",
    "--results-dir",
    type=click.Path(file_okay=False),
    metavar="RESULTS_DIR",
    help="Where runs are stored; ./results by default.",
)
