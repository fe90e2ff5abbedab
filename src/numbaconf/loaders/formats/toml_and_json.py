"""Any TOML, and any JSON, with or without comments.

Their own parsers keep no positions, so they only vouch for a file and decode its strings.
"""

import json
import re
from collections.abc import Callable

from numbaconf.loaders.assignment import Assignment
from numbaconf.loaders.format import Format
from numbaconf.loaders.formats.data import Branch, Scalar, load_data
from numbaconf.loaders.text import TextFile
from numbaconf.loaders.toml import parse_toml

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_TOML_TOKEN = re.compile(
    r'''\#.*|(?P<text>"""(?s:[^\\]|\\.)*?"{3,5}|\'\'\'(?s:.)*?'{3,5}|'''
    rf"""{_STRING}|'.*?'|[^][\s{{}},=#"']+)|(?P<mark>[][{{}},=\n])"""
)
_JSON_COMMENT = r"//.*|/\*(?s:.*?)(?:\*/|\Z)"
_JSON_TOKEN = re.compile(
    rf"""{_JSON_COMMENT}|(?P<text>{_STRING}|[^][\s{{}},:"/]+)|(?P<mark>[][{{}},:])"""
)


def load_toml(file: TextFile) -> list[Assignment]:
    _vouch(parse_toml, file.text, "TOML", file)
    return load_data(_tree(_TOML_TOKEN, lambda text: parse_toml(f"v={text}")["v"], file), file)


def load_json(file: TextFile) -> list[Assignment]:
    # Editors' files have comments, and commas before a closing bracket.
    bare = re.sub(rf'("(?:[^"\\\n]|\\.)*+"?)|{_JSON_COMMENT}', r"\1", file.text)
    _vouch(json.loads, re.sub(r",(?=\s*+[]}])", "", bare), "JSON", file)
    return load_data(_tree(_JSON_TOKEN, json.loads, file), file)


def _vouch(parse: Callable[[str], object], text: str, syntax: str, file: TextFile) -> None:
    try:
        parse(text)
    except (ValueError, RecursionError) as error:
        raise file.syntax_error(0, f"this is not valid {syntax}: {error}", "correct it") from None


def _tree(tokens: re.Pattern[str], decode: Callable[[str], str], file: TextFile) -> Branch:
    root: Branch = []
    open_ = [root]
    keys: list[Scalar] = []  # Of the value that comes next.
    words: list[Scalar] = []  # Those since the last mark.
    in_header = False
    for token in tokens.finditer(f"{file.text}\n"):
        if text := token["text"]:
            value = decode(text) if text[0] in "\"'" else None if text == "null" else text
            words.append(Scalar(value, *token.span()))
            continue
        if not (mark := token["mark"]):
            continue
        if in_header:
            in_header = mark != "\n"
            if not in_header:
                open_, words = [_add(root, _parts(words, file), [])], []
        elif mark in "=:":
            keys, words = _parts(words, file), []
        elif mark == "[" and len(open_) == 1 and not keys and tokens is _TOML_TOKEN:
            in_header = True
        elif mark in "[{":
            open_.append(_add(open_[-1], keys, []))
            keys = []
        else:
            if words:
                _add(open_[-1], keys, words[0])
            keys, words = [], []
            if mark in "]}":
                open_.pop()
    return root


def _parts(words: list[Scalar], file: TextFile) -> list[Scalar]:
    """The keys in a dotted key."""
    keys = []
    for word in words:
        if file.text[word.start] in "\"'":
            keys.append(word)
        else:
            parts = re.compile(r"[^.]+").finditer(file.text, word.start, word.end)
            keys += (Scalar(part[0], *part.span()) for part in parts)
    return keys


def _add(branch: Branch, keys: list[Scalar], node: Scalar | Branch) -> Branch:
    """Put a node under its keys, and return the innermost branch."""
    for key in keys[:-1]:
        branch.append((key, inner := Branch()))
        branch = inner
    branch.append((keys[-1] if keys else None, node))
    return branch if isinstance(node, Scalar) else node


TOML = Format(load_toml, r".*\.toml")
JSON = Format(load_json, r".*\.(jsonc?|code-workspace)", may_be_configuration=True)
