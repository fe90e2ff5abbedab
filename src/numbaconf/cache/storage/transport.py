"""Reads and writes a store's archives: in a folder, over HTTPS, or through fsspec.

A running program never imports this. Only the fetcher's process and `config cache push` do.
"""

import base64
import os
import urllib.request
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, Any
from urllib.error import HTTPError, URLError
from urllib.parse import parse_qsl, unquote, urlsplit

from numbaconf.cache.errors import Damaged, StoreError
from numbaconf.cache.storage import disk
from numbaconf.cache.storage.store import FOLDER, Store

_BLOCK = 2**22  # What fsspec asks for at once. A usable store sends it within our patience.
_BACK_ENDS = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}


class Transport(ABC):
    """The way to one store, whose archives lie in its folder `numbaconf`."""

    @abstractmethod
    def open(self, name: str) -> IO[bytes]:
        """Start to read an archive. Raises `FileNotFoundError` if the store does not have it."""

    @abstractmethod
    def put(self, name: str, data: bytes) -> None:
        """Replace an archive in one step, so that a reader gets the old one or the new."""


def transport_for(place: Path | str) -> Transport:
    """Choose the way to a path or a URL. Raises `StoreError` if a package is missing."""
    if isinstance(place, Path):
        return _Folder(place)
    return Web(place) if urlsplit(place).scheme in ("http", "https") else _Fsspec(place)


def describe(error: Exception, place: Path | str) -> str:
    """Say what went wrong, without the URL's credentials, which a back end may have quoted."""
    cause = error.reason if type(error) is URLError else error
    text = str(cause)
    if not isinstance(cause, StoreError | Damaged | str):
        text = f"{type(cause).__name__}: {text}".removesuffix(": ")
    if isinstance(place, str):
        url = urlsplit(place)
        values = (value for _, value in parse_qsl(url.query) if len(value) > 5)
        secrets = [url.query, *url.query.split("&"), *values, url.password, url.username]
        for secret in filter(None, secrets):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return " ".join(text.split())[:300]


class _Folder(Transport):
    """Its archives have the modes, and pass the checks, of a layer's entries."""

    def __init__(self, path: Path) -> None:
        self._store = Store(path)

    def open(self, name: str) -> IO[bytes]:
        self._store.check(path := self._store.folder / name)
        return os.fdopen(disk.open_plain_file(path), "rb")

    def put(self, name: str, data: bytes) -> None:
        self._store.write_file(name, data)


class Web(Transport):
    """A web server in front of a store."""

    ONLY_READ = "a web server is only read; push to the folder or bucket behind it"

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)

    def open(self, name: str) -> IO[bytes]:
        url = self._url
        path, host = f"{url.path.rstrip('/')}/{FOLDER}/{name}", url.netloc.rpartition("@")[2]
        request = urllib.request.Request(url._replace(netloc=host, path=path).geturl())
        if url.username is not None:
            login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode())
            request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
        # Plain HTTP is for loopback, and a proxy would take it off the machine.
        proxies = urllib.request.ProxyHandler({} if url.scheme == "http" else None)
        try:
            return urllib.request.build_opener(proxies, _Redirects).open(request)  # type: ignore[no-any-return]
        except HTTPError as error:
            kind = FileNotFoundError if error.code == 404 else StoreError
            raise kind(f"its server answers with status {error.code}") from None

    def put(self, name: str, data: bytes) -> None:
        raise StoreError(self.ONLY_READ)


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Follows a redirect to HTTPS, or from plain HTTP to the same host, which is loopback."""

    def redirect_request(self, request: Any, *answer: Any) -> Any:
        old, new = urlsplit(request.full_url), urlsplit(answer[-1])
        if new.scheme != "https" and (new.scheme, new.hostname) != (old.scheme, old.hostname):
            raise StoreError("its server redirects to a URL that is not HTTPS")
        return super().redirect_request(request, *answer)


class _Fsspec(Transport):
    def __init__(self, url: str) -> None:
        scheme = urlsplit(url).scheme
        try:
            import fsspec

            fsspec.get_filesystem_class(scheme)
        except ImportError as error:
            needs = _BACK_ENDS.get(scheme) or getattr(error.__cause__, "name", None)
            packages = f"fsspec and {needs}" if needs else "fsspec"
            extra = "s3" if scheme == "s3" else "remote"
            cure = f"install {'them' if needs else 'it'}; see numbaconf's extra [{extra}]"
            raise StoreError(f"{scheme}:// needs {packages}: {cure}") from None
        self._url, self._connect = url, fsspec.url_to_fs

    def open(self, name: str) -> IO[bytes]:
        files, root = self._connect(self._url)
        return files.open(f"{root.rstrip('/')}/{FOLDER}/{name}", block_size=_BLOCK)  # type: ignore[no-any-return]

    def put(self, name: str, data: bytes) -> None:
        files, root = self._connect(self._url)
        folder = f"{root.rstrip('/')}/{FOLDER}"
        if files.async_impl:  # An object store, which has no folders and shows only whole objects.
            files.pipe_file(f"{folder}/{name}", data)
            return
        temporary = f"{folder}/{name}.{os.urandom(8).hex()}.tmp"
        files.makedirs(folder, exist_ok=True)
        files.pipe_file(temporary, data)
        files.mv(temporary, f"{folder}/{name}")
