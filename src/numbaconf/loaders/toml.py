"""Parsing TOML at a cost that grows only with its size."""

import re
import tomllib
from typing import Any

# tomllib's time and memory grow with the square of the parts in one dotted key.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}""")


def parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. Raises `ValueError` if it is invalid, or `RecursionError` if it is too deep."""
    if _LONG_KEY.search(text):
        raise RecursionError("a key has over 100 parts")
    return tomllib.loads(text)
