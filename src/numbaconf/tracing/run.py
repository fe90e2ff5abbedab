"""Runs a command under the recorder, and gathers what its processes wrote."""

import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from numbaconf.tracing.log import TRACE, Event, read_events


@dataclass(frozen=True)
class Run:
    status: int  # As a shell would give it.
    seconds: float
    events: Mapping[str, list[Event]]

    @property
    def functions(self) -> list[Event]:
        """Longest first. Where several processes compiled the same thing, their times add up."""
        seconds: dict[tuple[tuple[str, object], ...], float] = {}
        for event in self.events["function"]:
            same = tuple(item for item in event.items() if item[0] not in ("pid", "seconds"))
            seconds[same] = seconds.get(same, 0) + event["seconds"]
        longest_first = sorted(seconds, key=seconds.__getitem__, reverse=True)
        return [{**dict(same), "seconds": seconds[same]} for same in longest_first]

    @property
    def processes(self) -> list[Event]:
        """Each as it was last seen."""
        return list({event["pid"]: event for event in self.events["process"]}.values())


def traced(command: Sequence[str], environ: Mapping[str, str]) -> Run:
    """Raises `OSError` if the command cannot be started."""
    with tempfile.TemporaryDirectory(prefix="numbaconf-", ignore_cleanup_errors=True) as folder:
        start = time.perf_counter()
        process = subprocess.Popen(command, env={**environ, TRACE: folder}, close_fds=False)
        handlers = {
            # A terminal sends its interrupt to the program too, and we stay to report.
            signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: process.terminate()),
        }
        status = process.wait()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        status = status if status >= 0 else 128 - status
        return Run(status, time.perf_counter() - start, read_events(folder))
