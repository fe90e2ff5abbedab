"""One `override()` that is under way, and whose blocks win where several are."""

import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from numbaconf.config.config import Config
from numbaconf.config.exports import Texts
from numbaconf.runtime.config_modules import ConfigModule
from numbaconf.schema.modules import MODULES, OPTIONS, PREFIX, is_option, split
from numbaconf.schema.own_fields import OPENMP
from numbaconf.schema.registry import BY_ATTRIBUTE

# Microsoft's OpenMP has one count for the whole process.
_SHARED_BY_THREADS = (OPENMP,) if sys.platform == "win32" else ()

# The threads and tasks that had a block where the caller's context came from, outermost first.
_OWNERS: ContextVar[tuple[object, ...]] = ContextVar("numbaconf_owners", default=())
_numbers = count(1)
_GLOBALS = {"boundscheck": "NUMBA_BOUNDSCHECK", "debug": "NUMBA_DEBUGINFO"}


@dataclass(eq=False, repr=False)
class Block:
    """An open override: its settings, and what must be put back when it ends."""

    texts: Texts
    thread: int | None = None  # The thread that began it; `None` if it was inherited.
    owner: object = None  # The asyncio task that began it, or else that thread.
    number: int = 0  # In the order that blocks began.
    values_before: Mapping[str, Any] = field(default_factory=dict)
    attributes_before: Mapping[ConfigModule, Mapping[str, Any]] = field(default_factory=dict)
    # The earlier value of each thread count that it changed; `None` if that pool had not started.
    counts_before: dict[str, int | None] = field(default_factory=dict)

    def claim(self, others: Iterable["Block"]) -> None:
        """Make this the latest block, and the calling task's or thread's."""
        self.thread, self.owner, self.number = threading.get_ident(), _caller(), next(_numbers)
        with_blocks = {each.owner for each in others} - {self.owner}
        _OWNERS.set((*(each for each in _OWNERS.get() if each in with_blocks), self.owner))

    @property
    def sets_threads(self) -> bool:
        return any("_THREADS" in name for name in self.texts)

    @property
    def is_this_threads(self) -> bool:
        return self.thread == threading.get_ident()

    def attributes_to_restore(self, config: Config, module: ConfigModule) -> dict[str, Any]:
        """Return the attributes that a config module should get back, now that the block has ended.

        They are those whose settings have their earlier values again in `config`. Parsing the
        environment would not restore one that a library had assigned.
        """
        before = self.attributes_before.get(module, {})
        back = [
            name for name in self.texts if config.values.get(name) == self.values_before.get(name)
        ]
        names = (name for name, setting in BY_ATTRIBUTE.items() if setting.variable in back)
        return {name: before[name] for name in names if name in before}

    def hand_counts_to(self, others: Iterable["Block"]) -> None:
        """Pass the job of restoring a count to a later block of this thread that changed it too.

        This happens when blocks do not end in reverse order, as with the tasks of one event loop.
        """
        later = (each for each in others if each.number > self.number)
        for block in sorted(later, key=lambda each: each.number):
            for name in self.counts_before.keys() & block.counts_before.keys():
                if block.thread == self.thread or name in _SHARED_BY_THREADS:
                    block.counts_before[name] = self.counts_before.pop(name)


def overrides_of(blocks: Iterable[Block]) -> dict[str, str | None]:
    """Merge the settings of the blocks. Where they disagree, the last one wins."""
    texts: dict[str, str | None] = {}
    owners: dict[str, object] = {}  # Those of the options by module.
    for block in blocks:
        for option, owner in list(owners.items()):
            # Another thread's longer key must not beat this block.
            is_beaten = owner not in (None, block.owner) and any(
                _covers(n, option) for n in block.texts
            )
            if (
                is_beaten or MODULES in block.texts
            ):  # As `None`, which stands for the whole section.
                del texts[option], owners[option]
        texts.update(block.texts)
        owners.update(dict.fromkeys(filter(is_option, block.texts), block.owner))
    return texts


def _covers(variable: str, option: str) -> bool:
    """Whether a setting decides the same thing as an option by module, for all its functions."""
    if _topic_of(variable) != _topic_of(option):
        return False
    return not is_option(variable) or f"{split(option)[0]}.".startswith(f"{split(variable)[0]}.")


def _topic_of(variable: str) -> str:
    """What a variable decides. An option by module may decide the same as a global setting."""
    return _GLOBALS.get(split(variable)[1], split(variable)[1]) if is_option(variable) else variable


def in_callers_order(blocks: Iterable[Block]) -> tuple[Block, ...]:
    """Sort blocks so that the caller's own win, then those around it, and then the latest."""
    owners = (threading.current_thread(), *_OWNERS.get())
    ranks = {owner: rank for rank, owner in enumerate(owners)}
    return tuple(sorted(blocks, key=lambda each: (ranks.get(each.owner, -1), each.number)))


def disagree_on(matters: Callable[[str], bool], blocks: Iterable[Block]) -> bool:
    """Whether two threads or tasks have given different values to a variable that matters."""
    by_owner: dict[object, list[Block]] = {}
    for block in sorted(blocks, key=lambda each: each.number):
        if block.owner:
            by_owner.setdefault(block.owner, []).append(block)
    if len(by_owner) < 2:
        return False
    given: dict[str, set[tuple[object, str | None]]] = {}  # By topic.
    for owner, own in by_owner.items():
        for name, text in overrides_of(own).items():
            names = [f"{PREFIX}*.{each}" for each in OPTIONS] if name == MODULES else [name]
            for each in filter(matters, names):
                given.setdefault(_topic_of(each), set()).add((owner, text))
    # With several owners and several texts, two of the owners differ.
    return any(
        all(len(set(each)) > 1 for each in zip(*pairs, strict=True)) for pairs in given.values()
    )


def _caller() -> object:
    with suppress(KeyError, RuntimeError):  # No event loop is running here.
        return sys.modules["asyncio"].current_task() or threading.current_thread()
    return threading.current_thread()
