"""The first reload, as Numba is imported. It loads the runtime only if something asks for it."""

import os

from numbaconf.config.activation import ACTIVATE, activation
from numbaconf.config.sources import Sources
from numbaconf.findings import ConfigError


def activate_if_asked() -> None:
    """Raises `ConfigError` if the configuration insists on applying and cannot be used."""
    decision = activation(Sources.gather(os.environ), os.environ)
    if not decision.is_on:
        return
    from numbaconf.runtime.runtime import RUNTIME

    if RUNTIME.config:
        return
    if not decision.is_strict:
        RUNTIME.start_leniently()
        return
    try:
        RUNTIME.reload()
    except ConfigError as error:
        error.add_note(
            f"\nnumbaconf applies this configuration as Numba is imported, since {decision.reason}."
            f"\n`config validate` shows the details, and {ACTIVATE}=0 runs without it."
        )
        raise error.with_traceback(None) from None
