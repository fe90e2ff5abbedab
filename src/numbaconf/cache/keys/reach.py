"""Follows Python that runs inside the compiler, and that no guard can run by itself.

A rewrite, a compiler pipeline, a cost model or a method of a type needs a whole compile around it.
So it is known by all the third-party code and state that it reaches, in any package. If it may read
what no value shows, such as a file, the clock or the insides of a C extension, nothing is stored.

Each object counts whole, but for two kinds that would lead to all of a package: a module and the
class of a type count by the attributes that the code names, unless it may compute a name.

| It meets | And takes in |
|---|---|
| A function | Its code, defaults and attributes, the values that it names, and what it imports |
| A class | Its bases, its metaclass and its members; for a pass, the instance that Numba runs |
| Any other object | Its class, attributes, slots and items |
| Released code | Its name, if it is on the list of what is pure |

A lock has no state, and a logger has only its level. Other released code makes the compile
uncacheable. So does a module that is not imported yet, or an attribute such as `__subclasses__`
that leads to the whole process. The code that is followed may also change what it reads, so a miss
takes the fingerprint before and after the compile, and stores nothing if they differ.
"""

import copyreg
import sys
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from importlib.util import resolve_name
from itertools import accumulate
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from numbaconf.cache import introspection
from numbaconf.cache.errors import Uncacheable
from numbaconf.cache.keys import parts
from numbaconf.patching.bytecode import names_only_literals, names_read_by
from numbaconf.patching.exceptions import tolerating
from numbaconf.patching.provenance import cells_of, is_released, module_of, released_name

# The released code that works only on what it is given. A C module goes by its Python one's name.
_PURE = (
    *("numba.", "llvmlite.ir.", "numpy.", "builtins.", "abc.", "array.", "ast.", "bisect."),
    *("cmath.", "collections.", "contextlib.", "copy.", "copyreg.", "dataclasses.", "dis."),
    *("enum.", "fractions.", "functools.", "hashlib.", "heapq.", "itertools.", "json.", "keyword."),
    *("math.", "numbers.", "operator.", "pprint.", "re.", "reprlib.", "string.", "struct."),
    *("textwrap.", "types.", "typing.", "warnings.warn.", "weakref.", "weakrefset."),
    *(
        "inspect.is",
        "inspect._empty.",
        "inspect.signature.",
        "inspect.Parameter.",
        "inspect.Signature.",
    ),
    *(
        "thread.allocate_lock.",
        "thread.get_ident.",
        "thread.RLock.",
        "thread.lock.",
        "threading.RLock.",
    ),
)
_BUT_FOR = (
    *("builtins.eval.", "builtins.exec.", "builtins.globals.", "builtins.__import__."),
    *("builtins.input.", "builtins.breakpoint.", "numpy.random.", "numpy.load", "numpy.get"),
    *("numpy.fromfile.", "numpy.fromregex.", "numpy.genfromtxt.", "numpy.memmap.", "numpy.lib."),
    *("numpy.ctypeslib.", "numba.np.ufunc.parallel.get_", "numba.misc.numba_sysinfo."),
    *("numba.cuda.api.", "numba.cuda.device_init.", "numba.cuda.cudadrv.d"),
)
# The attributes that lead to the rest of the process, or to a place in a file, which no key has.
_UNSEEN = {
    *("__subclasses__", "__globals__", "__builtins__", "__loader__", "__spec__", "tb_frame"),
    *("line", "filename", "firstlineno", "co_filename", "co_firstlineno"),
}
_COMPUTE_NAMES = {
    *("builtins.getattr", "builtins.hasattr", "builtins.vars", "builtins.dir"),
    *("operator.attrgetter", "operator.methodcaller", "__dict__", "__getattribute__"),
}
_READ_NOTES = ("dataclasses.", "inspect.signature", "inspect.Signature", "typing.get_type_hints")


