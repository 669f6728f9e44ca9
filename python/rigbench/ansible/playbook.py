"""Runs one of our playbooks through ansible-runner, under the user's own Ansible configuration."""

from __future__ import annotations

import contextlib
import json
import locale
import os
import shlex
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ansible_runner
import psutil

from rigbench.ansible import interrupt, messages, settings
from rigbench.ansible.settings import AnsibleOptions
from rigbench.paths import collection_root

Event = dict[str, Any]
_IDENT = "run"


@dataclass
class Ending:
    exit_code: int | None  # None if a signal killed it.
    interrupted: bool
    reached_recap: bool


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

        seen = set()

        def handle(event: Event) -> bool:
            seen.add(event["event"])
            forward_interrupts()  # One may have come before Ansible had started.
            on_event(event)
            return False  # Nothing is kept on disk.

        _discard_writes(Path(private, "artifacts", _IDENT, "command"))
        with _passing_signals_on() as (interrupts, forward_interrupts):
            runner = ansible_runner.run(
                private_data_dir=private,
                ident=_IDENT,
                project_dir=os.getcwd(),
                playbook=str(collection_root() / "playbooks" / playbook),
                cmdline=shlex.join(command_line),
                envvars=_environment(own_events),
                passwords=dict(options.answers),
                suppress_env_files=True,
                event_handler=handle,
                cancel_callback=lambda: False,  # Or it takes over our signals, to send SIGKILL.
                quiet=True,
                settings={"suppress_output_file": True},
            )
    return Ending(runner.rc, bool(interrupts), "playbook_on_stats" in seen)


def _discard_writes(path: Path) -> None:
    """ansible-runner stores our whole environment there, secrets included. A pipe keeps nothing."""
    path.parent.mkdir(parents=True)
    os.mkfifo(path, 0o600)
    threading.Thread(target=path.read_bytes, daemon=True).start()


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
        environment[messages.VARIABLE] = messages.MARK
        environment[interrupt.COMMAND_VARIABLE] = str(os.getpid())
    if not _locale_is_utf8():  # Ansible refuses to start otherwise.
        environment["LC_ALL"] = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        environment["ANSIBLE_NOCOLOR"] = "1"
    return environment


def _locale_is_utf8() -> bool:
    try:
        return "utf8" in locale.setlocale(locale.LC_CTYPE, "").lower().replace("-", "")
    except locale.Error:
        return False


@contextlib.contextmanager
def _passing_signals_on() -> Iterator[tuple[list[int], Callable[[], None]]]:
    """Ansible has a terminal of its own, so ours sends it neither Ctrl-C nor a hang-up."""
    received: list[int] = []
    unsent: list[int] = []

    def send(number: int) -> bool:
        children = psutil.Process().children()
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.send_signal(number)
        return bool(children)

    def forward() -> None:
        if unsent and send(signal.SIGINT):
            unsent.clear()

    def note(number: int, _: object) -> None:
        received.append(number)
        unsent.append(number)
        forward()

    # A CI server cancels a job with SIGTERM, which should stop the hosts too.
    handlers: dict[int, Any] = {signal.SIGINT: note, signal.SIGTERM: note}
    handlers[signal.SIGCHLD] = signal.SIG_DFL  # If it is ignored, Ansible's exit code is lost.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        handlers[signal.SIGHUP] = lambda number, _: sys.exit(128 + number)
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield received, forward
    except BaseException:
        send(signal.SIGTERM)  # The hosts go on.
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
