"""`CodeCache`: puts the cache that `cache.mode` asks for in Numba's way, once Numba is there."""

from collections.abc import Callable
from types import ModuleType

from numbaconf.cache.cuda import slots
from numbaconf.cache.cuda.kernel_cache import KernelCache
from numbaconf.cache.policy import Policy, Report
from numbaconf.config.config import Config
from numbaconf.patching.events import Compile, Compiles
from numbaconf.runtime.compilations import keep
from numbaconf.startup import HOOK


class CodeCache:
    """Takes the place of Numba's cache for as long as the configuration in force has a mode."""

    def __init__(
        self, in_force: Callable[[], Config | None], listeners: list[Callable[[Report], None]]
    ) -> None:
        self.listeners = listeners
        self.policy = Policy(in_force, listeners)
        compiles = Compiles(lambda: None, self._compiled)
        listeners.append(lambda each: compiles.note(each.function, each.outcome, each.reason))
        self._kernels = KernelCache(self.policy)
        slots.install(self._kernels)
        # Among the last to be imported. We may be made in the middle of `import numba` itself.
        HOOK.after_import("numba.experimental", self._take_over)

    def _compiled(self, done: Compile) -> None:
        if self.policy.has_chosen_mode:
            keep(done)

    def _take_over(self, _module: ModuleType) -> None:
        try:
            from numbaconf.cache.hooks.slots import install  # These import Numba.
            from numbaconf.cache.lookup import FunctionCache

            install(cache := FunctionCache(self.policy))
        except (ImportError, AttributeError) as error:
            self.policy.give_up(error)
        else:
            HOOK.after_import("numba.cuda", lambda _: self._kernels.use(cache))
