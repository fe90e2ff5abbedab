"""The warnings that Numba gave as it compiled a function, which a hit gives again."""

import sys
import warnings
from types import CodeType
from typing import Any, NamedTuple

from numba.core import ir
from numba.core.errors import NumbaWarning, WarningsFixer  # type: ignore[attr-defined]

from numbaconf.cache.errors import Unusable
from numbaconf.cache.frames import FRAMES
from numbaconf.patching.exceptions import tolerating


class Warned(NamedTuple):
    """A step: Numba made a warning. The program's filters may have hidden it in that run."""

    category: Any
    message: str
    about: tuple[Any, ...] | None  # The arguments of the `Loc` that its text quotes.
    module: str | None  # The one of Numba's that gave it, unless it was given for a line of `path`.
    path: str
    line: int

    @classmethod
    def of(cls, warning: Any, caller: Any) -> "Warned":
        """`caller` is the Python frame that made the warning."""
        loc = warning.loc
        about = loc and (loc.filename, loc.line, loc.col, loc.maybe_decorator)
        module, line = caller.f_globals["__name__"], caller.f_lineno
        warned = cls(type(warning), str(warning.msg), about, module, "", line)
        if caller.f_code is not WarningsFixer.flush.__code__:
            return warned
        # Numba holds back those of type inference, and then gives their text again.
        first: Warned = FRAMES.warnings.get(warning.msg, warned)
        place = {"path": caller.f_locals["filename"], "line": caller.f_locals["lineno"]}
        return first._replace(module=None, **place)


class Warnings(NamedTuple):
    """The warnings of one compile, and where its function then was."""

    given: list[Warned]
    path: str
    line: int

    def replay(self, code: CodeType) -> None:
        """Give each again. One that is an error raises `Unusable`, so that a compile raises it."""
        given_already = {each[:2] for each in FRAMES.warnings.values()}  # By a callee or a guard.
        for each in (each for each in self.given if each[:2] not in given_already):
            with tolerating(each.category):
                self._give(each, code)
                continue
            raise Unusable("it gives a warning, which is now an error")

    def _give(self, warned: Warned, code: CodeType) -> None:
        about = warned.about and ir.Loc(*self._moved(code, *warned.about))
        warning = warned.category.__new__(warned.category)
        NumbaWarning.__init__(warning, warned.message, about)
        if module := sys.modules.get(warned.module or ""):
            shown = vars(module).setdefault("__warningregistry__", {})
            place = str(module.__file__), warned.line
            warnings.warn_explicit(warning, None, *place, warned.module, shown)
        else:
            path, line = self._moved(code, warned.path, warned.line)
            warnings.warn_explicit(str(warning), warned.category, path, line)
        FRAMES.warnings[str(warning)] = warned

    def _moved(self, code: CodeType, path: str, line: int, *rest: Any) -> tuple[Any, ...]:
        """A place as it is now, if it is in the function's own file."""
        if path != self.path or not line:
            return path, line, *rest
        return code.co_filename, line + code.co_firstlineno - self.line, *rest
