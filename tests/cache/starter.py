"""Runs scripts as if each were a new program, in forks of a process that has imported Numba.

It reads a request from each line of its input, and answers with the exit status. Starting Python
and Numba afresh would take most of the time of these tests, so that is done only where a fork
cannot be used.
"""

import gc
import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import traceback

import numba

import numbaconf
import numbaconf.cache.function_cache
import numbaconf.cache.hooks.installation
from numbaconf.runtime.runtime import RUNTIME


def run(script, directory, environ, report, early):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environ)
    sys.path[0], sys.dont_write_bytecode = directory, True
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
    for number, name in enumerate(("out", "err", "lookups"), 1):
        file = os.open(f"{report}.{name}", flags)
        if name != "lookups":
            os.dup2(file, number)

    def note(lookup):
        row = [lookup.function.__name__, lookup.outcome, lookup.reason]
        os.write(file, json.dumps(row).encode() + b"\n")

    def turn_on():
        numbaconf.reload_config()
        RUNTIME.code_cache().listeners.append(note)

    if early:
        turn_on()
    else:
        numba.config.reload_config()  # As its import would have, under this environment.
        # That undoes the floor which numba-cuda's import sets, so put it back too.
        floor = getattr(sys.modules.get("numba.cuda"), "numba_cuda_default_ptx_cc", ())
        numba.config.CUDA_DEFAULT_PTX_CC = max(numba.config.CUDA_DEFAULT_PTX_CC, floor)
    runpy.run_path(os.path.join(directory, script), {"turn_on": turn_on}, "__main__")


def answer(line):
    """Carry out one request, and end this process."""
    status = 0
    try:
        run(**json.loads(line))
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    os._exit(status)


def serve_by_forking():
    multiprocessing.set_start_method("fork")  # Under any other, `_exit` leaks Numba's semaphore.
    numba.njit(lambda: None)()  # The first compile loads most of Numba.
    gc.freeze()  # Or each fork would copy every object as it collects.
    for line in sys.stdin:
        child = os.fork() or answer(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def serve_by_starting():
    for line in sys.stdin:
        command = [sys.executable, __file__, "once"]
        print(subprocess.run(command, input=line, text=True).returncode, flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["once"]:
        answer(input())
    elif sys.platform == "linux":  # Windows cannot fork, and macOS cannot do so safely.
        serve_by_forking()
    else:
        serve_by_starting()
