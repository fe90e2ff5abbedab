"""`config cache push`, and the stores that a miss fetches from."""

import base64
import json
import os
import shutil
import socket
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
from support import config, needs_fork, needs_modes, run, thorough, write

from numbaconf.cache.storage import archive, remote, transport
from numbaconf.cache.storage.store import Address, Store

FUNCTIONS = """
    @njit
    def g(x): return x + 1
    @njit
    def f(x): return g(x) * 2
"""
CALL = FUNCTIONS + "    print(f(1))"
SECRET, READ_FROM = "hunter2", "NUMBACONF_CACHE_READ_FROM"
PLATFORM = {"the release of Numba": "'1'"}
NAME = archive.name_for(PLATFORM)


class Handler(SimpleHTTPRequestHandler):
    """Serves the folder `shared`, unless the server has been given another `answer`."""

    def __init__(self, *arguments):
        super().__init__(*arguments, directory="shared")

    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        with suppress(OSError):
            self.server.answer(self)

    def log_message(self, *_):
        pass


@contextmanager
def serving(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.requests, server.answer = [], SimpleHTTPRequestHandler.do_GET
        server.is_over = threading.Event()
        server.url = f"http{'s' * bool(context)}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.is_over.set()
            server.shutdown()


@pytest.fixture
def web():
    with serving() as server:
        yield server


@pytest.fixture
def secure_web(monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl, to make a certificate")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key"]
    name = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    settings = write("[req]\ndistinguished_name = req\n", "settings")  # A system may have none.
    run("openssl", "req", "-x509", "-config", settings, *key, *name, "-out", "certificate")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate", "key")
    monkeypatch.setenv("SSL_CERT_FILE", os.path.abspath("certificate"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(context) as server:
        yield server


def redirect_to(url):
    def answer(handler):
        handler.send_response(302)
        handler.send_header("Location", url + handler.path)
        handler.end_headers()

    return answer


def fill(cache, *packages, platform=PLATFORM, size=1):
    """Give a cache one made-up entry for each package."""
    for package in packages:
        address = Address(package, "0" * 16, "1" * 40)
        Store(Path(cache)).write(address, {"components": platform}, os.urandom(size), None)


def push(*arguments, cache="builder", status=0):
    result = config("cache", "push", *arguments, NUMBA_CACHE_DIR=cache)
    assert result.exit_code == status, result.output
    return result.output


def pushed(name=NAME):
    with open(f"shared/numbaconf/{name}", "rb") as file:
        return sorted(address.package for address, _ in archive.read(file.read))


def fetch(place, cache="own", max_size=None):
    return remote.fetch(place, NAME, Store(Path(cache)), max_size)[0]


def packages_in(cache):
    return sorted(each.package for each in Store(Path(cache)).addresses())


def let_time_pass(seconds):
    for path in Path().glob("*/numbaconf/.fetched-*"):
        *rest, when = json.loads(path.read_text())
        path.write_text(json.dumps([*rest, when - seconds]))
    remote._notes.clear()


class TestPush:
    def test_it_says_what_it_sends_and_can_be_limited(self):
        fill("builder", "model", "private", "numba")
        said = push("shared", "model", "numba", "--dry-run")
        assert [word in said for word in ("model", "private", "constants")] == [True, False, True]
        assert not Path("shared").exists()
        push("shared", "model", "numba")
        assert pushed() == ["model", "numba"]
        assert "it has model, numba, private" in push("shared", "modle", status=2)

    def test_it_adds_to_the_store_unless_told_to_replace(self):
        fill("builder", "a", "b")
        push("shared", "a")
        assert "1 from here, and 1 that it had" in push("shared", "b")
        assert "has all of them already" in push("shared")
        assert pushed() == ["a", "b"]
        push("shared", "b", "--replace")
        assert pushed() == ["b"]

    def test_each_platform_has_its_archive(self):
        fill("builder", "a")
        fill("builder", "b", platform=(other := {"the release of Numba": "'2'"}))
        push("shared")
        assert (pushed(), pushed(archive.name_for(other))) == (["a"], ["b"])

    def test_it_leaves_out_a_damaged_entry_and_mends_a_damaged_archive(self):
        fill("builder", "a", "b")
        next(Path("builder/numbaconf/b").rglob("*.entry")).write_bytes(b"?")
        write("?", f"shared/numbaconf/{NAME}")
        assert "warning" in push("shared")
        assert pushed() == ["a"]

    def test_of_two_at_once_the_last_stays_whole_and_a_repeat_adds_the_other(self, monkeypatch):
        fill("builder", "slow")
        fill("other", "quick")
        put = transport._Folder.put

        def overtaken(*arguments):
            monkeypatch.setattr(transport._Folder, "put", put)
            push("shared", cache="other")
            put(*arguments)

        monkeypatch.setattr(transport._Folder, "put", overtaken)
        push("shared")
        assert (pushed(), len(list(Path("shared").glob("*/*.gz*")))) == (["slow"], 1)
        push("shared", cache="other")
        assert pushed() == ["quick", "slow"]

    def test_a_back_end_with_folders_gets_a_rename(self):
        import fsspec

        fill("builder", "a")
        push("memory://lab/numba")
        files = fsspec.filesystem("memory")
        assert files.find("/lab") == [f"/lab/numba/numbaconf/{NAME}"]
        files.rm("/lab", recursive=True)

    @pytest.mark.parametrize("package", ["fsspec", "s3fs"])
    def test_a_missing_package_is_named(self, package, monkeypatch):
        import fsspec

        fill("builder", "a")
        monkeypatch.setitem(sys.modules, package, None)
        monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
        monkeypatch.setattr(fsspec, "url_to_fs", None)  # Nothing may connect.
        assert "needs fsspec and s3fs" in push("s3://lab/numba", status=2)

    def test_what_it_refuses(self, web):
        assert "nothing to push" in push("shared", status=1)
        fill("builder", "a")
        assert "only read" in push(web.url, status=2)
        assert not web.requests

    @needs_modes
    def test_it_sends_nothing_that_anyone_could_have_planted(self):
        fill("builder", "a")
        Path("builder/numbaconf/a").chmod(0o777)
        assert "anyone may write" in push("shared", status=2)

    @needs_modes
    def test_a_folder_is_private_unless_it_was_prepared(self):
        fill("builder", "a")
        assert "Only you can read it" in push("private")
        Path("shared/numbaconf").mkdir(0o755, parents=True)
        assert "Only you" not in push("shared")
        modes = [Path(top, "numbaconf", NAME).stat().st_mode for top in ("private", "shared")]
        assert [mode & 0o777 for mode in modes] == [0o600, 0o644]


class TestFetch:
    @pytest.fixture(autouse=True)
    def shared(self):
        fill("builder", "a", "b", size=5000)
        push("shared")

    def test_a_later_push_arrives_once_the_note_is_old_or_cleared(self, web):
        assert fetch(web.url).detail == "it had 2 new entries"
        fill("builder", "c")
        push("shared")
        remote._notes.clear()
        fetch(web.url)
        assert (packages_in("own"), len(web.requests)) == (["a", "b"], 1)
        let_time_pass(61)
        assert fetch(web.url).detail == "it had 1 new entry"
        config("cache", "clear", "--yes", NUMBA_CACHE_DIR="own")
        remote._notes.clear()
        assert fetch(web.url).detail == "it had 3 new entries"

    def test_an_archive_must_fit_max_size(self):
        assert "cache.max_size" in fetch(Path("shared"), max_size=11_000).detail
        assert packages_in("own") == []

    def test_older_entries_make_room(self):
        fill("own", "old", size=60_000)
        fetch(Path("shared"), max_size=65_000)
        assert packages_in("own") == ["a", "b"]

    @needs_modes
    def test_entries_are_private_and_an_open_archive_is_not_used(self):
        Path("shared/numbaconf", NAME).chmod(0o644)
        fetch(Path("shared"))
        assert {path.stat().st_mode & 0o077 for path in Path("own").rglob("*")} == {0}
        Path("shared/numbaconf", NAME).chmod(0o666)
        assert "anyone may write" in fetch(Path("shared"), "second").detail
        assert packages_in("second") == []

    @pytest.mark.parametrize("fault", ["refused", "silent", "trickle", "error", "cut", "page"])
    def test_a_bad_store_is_asked_once(self, web, fault, monkeypatch):
        def answer(handler):
            data = Path("shared/numbaconf", NAME).read_bytes()
            if fault == "silent":
                web.is_over.wait()
            handler.send_response(503 if fault == "error" else 200, handler.path)
            handler.end_headers()
            for at in range(len(data) if fault == "trickle" else 0):
                handler.wfile.write(data[at : at + 1])
                web.is_over.wait(0.01)
            handler.wfile.write(b"<html>" if fault == "page" else data[:7000])

        web.answer, is_slow = answer, fault in ("silent", "trickle")
        monkeypatch.setattr(remote, "PATIENCE", 0.3 if is_slow else 30)
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            port = closed.getsockname()[1] if fault == "refused" else web.server_port
            note = fetch(url := f"http://me:{SECRET}@127.0.0.1:{port}?sig={SECRET}")
        words = {"refused": "Error", "error": "503", "cut": "damaged", "page": "damaged"}
        assert (note.state, words.get(fault, "too slow") in note.detail) == ("failed", True)
        assert SECRET not in next(Path("own/numbaconf").glob(".fetched-*")).read_text()
        let_time_pass(200)
        assert remote.fetch(url, NAME, Store(Path("own")), None)[1] is False

    def test_a_fetcher_that_cannot_start_or_dies_is_a_failure(self, web, monkeypatch):
        monkeypatch.setattr(remote, "_FETCHER", "raise SystemExit(1)")
        assert "gave no answer" in fetch(web.url, "first").detail
        monkeypatch.setattr(sys, "executable", "missing")
        assert "gave no answer" in fetch(web.url, "second").detail
        monkeypatch.setattr(sys, "frozen", True, raising=False)
        assert "has no Python" in fetch(web.url, "third").detail

    def test_a_fetcher_that_is_stuck_is_ended(self, web, monkeypatch):
        monkeypatch.setattr(remote, "_FETCHER", "import time; time.sleep(1000)")
        monkeypatch.setattr(remote, "LONGEST", 0.1 - remote.PATIENCE)
        assert fetch(web.url).state == "failed"

    def test_https_needs_a_good_certificate(self, secure_web, monkeypatch):
        assert fetch(secure_web.url).state == "fetched"
        monkeypatch.delenv("SSL_CERT_FILE")
        assert "CERTIFICATE_VERIFY_FAILED" in fetch(secure_web.url, "second").detail

    def test_a_redirect_never_leaves_https_or_carries_the_login(self, web, secure_web):
        web.answer = redirect_to(secure_web.url)
        url = web.url.replace("://", "://me:a%2Fb@") + "/?sig=1"
        assert fetch(url).state == "fetched"
        path, login = f"/numbaconf/{NAME}?sig=1", f"Basic {base64.b64encode(b'me:a/b').decode()}"
        assert (web.requests, secure_web.requests) == ([(path, login)], [(path, None)])
        secure_web.answer = redirect_to(web.url)
        assert "not HTTPS" in fetch(secure_web.url, "second").detail
        assert len(web.requests) == 1

    def test_plain_http_goes_through_no_proxy(self, web, monkeypatch):
        with serving() as proxy:
            monkeypatch.setenv("http_proxy", proxy.url)
            monkeypatch.setenv("no_proxy", "")
            monkeypatch.setenv("NO_PROXY", "")
            assert (fetch(web.url).state, proxy.requests) == ("fetched", [])


def test_a_back_ends_error_loses_the_credentials():
    url = f"s3://someone:{SECRET}%21@lab/a?sig=signature"
    error = ValueError(f"someone:{SECRET}%21@lab, {SECRET}!, signature")
    assert transport.describe(error, url) == "ValueError: ***:***@lab, ***, ***"


class TestPrograms:
    def test_an_empty_machine_compiles_nothing_and_then_asks_nothing(self, start, web):
        code = f"""{FUNCTIONS}
    import sys
    double = numba.vectorize(["int64(int64)"])(lambda x: 2 * x)
    print(f(1), g(1), double(np.arange(2)), njit(lambda n: numba.literally(n))(3))
    print([each for each in sys.modules if each.endswith(("storage.remote", "fsspec"))])
        """
        start(code, NUMBA_CACHE_DIR="builder")
        push("shared")
        strict = {"NUMBACONF_CACHE_ON_MISS": "error", "NUMBA_CACHE_DIR": "own", READ_FROM: web.url}
        first = start(**strict)
        assert first.out.splitlines() == ["4 2 [0 2] 3", "['numbaconf.cache.storage.remote']"]
        assert (first.outcomes, first.err) == ({"hit"}, "")
        [name] = (path.name for path in Path("shared").rglob("*.gz"))
        assert pushed(name) == packages_in("builder")  # With the loops, and code emitted late.
        let_time_pass(1000)
        assert (start(**strict).out.splitlines()[1], len(web.requests)) == ("[]", 1)

        by_path = strict | {"NUMBA_CACHE_DIR": "other", READ_FROM: "shared"}
        assert start(**by_path).outcomes == {"hit"}
        assert "new entries" in config("cache", "info", **by_path).stdout

    def test_the_first_miss_may_be_an_attempt_that_numba_abandons(self, start):
        start("print(njit(lambda n: numba.literally(n))(3))", NUMBA_CACHE_DIR="builder")
        push("shared")
        assert start(NUMBACONF_CACHE_ON_MISS="error", **{READ_FROM: "shared"}).out == "3"

    def test_a_store_without_this_platform_is_named_in_the_reason(self, start, web):
        done = start(CALL, **{READ_FROM: web.url})
        assert (done.out, done.err, len(web.requests)) == ("4", "", 1)
        assert f"{web.url} is skipped, since it has no cpython-" in done.reason("f")

    def test_code_that_can_never_be_cached_asks_no_store(self, start, web):
        start("odd = type('Odd', (float,), {})(1); njit(lambda: odd)()")
        assert start(**{READ_FROM: web.url}).outcomes != {"hit"}
        assert not web.requests

    @needs_fork
    @pytest.mark.parametrize("is_up", [True, False])
    def test_forked_workers_ask_once_and_warn_once(self, start, web, is_up):
        functions = """
    import multiprocessing
    def work(n): return njit(lambda: n)()
        """
        start(functions + "\n    [work(n) for n in range(4)]", NUMBA_CACHE_DIR="builder")
        push("shared")

        def slowly(handler):
            time.sleep(0.3)  # So that the others come to wait.
            return SimpleHTTPRequestHandler.do_GET(handler) if is_up else handler.send_error(500)

        web.answer = slowly
        pool = """
    context = multiprocessing.get_context("fork")
    workers = [context.Process(target=work, args=[n]) for n in range(4)]
    [each.start() for each in workers], [each.join() for each in workers]
    print([each.exitcode for each in workers])
        """
        url = web.url.replace("://", f"://me:{SECRET}@")
        done = start(functions + pool, PYTHONWARNINGS="always", **{READ_FROM: url})
        assert (done.out, len(web.requests)) == ("[0, 0, 0, 0]", 1)
        assert done.outcomes == {"hit" if is_up else "miss"}
        assert done.err.count("[unusable-store]") == (not is_up)
        assert SECRET not in repr(done)

    def test_a_programs_own_timeout_gets_through_and_ends_the_fetcher(self, start, web):
        web.answer = lambda _: web.is_over.wait()
        code = f"""{FUNCTIONS}
    import psutil, signal, threading, time
    def interrupt():
        while not psutil.Process().children():
            time.sleep(0.01)
        time.sleep(0.2)
        signal.raise_signal(signal.SIGINT)
    def stop(*_): raise TimeoutError
    signal.signal(signal.SIGINT, stop)
    threading.Thread(target=interrupt).start()
    try:
        f(1)
    except TimeoutError:
        print(psutil.Process().children())
        """
        assert start(code, **{READ_FROM: web.url}).out == "[]"

    @thorough
    def test_info_and_doctor_show_a_store_and_ask_nothing(self, web):
        write(f"cache: {{read_from: ['{web.url}?sig={SECRET}']}}")
        for command in (["cache", "info"], ["doctor"]):
            shown = config(*command).output
            assert (f"{web.url} (not asked yet" in shown, SECRET in shown) == (True, False)
        program = [sys.executable, "-c", "import numba"]
        for command in (["doctor"], ["trace", *program]):
            as_json = [command[0], "--format", "json", *command[1:]]
            done = run(sys.executable, "-m", "numbaconf", *as_json)
            assert (bool(json.loads(done.stdout)), SECRET in repr(done)) == (True, False)
        assert not web.requests


CLUSTER = """
import os, sys
from distributed import Client, Nanny, Scheduler, SpecCluster

import numbaconf
from numbaconf.dask import ConfigPlugin, drift


def work():
    import model

    return model.f(1), {each.cache for each in numbaconf.compilations()}, os.environ["HOME"]


def worker(name):
    home = os.path.abspath(name)
    env = {"HOME": home, "XDG_CACHE_HOME": home}
    return {"cls": Nanny, "options": {"host": "127.0.0.1", "env": env, "local_directory": home}}


if __name__ == "__main__":
    options = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    workers = {name: worker(name) for name in ("one", "two")}
    for each in workers.values():
        each["options"]["dashboard_address"] = "127.0.0.1:0"
    with SpecCluster(workers, {"cls": Scheduler, "options": options}) as cluster:
        with Client(cluster) as client:
            client.register_plugin(ConfigPlugin(numbaconf.load("cluster.yaml")))
            tasks = [client.submit(work, workers=[name], pure=False) for name in workers]
            values, outcomes, homes = zip(*client.gather(tasks))
            print(values, outcomes, len({*homes}), drift(client))
"""


@pytest.fixture
def bucket(tmp_path):
    """A new bucket on the server that `scripts/test.py --s3` starts."""
    if "TEST_S3_PID" not in os.environ:
        pytest.skip("needs the S3 server that scripts/test.py --s3 starts")
    import s3fs

    files = s3fs.S3FileSystem()
    files.mkdir(name := f"lab-{os.urandom(4).hex()}")
    yield f"s3://{name}/numba"
    files.rm(name, recursive=True)


@pytest.mark.parametrize("kind", [pytest.param("web", marks=thorough), "bucket"])
def test_dask_workers_that_share_no_folder_compile_nothing(kind, request):
    store = request.getfixturevalue(kind)
    to, url = ("shared", store.url) if kind == "web" else (store, store)
    write("from numba import njit\n" + FUNCTIONS.replace("\n    ", "\n"), "model.py")
    building = os.environ | {"NUMBACONF_CACHE_MODE": "all", "NUMBA_CACHE_DIR": "builder"}
    run(sys.executable, "-c", "import model; model.f(1)", env=building)
    push(to)
    shutil.rmtree("builder")
    write(f"cache: {{mode: all, on_miss: error, read_from: [gone, '{url}']}}", "cluster.yaml")
    done = run(sys.executable, write(CLUSTER, "cluster.py"))
    assert done.stdout == "(4, 4) ({'hit'}, {'hit'}) 2 {}\n"
    assert [len(list(Path(home).rglob("*.entry"))) for home in ("one", "two")] == [2, 2]


class TestS3:
    def test_the_server_listens_only_on_loopback(self, bucket):
        server = psutil.Process(int(os.environ["TEST_S3_PID"]))
        sockets = getattr(server, "net_connections", None) or server.connections
        ends = (end for each in sockets("inet") for end in (each.laddr, each.raddr) if end)
        assert {end.ip for end in ends} == {"127.0.0.1"}

    def test_a_push_of_several_blocks_is_fetched_and_added_to(self, bucket):
        assert fetch(bucket, "early").state == "missing"
        fill("builder", "a", "b", size=5 * 2**20)
        push(bucket, "a")
        push(bucket, "b")
        assert (fetch(bucket).state, packages_in("own")) == ("fetched", ["a", "b"])

    def test_pushes_at_once_leave_a_sound_store(self, bucket):
        def push_apart(name):
            fill(name, name, size=2**20)
            environ = os.environ | {"NUMBA_CACHE_DIR": name}
            run(sys.executable, "-m", "numbaconf", "cache", "push", bucket, "--yes", env=environ)

        with ThreadPoolExecutor() as pool:
            list(pool.map(push_apart, "abc"))
        assert fetch(bucket).state == "fetched"
        assert {"a", "b", "c"} >= {*packages_in("own")} > set()

    def test_wrong_credentials_are_told_and_not_shown(self, bucket, monkeypatch):
        fill("builder", "a")
        push(bucket)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        note = fetch(bucket)
        assert (note.state, "PermissionError" in note.detail) == ("failed", True)
        assert SECRET not in note.detail

    def test_a_server_that_never_answers_is_given_up(self, bucket, web, monkeypatch):
        monkeypatch.setattr(Handler, "do_HEAD", lambda _: web.is_over.wait())
        monkeypatch.setenv("FSSPEC_S3_ENDPOINT_URL", web.url)
        assert "too slow" in fetch(bucket).detail

    @needs_fork
    def test_a_fork_of_a_program_that_uses_s3fs_can_fetch(self, bucket, start):
        start(CALL, NUMBA_CACHE_DIR="builder")
        push(bucket)
        code = f"""{FUNCTIONS}
    import s3fs
    s3fs.S3FileSystem().ls({bucket!r})
    if os.fork():
        os.wait()
    else:
        f(1), os._exit(0)
        """
        assert start(code, **{READ_FROM: bucket}).outcomes == {"hit"}
