"""Runs SeaweedFS from conda-forge as an S3 server that only this machine can reach."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

HOME = Path(__file__).resolve().parents[1] / ".systems/seaweedfs"
HOST, KEY, SECRET = "127.0.0.1", "made-up-key", "made-up-secret"

_PORTS = [
    f"{part}.port{end}" for part in ("s3", "master", "volume", "filer") for end in ("", ".grpc")
]


@contextmanager
def s3_server():
    """Yield the variables that lead a client to an empty server, and to nowhere else."""
    with tempfile.TemporaryDirectory() as folder:
        login = {"accessKey": KEY, "secretKey": SECRET}
        user = {"name": "test", "credentials": [login], "actions": ["Admin", "Read", "Write"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        ports = dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
        options = {
            **ports,
            **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), HOST),
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 100,
            "volume.minFreeSpace": "10MiB",
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
            "dir": folder,
        }
        command = [_weed(), "server", "-s3", *(f"-{name}={it}" for name, it in options.items())]
        with open(f"{folder}/log", "w") as log:
            server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            _wait_for(server, ports["s3.port"], Path(folder, "log"))
            yield {
                "TEST_S3_PID": str(server.pid),
                "AWS_ENDPOINT_URL": (url := f"http://{HOST}:{ports['s3.port']}"),
                "FSSPEC_S3_ENDPOINT_URL": url,  # It wins over any file of the developer's.
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "no_proxy": ",".join(filter(None, [HOST, os.environ.get("no_proxy")])),
            }
        finally:
            server.kill()
            server.wait()


def _weed():
    if not (weed := HOME / "bin/weed").exists():
        if not shutil.which("micromamba"):
            sys.exit("This needs micromamba, to fetch SeaweedFS.")
        create = ["micromamba", "create", "-qy", "-p", HOME, "-c", "conda-forge", "seaweedfs"]
        subprocess.run(create, check=True)
    return weed


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _wait_for(server, port, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as client:
            if client.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.2)
    sys.exit(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")
