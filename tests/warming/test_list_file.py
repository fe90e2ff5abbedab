"""The syntax of a signature list, and the file as people and merges leave it."""

import codecs
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write

from numbaconf.loaders.text import TextFile
from numbaconf.warming.list_file import HEADER, SignatureList, UnusableList, change_list, read_list
from numbaconf.warming.syntax import Folder, Line, Module, Name, Step, Unreadable, Word, parse

SAMPLE = f"""{HEADER}
path "src"
"tools/my run.py":main_loop(int64, omitted, Literal("a, b"))
import sim.eager
sim.kernels:total(Array(float64, 1, "C")) after sim.kernels:fast(float64), import sim.eager
"""

words = st.sampled_from(["a", "float64", "path", "import", "after", "größe", "_x1"])
dotted = st.lists(words, min_size=1, max_size=3).map(".".join)
paths = st.text('ab é"#,()\n\x1b', min_size=1).map(lambda name: f"x{name}/y.py")
modules = st.builds(Module, dotted, st.just(False)) | st.builds(Module, paths, st.just(True))
texts = st.text(st.characters(exclude_categories=["Cs"]))
terms = st.recursive(
    st.integers(-(2**64), 2**64) | texts | st.builds(Name, modules, dotted) | words.map(Word),
    lambda inner: st.builds(Word, words, st.lists(inner, max_size=3).map(tuple)),
    max_leaves=6,
)
calls = st.builds(Step, modules, dotted, st.lists(terms, max_size=3).map(tuple))
steps = calls | modules.map(Step)
items = st.builds(Line, steps, st.lists(steps, max_size=2).map(tuple)) | st.builds(Folder, paths)


def parsed(text):
    return SignatureList.parse(TextFile(Path("list"), text))


@given(items)
def test_a_line_reads_back_as_it_was_written(item):
    assert parse(str(item)) == item
    assert str(item).isprintable()


@given(st.lists(items, max_size=4), st.randoms(use_true_random=False))
def test_the_file_depends_only_on_the_set_of_its_lines(listed, random):
    first, second = SignatureList(), SignatureList()
    first.add(listed)
    second.add(random.sample(listed * 2, 2 * len(listed)))
    assert first.format() == second.format() == parsed(first.format()).format()


@given(items, st.data())
def test_a_damaged_line_is_refused_or_else_has_one_meaning(item, data):
    text = str(item)
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    damaged = text[:start] + data.draw(st.text('"\\(),: .-9a\0\u2028', max_size=3)) + text[end:]
    with suppress(Unreadable):
        found = parse(damaged)
        assert parse(str(found)) == found


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('a:f(__import__("os").system("true"))', "expected a comma"),
        ("a:f(1 + 1)", "expected a comma"),
        ("a:f(int64", "found the end of the line"),
        ("a:f(int64) b", "expected the end of the line"),
        ("a.f(int64)", "expected a colon"),
        ("import .a", "expected a name"),
        ('a:f("\\x")', "double quotes"),
        (f"a:f({'9' * 5000})", "expected a type"),
        ("a:f" + "(T" * 5000, "nested"),
        ("a:f(" + "int64, " * 20_000, "characters long"),
        *((f'path "{each}"', "inside") for each in ("..", "/tmp", "C:/x", "a\\\\..\\\\..", "")),
        ('"../run.py":f()', "inside"),
        ('import "-m a b"', "does not name a module"),
    ],
    ids=lambda each: each[:30],
)
def test_what_is_not_a_line_is_refused(text, reason):
    with pytest.raises(Unreadable, match=reason):
        parse(text)


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + SAMPLE.encode(),
        SAMPLE.replace("\n", " \t\n\n  ").encode(),
        "\n".join(sorted(SAMPLE.splitlines())).encode(),
    ],
    ids=["CRLF", "BOM", "blanks", "sorted"],
)
def test_a_list_that_was_saved_another_way_means_the_same(data):
    assert read_list(write(data, "list")).format() == SAMPLE


def test_both_sides_of_a_merge_conflict_count():
    sides = "<<<<<<< HEAD\na:f()\n||||||| base\n=======\na:g()\na:f()\n>>>>>>> topic\n"
    found = parsed(f"{HEADER}\n{sides}")
    assert (found.conflict, found.format()) == (2, f"{HEADER}\na:f()\na:g()\n")


def test_a_change_keeps_comments_unreadable_lines_and_the_encoding():
    path = write(codecs.BOM_UTF8 + f"{HEADER}\r\nb:f(\r\nb:g()\r\n# Mine.\r\n".encode(), "list")
    change_list(path, lambda signatures: signatures.add([parse("a:f()")]))
    expected = f"{HEADER}\r\n# Mine.\r\na:f()\r\nb:g()\r\nb:f(\r\n"
    assert path.read_bytes() == codecs.BOM_UTF8 + expected.encode()


@pytest.mark.parametrize(
    ("data", "cure"),
    [
        (SAMPLE.replace("version 1", "version 2").encode(), "version 2; upgrade numbaconf"),
        (b"numpy==2\n", "is not a signature list"),
        (SAMPLE.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=["newer", "another file", "UTF-16"],
)
def test_a_file_that_we_cannot_understand_is_left_alone(data, cure):
    path = write(data, "list")
    with pytest.raises(UnusableList, match=cure):
        change_list(path, lambda signatures: signatures.add([parse("a:f()")]))
    assert path.read_bytes() == data
