"""`compiler_log_level`: the level of Numba's own loggers."""

import logging

from numbaconf.config.config import Config

_VARIABLE = "NUMBACONF_COMPILER_LOG_LEVEL"


class LogLevel:
    """Sets the level of the `numba` logger, which all of Numba's loggers inherit."""

    def __init__(self) -> None:
        self._chosen: str | None = None
        self._programs_level = logging.NOTSET  # Restored when the setting is taken away.

    def follow(self, config: Config | None) -> None:
        """Set the level only if the setting has changed, so that the program may set its own."""
        chosen = config.values[_VARIABLE] if config else None
        if chosen == self._chosen:
            return
        logger = logging.getLogger("numba")
        if self._chosen is None:
            self._programs_level = logger.level
        self._chosen = "unknown"  # Should we be interrupted, the next call sets it again.
        logger.setLevel(chosen.upper() if chosen else self._programs_level)
        self._chosen = chosen
