"""Starts the caching of compiled code, once the program has a function that may need it."""

from collections.abc import Callable

from numbaconf.config.config import Config
from numbaconf.config.isolation import CODE_CHANGING
from numbaconf.patching.first_decoration import before_first_decoration
from numbaconf.schema.modules import MODULES
from numbaconf.schema.own_fields import CACHE_MODE
from numbaconf.startup import HOOK, without_collections


class CacheStart:
    """Adds the settings to the keys of other caches, and installs ours if it has work to do."""

    def __init__(
        self, in_force: Callable[[], Config | None], install: Callable[[], object]
    ) -> None:
        self._in_force, self._install = in_force, install
        self._is_waiting = self._has_begun = False

    def follow(self) -> None:
        """Act on a configuration that has just been put in force."""
        if self._has_begun:
            self._install_if_needed()
        elif not self._is_waiting:
            self._is_waiting = True
            before_first_decoration(self._begin)
            HOOK.after_import(  # It has its own dispatchers, and can do without Numba.
                "numba_cuda_mlir.descriptor", lambda _: without_collections(self._begin)
            )

    def _begin(self) -> None:
        from numbaconf.patching.index_keys import add_to_index_keys

        if not self._has_begun:
            attributes = {name: each.attribute for name, each in CODE_CHANGING.items()}
            add_to_index_keys({**attributes, MODULES: None})
            self._has_begun = True
        self._install_if_needed()

    def _install_if_needed(self) -> None:
        values = config.values if (config := self._in_force()) else None
        if values and (
            values[CACHE_MODE] != "numba" or values["NUMBACONF_CACHE_ON_MISS"] != "compile"
        ):
            self._install()
