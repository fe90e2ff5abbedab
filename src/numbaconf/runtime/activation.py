"""Applies the configuration at an import. It loads the runtime only if something asks for it.

A CUDA library's import applies it provisionally. If Numba or numba-cuda-mlir is imported later,
the sources are read and judged again, as though that were the first time. So importing PyTorch
first neither hides a fault from Numba's import, nor loses a variable that is set in between.
"""

import os
from dataclasses import dataclass

from numbaconf.config.activation import ACTIVATE, activation, bare_headings
from numbaconf.config.exports import RECORD
from numbaconf.config.sources import Sources
from numbaconf.config.warn import mention
from numbaconf.findings import ConfigError, Finding
from numbaconf.runtime.first_look import may_ask
from numbaconf.runtime.unfit_file import hide_if_unfit


@dataclass(eq=False, repr=False)
class _CudaImport:
    """What was found when a CUDA library was imported, before any compiler."""

    sources: Sources | None = None  # Their faults have been reported already.
    first_process: int | None = None  # This process's ID, if it inherited no configuration.


_CUDA_IMPORT = _CudaImport()
_TOLD: set[Finding] = set()


def before_cuda_library() -> None:
    """Apply the configuration provisionally, if something asks for it. A fault only warns."""
    sources = Sources.gather(os.environ)
    if sources == _CUDA_IMPORT.sources:
        return  # One library often imports another.
    _CUDA_IMPORT.sources = sources
    decision = activation(sources, os.environ)
    if not decision.is_on:
        _tell_once(_vain_requests(sources))
        return
    from numbaconf.runtime.runtime import RUNTIME

    if RECORD not in os.environ:
        _CUDA_IMPORT.first_process = os.getpid()
    if not RUNTIME.config or RUNTIME.is_provisional:
        RUNTIME.start_leniently(is_provisional=True)


def before_compiler() -> None:
    """Apply the configuration as Numba or numba-cuda-mlir is imported, if something asks for it.

    Raises `ConfigError` if the configuration insists on applying and cannot be used.
    """
    sources = Sources.gather(os.environ)
    # A process with inherited exports is never strict. Ours from a CUDA import must not count.
    are_exports_ours = _CUDA_IMPORT.first_process == os.getpid()
    decision = activation(sources, {} if are_exports_ours else os.environ)
    if not decision.is_on:
        _tell_once([*hide_if_unfit(sources.trust), *_vain_requests(sources)])
        return
    from numbaconf.runtime.runtime import RUNTIME

    if RUNTIME.config and not RUNTIME.is_provisional:
        return
    if not decision.is_strict:
        RUNTIME.start_leniently()
        if not RUNTIME.config:  # Numba will read the file for itself.
            unfit = hide_if_unfit(sources.trust)
            _tell_once([each for each in unfit if each not in sources.untrusted])
        return
    try:
        RUNTIME.start()
    except ConfigError as error:
        error.add_note(
            f"\nnumbaconf applies this configuration as Numba is imported, since {decision.reason}."
            f"\n`config validate` shows the details, and {ACTIVATE}=0 runs without it."
        )
        raise error.with_traceback(None) from None


def _vain_requests(sources: Sources) -> list[Finding]:
    """List the untrusted files that ask for us, and the lines that were meant to."""
    refused = (each for each in sources.untrusted if may_ask(str(each.path)))
    return [*refused, *bare_headings(sources), *sources.misplaced]


def _tell_once(findings: list[Finding]) -> None:
    """Warn of each finding that no earlier import has warned of."""
    mention(each for each in dict.fromkeys(findings) if each not in _TOLD)
    _TOLD.update(findings)
