"""Renames a name throughout Numba, in its bytecode as it is imported, as a later release might."""

from importlib.machinery import SourceFileLoader
from types import CodeType

# These also belong to Python, NumPy, llvmlite or Numba's C code, which would not follow a rename.
# Each goes missing only while numbaconf looks for it.
SHARED = {
    *("__init__", "compile", "dumps", "loads", "get_host_cpu_name", "update", "_helperlib"),
    *("cast", "add_llvm_module", "__call__", "cache", "flush", "func", "generic", "get_function"),
    *("_dispatcher", "_can_compile", "_compile_for_args", "_insert"),
    *("config", "finalize", "values"),
}


def rename(old):
    """Call this before Numba is imported."""
    if old in SHARED:
        hide(old)
        return
    get_code = SourceFileLoader.get_code

    def renamed(thing):
        if isinstance(thing, CodeType):
            parts = {part: renamed(getattr(thing, part)) for part in ("co_names", "co_consts")}
            return thing.replace(**parts)
        if type(thing) is tuple:
            return tuple(map(renamed, thing))
        return f"{old}_renamed" if type(thing) is str and thing == old else thing

    def get_renamed_code(loader, module):
        code = get_code(loader, module)
        return renamed(code) if module.split(".")[0] == "numba" else code

    SourceFileLoader.get_code = get_renamed_code


def hide(old):
    from numbaconf.patching import feature

    exists = feature._exists
    feature._exists = lambda module, name: name.split(".")[-1] != old and exists(module, name)
