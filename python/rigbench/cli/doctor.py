"""`rigbench doctor`"""

from __future__ import annotations

import json
import shlex
import shutil
import textwrap
from typing import Any

import click

from rigbench.ansible.settings import AnsibleOptions
from rigbench.cli._ansible import AnsibleCommand, json_option

_HEADINGS = {"ok": "Can measure", "missing": "Cannot measure", "noise": "Would add noise"}


@click.command("doctor", cls=AnsibleCommand)
@json_option
def command(as_json: bool, ansible: AnsibleOptions) -> None:
    """Say what each host can measure, what would add noise, and how to fix both.

    \b
    Example:
      rigbench doctor -i lab.yml
    """
    from rigbench.cli._playbook import exit_after, results_by_host

    results, ending = results_by_host(ansible, "doctor.yml", {})
    if as_json:
        click.echo(json.dumps({host: _as_data(result) for host, result in results.items()}))
    else:
        inventory = [word for source in ansible.inventory for word in ("-i", source)]
        texts = (_as_text(host, result, inventory) for host, result in results.items())
        click.echo("\n\n".join(texts))
    all_well = not any("error" in result for result in results.values())
    exit_after(ending, reached_hosts=bool(results), all_well=all_well)


def _as_data(result: dict[str, Any]) -> dict[str, Any]:
    if "error" in result:
        return result
    return {"facts": result["ansible_facts"]["rigbench"], "findings": result["findings"]}


def _as_text(host: str, result: dict[str, Any], inventory: list[str]) -> str:
    if "error" in result:
        return f"{host}\n  Could not be examined: {result['error']}"
    width = min(shutil.get_terminal_size().columns, 120)
    lines = [host]
    for state, heading in _HEADINGS.items():
        findings = [finding for finding in result["findings"] if finding["state"] == state]
        lines += [f"  {heading}"] if findings else []
        for finding in findings:
            text = f"{finding['topic']}: {finding['detail']}"
            lines += textwrap.wrap(text, width, initial_indent=" " * 4, subsequent_indent=" " * 6)
            if fix := finding["fix"]:
                if inventory and fix.startswith("rigbench "):
                    fix += " " + shlex.join([*inventory, "-l", host])
                lines.append(f"      fix: {fix}")  # Unwrapped, so that it can be pasted.
    return "\n".join(lines)
