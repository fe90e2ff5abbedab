"""Which setting a name stands for, and what is wrong with its spelling."""

from numbaconf.findings import Finding, Impact, Rule
from numbaconf.loaders.assignment import Assignment, Form
from numbaconf.schema.registry import BY_ATTRIBUTE, SETTINGS, find_setting
from numbaconf.schema.setting import Setting, Stage
from numbaconf.schema.target import Target

MISREAD_KEY = Rule(
    "misread-key",
    Impact.MISREAD,
    "The key clearly names a setting, but in a spelling or place that Numba does not read.",
    "NUMBA_BOUNDSCHECK: 1",
    "boundscheck: 1",
)
REMOVED_SETTING = Rule(
    "removed-setting",
    Impact.DOUBT,
    "An older Numba or numba-cuda read this setting; the release being checked does not.",
    "captured_errors: new_style",
    "Delete it once you no longer run the older release.",
)
NEWER_SETTING = Rule(
    "newer-setting",
    Impact.DOUBT,
    "Only a Numba newer than the release being checked reads this setting.",
    "`jit_coverage: 1` with Numba 0.60.",
    "Upgrade Numba, or delete the setting.",
)
LATE_ASSIGNMENT = Rule(
    "late-assignment",
    Impact.MISREAD,
    "Python code sets a variable after it has been read: below an import that loads Numba or "
    "numba-cuda-mlir, or, for CUDA's own, below a query of the devices.",
    'import numba\nos.environ["NUMBA_NUM_THREADS"] = "2"',
    'os.environ["NUMBA_NUM_THREADS"] = "2"\nimport numba',
)


def identify(assignment: Assignment) -> Setting | None:
    name = assignment.name
    match assignment.form:
        case Form.VARIABLE:
            return SETTINGS.get(name)
        case Form.ATTRIBUTE:
            own = SETTINGS.get(f"NUMBA_{name}")
            return BY_ATTRIBUTE.get(name) or (own if own and own.reader == "numba-cuda" else None)
        case _ if section := assignment.section:
            key = name.lower().replace("-", "_").removeprefix(f"{section}_")
            return find_setting(f"{section}.{key}")
        case _:
            return find_setting(name)


def unread_setting(assignment: Assignment, setting: Setting, target: Target) -> Finding | None:
    """Say so if the target does not use a setting that other releases do."""
    name, release, numba_cuda = assignment.name, target.release, target.numba_cuda
    rule, help = REMOVED_SETTING, "delete it, unless you also run the older release"
    if setting.since and release < setting.since:
        rule, help = NEWER_SETTING, "upgrade Numba, or delete it"
        message = f"{target} does not read {name}, which came in 0.{setting.since[1]}"
    elif setting.until and release > setting.until:
        message = f"{target} does not read {name}, which was removed in 0.{setting.until[1] + 1}"
    elif (gone := setting.unused_by_numba_cuda) and (
        numba_cuda >= gone if numba_cuda else setting.reader == "numba-cuda"
    ):
        message = f"{name} has no effect with numba-cuda 0.{gone[1]} or later"
    else:
        return None
    return rule.found(message, help, setting.variable, assignment.name_place)


def misread_key(assignment: Assignment, setting: Setting) -> Finding | None:
    name, edit = assignment.name, None
    if assignment.form is not Form.KEY or setting.reader in ("numbaconf", "OpenMP"):
        return None
    if setting.section:
        message = f"Numba ignores the key {name}, which is one of {setting.reader}'s variables"
        help = f"write it under {setting.section}: as {setting.key}"
    elif setting.attribute is None:
        message = f"{setting.reader} reads {setting.variable} from the environment only"
        help = "set it there, or move it into a profile"
    elif name.upper() != setting.key.upper():
        message, help = f"Numba ignores the key {name}", f"write {setting.key}"
        edit = assignment.renamed(setting.key)
    else:
        return None
    return MISREAD_KEY.found(message, help, setting.variable, assignment.name_place, edit)


def late_assignment(assignment: Assignment, setting: Setting) -> Finding | None:
    """Numba reads its variables on import and then not until it compiles; CUDA, as it starts."""
    missed, stage = dict(assignment.missed), setting.stage
    if stage not in missed and _mlir_needs_it_before_its_import(setting):
        stage = Stage.MLIR_IMPORT
    passed_at = missed.get(stage)
    # Numba looks CUDA_HOME up only when it needs the toolkit, so below an import is soon enough.
    is_missed = setting.reader == "Numba" or (setting.reader, stage) == ("CUDA", Stage.CUDA_START)
    if not passed_at or not is_missed or setting.live_from:
        return None
    message = f"{setting.variable} is set too late, below {passed_at}"
    help = f"move this line above that, since it is read {stage.value}"
    return LATE_ASSIGNMENT.found(message, help, setting.variable, assignment.name_place)


def _mlir_needs_it_before_its_import(setting: Setting) -> bool:
    """Its copy of Numba's config module also parses on import, and then not until it compiles."""
    is_early = setting.freezes_at_mlir_import or setting.stage is Stage.DECORATION
    return is_early and setting.reader == "Numba" and not setting.is_ignored_by_mlir
