"""The compilers whose work the cache records: Numba's for the CPU, and numba-cuda's.

numba-cuda shares Numba's types, but has its own copies of the contexts and of the tables that
extensions are registered in. Once it is imported, `cache.cuda.hooks` adds it here.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import datamodel, funcdesc, registry, rewrites, target_extension
from numba.core.typing.typeof import typeof_impl


class Backend(NamedTuple):
    descriptor: Any  # It makes `typing_context` and `target_context` when they are first used.
    models: Any
    typeof: Any
    rewrites: Any
    declare: Callable[[Any, str, Any], Any]  # Makes a descriptor for a symbol and a signature.


def _declare(_context: Any, symbol: str, signature: Any) -> Any:
    return funcdesc.ExternalFunctionDescriptor(symbol, signature.return_type, signature.args)


CPU = Backend(
    registry.cpu_target, datamodel.default_manager, typeof_impl, rewrites.rewrite_registry, _declare
)
BACKENDS = {"cpu": CPU}  # By Numba's name for each.


def current() -> Backend:
    """The one that this thread is compiling for."""
    return BACKENDS.get(target_extension.current_target(), CPU) if len(BACKENDS) > 1 else CPU


def typing_context() -> Any:
    return current().descriptor.typing_context


def in_use() -> list[Backend]:
    """Those whose tables the present compile may read. numba-cuda falls back on Numba's."""
    return [CPU] if (target := current()) is CPU else [CPU, target]
