"""The options that every command which drives Ansible shares."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

import click
from click import Option

from rigbench.ansible import settings
from rigbench.ansible.settings import AnsibleOptions

_REST = "rigbench.ansible_arguments"
_PROMPTS = (  # The flags that ask for a password, its setting, our prompt and Ansible's.
    ("--ask-pass -k", "DEFAULT_ASK_PASS", "SSH password", "SSH password"),
    ("--ask-become-pass -K", "DEFAULT_BECOME_ASK_PASS", "Become password", "BECOME password.*"),
    (
        "--ask-vault-pass -J --ask-vault-password",
        "DEFAULT_ASK_VAULT_PASS",
        "Vault password",
        "Vault password",
    ),
)
_OPTIONS = (
    Option(
        ["-i", "--inventory"],
        multiple=True,
        metavar="INVENTORY",
        help="Ansible's, else this machine.",
    ),
    Option(["-l", "--limit"], metavar="PATTERN", help="Only these hosts."),
    Option(["-u", "--user"], metavar="NAME", help="Connect as this user."),
    Option(
        ["-e", "--extra-vars"], multiple=True, metavar="NAME=VALUE", help="An Ansible variable."
    ),
    Option(["-b", "--become"], is_flag=True, help="Read sensors as root."),
    Option(["-k", "--ask-pass"], is_flag=True, help="Ask for the SSH password."),
    Option(["-K", "--ask-become-pass"], is_flag=True, help="Ask for the sudo password."),
    Option(["-J", "--ask-vault-pass"], is_flag=True, help="Ask for the vault password."),
    Option(["--vault-password-file"], metavar="FILE", help="Read it from this file."),
    Option(["-v", "--verbose"], count=True, help="Show Ansible's own output; repeat for more."),
)


class AnsibleCommand(click.Command):
    """Adds the options, and hands them to the command as one argument, `ansible`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.params += _OPTIONS
        self.epilog = "Whatever follows -- goes to ansible-playbook as it is."

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if sys.getfilesystemencoding() != "utf-8":  # Ansible and the hosts name files in UTF-8.
            os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_REST] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def invoke(self, ctx: click.Context) -> Any:
        ctx.params["ansible"] = _take_options(ctx.params, ctx.meta[_REST])
        return super().invoke(ctx)


def _take_options(given: dict[str, Any], rest: list[str]) -> AnsibleOptions:
    arguments = [f"--extra-vars={pair}" for pair in given.pop("extra_vars")]
    limit = given["limit"]
    for name in ("limit", "user", "vault_password_file"):
        if value := given.pop(name):
            arguments.append(f"--{name.replace('_', '-')}={value}")
    verbosity = given.pop("verbose")
    arguments += ["--become"] * given.pop("become") + ["-v"] * (verbosity - 1)
    answers = {}
    for spellings, setting, label, prompt in _PROMPTS:
        flags = spellings.split()
        asked = given.pop(flags[0].removeprefix("--").replace("-", "_"))
        if asked or set(flags) & set(rest) or settings.value(setting):
            arguments.append(flags[0])
            answers[prompt + r":\s*$"] = click.prompt(label, hide_input=True, err=True)
    for word in (*rest, *settings.value("DEFAULT_VAULT_IDENTITY_LIST")):
        if vault := re.fullmatch(r"(?:--vault-id=)?(?:(.+)@)?prompt", word):
            label = f"Vault password ({vault[1] or 'default'})"
            answers[re.escape(label) + r":\s*$"] = click.prompt(label, hide_input=True, err=True)
    inventory = given.pop("inventory")
    return AnsibleOptions(inventory, [*arguments, *rest], answers, verbosity > 0, limit)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
results_option = click.option(
    "-o",
    "--results-dir",
    type=click.Path(file_okay=False),
    metavar="RESULTS_DIR",
    help="Where runs are stored; ./results by default.",
)
