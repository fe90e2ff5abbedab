"""`Settings`: the schema as a pydantic-settings model, with our files as a source."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, Self, Unpack

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    create_model,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    DotEnvSettingsSource,
    EnvSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from numbaconf.checks.names import NEWER_SETTING, REMOVED_SETTING
from numbaconf.checks.retired import RETIRED_SETTINGS
from numbaconf.config.exports import Applied, Texts
from numbaconf.config.merged import Merged
from numbaconf.config.paths import beside
from numbaconf.config.sources import Sources
from numbaconf.config.stack import texts_for
from numbaconf.config.warn import warn_of
from numbaconf.findings import ConfigError, Finding, any_fatal
from numbaconf.loaders.text import BAD_ENCODING
from numbaconf.schema.cuda_kinds import Unparsed
from numbaconf.schema.kinds import Invalid, as_written
from numbaconf.schema.modules import ModuleOptions, flattened, nested
from numbaconf.schema.numba_fields import NumbaFields
from numbaconf.schema.own_fields import TRUST
from numbaconf.schema.registry import BY_KEY, FAMILIES, SECTIONS, SETTINGS, key_of, with_defaults
from numbaconf.schema.target import Target

if TYPE_CHECKING:  # The same fields that `_model` builds, in a form that type checkers can read.
    from pydantic._internal._model_construction import ModelMetaclass

    from numbaconf.schema.keywords import SettingsKeywords

    # Naming the metaclass makes the fields read-only for mypy, and leaves subclasses free.
    class _Fields(NumbaFields, BaseSettings, metaclass=ModelMetaclass, frozen=True):  # type: ignore[misc]
        # For a subclass, checkers make up the keywords from the fields.
        _profile: str | Sequence[str] | None = None
        _env_file: Any = None
        _env_prefix: str | None = None


class _Section(BaseModel, frozen=True, extra="forbid"): ...


class _FrozenDict(dict[str, Any]):
    """Holds `modules`, so that a model can be hashed and cannot be changed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a Settings is frozen; make another with model_copy(update=...)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


def _frozen(modules: ModuleOptions) -> ModuleOptions:
    return _FrozenDict({name: _FrozenDict(options) for name, options in modules.items()})


def _model(section: str, base: type[BaseModel], **more: Any) -> type[BaseModel]:
    types = FAMILIES[section].fields.__annotations__
    fields: dict[str, Any] = {
        each.key: (
            Annotated[types[each.key], BeforeValidator(each.kind.parse_object), NoDecode],
            Field(each.default, description=each.description, validate_default=False),
        )
        for each in SETTINGS.values()
        if each.section == section
    }
    if "modules" in fields:
        annotation, description = fields["modules"][0], BY_KEY["modules"].description
        fields["modules"] = (
            Annotated[annotation, AfterValidator(_frozen)],
            Field(_frozen({}), description=description, validate_default=False),
        )
    name = f"{section.title()}Settings" if section else "_Fields"
    model = create_model(name, __base__=base, __module__=__name__, **fields, **more)
    globals()[name] = model  # Where pickle will look for it.
    return model


_MODELS = {name: _model(name, _Section) for name in SECTIONS}
_sections = {
    n: (Annotated[model, NoDecode], model.model_construct()) for n, model in _MODELS.items()
}
_model("", BaseSettings, **_sections)


@dataclass
class _Provenance:
    """Which of a model's values were given to it, and which it read from the usual sources.

    It takes no part in comparisons, so models with the same values are equal.
    """

    profile: str | Sequence[str] | None = field(default=None, compare=False)
    given: Texts = field(default_factory=dict, compare=False)  # As written, so `auto` stays so.
    # All that our source supplied, by dotted key. Any other value came from the program.
    supplied: Mapping[str, Any] = field(default_factory=dict, compare=False)
    own_variables: Sequence[str] = field(default=(), compare=False)
    defaults: Texts = field(default_factory=dict, compare=False)  # Of the model that is in force.

    def without(self, keys: Collection[str]) -> Self:
        """Return a copy that has forgotten these top-level fields."""
        given = {n: text for n, text in self.given.items() if key_of(n).split(".")[0] not in keys}
        supplied = {k: value for k, value in self.supplied.items() if k.split(".")[0] not in keys}
        return replace(self, given=given, supplied=supplied)


# That of the model which is being made. pydantic-settings shows a source only the model's class.
_MAKING: ContextVar[_Provenance] = ContextVar("numbaconf_provenance")


