"""Runs scripts as if each were a new program, in forks of a process that has imported Numba.

It reads a request from each line of its input, and answers with the exit status. Starting Python
and Numba afresh would take most of the time of these tests.
"""

import gc
import json
import multiprocessing
import os
import runpy
import sys
import traceback

import numba

import numbaconf
import numbaconf.cache.lookups
from numbaconf.runtime.runtime import RUNTIME


def run(script, directory, environ, report, early):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environ)
    sys.path[0], sys.dont_write_bytecode = directory, True
    for number, name in enumerate(("out", "err", "lookups"), 1):
        file = os.open(f"{report}.{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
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
    runpy.run_path(os.path.join(directory, script), {"turn_on": turn_on}, "__main__")


if __name__ == "__main__":
    multiprocessing.set_start_method("fork")  # Under any other, `_exit` leaks Numba's semaphore.
    numba.njit(lambda: None)()  # The first compile loads most of Numba.
    gc.freeze()  # Or each fork would copy every object as it collects.
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        status = 0
        try:
            run(**json.loads(line))
        except BaseException:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        os._exit(status)
