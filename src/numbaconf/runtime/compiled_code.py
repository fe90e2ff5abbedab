"""Has compiled code follow the settings, from the program's first decoration on."""

from typing import TYPE_CHECKING

from numbaconf.patching.first_decoration import before_first_decoration
from numbaconf.runtime.block import Block

if TYPE_CHECKING:
    from numbaconf.runtime.variants.switch import Switch


class CompiledCode:
    """What `Runtime` needs of `runtime.variants`, which is not imported before it has work."""

    def __init__(self) -> None:
        self._has_begun = False
        self._switches: list[Switch] = []
        self._blocks: tuple[Block, ...] = ()

    def begin(self) -> None:
        """Take the code that exists for that of the settings which Numba has now."""
        if not self._has_begun:
            self._has_begun = True
            before_first_decoration(self._install)

    @property
    def is_spoiled(self) -> bool:
        """Whether some code was compiled under other settings than those that we put in force."""
        return any(each.is_spoiled for each in self._switches)

    def follow(self, blocks: tuple[Block, ...]) -> None:
        """Have the next calls run code for the settings that Numba has now."""
        self._blocks = blocks
        for switch in self._switches:
            switch.follow(blocks)

    def _install(self) -> None:
        from numbaconf.runtime.variants.installation import install

        install(self._add_switch)

    def _add_switch(self, switch: "Switch") -> None:
        self._switches.append(switch)
        switch.follow(self._blocks)
