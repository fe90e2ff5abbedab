"""Keeps a child process to the GPUs that it inherited.

A launcher may give its child the very text that we had exported. The child cannot tell the two
apart, so it lets its files narrow that list, and never widen it.
"""

from numbaconf.checks.bindings import Binding, Bindings
from numbaconf.checks.combinations import CONFLICTING_SETTINGS
from numbaconf.findings import Finding, Origin
from numbaconf.schema.cuda_kinds import Devices
from numbaconf.schema.kinds import Invalid

VISIBLE = "CUDA_VISIBLE_DEVICES"
FROM_PARENT = "parent process"  # The source of a list that was cut to the inherited one.


def within_gpu_limit(
    bindings: Bindings, limit: str | None
) -> tuple[dict[str, Binding], list[Finding]]:
    """Narrow the visible devices to the limit, with a finding. Both are empty if they fit."""
    wanted, kind = bindings.get(VISIBLE), Devices()
    if limit is None or (wanted and wanted.origin.source == "environment"):
        return {}, []
    try:
        allowed = kind.parse(limit)
    except Invalid:
        return {}, []
    if wanted and set(wanted.value) <= set(allowed):
        return {}, []
    devices = tuple(each for each in (wanted.value if wanted else ()) if each in allowed) or allowed
    text = kind.format(devices)
    origin = Origin(FROM_PARENT, text, overrode=wanted.origin if wanted else None)
    asked = f"{wanted.text} from {wanted.origin}" if wanted else "every GPU"
    message = f"{VISIBLE} is {text} and not {asked}: a child gets only the GPUs that it inherited"
    help = f"to give it others, have its parent set or remove {VISIBLE} for it"
    finding = CONFLICTING_SETTINGS.found(message, help, VISIBLE)
    return {VISIBLE: Binding(devices, text, origin)}, [finding]
