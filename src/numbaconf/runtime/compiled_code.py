"""Has compiled code follow the settings, from the program's first decoration on."""

import sys
from typing import TYPE_CHECKING

from numbaconf.config.config import Config
from numbaconf.patching.first_decoration import before_first_decoration
from numbaconf.runtime.block import Block
from numbaconf.runtime.module_keys import options_for
from numbaconf.schema.modules import ModuleOptions, nested
from numbaconf.startup import HOOK

if TYPE_CHECKING:
    from numbaconf.runtime.variants.switch import Switch


class CompiledCode:
    """What `Runtime` needs of `runtime.variants`, which is not imported before it has work."""

    def __init__(self) -> None:
        self._has_begun = False
        self._switches: list[Switch] = []
        self._blocks: tuple[Block, ...] = ()
        self._modules: ModuleOptions = {}

    def begin(self) -> None:
        """Start to follow compiled code.

        Code that exists already is taken to have been compiled under the settings that Numba has
        now.
        """
        if not self._has_begun:
            self._has_begun = True
            before_first_decoration(self._install)
            is_late = "numba.cuda" in sys.modules
            HOOK.after_import("numba.cuda", lambda _: self._install_for_kernels(is_late))

    @property
    def is_spoiled(self) -> bool:
        """Whether some code was compiled under other settings than those that we put in force."""
        return any(each.is_spoiled for each in self._switches)

    def follow(self, config: Config | None, blocks: tuple[Block, ...]) -> None:
        """Have the next calls run code for the settings that Numba has now."""
        self._blocks, self._modules = blocks, nested(config.given) if config else {}
        for switch in self._switches:
            self._follow(switch)
        if self._may_run_python or (config and config.values["NUMBA_DISABLE_JIT"]):
            from numbaconf.runtime.python_ufuncs import cover_ufuncs

            cover_ufuncs(self._runs_as_python)

    @property
    def _may_run_python(self) -> bool:
        """Whether `modules:` has `disable_jit` for any thread or task."""
        in_blocks = (name for block in self._blocks for name in block.texts)
        is_in_force = any(each.get("disable_jit") for each in self._modules.values())
        return is_in_force or any(name.endswith(".disable_jit") for name in in_blocks)

    def _runs_as_python(self, dispatcher: object) -> bool:
        return bool(options_for(dispatcher, self._modules).get("disable_jit"))

    def _follow(self, switch: "Switch") -> None:
        from numbaconf.runtime.variants.module_options import install
        from numbaconf.runtime.variants.python_calls import divert_calls

        divert_calls(self._may_run_python)
        switch.follow(self._blocks, self._modules if self._modules and install() else {})

    def _install(self) -> None:
        from numbaconf.runtime.variants.installation import install

        install(self._add_switch)

    def _install_for_kernels(self, is_late: bool) -> None:
        from numbaconf.runtime.variants.installation import install_for_kernels

        install_for_kernels(self._add_switch, may_exist=is_late)

    def _add_switch(self, switch: "Switch") -> None:
        self._switches.append(switch)
        self._follow(switch)
