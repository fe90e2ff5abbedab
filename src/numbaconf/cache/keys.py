"""What goes into a key, and what this process has compiled that could make one untrue."""

import itertools
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from numbaconf.adapter import compilers
from numbaconf.adapter.anatomy import Uncacheable, without_addresses
from numbaconf.adapter.compilers import INHERITED, Compiler
from numbaconf.adapter.extensions import Extensions, Registration, authors_code
from numbaconf.adapter.homes import home_of, is_released
from numbaconf.adapter.machine_code import linked_into
from numbaconf.cache.fingerprint import Fact, Fingerprint, digest_of, is_node, name_of
from numbaconf.cache.store import Address
from numbaconf.config.isolation import CODE_CHANGING

FORMAT = 1  # Raise it whenever a key or an entry comes to mean something else.

# By their names in numba.config.
_CODE_CHANGING = {
    **{each.attribute: each.key for each in CODE_CHANGING.values() if "cuda" not in each.key},
    "CAPTURED_ERRORS": "captured_errors",
    "FULL_TRACEBACKS": "full_tracebacks",
    "PARFOR_MAX_TUPLE_SIZE": "parfor_max_tuple_size",
    "USING_SVML": "disable_intel_svml",
}
_MOST_AMBIENT_OBJECTS = 300  # For one extension, since every look-up walks through them.


@dataclass
class Build:
    """How one signature of a user's function came to be in this process."""

    serial: int
    signature: Any
    inherited: dict[str, Any]
    is_declared: bool  # Whether its return type was dictated.
    extensions: int  # How many ambient ones there were.
    address: Address | None = None  # Once it is in the cache.
    was_loaded: bool = False


@dataclass
class Key:
    """The name of an entry, and what was found on the way to it."""

    fingerprint: Fingerprint
    build: Build
    callees: list[Compiler]
    modules: set[str]  # Those whose functions it reaches.
    recursion: list[str]  # The callees that are being compiled.
    settings: object


