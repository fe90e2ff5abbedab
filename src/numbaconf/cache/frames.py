"""The stack of compiles that are under way, and the steps that each is seen to take.

`cache.hooks` appends the steps. Besides those here, a step may be a guard with its
value, a resolution guard, or just the name of a topic that was touched.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_CALLS_FOR_EACH_FRAME = 100  # At most, that our hooks put between one compile and the next.


@dataclass(eq=False, repr=False)
class Frame:
    """One compile, or one look-up, that is under way in this thread."""

    owner: Any  # The dispatcher; `None` for a helper that is compiled for a lowering.
    steps: list[Any] | None = None  # `None` while nothing is being recorded.
    is_numbas: bool = False
    is_wanted: bool = False  # Whether it, or a caller, has `cache=True`.
    is_evaluating: bool = False  # Whether an entry's guards are being evaluated for it.
    arguments: tuple[Any, ...] = ()
    on_compiled: Callable[[Any], None] | None = None  # Takes the result.
    cleanup: ExitStack = field(default_factory=ExitStack)  # Runs however the compile ends.
    made: dict[Any, Any] = field(default_factory=dict)  # Its inner functions and its stencils.
    winner: Any = None  # The template that typed the last call.
    body: Any = None  # The dispatcher that it gave, if it is an overload.
    bodies: set[Any] = field(default_factory=set)  # Each one that an overload has given.
    emission: Any = None  # What a third-party code generator is emitting, while one runs.
    has_static_variables: bool = False  # Whether such a generator has given it any.
    chosen: dict[Any, Any] = field(default_factory=dict)  # The implementation of each call.
    lowering: tuple[Any, Any] = None, None  # The last type made a constant or boxed, and its value.

    def note(self, step: Any) -> None:
        """Add a step, if this frame is recording."""
        if self.steps is not None:
            self.steps.append(step)

    def forget_guards_since(self, start: int) -> None:
        """Drop the steps of something that one guard will run again as a whole."""
        steps = self.steps or []
        steps[start:] = [each for each in steps[start:] if _outlasts_guards(each)]

    @contextmanager
    def evaluating(self) -> Iterator[list[Any]]:
        """Collect the steps that are taken in a block apart, and give them to it."""
        before = self.steps, self.is_evaluating, self.is_numbas
        steps: list[Any] = []
        self.steps, self.is_evaluating, self.is_numbas = steps, True, False
        try:
            yield steps
        finally:
            self.steps, self.is_evaluating, self.is_numbas = before


class _Frames(threading.local):
    def __init__(self) -> None:
        self.stack: list[Frame] = []
        # These are remembered until the outermost compile ends.
        self.failures: dict[
            Any, tuple[Exception, Any, list[Any]]
        ] = {}  # See `cache.hooks.failures`.
        self.warnings: dict[str, Any] = {}  # Those that Numba has made, by their text.
        # This is remembered only while nothing is compiled. See `cache.keys.fingerprint`.
        self.reached: dict[Any, Any] = {}


FRAMES = _Frames()


class Circular(BaseException):
    """A guard needs the typing of the function that is being looked up, so it must be compiled.

    It is no `Exception`, so that Numba neither wraps it nor remembers it as a typing failure.
    """

    def __init__(self, frame: Frame) -> None:
        self.frame = frame


class Typed(NamedTuple):
    """A step: a Python object was given a type, and so may have become a constant."""

    value: Any


class Pickled(NamedTuple):
    """A step: an object was pickled into the code, as an exception or an objmode block is."""

    data: bytes
    value: Any


class Used(NamedTuple):
    """A step: one of Numba's own compiled functions was called."""

    library: Any
    flags: str | None = None  # Those that it would have got, had this been its first call.


class Made(NamedTuple):
    """A step: a library was made as a part of this compile, as for a parallel loop."""

    library: Any


class Refusal(NamedTuple):
    """A step: something happened that no guard can stand for."""

    reason: str
    is_for_numbas_too: bool = False  # Numba's own functions are otherwise taken on trust.


def _outlasts_guards(step: Any) -> bool:
    """Whether a step is about the code that was made, and not about how it was chosen."""
    return type(step) in (Pickled, Made) or (type(step) is Refusal and step.is_for_numbas_too)


def run_in(frame: Frame, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function with a frame on top of the stack.

    This is no context manager, since an interrupt could keep one from ever taking the frame off.
    """
    stack, limit = FRAMES.stack, sys.getrecursionlimit()
    depth = len(stack)
    frame.is_wanted = bool(stack) and stack[-1].is_wanted
    if stack and not stack[-1].is_evaluating:
        FRAMES.reached.clear()
    try:
        stack.append(frame)
        # A chain of calls that Numba can compile must not become too deep because of our hooks.
        sys.setrecursionlimit(limit + _CALLS_FOR_EACH_FRAME)
        with frame.cleanup:
            if depth:
                return function(*args, **kwargs)
            return _with_room_for_calls(function, *args, **kwargs)
    except Exception:
        FRAMES.reached.clear()
        if depth and frame.is_numbas:  # Why it failed may decide what the caller tries next.
            for step in frame.steps or ():
                stack[depth - 1].note(step)
        raise
    finally:
        del stack[depth:]
        if sys.getrecursionlimit() == limit + _CALLS_FOR_EACH_FRAME:  # Or the program has set it.
            sys.setrecursionlimit(limit)
        if not depth:
            FRAMES.failures, FRAMES.reached, FRAMES.warnings = {}, {}, {}


def _with_room_for_calls(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function, with one large block of Python's stack for all the calls below it.

    CPython maps a block of 16 KiB when a call does not fit, and unmaps it when that call returns.
    Our hooks deepen the stack, and a busy loop that they push onto the edge of a block can make a
    compile a fifth slower. A frame of 512 KiB gets a block of twice that, and leaves the rest free.
    """
    return function(*args, **kwargs)


_with_room_for_calls.__code__ = _with_room_for_calls.__code__.replace(co_stacksize=2**16)
