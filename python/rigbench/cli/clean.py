"""`rigbench clean`"""

from __future__ import annotations

import json
from typing import Any

import click

from rigbench.ansible.settings import AnsibleOptions
from rigbench.cli._ansible import AnsibleCommand, json_option

_KEYS = ("error", "removed", "freed_bytes", "uncollected")


@click.command("clean", cls=AnsibleCommand)
@click.option(
    "--days",
    type=click.FloatRange(min=0),
    default=30,
    show_default=True,
    help="Remove what has not been used for this long.",
)
@click.option("--check", is_flag=True, help="Only say what would be removed.")
@json_option
def command(days: float, check: bool, as_json: bool, ansible: AnsibleOptions) -> None:
    """Remove old bundles, environments and shipped files from the hosts.

    Trials that were not collected, and $RIGBENCH_DATA, are never removed.

    \b
    Example:
      rigbench clean -i lab.yml --days 7
    """
    from rigbench.cli._playbook import exit_after, results_by_host

    variables = {"clean_days": str(days)}
    results, ending = results_by_host(ansible, "clean.yml", variables, ["--check"] * check)
    kept = {host: {key: r[key] for key in _KEYS if key in r} for host, r in results.items()}
    lines = [f"{host}: {_as_text(result, check)}" for host, result in kept.items()]
    click.echo(json.dumps(kept) if as_json else "\n".join(lines))
    all_well = not any("error" in result for result in results.values())
    exit_after(ending, reached_hosts=bool(results), all_well=all_well)


def _as_text(result: dict[str, Any], check: bool) -> str:
    if "error" in result:
        return str(result["error"])
    text = f"{'would free' if check else 'freed'} {result['freed_bytes'] / 2**20:,.1f} MiB"
    if result["uncollected"]:
        text += f"; kept, to be collected with --resume: {', '.join(result['uncollected'])}"
    return text