class Keys:
    """Makes keys. Numba links in callees as they were first compiled, so it remembers that too."""

    def __init__(self) -> None:
        self.builds: WeakKeyDictionary[Any, Build] = WeakKeyDictionary()  # By library.
        self._settings_of: WeakKeyDictionary[Any, object] = WeakKeyDictionary()  # By library.
        self._first_facts: WeakKeyDictionary[Any, dict[str, object]] = WeakKeyDictionary()
        self._extensions = Extensions()
        self._ambient: list[tuple[str, object]] = []
        self._serials = itertools.count()

    def make(self, compiler: Compiler, signature: Any) -> Key:
        """Raises `Uncacheable` if no key can stand for what a compile would give now."""
        arguments, returned = compilers.split_signature(signature)
        flags = compiler.flags()
        if flags["force_pyobject"]:
            raise Uncacheable("it runs in object mode")
        fingerprint = self._walk(compiler, (arguments, returned), flags)
        reached, known = fingerprint.objects.copy(), len(fingerprint.facts)
        for label, value in self._ambient:
            fingerprint.add(label, value)
        self._check(fingerprint)

        callees = compilers.compilers_among(reached)
        _refuse_hashes(reached, [compiler, *callees])
        if not _may_call_itself(compiler, fingerprint.facts[:known]):
            callees = [each for each in callees if each.owner is not compiler.owner]
        inherited = {name: flags[name] for name in INHERITED}
        for label, value in self._earlier_code(callees, inherited, reached):
            fingerprint.add(label, value)

        is_declared = returned is not None
        build = Build(next(self._serials), signature, inherited, is_declared, len(self._ambient))
        modules = {home_of(each) for each in reached if isinstance(each, FunctionType)}
        busy = [each for each in callees if each.is_compiling and each.owner is not compiler.owner]
        recursion = [name_of(each.owner) for each in busy]
        return Key(fingerprint, build, callees, modules, recursion, _settings())

    def confirm(self, key: Key, compiler: Compiler, library: Any) -> None:
        """Raise `Uncacheable` unless what has just been compiled is what the key describes."""
        self._refresh_extensions()
        if len(self._ambient) != key.build.extensions:
            raise Uncacheable("an extension was registered while it was being compiled")
        again = Fingerprint(self._extensions)
        again.add("", [compiler.function, *filter(is_node, key.fingerprint.objects)])
        self._check(again)
        for each in (library, *linked_into(library)):
            if each not in self._settings_of:
                raise Uncacheable(f"it uses {each.name}, which was compiled outside the cache")
            if self._settings_of[each] != key.settings:
                raise Uncacheable(f"it uses {each.name}, which was compiled under other settings")

    def note(self, library: Any) -> None:
        """Remember the settings under which a library is being made."""
        self._settings_of[library] = _settings()

    def disown(self, library: Any) -> None:
        """No key describes this library, so none can describe code that links it in."""
        self._settings_of.pop(library, None)

    def _walk(self, compiler: Compiler, signature: object, flags: dict[str, Any]) -> Fingerprint:
        self._refresh_extensions()
        fingerprint = Fingerprint(self._extensions)
        fingerprint.add("the format of numbaconf's cache", FORMAT)
        for label, value in (*compilers.platform().items(), *_settings()):
            fingerprint.add(label, value)
        fingerprint.add("the signature", signature)
        is_cfunc = compiler.kind == "cfunc"  # Nothing can call one and be cached, so it is no node.
        fingerprint.add("the decorator", compiler.parts() if is_cfunc else compiler.owner)
        fingerprint.add("an option, perhaps inherited from the caller,", _spelled(flags))
        return fingerprint

    def _check(self, fingerprint: Fingerprint) -> None:
        """Code made before a global changed keeps the old value, which a key would not show.

        So each fact is remembered as it first was, even if the function at hand cannot be cached.
        """
        refusal = fingerprint.refusal
        for label, digest, owner, links in fingerprint.facts:
            if owner is None or digest is None:  # A recursive function has no name at first.
                continue
            # Unpickling a script's class, as compiled code does, replaces its methods by copies.
            nodes = () if isinstance(owner, type) else filter(is_node, links)
            now = digest, [self._history(each).setdefault("", object()) for each in nodes]
            if self._history(owner).setdefault(label, now) != now:
                refusal = refusal or f"{label} changed after this process had compiled with it"
        if refusal:
            raise Uncacheable(refusal)

    def _history(self, node: Any) -> dict[str, object]:
        """Under "" is a token for the node's identity, which does not keep it alive."""
        return self._first_facts.setdefault(node, {})

    def _earlier_code(
        self, callees: list[Compiler], inherited: Mapping[str, Any], reached: list[Any]
    ) -> Iterator[tuple[str, object]]:
        """The signatures that callees have already, wherever a fresh one might differ."""
        settings = _settings()
        flavours = [inherited, *(each.flags() for each in callees if each.kind == "jit")]
        for callee in callees:
            for result in callee.results:
                if result.library not in self.builds:
                    raise Uncacheable(f"it calls {name_of(callee.owner)}, which has no key")
                if self._settings_of.get(result.library) != settings:
                    raise Uncacheable(f"{name_of(callee.owner)} was compiled under other settings")
                flavours.append(self.builds[result.library].inherited)
        overloads = set(compilers.options_of_overloads(reached))
        varying = {
            option
            for name, option in INHERITED.items()
            if option in overloads or len({_spelled(each[name]) for each in flavours}) > 1
        }
        for callee in callees:
            rows = [
                (without_addresses(result.signature), _spelled(build.inherited), build.extensions)
                for result in callee.results
                if (build := self.builds[result.library]).is_declared
                or build.extensions != len(self._ambient)
                or callee.picks_among_results
                or varying.difference(callee.options)
            ]
            if rows:
                label = f"what this process had compiled of {name_of(callee.owner)}"
                yield label, (callee.owner, callee.picks_among_results, rows)

    def _refresh_extensions(self) -> None:
        self._extensions.refresh()
        for registration in self._extensions.ambient[len(self._ambient) :]:
            code = authors_code(registration[0])
            value = self._followed_or_read(registration, home_of(code))
            self._ambient.append((f"the extension {name_of(code)}", value))

    def _followed_or_read(self, registration: Registration, module: str) -> object:
        """An installed library that cannot be followed must not keep everything from the cache."""
        trial = Fingerprint(self._extensions)
        trial.add("", registration)
        if not trial.refusal and len(trial.objects) <= _MOST_AMBIENT_OBJECTS:
            return registration
        return _installed_source(module.partition(".")[0]) or registration


def _refuse_hashes(reached: list[Any], compiled: list[Compiler]) -> None:
    """A hash that an extension works out would be compiled in, and differs in the next process."""
    jitted = {each.function for each in compiled}
    for each in reached:
        is_python = isinstance(each, FunctionType) and each not in jitted
        if is_python and "hash" in each.__code__.co_names and not is_released(home_of(each)):
            raise Uncacheable(f"{name_of(each)} may call hash() while it is being compiled")


def _may_call_itself(compiler: Compiler, facts: list[Fact]) -> bool:
    mentions = sum(each is compiler.owner for fact in facts for each in fact.links)
    return mentions > 1 or any(fact.digest is None for fact in facts)


def _settings() -> list[tuple[str, str]]:
    """As Numba has them, whoever set them."""
    live = compilers.settings()
    values = ((key, live.get(name or "")) for name, key in _CODE_CHANGING.items())
    return [(f"the setting {key}", repr(+v if isinstance(v, bool) else v)) for key, v in values]


def _spelled(flag: Any) -> str:
    """Numba keeps the flags of fastmath in a set, whose order differs between processes."""
    if isinstance(flag, dict):
        return ascii([(name, _spelled(value)) for name, value in sorted(flag.items())])
    return without_addresses(sorted(flag.flags) if hasattr(flag, "flags") else repr(flag))


@cache
def _installed_source(package: str) -> str | None:
    """A digest of a package's Python files, if it is installed and not being worked on."""
    module = sys.modules.get(package)
    places = [Path(each) for each in getattr(module, "__path__", ())]
    places = places or [Path(getattr(module, "__file__", None) or "")]
    names = {Path(sysconfig.get_path("purelib")).name, "dist-packages"}
    if not all(place.parent.name in names and place.exists() for place in places):
        return None
    files = (file for place in places for file in sorted(place.rglob("*.py")) or [place])
    return digest_of("".join(digest_of(file.read_bytes()) for file in files))
