"""Turns a compile that Python asked for into a step of a list, and such a step into the compile."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import errors, sigutils
from numba.core.ccallback import CFunc
from numba.core.registry import CPUDispatcher
from numba.experimental.jitclass import boxing
from numba.experimental.jitclass.base import JitClassType
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from numbaconf.patching.provenance import cells_of
from numbaconf.warming.names import Nameless, Names, Stale
from numbaconf.warming.syntax import Name, Step, Word
from numbaconf.warming.type_terms import jitclass_behind, term_for, type_for, types

# Its value is taken from the function as it is then, so a list outlives a change of default.
_OMITTED = Word("omitted")
_RETURNS = "returns"  # As the last argument, it holds a declared return type.
_UNDECLARED = "the function declares its signatures, and this is not one of them"
_SELF, _CLASS = "__numba_self_", "__numba_cls_"  # In the functions that Numba gives a jitclass.


class Request(NamedTuple):
    """What a step asks of Numba."""

    owner: Any  # The dispatcher or the ufunc.
    arguments: tuple[Any, ...]
    returned: Any

    @property
    def compiler(self) -> Any:
        return _compiler_of(self.owner)

    def compile(self) -> None:
        """Compile or load it, as a call would. Raises `Stale` if Numba no longer accepts it."""
        owner, arguments = self.owner, self.arguments
        signature = arguments if self.returned is None else self.returned(*arguments)
        try:
            if isinstance(owner, CPUDispatcher) and owner._can_compile:
                owner.compile(signature)
            elif any(arguments == each.signature.args for each in self.compiler.overloads.values()):
                return
            elif isinstance(owner, CPUDispatcher):
                raise Stale(_UNDECLARED)
            else:
                owner.add(signature)
                owner.build_ufunc()
        except errors.ForceLiteralArg:
            pass  # A call makes this attempt too. The signature that it leads to has its own line.
        except RuntimeError as error:  # It is how a ufunc says the same.
            if str(error).startswith("compilation disabled"):
                raise Stale(_UNDECLARED) from None
            raise
        except errors.TypingError as error:
            reasons = (each for each in str(error).splitlines() if not each.startswith("Failed in"))
            raise Stale(f"Numba cannot compile it: {next(filter(None, reasons), '')}") from None


def step_for(compiler: Any, signature: Any, names: Names) -> Step:
    """Raises `Nameless`."""
    if isinstance(compiler, CFunc):
        raise Nameless("it is a cfunc that no import makes")
    arguments, returned = sigutils.normalize_signature(signature)
    terms = [_OMITTED if type(a) is types.Omitted else term_for(a, names) for a in arguments]
    while terms[-1:] == [_OMITTED]:
        terms.pop()
    if returned is not None:
        terms.append(Word(_RETURNS, (term_for(returned, names),)))
    step = Step(*_name_of(compiler, arguments, names), tuple(terms))
    # Whatever the terms fail to say of a type, this finds.
    try:
        again = request_for(step, names)
    except Stale as error:
        raise Nameless(str(error)) from None
    if again.compiler is not compiler or again[1:] != (tuple(arguments), returned):
        raise Nameless("a list has no way to write one of its types in full")
    return step


def request_for(step: Step, names: Names) -> Request:
    """Import what a step names. Raises `Stale`, or whatever an import raises."""
    terms, returned = [*step.arguments], None
    match terms:
        case [*_, Word(text, (term,))] if text == _RETURNS:
            terms, returned = terms[:-1], type_for(term, names)
    given = [None if each == _OMITTED else type_for(each, names) for each in terms]
    owner = _owner_of(Name(step.module, step.function), given, names)
    if (compiler := _compiler_of(owner)) is None:
        raise Stale(f"{step.function} is not a function that Numba compiles when it is called")
    return Request(owner, _with_defaults(compiler.py_func, given), returned)


def _with_defaults(function: Callable[..., Any], given: list[Any]) -> tuple[Any, ...]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
    if len(given) > len(parameters):
        raise Stale(f"the function takes ({', '.join(each.name for each in parameters)})")
    arguments = given + [None] * (len(parameters) - len(given))
    for position, parameter in enumerate(parameters):
        if arguments[position] is None:
            if parameter.default is parameter.empty:
                raise Stale(f"the line has no type for the parameter {parameter.name}")
            arguments[position] = types.Omitted(parameter.default)
    return tuple(arguments)


def _compiler_of(owner: Any) -> Any:
    """The object in a global that does the compiling, if any. It runs no code of a proxy's."""
    kind = type(owner)
    if issubclass(kind, CPUDispatcher):
        return owner
    if issubclass(kind, DUFunc):
        return owner._dispatcher
    return owner.gufunc_builder.nb_func if issubclass(kind, GUFunc) else None


def _name_of(compiler: Any, arguments: tuple[Any, ...], names: Names) -> Name:
    function = compiler.py_func
    if kind := function.__globals__.get(_CLASS):
        return names.name_of(*jitclass_behind(kind.class_type.instance_type))
    if function.__code__.co_varnames[:1] == (_SELF,):
        module, name = names.name_of(*jitclass_behind(arguments[0]))
        return Name(module, f"{name}.{function.__code__.co_names[0]}")
    if isinstance(compiler, CPUDispatcher):  # A search may ask about every global of every module.
        return names.name_of(lambda each: each is compiler, function)
    return names.name_of(lambda each: _compiler_of(each) is compiler, function)


def _owner_of(name: Name, arguments: list[Any], names: Names) -> Any:
    """Python reaches a jitclass through functions that Numba writes, so those stand for it."""
    outer, _, member = name.attribute.rpartition(".")
    kind: Any = names.find(name._replace(attribute=outer)) if outer else None
    if type(kind) is JitClassType and arguments[:1] == [kind.class_type.instance_type]:
        written = vars(boxing._specialize_box(arguments[0])).get(member)
        if isinstance(written, property):
            return written.fset
        return cells_of(written).get("method") if inspect.isfunction(written) else None
    found = names.find(name)
    return found._ctor if type(found) is JitClassType else found
