"""What to do about a function that is compiled, by the reason that the cache gives for it."""

import re

CACHE_ALL = "write cache: {mode: all}"
_WARM = "make this call when you warm the cache"
_SPLIT = "move the rest of its work into functions that it calls, which are cached"
_CANNOT = re.compile(r"(?:.*cannot|last time, it could not) be cached because (.*)", re.DOTALL)

# A phrase of the reason, and its cure. The first that fits is given.
_FOR_OBSTACLES = {
    "pointers, large arrays": f"{CACHE_ALL}, which keeps code that holds an address",
    "array on the GPU": "pass the array as an argument",
    "no known owner": "keep the array or the ctypes function in a plain global, and use that",
    "not a constant": "make it a plain number, tuple or array, or pass it as an argument",
    "a recursion": "make the circle one function, which calls itself with the same types",
    "in object mode": "give it looplift=False, and move its loops into njit functions",
    "may read a large array": "pass the array as an argument",
    "while Numba compiles": "have the extension read that once, as it is imported",
    "compiled outside the cache": "turn the cache on before anything is compiled",
    "is in cache.skip": "take that module out of cache.skip, and warm the cache",
}
_FOR_MISSES = {
    "never asked for": f"{CACHE_ALL}, and warm the cache",
    "cache.mode is off": f"{CACHE_ALL}, and warm the cache",
    "needs a compile": "turn that setting off, and warm the cache",
    "recompile()": "do not call recompile(), since the cache notices changes by itself",
    "already in use": "define the function only once in a process",
    "now an error": "mend what the warning is about, or do not make it an error",
    "an extension generates": f"{_WARM}, unless the extension compiles in an address of this run",
}


def obstacle_in(reason: str) -> str | None:
    """The construct that keeps a function out of the cache, unless the user asked for that."""
    found = _CANNOT.fullmatch(reason) if reason.startswith("it cannot") else None
    return found[1] if found and "cache.skip" not in found[1] else None


def cure_for(reason: str) -> str:
    """What would let a later run load a function that is compiled for this reason."""
    found = _CANNOT.fullmatch(reason)
    cures, usual = (_FOR_OBSTACLES, _SPLIT) if found else (_FOR_MISSES, _WARM)
    return next((cure for phrase, cure in cures.items() if phrase in reason), usual)
