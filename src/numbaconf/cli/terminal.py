"""Tables and progress. Users' text is escaped on its way out, and is never markup."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import click

from numbaconf.findings import printable

_WIDEST_ALIGNED = 44


def print_table(rows: Iterable[Sequence[str]]) -> None:
    for line in table(rows):
        click.echo(line)


def table(rows: Iterable[Sequence[str]]) -> Iterator[str]:
    cells = [list(map(printable, row)) for row in rows]
    columns = zip(*cells, strict=True)
    widths = [
        max((len(c) for c in column if len(c) <= _WIDEST_ALIGNED), default=0) for column in columns
    ]
    for row in cells:
        first, *rest = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        yield "  ".join([click.style(first, bold=True), *rest]).rstrip()


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows one line of ours on a terminal, in the place of the last."""

    def show(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r\033[K{text}", nl=False, err=True)

    try:
        yield show
    finally:
        show("")


@contextmanager
def progress(delay: float = 0.5) -> Iterator[Callable[[], None]]:
    """Yields a function to call for each file. A count shows on a terminal, once it gets slow."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    files = count(1)
    due = first_due = time.monotonic() + delay

    def tick() -> None:
        nonlocal due
        seen = next(files)
        if time.monotonic() >= due:
            due = time.monotonic() + 0.1
            click.echo(f"\rscanning: {counted(seen, 'file')}", nl=False, err=True)

    try:
        yield tick
    finally:
        if due != first_due:
            click.echo("\r\033[K", nl=False, err=True)
