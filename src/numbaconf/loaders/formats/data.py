"""Variables in a tree of data, whichever tool it is for and whichever syntax it came in."""

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import lru_cache, partial
from typing import NamedTuple

from numbaconf.loaders.assignment import NAME, Assignment, Garbled, literal, unsure
from numbaconf.loaders.formats.shell import load_shell
from numbaconf.loaders.formats.tox_and_pytest import load_ini
from numbaconf.loaders.shapes import FORWARDING_KEY, load_shapes
from numbaconf.loaders.snippets import embedded
from numbaconf.loaders.text import TextFile, quoted_like


class Scalar(NamedTuple):
    text: str | None  # `None` for a null, or for what a tag computes.
    start: int
    end: int
    can_be_rewritten: bool = True


Branch = list[tuple[Scalar | None, "Scalar | Branch"]]  # The items of a list have no key.


class _Holds(Enum):
    """What the heading above a value suggests."""

    VARIABLES = auto()
    COMMANDS = auto()
    PROSE = auto()
    TOX_INI = auto()
    CHOICES = auto()  # A matrix, whose entries mean whatever the job makes of them.
    ANYTHING = auto()


_HEADINGS = {
    _Holds.VARIABLES: r"(?!pass).*env(iron(ment)?)?([-_]?var(iable)?s)?|variables",
    _Holds.COMMANDS: r"(.*[-_])?(run|script|commands?|cmds?|entrypoint|shell|bash)|args",
    _Holds.PROSE: r"(display|short|long)?[-_]?(name|title|label|description|desc|summary|help|doc"
    r"|comment|notes?|message|text|body|placeholder|content|prompt|if|(std)?(out|err)(put)?)",
    _Holds.TOX_INI: "legacy_tox_ini",
    _Holds.CHOICES: "matrix",
}
_NAME = re.compile(NAME)
_ITEM = re.compile(rf"((?:[DR]:)*({NAME})(?: ?= ?|$))((?:(?!\s\w+=).)*)")
_ITEMS = re.compile(r"(?:\w++=\S*+ *+)++")  # Several on a line, as Travis has them.
_CONCERNS_US = re.compile(rf"{NAME}|-profile")
_SMALL = 10  # The most keys that the description of one variable has.


def load_data(root: Branch, file: TextFile) -> list[Assignment]:
    """Find the variables in a tree of data, and in the commands that it holds.

    A variable may be a key, a `name` beside a `value`, or a `NAME=value` item.
    """
    found: dict[int, Assignment] = {}
    seen = set()  # An anchored block is met again at each of its aliases.
    stack: list[tuple[Scalar | Branch, _Holds]] = [(root, _Holds.ANYTHING)]
    while stack:
        node, holds = stack.pop()
        if (id(node), holds) in seen:
            continue
        seen.add((id(node), holds))
        if isinstance(node, Scalar):
            assignments = _in_text(node, holds, file)
        else:
            assignments = _in_branch(node, holds, file)
            stack += ((child, _below(key, holds)) for key, child in node if not _is_variable(key))
        for each in assignments:
            if each.is_sure or each.name_at not in found:
                found[each.name_at] = each
    return [found[offset] for offset in sorted(found)]


def _below(key: Scalar | None, holds: _Holds) -> _Holds:
    if key is None or key.text == "<<" or holds is _Holds.CHOICES:
        return holds
    return _heading((key.text or "")[:100].lower())


@lru_cache(maxsize=1024)
def _heading(key: str) -> _Holds:
    matching = (holds for holds, pattern in _HEADINGS.items() if re.fullmatch(pattern, key))
    return next(matching, _Holds.ANYTHING)


def _is_variable(node: Scalar | Branch | None) -> bool:
    return isinstance(node, Scalar) and _NAME.fullmatch(node.text or "") is not None


def _fields(node: Scalar | Branch) -> dict[str, Scalar | Branch]:
    if isinstance(node, Scalar) or len(node) > _SMALL:
        return {}
    return {key.text.lower(): child for key, child in node if key and key.text}


def _in_branch(branch: Branch, holds: _Holds, file: TextFile) -> Iterator[Assignment]:
    is_sure, fields = holds is _Holds.VARIABLES, _fields(branch)
    name = fields.get("name") or fields.get("key")
    if isinstance(name, Scalar) and _is_variable(name) and (is_sure or "value" in fields):
        yield _variable(name, fields.get("value"), is_sure, file)
    for key, child in branch:
        if key and _is_variable(key):
            inner = _fields(child)
            default = inner.get("default", child) if is_sure else child  # As Poe has it.
            yield _variable(key, inner.get("value", default), is_sure, file)
        elif key and (forwarded := FORWARDING_KEY.fullmatch(key.text or "")):
            yield _variable(key._replace(text=forwarded[1]), child, False, file)


def _variable(
    key: Scalar, value: Scalar | Branch | None, is_sure: bool, file: TextFile
) -> Assignment:
    name = key.text or ""
    name_at = max(key.start, file.text.find(name, key.start, key.end))
    text = value.text if isinstance(value, Scalar) else None
    if not is_sure:
        return unsure(name, text, file, name_at)
    if text is None or not isinstance(value, Scalar):
        return Assignment(name, None, file=file, name_at=name_at)
    typed = file.text[value.start : value.end]
    return Assignment(
        name,
        literal(text),
        file=file,
        name_at=name_at,
        value_at=value.start,
        value_span=(value.start, value.end) if value.can_be_rewritten else None,
        quote=partial(quoted_like, typed),
        garbled=_as_a_number(typed, file),
    )


def _as_a_number(typed: str, file: TextFile) -> Garbled | None:
    if not re.fullmatch(r"\d+\.\d*0", typed) or not file.path.suffix.lower().startswith(".y"):
        return None
    because = "GitHub Actions and Compose take it for a number"
    return Garbled(typed.rstrip("0").removesuffix("."), because, "put it in quotes")


def _in_text(scalar: Scalar, holds: _Holds, file: TextFile) -> Iterator[Assignment]:
    text, start, end = scalar.text or "", scalar.start, scalar.end
    if holds is _Holds.PROSE or not _CONCERNS_US.search(text):
        return
    if holds is _Holds.VARIABLES and (item := _ITEM.fullmatch(text)):
        name_at = max(start, file.text.find(item[2], start, end))
        if "=" not in text:  # It passes a variable on.
            yield Assignment(item[2], None, file=file, name_at=name_at)
            return
        span = (start, end) if scalar.can_be_rewritten else None
        quote = partial(_quote_item, file.text[start:end], item[1])
        yield Assignment(
            item[2], literal(item[3]), file=file, name_at=name_at, value_span=span, quote=quote
        )
    elif holds is _Holds.VARIABLES or _ITEMS.fullmatch(text):
        yield from embedded(load_shapes, f"export {text}".replace("\n", " "), file, start, end)
    else:
        readers: dict[_Holds, Callable[[TextFile], Iterator[Assignment]]] = {
            _Holds.COMMANDS: load_shell,
            _Holds.TOX_INI: load_ini,
        }
        yield from embedded(readers.get(holds, load_shapes), text, file, start, end)


def _quote_item(typed: str, head: str, value: str) -> str:
    stays_plain = typed.startswith(head) and re.fullmatch(r"[\w+./-]*", value)
    return head + value if stays_plain else quoted_like(typed, head + value)
