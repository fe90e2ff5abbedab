"""Runs a command under the recorder, and gathers what its processes wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numbaconf.findings import Place
from numbaconf.tracing.log import TRACE, Event, Line, read_events
from numbaconf.tracing.supervised import Ending, run_folder, run_supervised


@dataclass(frozen=True)
class Run:
    """A traced command: how it ended, and what its processes wrote, by kind of event."""

    ending: Ending
    events: Mapping[str, list[Event]]

    @property
    def functions(self) -> list[Event]:
        """The functions that were compiled or loaded, longest first.

        Where several processes compiled the same one, their times are added.
        """
        seconds: dict[tuple[tuple[str, object], ...], float] = {}
        for event in self.events["function"]:
            event = event | {"options": tuple(event["options"])}
            same = tuple(item for item in event.items() if item[0] not in ("pid", "seconds"))
            seconds[same] = seconds.get(same, 0) + event["seconds"]
        longest_first = sorted(seconds, key=seconds.__getitem__, reverse=True)
        return [{**dict(same), "seconds": seconds[same]} for same in longest_first]

    @property
    def processes(self) -> list[Event]:
        """The latest `process` event of each process."""
        return list({event["pid"]: event for event in self.events["process"]}.values())

    @property
    def script_folder(self) -> str:
        """The folder of the first script that ran, or empty text."""
        in_order = sorted(self.processes, key=lambda each: each["started"])
        return next(filter(None, (each["script_folder"] for each in in_order)), "")


def place_at(line: Line) -> Place:
    """Turn an event's line into a finding's place."""
    return Place(Path(line[0]), line[1]) if line else Place()


def traced(command: Sequence[str], variables: Mapping[str, str], stdout: int | None) -> Run:
    """Run a command with these variables added. Raises `OSError` if it cannot be started."""
    with run_folder() as folder:
        events = folder / "events"
        events.mkdir()
        ending = run_supervised(command, {**variables, TRACE: str(events)}, folder, stdout=stdout)
        return Run(ending, read_events(str(events)))
