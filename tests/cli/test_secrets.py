"""Nothing that we print or raise shows a value that is not a known setting's."""

import traceback
import warnings

import pytest
from support import FILE, config, write

import numbaconf

SECRET = "hunter2"
FIXABLE = "NUMBA_DISABLE_JIT=true"
DOTENVS = {
    "neighbours": f"password={SECRET}\n{FIXABLE}\n# {SECRET}\n",
    "our prefix": f"NUMBA_API_TOKEN={SECRET}\nCUDA_VISIBLE_DEVICE={SECRET}\n",
    "Latin-1": f"password={SECRET}\xe9{SECRET}\n".encode("latin-1"),
    "an open quote": f'NUMBA_OPT="2\npassword={SECRET}"\n',
    "an open quote in a path": f"NUMBA_CACHE_DIR='c\npassword={SECRET}'\n",
    "an open quote of its own": f'NUMBA_API_TOKEN="{SECRET}\n',
    "two quotes too many": f'NUMBA_OPT="2\npassword="{SECRET}"\n',
    "a lost line break": f"NUMBA_OPT=2 PASSWORD={SECRET}\n",
    "another dialect": f"NUMBA_API_TOKEN: {SECRET}\n",
}
OTHERS = {
    "run.sh": f"export NUMBA_API_TOKEN={SECRET}\nexport {FIXABLE}\n",
    "line.sh": f"NUMBA_API_TOKEN={SECRET} {FIXABLE} NUMBA_OTHER=1 python job.py\n",
    "Dockerfile": f"ENV NUMBA_OPT=9 PASSWORD={SECRET}\n",
    "job.py": f"import os\nos.environ['NUMBA_API_TOKEN'] = '{SECRET}'\n",
    "ci.yaml": f"env: {{NUMBA_OPT: 9, NUMBA_API_TOKEN: {SECRET}}}\n",
    f"a/{FILE}": f"api_token: {SECRET}\n",
    f"b/{FILE}": f"NUMBA_API_TOKEN={SECRET}\n",
}
REPORTS = [["--diff"], *(["--format", each] for each in ("text", "json", "github", "sarif"))]


def from_python(call):
    """What a call warns of and raises, as Python would print it, and what it returns."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            text = repr(call())
        except Exception as error:
            text = "".join(traceback.format_exception(error)) + repr(error)
    places = ((each.message, each.category, each.filename, each.lineno) for each in caught)
    return text + "".join(warnings.formatwarning(*each) for each in places)


@pytest.mark.parametrize("name", [".env", "secrets"])
@pytest.mark.parametrize("case", DOTENVS)
def test_a_dotenv_file(case, name):
    write(DOTENVS[case], name)
    commands = [["validate", *paths, *each] for paths in ([], ["."]) for each in REPORTS]
    shown = [config(*each, "--env-file", name).output for each in (*commands, ["show"], ["export"])]
    assert f"--> {name}:" in shown[1]
    shown.append(from_python(lambda: numbaconf.load(environ={"NUMBACONF_ENV_FILE": name})))
    shown.append(from_python(lambda: numbaconf.Settings(_env_file=name)))
    shown.append(config("validate", "--config", name).output)
    assert [each for each in shown if SECRET in each] == []


@pytest.mark.parametrize("name", OTHERS)
def test_any_other_file(name):
    write(OTHERS[name], name)
    shown = [config("validate", name, *each).output for each in REPORTS]
    assert "-->" in shown[1]
    assert [each for each in shown if SECRET in each] == []


def test_the_environment(monkeypatch):
    monkeypatch.setenv("NUMBA_API_TOKEN", SECRET)
    commands = (["validate"], ["show", "--all"], ["export"])
    shown = [config(*each).output for each in commands] + [from_python(numbaconf.load)]
    assert "NUMBA_API_TOKEN" in shown[0]
    assert [each for each in shown if SECRET in each] == []


def test_a_subclass_of_settings_does_not_show_its_own_fields():
    class Service(numbaconf.Settings):
        password: str
        port: int

    write(f"NUMBA_PASSWORD={SECRET}", ".env")
    shown = from_python(lambda: Service(_env_file=".env"))
    assert ("port" in shown, SECRET in shown) == (True, False)


def test_a_settings_own_line_and_an_unknown_name_are_still_shown():
    write(f"{FIXABLE}\nexport NUMBA_API_TOKEN={SECRET}\n", ".env")
    report = config("validate", ".env").stdout
    assert f"1 | {FIXABLE}\n" in report
    assert "2 | export NUMBA_API_TOKEN...\n" in report
    assert f"-{FIXABLE}\n+NUMBA_DISABLE_JIT=1\n" in config("validate", ".env", "--diff").stdout


def test_a_programs_own_variable_may_span_lines():
    write('NUMBA_API_KEY="-----BEGIN\nabc=\n-----END"\nNUMBA_OPT=1', ".env")
    with pytest.warns(numbaconf.ConfigWarning, match="unknown-variable"):
        assert numbaconf.load(environ={"NUMBACONF_ENV_FILE": ".env"}).settings.opt == 1
