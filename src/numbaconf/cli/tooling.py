"""`config schema` and `config completion`: output for editors and shells."""

import json

import click
from click.shell_completion import shell_complete

from numbaconf.schema.json_schema import json_schema


@click.command()
def schema() -> None:
    """Print a JSON Schema for .numba_config.yaml.

    It knows each key only by its usual name, in any case. A few errors show only in config
    validate, such as an unknown CPU, a quoted number that is out of range, or a missing file.
    """
    click.echo(json.dumps(json_schema(), indent=2))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and setting names.

    \b
      eval "$(config completion bash)"
      config completion fish | source
    """
    for name in ("config", "numbaconf"):
        shell_complete(
            ctx.find_root().command, {}, name, f"_{name.upper()}_COMPLETE", f"{shell}_source"
        )
