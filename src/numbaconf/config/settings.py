"""`Settings`: the schema as a pydantic-settings model, with our files as a source."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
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

from numbaconf.checks.retired import RETIRED_SETTINGS
from numbaconf.config.merged import Merged
from numbaconf.config.sources import Sources
from numbaconf.config.stack import texts_for
from numbaconf.config.warn import warn_of
from numbaconf.findings import ConfigError, Finding, any_fatal
from numbaconf.loaders.text import BAD_ENCODING
from numbaconf.schema.cuda_kinds import Unparsed
from numbaconf.schema.modules import nested
from numbaconf.schema.numba_fields import NumbaFields
from numbaconf.schema.registry import BY_KEY, FAMILIES, SECTIONS, SETTINGS, with_defaults
from numbaconf.schema.target import Target

if TYPE_CHECKING:  # The same fields that `_model` builds, in a form that type checkers can read.

    class _Fields(NumbaFields, BaseSettings): ...


class _Section(BaseModel, frozen=True, extra="forbid"): ...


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
    name = f"{section.title()}Settings" if section else "_Fields"
    model = create_model(name, __base__=base, __module__=__name__, **fields, **more)
    globals()[name] = model  # Where pickle will look for it.
    return model


_MODELS = {name: _model(name, _Section) for name in SECTIONS}
_sections = {
    n: (Annotated[model, NoDecode], model.model_construct()) for n, model in _MODELS.items()
}
_model("", BaseSettings, **_sections)


class Settings(_Fields):
    """Every setting, typed and frozen. `Settings()` reads the sources; keywords win over them."""

    model_config = SettingsConfigDict(env_prefix="NUMBA_", frozen=True, hide_input_in_errors=True)

    if not TYPE_CHECKING:  # Type checkers should go on seeing the fields as the keywords.

        def __init__(self, /, **values: Any) -> None:
            try:
                super().__init__(**values)
            except UnicodeDecodeError as error:  # It holds the whole file, secrets and all.
                message = f"the dotenv file, or a file of secrets, is not {error.encoding}"
                raise ConfigError([BAD_ENCODING.found(message, "save it as UTF-8")]) from None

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
    """Our settings as `load()` has them, and a subclass's own from the library's usual sources."""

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
        env_files = filter(os.path.isfile, map(os.path.abspath, map(os.path.expanduser, paths)))
        sources = Sources.gather(os.environ, env_files=env_files)
        own = (prefix + key.upper() + "*" for key in self.settings_cls.model_fields.keys() - ours)
        sources = replace(
            sources,
            overrides={
                **sources.overrides,
                **self._texts({k: given[k] for k in given if k in ours}),
            },
            own_variables=(*sources.own_variables, *own),
        )
        config = Merged.of(sources).usable()
        # A dump names every field, even those that this release has dropped.
        idle = {s.variable for key, s in BY_KEY.items() if key in given and given[key] == s.default}
        warn_of(each for each in config.findings if each.variable not in idle)
        kept = {key: value for key, value in given.items() if key not in ours or value is not None}
        return kept | _by_key({name: binding.value for name, binding in config.bindings.items()})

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
    return Settings.model_construct(set(given), **fields)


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
    return fields | ({"modules": options} if (options := nested(values)) else {})
