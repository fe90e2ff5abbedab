"""URLs in `cache.read_from` survive the environment, and their credentials are never shown."""

import json
import logging
import os
import pickle
import traceback
import warnings
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FILE, config, findings, write

import numbaconf
from numbaconf.checks.values import INVALID_VALUE
from numbaconf.config.diff import Diff
from numbaconf.schema.places import Places

VARIABLE, SECRET = "NUMBACONF_CACHE_READ_FROM", "hunter2"
SIGNED = f"https://cache.example/a?se=2030-01-01T00:00:00Z&sig={SECRET}"
LOGIN = f"https://me:{SECRET}@cache.example:8443/a"
URLS = [
    *("s3://lab", "gs://lab/a/", "http://localhost:80", "http://[::1]:8000/a", SIGNED, LOGIN),
    *("abfs://box@lab.example/a", "sftp://me:1:2@lab.example:22"),
]
PATHS = ["/opt/c", "/home/me@lab/c", "lab", "8080", "me@lab", "../a b", "~/mine", "/a?b"]


def read_from(**options):
    return numbaconf.load(**options).settings.cache.read_from


@given(st.lists(st.sampled_from(URLS + PATHS), max_size=5))
def test_any_list_survives_a_variable(items):
    kind = Places()
    meant = tuple(each if each in URLS else Path(os.path.expanduser(each)) for each in items)
    assert kind.parse_object(items) == meant
    assert kind.parse(kind.format(meant)) == meant


def test_a_variable_may_simply_be_joined():
    items = ["lab", "s3://lab", "/opt/c", SIGNED, LOGIN, "mine", "s3://a", "b"]
    found = read_from(environ={VARIABLE: os.pathsep.join(items)})
    assert found == tuple(each if "://" in each else Path(each) for each in items)


def test_only_paths_start_at_their_file(project):
    file = write(f"cache: {{read_from: [s3://lab, near, '{LOGIN}', file://far]}}", "conf/a.yaml")
    loaded = numbaconf.load(file)
    meant = ("s3://lab", project / "conf/near", LOGIN, project / "conf/far")
    assert loaded.settings.cache.read_from == read_from(environ=loaded.texts) == meant
    assert pickle.loads(pickle.dumps(loaded.settings)).cache.read_from == meant
    assert numbaconf.Settings(**loaded.settings.model_dump()).cache.read_from == meant


def test_a_file_may_take_a_url_or_a_part_of_it_from_a_variable(monkeypatch):
    write("cache: {read_from: ['${STORE}', 's3://${BUCKET}/a', 'https://ci:${TOKEN}@lab.example']}")
    for name, text in {"STORE": LOGIN, "BUCKET": "lab", "TOKEN": SECRET}.items():
        monkeypatch.setenv(name, text)
    assert read_from() == (LOGIN, "s3://lab/a", f"https://ci:{SECRET}@lab.example")


@pytest.mark.parametrize(
    ("url", "help"),
    [
        ("http://cache.example", "write https://"),
        ("HTTP://127.0.0.1.example", "write https://"),
        ("http://localhost@cache.example", "write https://"),
        ("ftp://cache.example", "write https://"),
        ("simplecache::http://cache.example", "chained"),
        ("s3:///a", "a host or bucket"),
        (f"s3://lab/a{os.pathsep}b", "one place in each item"),
    ],
)
def test_what_is_refused(url, help):
    write(f"cache: {{read_from: ['{url}']}}")
    [found] = findings()
    assert (found["rule"], help in found["help"]) == ("invalid-value", True)


def from_python():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            loaded = numbaconf.load()
            changes = Diff(loaded.changes_from({}))
            things = [loaded, loaded.settings, loaded.origin(VARIABLE), numbaconf.Settings()]
            text = f"{things} {changes} {changes!r} {changes._repr_html_()} {loaded._repr_html_()}"
        except numbaconf.ConfigError as error:
            text = "".join(traceback.format_exception(error)) + repr(error)
    places = ((each.message, each.category, each.filename, each.lineno) for each in caught)
    return text + "".join(warnings.formatwarning(*each) for each in places)


@pytest.mark.parametrize("source", ["file", "variable"])
@pytest.mark.parametrize(
    "url",
    [
        *(SIGNED, LOGIN, f"https://{SECRET}@cache.example"),
        *(f"https://cache.example?{each}&sig={SECRET}" for each in ("by=me@lab", "to=s3://a")),
        *(LOGIN.replace("https", "http"), f"s3://key:{SECRET}/{SECRET}{'x' * 80}@lab"),
    ],
)
def test_credentials_are_never_shown(url, source, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    stores = f"cache: {{read_from: ['{url}']}}"
    write(f"cache: {{read_from: ['{url}'], on_mis: warn}}", f"typo/{FILE}")
    write(f"opt: 2\n{stores}\nprofiles: {{p: {{cache: {{read_from: ['{url}', /a]}}}}}}")
    write(f"export NUMBA_DISABLE_JIT=true {VARIABLE}='{url}'", "job.sh")
    if source == "variable":
        monkeypatch.setenv(VARIABLE, url)
    as_json = ["--format", "json"]
    commands = [
        *(["validate", ".", *each] for each in ([], ["--diff"], as_json, ["--format", "sarif"])),
        *(["show"], ["show", *as_json], ["profiles"], ["explain", "cache.read_from"], ["export"]),
        *(["diff", ":", ":p"], ["diff", ":", ":p", *as_json], ["set", "cache.read_from", url]),
        *(["cache", "info"], ["cache", "info", *as_json], ["cache", "push", url]),
        ["get", "cache.read_from"],
    ]
    shown = [config(*each).output for each in commands] + [from_python(), caplog.text]
    assert [each for each in shown if SECRET in each] == []
    assert "***" in shown[4]


def test_no_finding_holds_them_whoever_words_it():
    assert SECRET not in repr(INVALID_VALUE.found(f"{LOGIN} is wrong", f"write {SIGNED}"))


def test_export_prints_a_url_that_has_no_credentials():
    write("cache: {read_from: [s3://lab/numba]}", FILE)
    assert json.loads(config("export", "--format", "json").stdout) == {VARIABLE: "s3://lab/numba"}
