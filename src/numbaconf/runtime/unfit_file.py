"""Keeps stock Numba from a file that a stranger could have planted, or that would stop it."""

import os
from dataclasses import replace
from pathlib import Path

from numbaconf.config.trust import Trust, Untrusted
from numbaconf.findings import ConfigError, Finding, Place
from numbaconf.loaders.assignment import Form
from numbaconf.loaders.config_file import load_config
from numbaconf.loaders.locations import FILE_NAME, working_directory
from numbaconf.loaders.text import BAD_ENCODING, Contents, TextFile
from numbaconf.runtime.config_modules import hide_unfit_file
from numbaconf.runtime.first_look import numbas_failure


def hide_if_unfit(trust: Trust) -> list[Finding]:
    """Hide the working directory's file from Numba if need be, and return a warning of why."""
    if not (directory := working_directory()):
        return []
    path = os.path.join(directory, FILE_NAME)
    try:
        data = trust.read_found(path, [directory])
    except Untrusted as error:
        finding = error.finding
    else:
        if data is None or not (failure := numbas_failure()):
            return []
        fault = _first_fault(path, data, failure)
        help = f"{fault.help}; meanwhile, Numba runs without this file"
        finding = replace(fault, severity="warning", help=help)
    hide_unfit_file(path)
    return [finding]


def _first_fault(path: str, data: Contents, failure: Exception) -> Finding:
    """Say why Numba fails on a file. If we find no fault in it, the locale's encoding is blamed."""
    faults = data
    if isinstance(faults, bytes):
        try:
            faults = tuple(load_config(TextFile.decode(Path(path), faults), Form.KEY).findings)
        except ConfigError as error:
            faults = error.findings
    if faults:
        return faults[0]
    message = f"Numba fails to read the file, with {type(failure).__name__}"
    help = "keep it to plain ASCII, or set PYTHONUTF8=1"
    return BAD_ENCODING.found(message, help, place=Place(Path(path)))
