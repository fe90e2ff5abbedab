"""`reload_config(settings=...)` keeps what a model was given, and lets the rest follow edits."""

import os
import pickle
import warnings

import pydantic
import pytest
from pydantic_settings import BaseSettings, SettingsConfigDict
from support import checks_bounds, eventually, in_new_process, python, write

import numbaconf
from numbaconf import Settings, current, load, override, reload_config
from numbaconf.config.exports import Exports
from numbaconf.config.settings import to_apply


class Application(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="APP_", env_nested_delimiter="__")
    numba: Settings = pydantic.Field(default_factory=Settings)


class Mine(Settings):
    batch: int = 1
    debug: bool = True
    cpu_name: str | None = pydantic.Field(default_factory=lambda: "generic")


class Prefixed(Settings):
    model_config = SettingsConfigDict(env_prefix="MY_")


class Listed(Settings):
    debug_print_after: list[str]


class Capped(Settings):
    @pydantic.field_validator("opt")
    @classmethod
    def at_most_zero(cls, level):
        return min(level, 0)


def read(name):
    """A setting's text in force, and its source."""
    origin = current().origin(name)
    return origin.text, origin.source


CHECKED, GPU = {"NUMBA_BOUNDSCHECK": "True"}, {"CUDA_VISIBLE_DEVICES": "1"}


@pytest.mark.filterwarnings("ignore:error.misread-value")
@pytest.mark.parametrize(
    ("make", "given"),
    [
        (Settings, {}),
        (Mine, {}),
        (Listed, {}),
        (lambda: load().settings, {}),
        (lambda: Application().numba, {}),
        (lambda: Settings(opt=1), {"NUMBA_OPT": "1"}),  # As the file has it, and still given.
        (lambda: Settings(opt=None), {"NUMBA_OPT": None}),
        (lambda: Settings(num_threads="auto"), {"NUMBA_NUM_THREADS": "auto"}),
        (lambda: Settings(cuda={"visible_devices": [1]}), GPU),
        (lambda: Settings(modules={"b": {"debug": 1}}), {"modules.b.debug": "1"}),
        (lambda: pickle.loads(pickle.dumps(Settings(boundscheck=True))), CHECKED),
        (lambda: Application(numba={"boundscheck": True}).numba, CHECKED),
        (lambda: Application(numba=Settings(boundscheck=True)).numba, CHECKED),
        (lambda: Application(_env_prefix="OTHER_").numba, CHECKED),
        (Prefixed, CHECKED),
        (Capped, {"NUMBA_OPT": "0"}),
        (lambda: Settings(_env_file="a.env"), CHECKED),
        (lambda: load(environ=CHECKED, path="empty.yaml").settings, CHECKED),
        (lambda: load().settings.model_copy(update={"boundscheck": True}), CHECKED),
        (lambda: Settings().model_copy(update={"opt": 1}), {"NUMBA_OPT": "1"}),
        (lambda: Settings(boundscheck=True).model_copy(deep=True), CHECKED),
        (
            lambda: Settings(cuda={"home": "/a"}).model_copy(
                update={"cuda": {"visible_devices": 1}}
            ),
            GPU,
        ),
        (lambda: with_section_copied(Settings(), visible_devices=(1,)), GPU),
    ],
)
def test_what_counts_as_given(make, given, monkeypatch):
    write("""
        opt: '1'
        debug_print_after: all
        cuda: {launch_blocking: true}
        modules: {a: {nogil: true}}
        """)
    write("NUMBA_BOUNDSCHECK=True\nNUMBA_SHOW_HELP=0", "a.env")
    write("", "empty.yaml")
    monkeypatch.setenv("NUMBA_SHOW_HELP", "1")
    monkeypatch.setenv("OTHER_NUMBA__BOUNDSCHECK", "True")
    monkeypatch.setenv("MY_BOUNDSCHECK", "True")
    assert to_apply(make())[0].given == given


def with_section_copied(settings, **update):
    return settings.model_copy(update={"cuda": settings.cuda.model_copy(update=update)})


def test_a_path_from_another_file_stays_beside_it():
    given = to_apply(load(write("cache_dir: jit", "sub/a.yaml")).settings)[0].given
    assert given == {"NUMBA_CACHE_DIR": os.path.abspath("sub/jit")}


