"""The guards: each thing that a compile had to find out from third-party code.

A guard is evaluated by making the same call into Numba, with the hooks of `cache.hooks`
listening, so its value is worked out by one piece of code both times.
"""

import sys
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any, Literal, NamedTuple

from numba import njit
from numba.core import registry, sigutils, types
from numba.core.typing.asnumbatype import as_numba_type
from numba.experimental.jitclass import boxing
from numba.np.ufunc import parallel

from numbaconf.cache.backends import typing_context
from numbaconf.cache.frames import FRAMES
from numbaconf.cache.guards.extensions import EXTENSIONS, summary_of
from numbaconf.cache.introspection import (
    Contents,
    KernelsReach,
    Unrunnable,
    inner_code_of,
    module_value,
    name_of,
    source_of,
    values_read_by,
    without_addresses,
)
from numbaconf.cache.keys.fingerprint import fingerprint
from numbaconf.cache.keys.reach import marks_on
from numbaconf.cache.serialize.machine_code import LinkedLibrary
from numbaconf.patching.exceptions import raise_if_the_programs, tolerating
from numbaconf.patching.inheritance import Inheritance
from numbaconf.patching.provenance import cells_of

Route = Literal["function", "builtin", "attribute"]  # Which of Numba's tables is searched.
Keywords = tuple[tuple[str, Any], ...]


class Guard:
    """Something that a compile had to find out, and that third-party code has a say in.

    Each kind is a dataclass. They share these methods, since making them for each would take a
    tenth of the time that the cache adds to a start.
    """

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    @property
    def label(self) -> str:
        """What a user would call the thing whose value has changed."""
        raise NotImplementedError

    def trigger(self) -> None:
        """Do what the compile did, so that a hook notes the value."""
        raise NotImplementedError

    def evaluate(self) -> Any:
        """The value in this process, now."""
        with FRAMES.stack[-1].evaluating() as steps:
            try:
                self.trigger()
            except Exception as error:  # The hook has noted the failure, as it did in the compile.
                raise_if_the_programs(error)
        expected = (step.value for step in steps if type(step) is Observed and step.guard == self)
        return next(expected, "Numba resolves it by itself")


@dataclass(eq=False, repr=False)
class Call(Guard):
    """Which code serves a call of a jitted function, an overload or an intrinsic?"""

    callee: Any  # A type; or, on the builtin route, a key such as "getiter".
    arguments: tuple[Any, ...]
    keywords: Keywords
    inheritance: Inheritance
    route: Route = "function"

    @classmethod
    def of(cls, callee: Any, args: Any, kws: Any, route: Route = "function") -> "Call":
        """The guard about a call that Numba is typing now."""
        arguments, keywords = tuple(map(ValueArgument.wrap, args)), tuple(dict(kws or ()).items())
        return cls(callee, arguments, keywords, Inheritance.now(), route)

    @property
    def label(self) -> str:
        if isinstance(self.callee, types.Dispatcher):
            return f"the callee {name_of(self.callee.dispatcher)}"
        return f"the overload of {name_of(getattr(self.callee, 'typing_key', self.callee))}"

    def trigger(self) -> None:
        arguments, keywords = tuple(map(ValueArgument.open, self.arguments)), dict(self.keywords)
        with self.inheritance.in_force():
            if self.route == "builtin":
                typing_context()._resolve_builtin_function_type(self.callee, arguments, keywords)
            else:
                self.callee.get_call_type(typing_context(), arguments, keywords)


@dataclass(eq=False, repr=False)
class CompiledFor(Guard):
    """Which code has a jitted function for a signature, as when it is passed as a value?"""

    dispatcher: Any
    signature: Any
    inheritance: Inheritance

    @property
    def label(self) -> str:
        return f"the callee {name_of(self.dispatcher)}"

    def trigger(self) -> None:
        with self.inheritance.in_force():
            self.dispatcher.get_compile_result(self.signature)


@dataclass(eq=False, repr=False)
class OnlySignature(Guard):
    """Is a jitted function limited to one signature? Several such can share a variable at once."""

    dispatcher: Any

    @property
    def label(self) -> str:
        return f"the signature of {name_of(self.dispatcher)}"

    def trigger(self) -> None:
        self.dispatcher.get_function_type()


@dataclass(eq=False, repr=False)
class FirstSignature(Guard):
    """What was a jitted function first compiled for? Those that share its variable must follow."""

    dispatcher: Any

    @property
    def label(self) -> str:
        return f"the first signature of {name_of(self.dispatcher)}"

    def evaluate(self) -> Any:
        return next((each.signature for each in self.dispatcher.overloads.values()), None)


