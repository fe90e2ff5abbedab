"""The `config` command."""

import io
import os
import sys
from pkgutil import resolve_name
from typing import Any

import click

from numbaconf.findings import ConfigError, printable

# Listed here, so that --help and the completion of command names import none of them.
_GROUPS = {
    "Write a configuration": {
        "init": ("edit:init", "Start a configuration file, wired up for editors."),
        "set": ("edit:set_key", "Write a setting into the file."),
        "unset": ("edit:unset_key", "Remove a setting from the file."),
    },
    "See what applies": {
        "show": ("show:show", "Show what is set, and where it comes from."),
        "get": ("get:get", "Print one setting's value, for a script."),
        "profiles": ("show:profiles", "List the profiles, and what each sets."),
        "explain": ("explain:explain", "Describe a setting or a rule, or list them all."),
        "diff": ("diff:diff", "Compare two files, profiles or Numba releases."),
    },
    "Find mistakes": {
        "validate": ("validate:validate", "Check the configuration here, or files and folders."),
        "doctor": ("doctor:doctor", "Check the configuration against this machine."),
        "watch": ("watch:watch", "Print each change or finding as the file is edited."),
    },
    "Make a program faster": {
        "trace": ("trace:trace", "Run a program, and say why it is slow."),
        "tune": ("tune:tune", "Find the fastest thread settings for a program."),
        "cache": ("cache:cache", "Fill, show or clear the cache of compiled code."),
    },
    "Hand it to other programs": {
        "run": ("run:run", "Run a command with the configuration in its environment."),
        "export": ("run:export", "Print the configuration as environment variables."),
        "schema": ("tooling:schema", "Print a JSON Schema for the file."),
        "completion": ("tooling:completion", "Print a shell's completion script."),
    },
}
_COMMANDS = {name: each for group in _GROUPS.values() for name, each in group.items()}


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        """Run the command line, with arguments as typed and output that any encoding can hold."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # On Windows, a pipe has a narrow code page.
                stream.reconfigure(errors="backslashreplace")
        # Windows' shells leave *.py and ~ to the program. Only a list of paths has a use for that.
        takes_paths = sys.argv[1:2] in (["validate"], ["cache"]) and sys.argv[2:3] != ["record"]
        return super().main(*args, windows_expand_args=takes_paths, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, group in _GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(10), each[1]) for name, each in group.items()])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, args = super().resolve_command(ctx, args)
        if name in _COMMANDS:
            command = resolve_name(f"{__name__}.{_COMMANDS[name][0]}")
        return name, command, args

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where errors become messages and exit statuses."""
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            from numbaconf.cli.report import exit_status, print_text

            print_text(error.findings, err=True)
            ctx.exit(exit_status(error.findings))
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(1)
        except OSError as error:
            click.echo(printable(f"error: {error}"), err=True)
            ctx.exit(2)


@click.group(
    cls=_Commands,
    commands=[click.Command(name, short_help=summary) for name, (_, summary) in _COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="numbaconf", prog_name="numbaconf")
def main() -> None:
    """Check, explain and apply the configuration of Numba and CUDA.

    config, numbaconf and python -m numbaconf are the same program. No command imports Numba; those
    that must ask it something do so in a child process. Put -- before a program that is to be run,
    as in config trace -- python job.py.

    The exit status is 0 with no errors, 1 with errors or with warnings under --strict, and 2 for
    bad usage or a path that cannot be read.
    """
