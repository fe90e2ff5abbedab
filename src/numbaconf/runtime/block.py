"""One `override()` that is under way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numbaconf.config.config import Config
from numbaconf.config.exports import Texts
from numbaconf.schema.registry import BY_ATTRIBUTE


@dataclass(eq=False)
class Block:
    """Its settings, and what it found when it began."""

    texts: Texts
    values_before: Mapping[str, Any] = field(default_factory=dict)
    attributes_before: Mapping[str, Any] = field(default_factory=dict)
    threads_before: int | None = None  # On the thread that began it, if the pool had started.

    @property
    def sets_threads(self) -> bool:
        return any("_THREADS" in name for name in self.texts)

    def attributes_to_restore(self, config: Config) -> dict[str, Any]:
        """What a library had assigned on `numba.config` comes back with the setting's value."""
        back = [
            name for name in self.texts if config.values.get(name) == self.values_before.get(name)
        ]
        names = (name for name, setting in BY_ATTRIBUTE.items() if setting.variable in back)
        return {
            name: self.attributes_before[name] for name in names if name in self.attributes_before
        }
