"""The kind of `cache.read_from`: paths, and the URLs of remote stores."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numbaconf.findings import USERINFO, without_credentials
from numbaconf.schema.kinds import FilePath, Invalid, Items, Paths

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"  # Two letters or more, since C://data is a path.
_END = os.pathsep
# One item of a variable. In a URL, the colons of the user, the host and the port part nothing, and
# in its query only one does that comes before the next URL or a path such as /a, ./a or ~/a.
_ITEM = (
    rf"\s*(?:\w+::)*{_SCHEME}(?:{USERINFO})?(?:\[[^\]/]*\])?[^/?:{_END}]*(?::\d+(?![^/?{_END}]))?"
    rf"[^?{_END}]*(?:\?(?:(?!{_END}(?:/(?!/)|[.~]|[A-Za-z]:[/\\]|{_SCHEME}|$)).)*)?"
    rf"|[^{_END}]+"
)
_UNENCRYPTED = ("http", "ftp")


class Url(str):
    """A store's URL. Its `repr` leaves out the credentials."""

    def __repr__(self) -> str:
        return repr(without_credentials(str(self)))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> dict[str, str]:
        return {"type": "any"}  # As a `str`, pydantic would copy it into a plain one.


class Place(FilePath):
    """A path or a URL. A `file:` URL is the path that it names."""

    expected = "a path or a URL"

    def parse(self, text: str) -> Path | Url:  # type: ignore[override]
        if not _is_url(text := _unless_local(text)):
            return super().parse(text)
        from urllib.parse import urlsplit  # Few configurations have a URL.

        if not re.match(_SCHEME, text := text.strip()):
            raise Invalid("write the store's own URL, with no other protocol chained before it")
        try:
            url = urlsplit(text)
            is_sound = url.port != 0 and not re.search(r'[\s#"]', text)
        except ValueError:
            is_sound = False
        if not is_sound or not url.hostname:
            raise Invalid("write a URL with a host or bucket; percent-encode any / or # in a login")
        if url.scheme in _UNENCRYPTED and not _is_loopback(url.hostname):
            raise Invalid(f"write https://, since anyone on the way could change {url.scheme} code")
        return Url(text)

    def map_paths(self, text: str, change: Callable[[str], str]) -> str:
        return text if _is_url(path := _unless_local(text)) else change(path)


class Places(Items):
    """Several of them. A variable separates them as PATH does, and a URL's own colons stay."""

    takes_urls = True

    def __init__(self) -> None:
        super().__init__(Place(), os.pathsep)
        self.expected = "a list of paths or URLs, which a variable separates as PATH does"

    def parse(self, text: str) -> tuple[Any, ...]:
        return tuple(map(self.each.parse, _split(text)))

    def format(self, value: Any) -> str:
        return _joined(list(map(str, value)))

    def meaning(self, attribute: str) -> tuple[Any, ...]:
        return self.parse(attribute)

    def is_portable(self, text: str) -> bool:
        return all(map(self.each.is_portable, _split(text)))

    def map_paths(self, text: str, change: Callable[[str], str]) -> str:
        old = _split(text)
        new = [self.each.map_paths(item, change) for item in old]
        return text if new == old else _joined(list(filter(None, new)))

    def join(self, written: str | tuple[str, ...]) -> str:
        if isinstance(written, str):
            return written
        if any(item.strip() and _split(item) != [item] for item in written):
            raise Invalid(f"write one place in each item, with no {_END!r} in its path")
        return _joined(list(written))

    def item_schema(self) -> dict[str, Any]:
        return {"anyOf": [Paths().item_schema(), {"type": "string", "pattern": _SCHEME}]}


def _split(text: str) -> list[str]:
    return [item for item in re.findall(_ITEM, text) if item.strip()]


def _joined(items: list[str]) -> str:
    """Join items, with ./ before a relative path that would pass for more of the URL before it."""
    text = ""
    for item in items:
        if text and _split(text + _END + item) != _split(text) + _split(item):
            item = os.path.join(".", item) if not os.path.isabs(item) else item
        text += _END * bool(text) + item
    return text


def _is_url(text: str) -> bool:
    return "://" in text and re.match(rf"\s*(\w+::)*{_SCHEME}", text) is not None


def _unless_local(text: str) -> str:
    """Take off the scheme by which fsspec means a path, so that a path's checks apply."""
    return re.sub(r"(?i)^\s*(file|local)://(/(?=[a-z]:))?", "", text) if "://" in text else text


def _is_loopback(host: str) -> bool:
    from ipaddress import ip_address

    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
