"""`[tool.numbaconf]` in pyproject.toml."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from numbaconf.checks.registry import all_rules
from numbaconf.checks.unknown_names import UNKNOWN_VARIABLE
from numbaconf.config.sources import contents, search_path
from numbaconf.findings import RULES, Finding
from numbaconf.loaders.text import refusal
from numbaconf.loaders.toml import parse_toml
from numbaconf.schema.kinds import nearest
from numbaconf.schema.target import Target

_KEYS = ("ignore", "exclude", "own-variables", "numba")


class OptionsError(ValueError):
    pass


@dataclass(frozen=True)
class Options:
    root: str
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    own_variables: tuple[str, ...] = ()
    targets: tuple[Target, ...] = ()

    @classmethod
    def for_path(cls, path: Path) -> "Options":
        """Those of the nearest pyproject.toml that has any, above the path."""
        path = Path(os.path.abspath(path))
        folders = search_path(str(path if path.is_dir() else path.parent))
        if path.is_relative_to(os.getcwd()):
            folders.append(os.getcwd())  # Outside a repository, the search does not climb.
        for folder in folders:
            file = os.path.join(folder, "pyproject.toml")
            data = contents(file)
            if isinstance(data, bytes) and b"tool.numbaconf" in data:
                try:
                    match parse_toml(data.decode("utf-8-sig")):
                        case {"tool": {"numbaconf": dict(table)}}:
                            return cls._from_table(folder, table)
                        case {"tool": {"numbaconf": _}}:
                            raise ValueError("tool.numbaconf must be a table")
                except RecursionError:
                    raise refusal(file, "the file is nested too deeply", "keep it plain") from None
                except ValueError as error:
                    raise OptionsError(f"{file}: {error}") from None
        return cls(folders[0])

    @classmethod
    def _from_table(cls, root: str, table: dict[str, object]) -> "Options":
        lists = dict.fromkeys(_KEYS, tuple[str, ...]())
        for key, value in table.items():
            if key not in _KEYS:
                raise ValueError(f"[tool.numbaconf] has no {key!r}, only {', '.join(_KEYS)}")
            items = value if isinstance(value, list) else [value]
            if not all(isinstance(item, str) for item in items):
                raise ValueError(f"{key} in [tool.numbaconf] must be a list of quoted strings")
            lists[key] = tuple(map(str, items))
        for name in lists["ignore"]:
            if name not in all_rules():
                meant = nearest(name, all_rules())
                raise ValueError(
                    f"{name!r} is not a rule" + (f"; did you mean {meant}?" if meant else "")
                )
        targets = tuple(map(Target.named, lists["numba"]))
        return cls(root, lists["ignore"], lists["exclude"], lists["own-variables"], targets)

    def targets_unless(self, chosen: tuple[Target, ...]) -> tuple[Target, ...]:
        return chosen or self.targets or (Target.named(None),)

    def silences(self, finding: Finding) -> bool:
        if finding.rule in self.ignore:
            return not RULES[finding.rule].ends_reading
        return finding.rule == UNKNOWN_VARIABLE.name and any(
            fnmatchcase(finding.variable or "", pattern) for pattern in self.own_variables
        )