class Settings(_Fields):
    """Every setting, typed and frozen. `Settings()` reads the sources; keywords win over them."""

    model_config = SettingsConfigDict(env_prefix="NUMBA_", frozen=True, hide_input_in_errors=True)

    _provenance = PrivateAttr(default_factory=_Provenance)

    if TYPE_CHECKING:

        def __init__(self, /, **values: Unpack[SettingsKeywords]) -> None: ...

    else:

        def __init__(self, /, *, _profile=None, **values: Any) -> None:
            provenance = _Provenance(_profile)
            token = _MAKING.set(provenance)
            try:
                super().__init__(**values)
            except UnicodeDecodeError as error:  # It holds the whole file, secrets and all.
                message = f"the dotenv file, or a file of secrets, is not {error.encoding}"
                raise ConfigError([BAD_ENCODING.found(message, "save it as UTF-8")]) from None
            finally:
                _MAKING.reset(token)
            self._provenance = provenance

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Load a pickle, even from a release that had neither `modules` nor a provenance."""
        super().__setstate__(state)
        vars(self).setdefault("modules", _frozen({}))
        private = {"_provenance": _Provenance(), **(self.__pydantic_private__ or {})}
        object.__setattr__(self, "__pydantic_private__", private)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy, in which the values in `update` count as given."""
        copy = super().model_copy(update=update, deep=deep)
        # A section's model is mostly a copy too, so there only what differs counts.
        keys = [key for key, value in (update or {}).items() if not isinstance(value, BaseModel)]
        copy._provenance = self._provenance.without(keys)
        return copy

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        ours = _Source(settings_cls, init_settings, env_settings, dotenv_settings)
        return ours, file_secret_settings

    @model_validator(mode="after")
    def _derive_defaults(self) -> Self:
        fields = type(self).model_fields
        ours = fields.keys() & BY_KEY.keys()
        # A subclass may give one of our fields another default.
        chosen = self.model_fields_set | {k for k in ours if fields[k].default != BY_KEY[k].default}
        given = {BY_KEY[key].variable: getattr(self, key) for key in ours & chosen}
        given["CUDA_PATH"] = self.cuda.path
        values = _by_key(with_defaults(given, Target.named(None), os.environ))
        vars(self).update({key: values[key] for key in ours & values.keys()})  # Though frozen.
        return self


class _Source(PydanticBaseSettingsSource):
    """Gives pydantic our settings as `load()` reads them.

    A subclass's own fields come from pydantic-settings' usual sources.
    """

    def __init__(self, settings_cls: type[BaseSettings], *usual: Any) -> None:
        super().__init__(settings_cls)
        self._keywords: PydanticBaseSettingsSource = usual[0]
        self._environment: EnvSettingsSource = usual[1]
        self._dotenv: DotEnvSettingsSource = usual[2]

    def get_field_value(self, field: Any, field_name: str) -> tuple[Any, str, bool]:
        return self().get(field_name), field_name, False

    def __call__(self) -> dict[str, Any]:
        # As an EnvSettingsSource, it leaves out the lines that are meant for other programs.
        given = EnvSettingsSource.__call__(self._dotenv) | self._environment()
        prefix, ours = self._environment.env_prefix.upper(), _Fields.model_fields
        if prefix == "NUMBA_":  # Those variables are read below, with the files.
            given = {key: value for key, value in given.items() if key not in ours}
        for key, value in self._keywords().items():
            is_section = key in SECTIONS and isinstance(value, BaseModel)
            given[key] = value.model_dump(exclude_unset=True) if is_section else value

        self._texts({key: given.pop(key) for key in RETIRED_SETTINGS if key in given})  # It warns.

        named = self._dotenv.env_file or ()
        paths = [named] if isinstance(named, str | os.PathLike) else named
        whole = (os.path.abspath(os.path.expanduser(each)) for each in paths)
        env_files = list(filter(os.path.isfile, whole))
        provenance = _MAKING.get(_Provenance())
        sources = Sources.gather(os.environ, env_files=env_files).choosing(provenance.profile)
        own = [prefix + key.upper() + "*" for key in self.settings_cls.model_fields.keys() - ours]
        texts = self._texts({key: given[key] for key in given if key in ours})
        # An applied model is left out, since this one may be about to take its place.
        applied = Applied({}, {}, own)
        sources = replace(sources, overrides={**sources.overrides, **texts}, applied=applied)
        config = Merged.of(sources).usable()
        # A dump names every field, even those that this release has dropped.
        idle = {s.variable for key, s in BY_KEY.items() if key in given and given[key] == s.default}
        warn_of(each for each in config.findings if each.variable not in idle)
        kept = {key: value for key, value in given.items() if key not in ours or value is not None}
        supplied = _by_key({name: binding.value for name, binding in config.bindings.items()})
        unread = (REMOVED_SETTING.name, NEWER_SETTING.name)
        dropped = idle & {each.variable for each in config.findings if each.rule in unread}
        texts = {name: text for name, text in texts.items() if name not in dropped}
        provenance.given = _as_written(config, env_files) | texts
        provenance.supplied = _flat({key: kept[key] for key in kept if key in ours} | supplied)
        provenance.own_variables = sorted(each for each in own if prefix == "NUMBA_")
        return kept | supplied

    def _texts(self, keywords: Mapping[str, Any]) -> dict[str, str | None]:
        try:
            return texts_for(keywords)
        except ConfigError as error:
            faults: list[Any] = [_fault(each) for each in error.findings if any_fatal([each])]
            raise ValidationError.from_exception_data(self.settings_cls.__name__, faults) from None


