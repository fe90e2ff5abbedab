"""One `override()` that is under way."""

import sys
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numbaconf.config.config import Config
from numbaconf.config.exports import Texts
from numbaconf.runtime.config_modules import ConfigModule
from numbaconf.schema.own_fields import OPENMP
from numbaconf.schema.registry import BY_ATTRIBUTE

# Microsoft's OpenMP has one count for the whole process.
_SHARED_BY_THREADS = (OPENMP,) if sys.platform == "win32" else ()


@dataclass(eq=False, repr=False)
class Block:
    """An open override: its settings, and what must be put back when it ends."""

    texts: Texts
    thread: int | None = None  # The thread that began it; `None` if it was inherited.
    values_before: Mapping[str, Any] = field(default_factory=dict)
    attributes_before: Mapping[ConfigModule, Mapping[str, Any]] = field(default_factory=dict)
    # The earlier value of each thread count that it changed; `None` if that pool had not started.
    counts_before: dict[str, int | None] = field(default_factory=dict)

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

    def hand_counts_to(self, later: Iterable["Block"]) -> None:
        """Pass the job of restoring a count to a later block of this thread that changed it too.

        This happens when blocks do not end in reverse order, as with the tasks of one event loop.
        """
        for block in later:
            for name in self.counts_before.keys() & block.counts_before.keys():
                if block.thread == self.thread or name in _SHARED_BY_THREADS:
                    block.counts_before[name] = self.counts_before.pop(name)


def overrides_of(blocks: Iterable[Block]) -> dict[str, str | None]:
    """Merge the settings of the blocks. Where they disagree, the last one wins."""
    return {name: text for block in blocks for name, text in block.texts.items()}