@pytest.mark.filterwarnings("ignore:warning.surprising-value")
def test_what_only_the_environment_may_say_is_left_to_it():
    environ = {"NUMBACONF_TRUST": "*", "CUDA_VISIBLE_DEVICES": "a platform's own"}
    assert to_apply(load(environ=environ).settings)[0].given == {}


@pytest.mark.parametrize("update", [{"opt": 9}, {"boundschek": True}, {"modules": 1}])
def test_an_update_that_pydantic_did_not_check_is_refused(update):
    with pytest.raises(numbaconf.ConfigError):
        to_apply(Settings().model_copy(update=update))


def test_only_our_model_can_be_applied():
    with pytest.raises(TypeError, match="not Application"):
        reload_config(settings=Application())


def test_a_variable_that_a_model_hides_is_still_the_users():
    applied = to_apply(Settings(opt=1))[0]
    exports = Exports("", {"NUMBA_OPT": (None, "1")}, {}, applied=applied)
    assert exports.displaced_by({"NUMBA_OPT": "2"}) == {}
    assert Exports.recorded_in(exports.over({})) == exports


@in_new_process
def test_given_values_stay_above_the_environment_until_withdrawn():
    warnings.simplefilter("error", numbaconf.ConfigWarning)
    write("opt: '1'")
    os.environ.update(NUMBA_BOUNDSCHECK="0", APP_NUMBA__BOUNDSCHECK="1")
    reload_config()
    [change] = reload_config(settings=Application().numba)
    assert (change.origin.source, change.origin.overrode.source) == ("Settings", "environment")
    assert checks_bounds()

    with numbaconf.watch(0.01):
        write("opt: '2'\nboundscheck: false")
        eventually(lambda: read("opt") == ("2", "project file"))
    assert read("boundscheck") == ("1", "Settings")
    with override(boundscheck=False):
        assert not checks_bounds()
        inside = current().settings
    assert not reload_config(settings=inside)
    assert not reload_config(settings=current().settings)
    child = """
        import numba, numbaconf
        print(numba.config.BOUNDSCHECK, numbaconf.current().origin("boundscheck"))
        """
    assert python(child).stdout == "1 Settings\n"

    with pytest.raises(numbaconf.ConfigError):
        reload_config("missing", settings=Settings(opt=0))
    reload_config(settings=current().settings.model_copy(update={"opt": 0}))
    assert (read("boundscheck"), read("opt")) == (("1", "Settings"), ("0", "Settings"))

    plain = Settings()
    reload_config(settings=plain)
    assert (plain.boundscheck, plain) == (False, current().settings)
    assert (read("boundscheck"), checks_bounds()) == (("0", "environment"), False)


@in_new_process
def test_defaults_profiles_none_and_dumps():
    warnings.simplefilter("error", numbaconf.ConfigWarning)
    os.environ["NUMBA_BATCH"] = "5"
    write("debug: false")
    reload_config(settings=Mine())
    assert read("debug") == ("false", "project file")
    assert read("cpu_name") == ("generic", "Settings default")
    write("")
    reload_config(settings=current().settings)
    assert read("debug") == ("True", "Settings default")
    del os.environ["NUMBA_BATCH"]

    write("profiles: {ci: {opt: 1}, other: {opt: 0}}")
    reload_config(settings=Settings(_profile="ci"))
    write("profiles: {ci: {opt: 2}, other: {opt: 0}}")
    reload_config()
    assert (read("opt"), read("debug")) == (("2", "profile ci"), (None, "default"))
    reload_config("other", settings=Settings(_profile="ci"))
    assert read("opt") == ("0", "profile other")

    os.environ.update(CUDA_VISIBLE_DEVICES="0", OPENBLAS_NUM_THREADS="2")
    given = {"cuda": {"visible_devices": None}, "threads": {"blas": 1}}
    reload_config(settings=Settings(opt=None, modules={"a": {"nogil": True}}, **given))
    assert (read("opt"), os.environ["OPENBLAS_NUM_THREADS"]) == ((None, "default"), "1")
    assert "CUDA_VISIBLE_DEVICES" not in os.environ
    with override(modules=None):
        assert current().settings.modules == {}
    assert current().settings.modules == {"a": {"nogil": True}}

    dumped = Settings(**Settings().model_dump())
    reload_config(settings=dumped)
    assert (read("opt"), current().settings) == (("0", "Settings"), dumped)
