"""`config run` and `config export`: the configuration as an environment."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from numbaconf.checks.combinations import CONFLICTING_SETTINGS
from numbaconf.cli import report
from numbaconf.cli.options import configuration, format_option, numba_option, source_options
from numbaconf.cli.terminal import note
from numbaconf.config import exports
from numbaconf.config.config import Config
from numbaconf.config.resolve import resolve
from numbaconf.config.sources import Sources, our_variables
from numbaconf.findings import Finding, without_credentials
from numbaconf.machine.programs import as_a_shell_would
from numbaconf.schema.cuda_kinds import NO_DEVICES
from numbaconf.schema.own_fields import READ_FROM
from numbaconf.schema.target import Target


@click.command(context_settings={"allow_interspersed_args": False})
@source_options
@numba_option()
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(command: tuple[str, ...], numba: Target | None, **selection: Any) -> None:
    """Validate, then become COMMAND, with the configuration in its environment.

    Errors that have a clear meaning are corrected, and do not stop it. The exit status is the
    command's, or 127 if there is no such command, or 126 if it cannot be started. trace and cache
    record give the same statuses.

    On Windows, run waits for the command. There, any COMMAND is looked for on the PATH and then in
    the working directory, with each ending in PATHEXT. Its arguments are passed as typed, but a
    batch file cannot be given a line break.
    """
    config = configuration(numba, selection).runnable()
    _report(config)
    exports.write(config.variables_to_change(os.environ))
    with exit_if_it_cannot_start(command):
        if sys.platform == "win32":  # It has no exec that keeps the caller waiting.
            for number in (signal.SIGINT, signal.SIGBREAK):  # The command gets them, and decides.
                signal.signal(number, lambda *_: None)
            exit_with(subprocess.call(as_a_shell_would(command)))
        # Python ignores this signal, and exec would keep that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)


def exit_with(status: int) -> NoReturn:
    """Exit with a command's status. Windows' are 32 bits wide, and Python wants them signed."""
    raise SystemExit(status - 2**32 if status >= 2**31 else status)


@contextmanager
def exit_if_it_cannot_start(command: Sequence[str]) -> Iterator[None]:
    """Report a command that cannot be started, and exit with the status that a shell would."""
    try:
        yield
    except OSError as error:
        note(f"error: cannot run {command[0]}: {error.strerror}")
        raise SystemExit(127 if isinstance(error, FileNotFoundError) else 126) from None


@click.command()
@source_options
@numba_option()
@format_option("sh", "fish", "powershell", "dotenv", "docker", "json")
def export(format: str, numba: Target | None, **selection: Any) -> None:
    """Print the environment that config run would set.

    \b
      eval "$(config export --profile ci)"
      config export --format fish | source
      config export --format powershell | Out-String | Invoke-Expression
      config export --format docker > numba.env   # for docker run --env-file

    Evaluating a shell's format again follows edits and removals. That shell then keeps to this
    project in any folder that has no file of its own.

    A relative path is printed as written if you export in its file's folder, and otherwise in full.
    The dotenv format refuses a value that a library and a shell would read differently.
    """
    config = configuration(numba, selection)
    _report(config)
    config = config.for_any_python()
    texts = config.texts
    if without_credentials(stores := texts.get(READ_FROM, "")) != stores:
        raise click.ClickException(
            "cache.read_from has credentials, which are never printed; use config run, or export "
            "without that store and set its variable yourself"
        )
    if format == "json":
        lines = [json.dumps(texts, indent=2)]
    elif format in _FILES:
        lines = [_FILES[format](name, text) for name, text in texts.items()]
    else:
        commands = texts | _for_a_shell(config)
        lines = [_SHELLS[format](name, text) for name, text in commands.items()]
    # As bytes: click would strip escape sequences out of the values.
    click.echo(os.fsencode("".join(f"{line}\n" for line in lines)), nl=False)


def _for_a_shell(config: Config) -> dict[str, str | None]:
    """The variables to change in a shell, which may move on to another project.

    So the record holds this project's folder only as the fallback of each later search.
    """
    sources = config.sources
    home = (sources.fallback or sources.directory) if sources.project_file else ""
    record = config.exports._replace(directory="", fallback=home, displaced={}, process=None)
    return exports.differences(our_variables(os.environ), record.over(sources.environ))


def _report(config: Config) -> None:
    report.print_text([*config.findings, *_stray_file(config)], err=True)
    if any(each.severity == "error" for each in config.findings):
        note("Going on with what was meant, which Numba gets through the environment.")


def _stray_file(config: Config) -> Iterator[Finding]:
    """Warn of settings that stock Numba would take from another file in the working directory."""
    stock = Sources.gather({}, config.sources.directory)
    if stock.project_file not in (None, config.sources.project_file):
        theirs = resolve(stock, config.target)
        for name in filter(theirs.is_native, theirs.bindings.keys() - config.bindings.keys()):
            message = f"a Python without numbaconf also reads this file, and takes {name} from it"
            help = "set it in the chosen file too, or run from another directory"
            yield CONFLICTING_SETTINGS.found(message, help, name, theirs.bindings[name].place)


def _sh(name: str, text: str | None) -> str:
    return f"unset {name}" if text is None else f"export {name}={shlex.quote(text)}"


def _fish(name: str, text: str | None) -> str:
    return f"set -e {name}" if text is None else f"set -gx {name} {_single_quoted(text)}"


def _powershell(name: str, text: str | None) -> str:
    """Spell it in ASCII alone, since PowerShell reads our output in the console's code page."""
    if text is None:
        return f"$env:{name} = $null"
    if name == "CUDA_VISIBLE_DEVICES":
        text = text or NO_DEVICES  # PowerShell removes a variable that is made empty.

    def by_number(match: re.Match[str]) -> str:
        units = match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        return "' + " + "".join(f"[char]0x{unit} + " for unit in units) + "'"

    quoted = re.sub("[^ -~]+", by_number, text.replace("'", "''"))
    return f"$env:{name} = '{quoted}'"


def _dotenv(name: str, text: str) -> str:
    """Write a line that a dotenv reader and a shell that sources the file both read alike."""
    if not text or shlex.quote(text) == text:
        return f"{name}={text}"
    if not re.search(r"'|\\\\|\\$|\$\{", text):
        return f"{name}='{text}'"
    if not re.search(r"[$`]", text):
        return f'{name}="' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
    raise click.ClickException(
        f"a dotenv reader or a shell would expand part of {name}; use --format sh or json"
    )


def _docker(name: str, text: str) -> str:
    """Write a line for `docker run --env-file`, which would keep any quotes in the value."""
    if not text.isprintable():
        raise click.ClickException(f"Docker's format cannot hold the control characters in {name}")
    return f"{name}={text}"


def _single_quoted(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


_FILES = {"dotenv": _dotenv, "docker": _docker}
_SHELLS = {"sh": _sh, "fish": _fish, "powershell": _powershell}
