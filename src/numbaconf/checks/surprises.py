"""Values that parse, and yet deserve a word."""

import re
from collections.abc import Iterator
from pathlib import Path

from numbaconf.checks.bindings import Given, each_value
from numbaconf.findings import Finding, Impact, Rule
from numbaconf.machine.capabilities import CAPABILITIES, NUMBA_CUDA_FLOOR
from numbaconf.schema.cuda_kinds import Documented
from numbaconf.schema.numba_kinds import Capability
from numbaconf.schema.target import importable

SURPRISING_VALUE = Rule(
    "surprising-value",
    Impact.DOUBT,
    "Numba takes the value, but it does not do what its author probably hopes.",
    "cache_dir: /dev/null",
    "cache_dir: /tmp/numba-cache",
)
UNKNOWN_CAPABILITY = Rule(
    "unknown-capability",
    Impact.DOUBT,
    "No known GPU has this compute capability, and no known toolkit compiles for it.",
    'force_cuda_cc: "8.5"',
    'force_cuda_cc: "8.6"',
)
MISSING_PACKAGE = Rule(
    "missing-package",
    Impact.DOUBT,
    "The setting needs a package that is not installed beside Numba.",
    "`cuda_use_nvidia_binding: 1` without cuda-bindings.",
    "Install the package, or delete the setting.",
)

_SWITCH_WORDS = ("0", "1", "true", "false", "on", "off", "yes", "no", "none")


@each_value
def cache_stays_on(given: Given) -> Iterator[Finding]:
    if given.setting.key == "cache_dir" and given.text.strip().lower() in ("", "/dev/null", "nul"):
        yield given.breaks(
            SURPRISING_VALUE,
            "this cache directory does not turn caching off; Numba caches elsewhere",
            "name a writable directory, or delete the setting; only cache.mode turns caching off",
        )


@each_value
def odd_path(given: Given) -> Iterator[Finding]:
    if not isinstance(given.value, Path):
        return
    words = getattr(given.setting.kind, "words", ())
    if given.text.lower() in _SWITCH_WORDS and given.text.lower() not in words:
        yield given.breaks(
            SURPRISING_VALUE,
            f"{given.setting.key} is a path, not a switch: this names a file called {given.text}",
            "write a path, or delete the setting",
        )
    elif str(given.value).startswith("~"):
        yield given.breaks(
            SURPRISING_VALUE,
            "there is no such home here, so the ~ becomes part of the path",
            "write out the path" + ", or set HOME" * (given.value.parts[0] == "~"),
        )
    elif reference := re.search(r"\$\{?[A-Z_][A-Z0-9_]*\}?|%[A-Z_]{3,}%", given.text):
        yield given.breaks(
            SURPRISING_VALUE,
            f"nothing expands {reference[0]} here, so it becomes part of the path",
            "write out the path; a configuration file may also have ${NAME}, with the braces",
        )


@each_value
def odd_capability(given: Given) -> Iterator[Finding]:
    if not isinstance(given.setting.kind, Capability) or given.value is None:
        return
    if given.value not in CAPABILITIES:
        family = [str(each) for each in CAPABILITIES if each.major == given.value.major]
        yield given.breaks(
            UNKNOWN_CAPABILITY,
            f"no known GPU has compute capability {given.value}",
            f"write one of {', '.join(family or map(str, CAPABILITIES))}",
        )
    elif given.text.strip().lower().endswith(("a", "f")):
        yield given.breaks(
            SURPRISING_VALUE,
            f"Numba drops the suffix of {given.text}, and compiles for plain {given.value}",
            f'write "{given.value}"',
        )
    elif (
        given.setting.key == "cuda_default_ptx_cc"
        and given.target.numba_cuda
        and given.value < NUMBA_CUDA_FLOOR
    ):
        yield given.breaks(SURPRISING_VALUE, "numba-cuda raises this to 7.5", "write 7.5 or higher")


@each_value
def undocumented_number(given: Given) -> Iterator[Finding]:
    kind = given.setting.kind
    if isinstance(kind, Documented) and given.value is not None and given.value not in kind.range:
        limits = f"{kind.range[0]} to {kind.range[-1]}"
        message = f"NVIDIA documents {given.setting.variable} only from {limits}"
        help = "write a number in that range, unless you know that your driver honours this one"
        yield given.breaks(SURPRISING_VALUE, message, help)


@each_value
def retired_value(given: Given) -> Iterator[Finding]:
    key, release = given.setting.key, given.target.release
    if key == "captured_errors" and given.value == "old_style" and release >= (0, 59):
        message = "old_style is deprecated, and gone from Numba 0.61"
        yield given.breaks(SURPRISING_VALUE, message, "write new_style")
    if key == "use_legacy_type_system" and given.value is False:
        message = "the other type system was never finished: it lacks float64, or fails on import"
        yield given.breaks(SURPRISING_VALUE, message, "delete the setting")


@each_value
def missing_binding(given: Given) -> Iterator[Finding]:
    requested = given.setting.key == "cuda_use_nvidia_binding" and given.value
    if requested and given.target.installed and not importable("cuda"):
        yield given.breaks(
            MISSING_PACKAGE,
            "NVIDIA's binding is requested but not installed, so Numba turns it off",
            "pip install cuda-bindings, or delete the setting",
        )
