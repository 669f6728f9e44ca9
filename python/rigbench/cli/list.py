"""`rigbench list`"""

from __future__ import annotations

import json

import click


@click.command("list")
@click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON list, with cases and variables."
)
def command(as_json: bool) -> None:
    """List the ready-made studies.

    \b
    Example:
      rigbench list
      rigbench run frameworks
    """
    from rigbench.spec.experiment import load
    from rigbench.spec.studies import shipped_studies

    records, rows = [], []
    for name, path in shipped_studies().items():
        study = load(path)
        about = {"name": name, "description": study.resolved["description"], "file": str(path)}
        records.append({**about, "vars": study.resolved["vars"], "cases": study.cases})
        rows.append((name, " ".join((about["description"] or "").split())))
    if as_json:
        click.echo(json.dumps(records, indent=1))
        return
    formatter = click.HelpFormatter(max_width=120)
    formatter.write_dl(rows)
    formatter.write_paragraph()
    formatter.write_text(
        "`rigbench run NAME` runs one; `rigbench init NAME` copies it for editing."
    )
    click.echo(formatter.getvalue(), nl=False)