def settings_of(config: Merged) -> Settings:
    """A configuration's values, which have been checked already, as a model."""
    fields, given = _by_key(config.values), _by_key(config.bindings)
    for name, model in _MODELS.items():
        fields[name] = model.model_construct(set(given.get(name, ())), **fields[name])
    settings = Settings.model_construct(set(given), **fields)
    sources, supplied = config.sources, _flat(_set_fields(settings))
    if sources.is_custom:
        settings._provenance = _Provenance(None, _as_written(config), supplied)
    else:
        texts, defaults, own = sources.applied
        settings._provenance = _Provenance(sources.chosen_profile, texts, supplied, own, defaults)
    return settings


def to_apply(settings: Settings) -> tuple[Applied, str | Sequence[str] | None]:
    """Return what a reload must keep of a model, and the profile that the model chose.

    Raises `ConfigError` for a wrong value that pydantic did not check, as in `model_copy()`.
    """
    if not isinstance(settings, Settings):
        raise TypeError(f"pass a numbaconf.Settings, not {type(settings).__name__}")
    provenance = settings._provenance
    supplied = provenance.supplied
    # These came from model_copy(), or from a subclass's validators or further sources.
    changed = {
        key: value
        for key, value in _flat(_set_fields(settings)).items()
        if key not in supplied or not _is_same(value, supplied[key])
    }
    defaults = {**provenance.defaults, **texts_for(_flat(_own_defaults(settings)))}
    given = {**provenance.given, **texts_for(changed)}
    return Applied(given, defaults, list(provenance.own_variables)), provenance.profile


def _as_written(config: Merged, files: Collection[str] | None = None) -> dict[str, str | None]:
    """The winning values of these files, or of all sources, with whole paths."""
    texts: dict[str, str | None] = {}
    for name, binding in config.written.items():
        file, text = binding.origin.path, binding.origin.text or ""
        if name == TRUST or isinstance(binding.value, Unparsed):
            continue  # They would be refused anywhere but where they are.
        if files is None or str(file) in files:
            setting = SETTINGS.get(name)
            texts[name] = beside(file, setting.kind, text) if file and setting else text
    return texts


def _set_fields(settings: Settings) -> dict[str, Any]:
    """Return the fields that are set, without those that a subclass added.

    A misspelt key from `model_copy(update=...)` stays, so that it is reported.
    """
    own = type(settings).model_fields.keys() - _Fields.model_fields.keys()
    keys = settings.model_fields_set - own
    return {key: value for key, value in vars(settings).items() if key in keys}


def _own_defaults(settings: Settings) -> dict[str, Any]:
    """The defaults that a subclass gives to our fields."""
    defaults = {}
    for key, ours in _Fields.model_fields.items():
        theirs = type(settings).model_fields[key]
        if theirs.default != ours.default and not theirs.is_required():
            data = vars(settings)
            defaults[key] = theirs.get_default(call_default_factory=True, validated_data=data)
    return defaults


def _flat(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten fields to dotted keys. A section's model gives only the fields that are set."""
    flat: dict[str, Any] = {}
    for key, value in fields.items():
        parts = {key: value}
        if isinstance(value, BaseModel):
            parts = {f"{key}.{name}": getattr(value, name) for name in value.model_fields_set}
        elif key in SECTIONS and isinstance(value, Mapping):
            parts = {f"{key}.{name}": each for name, each in value.items()}
        elif key == "modules":
            with suppress(Invalid):  # Left whole, it is `None` or gets its finding.
                parts = dict(flattened(value))
        flat |= parts
    return flat


def _is_same(one: object, other: object) -> bool:
    """Whether two values are equal, even if a subclass has made a list of a tuple."""
    return one == other or as_written(one) == as_written(other)


def _fault(finding: Finding) -> dict[str, Any]:
    setting = SETTINGS.get(finding.variable or "")
    location = tuple(setting.dotted_key.split(".")) if setting else ()
    return {"type": "value_error", "loc": location, "ctx": {"error": ValueError(finding)}}


def _by_key(values: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, setting in SETTINGS.items():
        if name in values and not isinstance(values[name], Unparsed):
            holder = fields.setdefault(setting.section, {}) if setting.section else fields
            holder[setting.key] = values[name]
    if (options := nested(values)) or "modules" in fields:
        fields["modules"] = _frozen(options or fields["modules"])
    return fields
