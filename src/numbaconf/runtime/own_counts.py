"""Sets the thread counts that each Python thread has for itself: Numba's and OpenMP's.

The configuration belongs to the whole process, so it cannot say when these must change. A second
thread that enters the same override changes no setting, and still needs its own counts lowered.
"""

from numbaconf.config.config import Config
from numbaconf.runtime.block import Block
from numbaconf.runtime.freezing import THREADS
from numbaconf.runtime.process import Numba
from numbaconf.schema.own_fields import OPENMP
from numbaconf.threads.pools import openmp_count, openmp_libraries


class OwnCounts:
    """Reads and sets the calling thread's counts, which are named by their variables."""

    def __init__(self, numba: Numba) -> None:
        self._numba = numba

    def note(self, block: Block, outside: Config, inside: Config) -> None:
        """Save in a block the present value of each count that it is about to change."""
        for name in (THREADS, OPENMP):
            if name in block.texts or _count(name, inside) != _count(name, outside):
                block.counts_before[name] = self._get(name)

    def enter(self, block: Block, inside: Config) -> None:
        """Set the counts that `note` saved to their values inside the block."""
        for name in block.counts_before:
            self.set(name, _count(name, inside))

    def leave(self, block: Block, outside: Config) -> None:
        """Restore the saved counts. A pool that started inside the block follows `outside`."""
        for name, count in block.counts_before.items():
            self.set(name, count or _count(name, outside))

    def set(self, name: str, count: int | None) -> None:
        numba = self._numba
        if count and name == OPENMP:
            for library in openmp_libraries():
                library.set_num_threads(count)
        # Setting Numba's count starts its pool, so we skip that if it would change nothing.
        elif count and numba.is_imported and (count < numba.pool_size() or numba.layer()):
            numba.limit_threads(min(count, numba.pool_size()))

    def _get(self, name: str) -> int | None:
        if name == OPENMP:
            return next((library.num_threads for library in openmp_libraries()), None)
        return self._numba.threads_in_use()


def _count(name: str, config: Config) -> int | None:
    return openmp_count(config) if name == OPENMP else config.values[name]