class Reach:
    """Says what lies beyond the objects that a fingerprint has met, one round after another."""

    def __init__(self) -> None:
        self._followed: set[int] = set()
        self.names: set[str] = set()  # All that the code so far may use as an attribute.
        self._unread: list[dict[str, Any]] = []  # The attributes that wait to be named.
        self._notes: list[dict[str, Any]] = []  # Those of Python's or Numba's, such as `__doc__`.

    def beyond(self, things: Iterable[Any]) -> list[Any]:
        """The values to take in next, given the objects just met. Raises `Uncacheable`."""
        values: list[Any] = []
        for thing in things:
            if id(thing) not in self._followed:
                self._followed.add(id(thing))
                values += self._inside(thing)
        for name in sorted(self.names & _UNSEEN):
            raise Uncacheable(f"may read the attribute {name} while Numba compiles")
        may_name_any = not self.names.isdisjoint(_COMPUTE_NAMES)
        for groups, is_whole in ((self._unread, may_name_any), (self._notes, False)):
            for position, held in enumerate(groups):
                names = sorted(held if is_whole else self.names.intersection(held))
                values += [(position, name, held.pop(name)) for name in names]
        return values

    def _inside(self, thing: Any) -> Iterator[Any]:
        if isinstance(thing, ModuleType):
            self._unread.append(body := parts.body_of(thing))
            yield type(thing), body.pop("__getattr__", None)
        elif name := released_name(thing):
            self._use(name)
        elif isinstance(thing, FunctionType):
            yield from self._inside_function(thing)
        elif isinstance(thing, type):
            yield from self._inside_class(thing)
        elif introspection.is_type(thing):  # Its fingerprint has its class and its other fields.
            members = introspection.members_of(type(thing)).items()
            kept = (name for name, each in members if isinstance(each, cached_property))
            yield from (introspection.module_value(thing, name) for name in kept)
        elif introspection.parts_of_callable(thing):
            held, numbas = vars(thing), introspection.names_used_by(thing.__class__)
            self._notes.append({name: held[name] for name in held.keys() & numbas})
            yield {name: held[name] for name in sorted(held.keys() - numbas - parts.NOTES)}
        elif parts.is_a_logger(thing):
            self._notes.append(dict(vars(thing)))
            yield thing.name, thing.getEffectiveLevel(), thing.disabled, thing.manager.disable
        elif not _is_whole_already(thing):
            yield type(thing), getattr(thing, "__dict__", None), introspection.slots_of(thing)
            yield parts.of_wrapper(thing) or _native_state_of(thing)

    def _use(self, name: str) -> None:
        """Take in a released function or class. Raises `Uncacheable` unless it is pure."""
        dotted = f"{name.lstrip('_')}."
        if not dotted.startswith(_PURE) or dotted.startswith(_BUT_FOR):
            raise Uncacheable(f"may call {name} while Numba compiles")
        self.names |= {name.lstrip("_")} & _COMPUTE_NAMES
        self.names |= parts.NOTES if name.startswith(_READ_NOTES) else set()

    def _inside_function(self, function: FunctionType) -> Iterator[Any]:
        self._notes.append({name: getattr(function, name) for name in parts.NOTES_OF_A_FUNCTION})
        yield function.__defaults__, function.__kwdefaults__, vars(function)
        if is_released(function):  # A wrapper, such as that of `contextmanager`.
            self._use(f"{module_of(function)}.{function.__code__.co_qualname}")
            yield cells_of(function)
            return
        codes = function.__code__, *introspection.inner_code_of(function.__code__)
        for code in codes:
            groups = (each if type(each) is tuple else (each,) for each in code.co_consts)
            texts = (each for group in groups for each in group if type(each) is str)
            self.names.update(code.co_names, texts)
        values = introspection.values_read_by(function, may_load=True)
        del values[introspection.NAMED_MODULES]  # Each was only a step on the way to a value.
        for getter in (getattr, hasattr):
            label = f"the global {getter.__name__}"
            if values.get(label) is getter and names_only_literals(codes, getter.__name__):
                del values[label]
        yield function.__code__, values, list(_imports_of(function))

    def _inside_class(self, kind: type) -> Iterator[Any]:
        """Its bases and members. Of a type's, only those that Python or Numba may use unnamed."""
        is_of_a_type = introspection.is_type_class(kind)
        for base in kind.__mro__:
            if parts.is_native(base) and not is_released(base):
                raise Uncacheable(f"may use a compiled {base.__name__} while Numba compiles")
            if base is kind or (is_of_a_type and not is_released(base)):
                self._followed.add(id(base))
                body = parts.body_of(base)
                self._notes.append({name: body.pop(name) for name in body.keys() & parts.NOTES})
                used = [name for name in body if not is_of_a_type or introspection.is_used(name)]
                self._unread.append(body)
                yield base.__bases__, [(name, body.pop(name)) for name in used]
        yield type(kind), introspection.state_of_pass(kind)


def marks_on(thing: Any, names: Set[str]) -> Any:
    """What code that uses these names may read of an object that it comes upon in Numba's IR."""
    if isinstance(thing, ModuleType) or introspection.is_type(thing):
        return None
    if parts.is_read_live(thing) and not parts.is_a_small_array(thing):
        raise Uncacheable("a rewrite or a pass may read a large array while Numba compiles")
    if parts.of_container(thing) is not None or parts.is_read_live(thing):
        return thing
    held = introspection.members_of(thing if isinstance(thing, type) else type(thing))
    held |= getattr(thing, "__dict__", {})
    is_numbas = bool(introspection.parts_of_callable(thing))
    own = held.keys() - introspection.names_used_by(thing.__class__) if is_numbas else held.keys()
    if names.isdisjoint(_COMPUTE_NAMES):
        own &= names
    marks = [(name, held[name]) for name in sorted(own) if not name.startswith("__")]
    if isinstance(thing, FunctionType):
        marks += [
            (name, getattr(thing, name)) for name in parts.NOTES_OF_A_FUNCTION if name in names
        ]
    if not marks:
        return None
    return marks if is_numbas or isinstance(thing, FunctionType) else thing


def _imports_of(function: FunctionType) -> Iterator[ModuleType]:
    """The modules that a function imports as it runs, each after its packages."""
    package = function.__globals__.get("__package__")
    for scope, name, *_ in names_read_by(function.__code__):
        if scope == "import":
            path = (resolve_name(name, package) if package else name).split(".")
            for module in accumulate(path, "{}.{}".format):
                if module not in sys.modules:  # To import it here could change the program.
                    raise Uncacheable(f"may import {module} while Numba compiles")
                yield sys.modules[module]


def _is_whole_already(thing: Any) -> bool:
    """Whether the fingerprint of an object has all that it holds."""
    is_numpys = isinstance(thing, np.dtype | np.generic) or parts.is_a_small_array(thing)
    is_a_container = parts.of_container(thing) is not None
    return is_numpys or is_a_container or bool(introspection.parts_of_value(thing))


def _native_state_of(thing: Any) -> Any:
    """What an object holds in the part of it that is written in C, as pickling would find it."""
    base = next(filter(parts.is_native, type(thing).__mro__))
    if base.__name__ in parts.STATELESS:
        return None
    if (items := parts.of_container(thing, base)) is not None:
        return list(items)
    with tolerating(Exception):
        reduce = copyreg.dispatch_table.get(base)
        reduced = reduce(thing) if reduce else thing.__reduce_ex__(4)
        if type(reduced) is tuple:  # Any other object would be pickled by its name alone.
            return reduced[:3], [list(each) for each in reduced[3:5] if each]
    raise Uncacheable(f"may read a {type(thing).__name__} while Numba compiles")
