"""A setting in words, for `config explain` and the settings page."""

from numbaconf.schema.setting import Setting, Stage
from numbaconf.schema.target import NEWEST, OLDEST


def facts_about(setting: Setting) -> dict[str, str]:
    facts = {
        "Variable": setting.variable,
        "Values": setting.kind.expected,
        "Default": _default(setting),
        "Read": _timing(setting),
        "Read by": _readers(setting),
    }
    if setting.changes_code:
        facts["Cache"] = "changes generated code, so each value has its own cached code"
    return facts


def _default(setting: Setting) -> str:
    if setting.derived:
        return setting.derived.description
    if setting.follows:
        return f"follows {' or '.join(setting.follows)}"
    return "unset" if setting.default is None else setting.kind.format(setting.default) or "unset"


def _timing(setting: Setting) -> str:
    if setting.live_from:
        return f"{Stage.COMPILE.value} from 0.{setting.live_from[1]}; before, {setting.stage.value}"
    return setting.stage.value


def _readers(setting: Setting) -> str:
    text: str = setting.reader
    if setting.reader == "Numba":
        text += f" 0.{(setting.since or OLDEST)[1]} to 0.{(setting.until or NEWEST)[1]}"
    if setting.reader in ("Numba", "numba-cuda") and not setting.is_ignored_by_mlir:
        text += ", and numba-cuda-mlir"
    if setting.attribute is None and setting.reader not in ("CUDA", "OpenMP", "numbaconf"):
        text += ", from the environment only"
    if setting.unused_by_numba_cuda:
        text += f"; unused from numba-cuda 0.{setting.unused_by_numba_cuda[1]}"
    return text
