"""A typed, validated and reloadable configuration for Numba and CUDA.

PYTEST_DONT_REWRITE: numbaconf.pth imports this before pytest can, which pytest would warn of.
"""

from numbaconf.startup import VERSION, on_first_use

__version__ = VERSION

TYPE_CHECKING = False  # Importing typing would cost more than all of this module.
if TYPE_CHECKING:
    from numbaconf.config.config import Config as Config
    from numbaconf.config.diff import Change as Change
    from numbaconf.config.diff import Diff as Diff
    from numbaconf.config.resolve import load as load
    from numbaconf.config.settings import Settings as Settings
    from numbaconf.findings import CacheMissError as CacheMissError
    from numbaconf.findings import ConfigError as ConfigError
    from numbaconf.findings import ConfigWarning as ConfigWarning
    from numbaconf.findings import Finding as Finding
    from numbaconf.findings import Origin as Origin
    from numbaconf.runtime.api import current as current
    from numbaconf.runtime.api import override as override
    from numbaconf.runtime.api import reload_config as reload_config
    from numbaconf.runtime.api import subscribe as subscribe
    from numbaconf.runtime.api import watch as watch
    from numbaconf.runtime.compilations import Compilation as Compilation
    from numbaconf.runtime.compilations import compilations as compilations
    from numbaconf.runtime.watcher import Watcher as Watcher
else:
    on_first_use(
        globals(),
        {
            "runtime.compilations": "Compilation compilations",
            "config.config": "Config",
            "config.diff": "Change Diff",
            "config.resolve": "load",
            "config.settings": "Settings",
            "findings": "CacheMissError ConfigError ConfigWarning Finding Origin",
            "runtime.api": "current override reload_config subscribe watch",
            "runtime.watcher": "Watcher",
        },
    )