@dataclass(eq=False, repr=False)
class Loop(Guard):
    """Which of a ufunc's loops takes these element types?"""

    ufunc: Any
    arguments: tuple[Any, ...]

    @property
    def label(self) -> str:
        return f"the ufunc {name_of(self.ufunc)}"

    def trigger(self) -> None:
        self.ufunc.find_ewise_function(self.arguments)


@dataclass(eq=False, repr=False)
class Resumption(Guard):
    """Which code advances a generator of this type?"""

    kind: Any

    @property
    def label(self) -> str:
        return f"the generator {name_of(self.kind.gen_func)}"

    def evaluate(self) -> Any:
        _, implementation = registry.cpu_target.target_context._generators.get(self.kind, (0, 0))
        return tuple(map(LinkedLibrary, getattr(implementation, "libs", ())))


@dataclass(eq=False, repr=False)
class Attribute(Guard):
    """What is an attribute or a method of a type, and who says so?"""

    kind: Any
    name: str
    inheritance: Inheritance

    @property
    def label(self) -> str:
        return f"the attribute {self.name} of {without_addresses(self.kind)}"

    def trigger(self) -> None:
        with self.inheritance.in_force():
            typing_context().find_matching_getattr_template(self.kind, self.name)


@dataclass(eq=False, repr=False)
class ModuleValue(Guard):
    """What does a module, or a class that is used as one, hold under a name?"""

    module: Any
    name: str

    @property
    def label(self) -> str:
        return f"the global {self.module.__name__}.{self.name}"

    def evaluate(self) -> Any:
        return module_value(self.module, self.name)


@dataclass(eq=False, repr=False)
class TypeNamed(Guard):
    """Which type does a text stand for, as in `objmode(y="float32")`?"""

    text: str

    @property
    def label(self) -> str:
        return f"the type {self.text}"

    def trigger(self) -> None:
        sigutils._parse_signature_string(self.text)


@dataclass(eq=False, repr=False)
class TypeFor(Guard):
    """Which of Numba's types stands for one of Python's, as in `isinstance`?"""

    annotation: Any

    def __hash__(self) -> int:
        return hash(type(self.annotation))  # An annotation may have no hash.

    @property
    def label(self) -> str:
        return f"the type for {name_of(self.annotation)}"

    def trigger(self) -> None:
        as_numba_type.try_infer(self.annotation)


@dataclass(eq=False, repr=False)
class InnerFunction(Guard):
    """Which jitted function stands for a lambda or an inner function that is passed on?

    Numba makes a new one in each compile. So does this guard, and later guards are about that.
    """

    outer: FunctionType
    position: int  # Among the functions that are defined inside it.
    name: str
    defaults: Any
    variables: tuple[Any, ...]
    serial: int  # One function may be passed on twice.

    def __hash__(self) -> int:
        return self.serial

    @property
    def label(self) -> str:
        return f"a function inside {name_of(self.outer)}"

    def evaluate(self) -> Any:
        code = inner_code_of(self.outer.__code__)[self.position]
        cells = tuple(map(CellType, self.variables))
        function = FunctionType(code, self.outer.__globals__, None, self.defaults, cells)
        function.__qualname__ = self.name
        return njit(function)


@dataclass(eq=False, repr=False)
class Reach(Guard):
    """Which neighborhood has Numba worked out for a stencil so far?

    A serial call works one out and leaves it on the stencil, and so does that call's guard. A
    parallel call uses what has been left, and may come to another result by itself.
    """

    stencil: Any
    leaves: tuple[tuple[int, int], ...] | None = None

    @property
    def label(self) -> str:
        return f"the neighborhood of {name_of(self.stencil.kernel_ir.func_id.func)}"

    def evaluate(self) -> Any:
        if self.leaves and self.stencil.neighborhood is None:
            self.stencil.neighborhood = KernelsReach(map(list, self.leaves))
        reach = self.stencil.neighborhood
        return tuple(map(tuple, reach)) if isinstance(reach, KernelsReach) else None


@dataclass(eq=False, repr=False)
class TypeOf(Guard):
    """Which type does a value get, where a wrapper or a third-party `typeof` has a say?"""

    argument: "ValueArgument"

    @classmethod
    def of(cls, value: Any) -> "TypeOf":
        return cls(ValueArgument.by_identity(value))

    @property
    def label(self) -> str:
        return f"the type of {name_of(self.argument.value)}"

    def evaluate(self) -> Any:
        with tolerating(ValueError):
            return typing_context().resolve_value_type(self.argument.value)
        return None


