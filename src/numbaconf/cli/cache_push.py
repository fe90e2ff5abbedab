"""`config cache push`, and what other commands say of remote stores."""

import io
import stat
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from numbaconf.cache.errors import Damaged, StoreError
from numbaconf.cache.storage import archive, remote
from numbaconf.cache.storage.store import FOLDER, Address, Store, header_in
from numbaconf.cli.options import configuration, source_options
from numbaconf.cli.terminal import counted, note, print_table
from numbaconf.config.config import Config
from numbaconf.findings import printable
from numbaconf.runtime.code_cache import options_for
from numbaconf.schema.kinds import Invalid
from numbaconf.schema.places import Place

if TYPE_CHECKING:
    from numbaconf.cache.storage.transport import Transport

Entries = dict[Address, bytes]


@click.command()
@click.argument("where", metavar="PLACE")
@click.argument("packages", nargs=-1, metavar="[PACKAGE]...")
@source_options
@click.option("--replace", is_flag=True, help="Drop what the store has for these platforms.")
@click.option("--dry-run", is_flag=True, help="Only say what would be sent.")
@click.option("--yes", "-y", is_flag=True, help="Send without asking, on a terminal too.")
def push(
    where: str, packages: tuple[str, ...], replace: bool, dry_run: bool, yes: bool, **selection: Any
) -> None:
    """Send the cache, or the entries of some packages, to a path or an fsspec URL.

    Others load them by naming PLACE in cache.read_from. A script's functions are filed under
    __main__, and Numba's own library under numba.

    An archive is replaced in one step, so two pushes at once leave a sound store. The new entries
    of the one that ends first may be lost until it pushes again.
    """
    from numbaconf.cache.storage.transport import Web, describe, transport_for  # It is slow.

    try:
        place = Place().parse(where)
    except Invalid as error:
        raise click.BadParameter(str(error), param_hint="PLACE") from None
    own = Store(options_for(configuration(None, selection)).cache_dir, is_layer=True)
    archives, shown = _by_platform(own, packages), remote.shown(place)
    try:
        if isinstance(transport := transport_for(place), Web):
            raise StoreError(Web.ONLY_READ)
        _show(archives, shown)
        if dry_run or not (yes or not sys.stdin.isatty() or click.confirm("Send them?")):
            click.echo("Nothing was sent.")
            return
        for name, entries in archives.items():
            click.echo(_send(transport, name, entries, replace))
    except click.Abort:
        raise
    except Exception as error:  # Each back end has exceptions of its own.
        raise OSError(f"cannot push to {shown}: {describe(error, place)}") from None
    _say_if_private(place)


def stores_as_json(config: Config) -> list[dict[str, Any]]:
    """Each remote store, with what came of the last time that it was asked. None is asked now."""
    options, stores = options_for(config), []
    for place in dict.fromkeys(options.read_from):
        if last := remote.last_note(place, options.store):
            stores.append(last._asdict())
        elif isinstance(place, str) or any(Path(place, FOLDER).glob("*.gz")):
            stores.append(dict.fromkeys(remote.Note._fields) | {"place": remote.shown(place)})
    return stores


def stores_as_text(config: Config) -> list[str]:
    return [
        f"{each['place']} (last asked on {time.ctime(each['time'])}: {each['detail']})"
        if each["state"]
        else f"{each['place']} (not asked yet; a miss will ask it)"
        for each in stores_as_json(config)
    ]


def _by_platform(store: Store, packages: Collection[str]) -> dict[str, Entries]:
    """Read the entries to send, by the name of their archive."""
    addresses = sorted(store.addresses())
    present = {each.package for each in addresses}
    if absent := sorted({*packages} - present):
        has = ", ".join(sorted(present)) or "nothing"
        raise click.UsageError(printable(f"the cache has nothing of {absent[0]}; it has {has}"))
    archives: dict[str, Entries] = defaultdict(dict)
    for address in (each for each in addresses if each.package in (packages or present)):
        with suppress(Damaged):
            if data := store.read_entry(address):
                header = header_in(data)
                if platform := header.get("components") or header.get("platform"):
                    archives[archive.name_for(platform)][address] = data
    if not archives:
        raise click.ClickException(printable(f"there is nothing to push in {store.folder}"))
    return archives


def _send(transport: "Transport", name: str, entries: Entries, replace: bool) -> str:
    """Write one archive, with what it had unless that is to be replaced, and say what was done."""
    theirs: Entries = {}
    try:
        if not replace:
            with suppress(FileNotFoundError), transport.open(name) as file:
                theirs.update(archive.read(file.read))
        if entries.keys() <= theirs.keys():
            return f"{name} has all of them already."
    except Damaged as error:
        note(f"warning: some of what the store had is lost, since {error}")
    try:
        archive.write(packed := io.BytesIO(), theirs | entries)
    except StoreError as error:
        raise StoreError(f"{error}; name fewer packages, or pass --replace") from None
    transport.put(name, packed.getvalue())
    kept = len(theirs.keys() - entries.keys())
    return f"Wrote {name}: {len(entries):,} from here, and {kept:,} that it had."


def _show(archives: dict[str, Entries], place: str) -> None:
    for name, entries in archives.items():
        click.echo(printable(f"For {place.rstrip('/')}/{FOLDER}/{name}:"))
        files, sizes = Counter(each.package for each in entries), Counter[str]()
        for address, data in entries.items():
            sizes[address.package] += len(data)
        print_table(
            (f"  {package}", f"{counted(files[package], 'file')}, {size / 1024:,.0f} KiB")
            for package, size in sizes.most_common()
        )
    click.echo("An entry holds its function's code, and the constants that the function read.")


def _say_if_private(place: Path | str) -> None:
    folder = Path(place, FOLDER)
    if isinstance(place, Path) and not folder.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
        note(f"Only you can read it. To share it: chmod go+x {place}; chmod -R go+rX {folder}")
