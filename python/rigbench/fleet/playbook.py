"""Runs one of our playbooks through ansible-runner, under the user's own Ansible configuration."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ansible_runner
import psutil

from rigbench.fleet import events, interrupt, settings
from rigbench.paths import project_root

Event = dict[str, Any]


@dataclass
class AnsibleOptions:
    inventory: Sequence[str] = ()
    arguments: Sequence[str] = ()
    answers: Mapping[str, str] = field(default_factory=dict)  # By the pattern of a prompt.
    verbose: bool = False


@dataclass
class Ending:
    exit_code: int
    interrupted: bool


def run_playbook(
    options: AnsibleOptions,
    playbook: str,
    arguments: Sequence[str],
    variables: Mapping[str, Any],
    on_event: Callable[[Event], None],
    *,
    own_events: bool = False,
) -> Ending:
    inventory = options.inventory or settings.fallback_inventory()
    with tempfile.TemporaryDirectory(prefix="rigbench-") as private:
        variables_file = Path(private, "variables.yml")
        variables_file.write_text(_as_text_for_ansible(variables), encoding="utf-8")
        command_line = [
            *(word for source in inventory for word in ("-i", source)),
            *arguments,
            *options.arguments,
            *("-e", f"@{variables_file}"),
        ]

        def forget_environment() -> None:
            # ansible-runner stores our whole environment, which may hold secrets.
            for stored in Path(private).glob("artifacts/*/command"):
                stored.unlink()

        def handle(event: Event) -> bool:
            if event.get("counter") == 1:
                forget_environment()
            on_event(event)
            return False  # Nothing is kept on disk.

        with _forwarding_interrupts() as interrupts:
            runner = ansible_runner.run(
                private_data_dir=private,
                project_dir=os.getcwd(),
                playbook=str(project_root() / playbook),
                cmdline=shlex.join(command_line),
                envvars=_environment(own_events),
                passwords=dict(options.answers),
                suppress_env_files=True,
                event_handler=handle,
                cancel_callback=lambda: False,  # Or it takes over our signals, to send SIGKILL.
                quiet=True,
                settings={"suppress_output_file": True},
            )
    return Ending(runner.rc, bool(interrupts))


def _as_text_for_ansible(variables: Mapping[str, Any]) -> str:
    """Marked unsafe, or Ansible would take a `{{` in a path or a value for a template."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_data(self, data: Any) -> yaml.Node:
            if isinstance(data, str) and ("{{" in data or "{%" in data or "{#" in data):
                return self.represent_scalar("!unsafe", data, style='"')
            return super().represent_data(data)

    given = {f"rigbench_{name}": value for name, value in variables.items() if value}
    return yaml.dump(json.loads(json.dumps(given)), Dumper=Dumper)


def _environment(own_events: bool) -> dict[str, str]:
    environment = {
        # ansible-playbook must be the one beside this Python, which can import rigbench.
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
        **settings.better_defaults(),
        **settings.search_paths(),
    }
    if own_events:
        environment[events.VARIABLE] = "1"
        environment[interrupt.COMMAND_VARIABLE] = str(os.getpid())
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        environment["ANSIBLE_NOCOLOR"] = "1"
    return environment


@contextlib.contextmanager
def _forwarding_interrupts() -> Iterator[list[int]]:
    """Ansible has a terminal of its own, so ours does not send it Ctrl-C."""
    received: list[int] = []

    def forward(number: int, _: object) -> None:
        received.append(number)
        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                child.send_signal(signal.SIGINT)

    # A CI server cancels a job with SIGTERM, which should stop the hosts too.
    previous = {
        number: signal.signal(number, forward) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