@dataclass(eq=False, repr=False)
class ProxyClass(Guard):
    """Can Numba make the class that stands for a jitclass's instances in Python?

    That compiles the class's properties, which take options from the first function to need it.
    """

    kind: Any
    inheritance: Inheritance

    @property
    def label(self) -> str:
        return f"a property of {self.kind.classname}"

    def evaluate(self) -> Any:
        with self.inheritance.in_force(), tolerating(Exception):
            return bool(proxy_class_of(self.kind))
        return False


def proxy_class_of(kind: Any) -> Any:
    try:
        return boxing._specialize_box(kind)
    except BaseException:  # Numba keeps the half-made class, and the compile would not fail.
        boxing._cache_specialized_box.pop(kind, None)
        raise


class ThreadLimit(Guard):
    """How many threads may `set_num_threads` ask for? Numba compiles that number in."""

    label = "the setting num_threads"

    def evaluate(self) -> Any:
        return tuple(cells_of(parallel.snt_check).values())


class HasSciPy(Guard):
    """Has Numba found SciPy? Without it, linear algebra fails and `np.convolve` uses a loop."""

    label = "whether SciPy is installed"

    def evaluate(self) -> Any:
        return bool(sys.modules["numba.np.arraymath"]._HAVE_BLAS)


@dataclass(eq=False, repr=False)
class Source(Guard):
    """What are the code and the globals of a function that is inlined into another?"""

    function: FunctionType
    with_place: bool

    @property
    def label(self) -> str:
        return f"the code or a global of {name_of(self.function)}"

    def evaluate(self) -> Any:
        return tuple(source_of(self.function, self.with_place).items())


@dataclass(eq=False, repr=False)
class BorrowedGlobals(Guard):
    """What does a function's code find among the globals of a host that Numba copies it into?

    That is where the reducer of a parallel `functools.reduce` looks, whatever its own module.
    """

    function: FunctionType
    host: FunctionType

    @property
    def label(self) -> str:
        return f"a global that {name_of(self.function)} takes from {name_of(self.host)}"

    def evaluate(self) -> Any:
        code, cells = self.function.__code__, self.function.__closure__
        copy = FunctionType(code, self.host.__globals__, closure=cells)
        return tuple(values_read_by(copy).items())


@dataclass(eq=False, repr=False)
class Marks(Guard):
    """What may a rewrite or a pass read of a function and its globals, which it finds in the IR?"""

    function: FunctionType
    names: frozenset[str]  # The attributes that such code uses.

    @property
    def label(self) -> str:
        return f"what a rewrite or a pass may read of the globals of {name_of(self.function)}"

    def evaluate(self) -> Any:
        things = self.function, *fingerprint(tuple(values_read_by(self.function).values())).links
        marks = [marks_on(each, self.names) for each in things]
        return Unrunnable([(at, each) for at, each in enumerate(marks) if each is not None])


@dataclass(eq=False, repr=False)
class Registrations(Guard):
    """Which lowerings, models, rewrites and such are registered for a topic or an owner?

    One that the compile ran has a guard of its own. This one notices that another would now run.
    """

    subject: Any
    with_typers: bool = False  # For a call whose argument types cannot be stored.

    @property
    def label(self) -> str:
        return f"an extension for {name_of(self.subject)}"

    def evaluate(self) -> Any:
        EXTENSIONS.refresh()
        found = EXTENSIONS.low_level_for(self.subject)
        # A class with no owner is a rewrite, or a model for any value of one of Numba's types.
        unrun = [each for each, *_ in found if isinstance(each, type) and type(self.subject) is str]
        unrun += EXTENSIONS.typers_for(self.subject) if self.with_typers else []
        return Contents([*map(summary_of, found)]), bool(unrun) and Unrunnable(unrun)


class Observed(NamedTuple):
    """A step: a guard, with the value that the compile got."""

    guard: Guard
    value: Any


@dataclass(unsafe_hash=True, repr=False)
class ValueArgument:
    """An argument that is a value and no type, as the index of `a[1:]` is."""

    text: str
    value: Any = field(compare=False)

    @staticmethod
    def by_identity(value: Any) -> "ValueArgument":
        return ValueArgument(f"at {id(value)}", value)

    @staticmethod
    def wrap(argument: Any) -> Any:
        return (
            argument
            if isinstance(argument, types.Type)
            else ValueArgument(repr(argument), argument)
        )

    @staticmethod
    def open(argument: Any) -> Any:
        return argument.value if isinstance(argument, ValueArgument) else argument
