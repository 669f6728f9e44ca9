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
    from rigbench.spec import load
    from rigbench.spec.studies import shipped_studies

    studies = [(name, path, load(path)) for name, path in shipped_studies().items()]
    if as_json:
        records = [
            {
                "name": name,
                "description": study.resolved["description"],
                "file": str(path),
                "vars": study.resolved["vars"],
                "cases": study.cases,
            }
            for name, path, study in studies
        ]
        click.echo(json.dumps(records, indent=1))
        return
    formatter = click.HelpFormatter(max_width=120)
    formatter.write_dl(
        [
            (name, " ".join((study.resolved["description"] or "").split()))
            for name, _, study in studies
        ]
    )
    formatter.write_paragraph()
    formatter.write_text(
        "`rigbench run NAME` runs one; `rigbench init NAME` copies it for editing."
    )
    click.echo(formatter.getvalue(), nl=False)
