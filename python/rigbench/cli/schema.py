"""`rigbench schema`"""

from __future__ import annotations

import json

import click


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a spec, for editors.

    \b
    Example:
      rigbench schema > spec.schema.json
    and begin the spec with this line:
      # yaml-language-server: $schema=spec.schema.json
    """
    from rigbench.spec.model import json_schema

    click.echo(json.dumps(json_schema(), indent=1))
