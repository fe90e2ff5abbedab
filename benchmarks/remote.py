"""stumpy's first start on an empty machine that has a remote store, beside a warm start.

python benchmarks/remote.py [CACHE_DIR]

It compiles stumpy into CACHE_DIR, which takes a minute the first time, and pushes that. The store
is behind a relay that adds 50 ms to each round trip. HTTPS needs openssl, to make a certificate.
S3 is measured if s3fs is installed, with the server of scripts/s3_server.py.
"""

import os
import socket
import socketserver
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from select import select

from timing import project
from workloads import PROGRAMS

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))
from s3_server import HOST, s3_server

LATENCY, ROUNDS = 0.05, 7


def in_background(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]


def far_from(port):
    """A port that leads to this one, with a delay for the handshake and for each answer."""

    def relay(client, *_):
        time.sleep(LATENCY)
        with socket.create_connection((HOST, port)) as server, suppress(OSError):
            other, last = {client: server, server: client}, client
            while data := (sender := select(other, [], [])[0][0]).recv(2**20):
                time.sleep(LATENCY * (last is client and sender is server))
                other[last := sender].sendall(data)

    return in_background(socketserver.ThreadingTCPServer((HOST, 0), relay))


def https_store():
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "certificate"]
    name = ["-subj", "/CN=benchmark", "-addext", f"subjectAltName=IP:{HOST}"]
    subprocess.run(["openssl", "req", "-x509", *key, *name], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate", "key")
    SimpleHTTPRequestHandler.log_message = lambda *_: None
    server = ThreadingHTTPServer((HOST, 0), partial(SimpleHTTPRequestHandler, directory="shared"))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    os.environ.update(SSL_CERT_FILE=os.path.abspath("certificate"), no_proxy=HOST)
    push("shared")
    return f"https://{HOST}:{far_from(in_background(server))}"


def s3_store(variables):
    os.environ.update(variables)
    import s3fs

    s3fs.S3FileSystem().mkdir("lab")
    push("s3://lab/numba")
    port = far_from(int(variables["AWS_ENDPOINT_URL"].rpartition(":")[2]))
    os.environ["FSSPEC_S3_ENDPOINT_URL"] = f"http://{HOST}:{port}"
    return "s3://lab/numba"


def push(place):
    subprocess.run([sys.executable, "-m", "numbaconf", "cache", "push", "-y", place], check=True)


def start(store=None):
    """Time a start: with the full cache, or else with an empty one and this store."""
    with tempfile.TemporaryDirectory() as empty:
        remote = {"NUMBA_CACHE_DIR": empty, "NUMBACONF_CACHE_READ_FROM": store} if store else {}
        began = time.perf_counter()
        subprocess.run([sys.executable, "program.py"], env=os.environ | remote, check=True)
        return time.perf_counter() - began


def main():
    cache = os.path.abspath(sys.argv[1]) if sys.argv[1:] else "built"
    with project(), ExitStack() as stack:
        Path(".numba_config.yaml").write_text("cache: {mode: all}")
        Path("program.py").write_text("import numpy as np" + PROGRAMS["stumpy"][1])
        os.environ["NUMBA_CACHE_DIR"] = cache
        print(f"Filling the cache took {start():.1f} s.", flush=True)
        os.environ["NUMBACONF_CACHE_ON_MISS"] = "error"
        stores = {"warm": None, "empty, with HTTPS": https_store()}
        if find_spec("s3fs"):
            stores["empty, with S3"] = s3_store(stack.enter_context(s3_server()))
        size = sum(path.stat().st_size for path in Path("shared").rglob("*.gz"))
        print(f"The archive has {size / 1e6:.1f} MB.")
        rounds = [[start(store) for store in stores.values()] for _ in range(ROUNDS)]
        for column, name in enumerate(stores):
            seconds = statistics.median(each[column] for each in rounds)
            more = statistics.median(each[column] - each[0] for each in rounds)
            print(f"{name:20}{seconds:6.2f} s  {more:+.2f} s")


if __name__ == "__main__":
    main()
