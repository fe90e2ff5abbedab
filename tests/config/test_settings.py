"""`Settings` behaves as any pydantic-settings model does, with the verdicts of `load()`."""

import pickle
from pathlib import Path

import pydantic
import pytest
import yaml
from pydantic_settings import BaseSettings, SettingsConfigDict
from support import write

import numbaconf
from numbaconf import Settings

pytestmark = pytest.mark.filterwarnings("error")


class Mine(Settings):
    batch: int = 1
    labels: tuple[str, ...] = ()
    debug: bool = True


def test_it_reads_the_sources_and_validates_keywords(monkeypatch):
    write("opt: '1'\ncache_dir: c\nforce_cuda_cc: '8.6'\ncuda: {visible_devices: [0]}")
    monkeypatch.setenv("DEBUG", "1")
    monkeypatch.setenv("NUMBA_THREADING_LAYER_PRIORITY", "omp tbb workqueue")
    assert Settings() == numbaconf.load().settings == pickle.loads(pickle.dumps(Settings()))

    settings = Settings(debug="yes", force_cuda_cc="sm_90", cuda={"launch_blocking": 1})
    assert (settings.opt, settings.dump_llvm, settings.force_cuda_cc) == (1, True, (9, 0))
    assert (settings.cuda.visible_devices, settings.cuda.launch_blocking) == ((0,), True)
    assert Settings(opt=None, cuda=settings.cuda).model_dump(include={"opt", "cuda"}) == {
        "opt": 3,
        "cuda": settings.cuda.model_dump(),
    }
    for frozen, name in ((settings, "opt"), (settings.cuda, "home")):
        with pytest.raises(pydantic.ValidationError, match="frozen"):
            setattr(frozen, name, None)


@pytest.mark.parametrize(
    "wrong",
    [{"num_threads": 0}, {"num_thread": 1}, {"cpu_name": "skylak"}, {"cuda": {"hom": "/"}}],
)
def test_a_keyword_that_a_file_could_not_hold_is_refused(wrong):
    with pytest.raises(pydantic.ValidationError):
        Settings(**wrong)


def test_a_fault_in_a_file_or_a_doubt_about_a_keyword_is_told_as_load_tells_it():
    with pytest.warns(numbaconf.ConfigWarning, match="surprising-value"):
        Settings(cache_dir="/dev/null")
    write("opd: 1")
    with pytest.raises(numbaconf.ConfigError, match="unknown-key"):
        Settings()


@pytest.mark.filterwarnings("ignore:warning.retired-name")
def test_a_dump_survives_a_round_trip_and_so_does_one_with_a_retired_key():
    write("cache_dir: c")
    settings = Settings(boundscheck=True)
    older = settings.model_dump() | {"isolate_cache": True}
    assert Settings(**older).model_dump() == settings.model_dump()
    assert (
        Settings.model_validate_json(settings.model_dump_json()).model_dump()
        == settings.model_dump()
    )


def test_env_files_stack_beneath_the_environment(monkeypatch):
    write("NUMBA_OPT=1\nNUMBA_CACHE_DIR=a\nNUMBA_BATCH=7\nCUDA_HOME=/kit\nOTHER=1", "a.env")
    write("NUMBA_OPT=2\nNUMBA_SHOW_HELP=1", "b.env")
    monkeypatch.setenv("NUMBA_SHOW_HELP", "0")
    mine = Mine(_env_file=("a.env", "missing.env", Path("b.env")))
    assert (mine.opt, mine.cache_dir, mine.show_help) == (2, Path("a"), False)
    assert (mine.batch, mine.cuda.home) == (7, Path("/kit"))
    assert Settings(_env_file="b.env").opt == 2


def test_a_subclass_has_fields_and_defaults_of_its_own(monkeypatch):
    write("opt: '1'")
    monkeypatch.setenv("NUMBA_LABELS", '["a"]')
    mine = Mine(batch="3")
    assert (mine.opt, mine.batch, mine.labels, mine.dump_llvm) == (1, 3, ("a",), True)

    monkeypatch.delenv("NUMBA_LABELS")
    monkeypatch.setenv("APP_OPT", "2")
    assert Mine(_env_prefix="APP_").opt == 2


def test_it_is_a_section_of_an_applications_settings(monkeypatch):
    class Application(BaseSettings):
        model_config = SettingsConfigDict(env_prefix="APP_", env_nested_delimiter="__")
        numba: Settings = pydantic.Field(default_factory=Settings)

    write("opt: '1'")
    assert Application().numba.opt == 1
    monkeypatch.setenv("APP_NUMBA__CUDA__VISIBLE_DEVICES", "1,0")
    monkeypatch.setenv("APP_NUMBA__DEBUG", "yes")
    numba = Application().numba
    assert (numba.opt, numba.debug, numba.cuda.visible_devices) == (1, True, (1, 0))
    with pytest.raises(pydantic.ValidationError, match=r"numba\.num_threads"):
        Application(numba={"num_threads": 0})
    assert "opt" in Application.model_json_schema()["$defs"]["Settings"]["properties"]


def test_a_profile_can_be_chosen(monkeypatch):
    write("profiles: {a: {opt: 1, debug: 1}, b: {opt: 2}}")
    monkeypatch.setenv("NUMBACONF_PROFILE", "b")
    assert (Settings().opt, Settings(_profile="a").opt, Settings(_profile="").opt) == (2, 1, 3)
    stacked = Mine(_profile=["a", "b"], debug=False)
    assert (stacked.opt, stacked.debug) == (2, False)
    with pytest.raises(numbaconf.ConfigError, match="unknown-profile"):
        Settings(_profile="c")


@pytest.mark.parametrize("text", ["", "modules: {a.b: {fastmath: [nnan, arcp], nogil: true}}"])
def test_it_hashes_pickles_and_dumps_with_or_without_modules(text):
    write(text)
    settings = Settings()
    same = [
        numbaconf.load().settings,
        Settings(modules=settings.modules),
        pickle.loads(pickle.dumps(settings)),
        settings.model_copy(deep=True),
        Settings(**settings.model_dump()),
        Settings.model_validate_json(settings.model_dump_json()),
    ]
    assert {settings, *same} == {settings}
    assert settings != Settings(modules={"c": {"debug": True}})
    options = {"a.b": {"fastmath": ("arcp", "nnan"), "nogil": True}} if text else {}
    assert settings.modules == settings.model_dump()["modules"] == options
    assert yaml.safe_load(yaml.safe_dump(settings.model_dump()["modules"])).keys() == options.keys()
    for frozen in (settings.modules, *settings.modules.values()):
        with pytest.raises(TypeError, match="frozen"):
            frozen["c"] = {}


def test_a_pickle_from_an_earlier_release_can_be_used():
    state = Settings(opt=1).__getstate__() | {"__pydantic_private__": None}
    del state["__dict__"]["modules"]
    loaded = Settings.__new__(Settings)
    loaded.__setstate__(state)
    assert loaded.model_copy(update={"debug": False}) == Settings(opt=1)


@pytest.mark.parametrize("mode", ["validation", "serialization"])
def test_it_has_a_json_schema(mode):
    modules = Settings.model_json_schema(mode=mode)["properties"]["modules"]
    assert (modules["type"], modules["default"]) == ("object", {})
