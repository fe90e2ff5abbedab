"""The findings that only a real run can show."""

from collections import defaultdict
from collections.abc import Iterator

from numbaconf.checks.bindings import value_of
from numbaconf.checks.cures import CACHE_ALL, cure_for, obstacle_in
from numbaconf.checks.host.threads import TOO_MANY_THREADS
from numbaconf.checks.names import LATE_ASSIGNMENT
from numbaconf.checks.traced import (
    FORK_AFTER_CUDA,
    FORK_AFTER_OPENMP,
    INACTIVE_CONFIGURATION,
    LIMITED_OPENMP,
    SPINNING_THREADS,
    UNCACHEABLE_CODE,
    UNCACHED_CODE,
    UNDONE_SETTING,
    UNMATCHED_MODULE,
)
from numbaconf.config.activation import ACTIVATE, activation
from numbaconf.config.config import Config
from numbaconf.config.sources import FILE, Sources
from numbaconf.findings import Finding, quoted
from numbaconf.schema.kinds import nearest
from numbaconf.schema.modules import is_option, split
from numbaconf.schema.numba_kinds import AUTO
from numbaconf.schema.own_fields import BLAS, OPENMP, POOLS, TOTAL, WAIT_POLICY, WORKERS
from numbaconf.schema.registry import SETTINGS, key_of
from numbaconf.tracing.crashes import crashes_in
from numbaconf.tracing.log import Event
from numbaconf.tracing.numbas_command import undone
from numbaconf.tracing.run import Run, place_at

_WORTH_CACHING = 0.1  # Seconds.
_CACHE_MODE, _LAYER = "NUMBACONF_CACHE_MODE", "NUMBA_THREADING_LAYER"
_THREADS = "NUMBA_NUM_THREADS"
# Spinning matters from this many calls, this close together, and this much waiting for a core.
_MANY_CALLS, _SECONDS_A_CALL, _SECONDS_WAITED, _SHARE_WAITED = 100, 0.03, 0.25, 0.2


def findings_in(run: Run, config: Config, cores: int) -> list[Finding]:
    """List a run's findings, from what ended the program down to what only slowed it."""
    unapplied = list(_unapplied_file(run, config))
    settings = (*unapplied, *_late_settings(run), *_undone_settings(run, config))
    settings += () if unapplied else tuple(_unmatched_modules(run, config))
    # Where the file has the cure and did not apply, that is the only thing to say.
    crowded = () if unapplied and config.share else _too_many_threads(run, config, cores)
    spinning = () if unapplied and _is_passive(config) else _spinning_threads(run, config, cores)
    openmp = (*_limited_openmp(run), *spinning)
    speed = (*crowded, *openmp, *_uncached_code(run, config), *_uncacheable_code(run, config))
    return list(dict.fromkeys((*crashes_in(run), *settings, *_unsafe_forks(run, config), *speed)))


def _how_to_set(variable: str, value: str, config: Config) -> str:
    """Say where to put a value so that it wins. The file would lose to a variable or a profile."""
    setting, source = SETTINGS[variable], config.origin(variable).source
    if source in ("environment", "env file"):
        return f"set {variable}={value}, since the {source} wins over the file"
    text = f"{setting.key}: {value}"
    text = f"{setting.section}: {{{text}}}" if setting.section else text
    return f"write {text}" + (f" in the {source}" if source.startswith("profile") else "")


def _unapplied_file(run: Run, config: Config) -> Iterator[Finding]:
    """Report the settings that were missed because Numba ran without numbaconf."""
    missed = [name for name in config.written if not config.is_native(name)]
    stock = [each for each in run.processes if each["numba"] and not each["configured"]]
    if missed and stock:
        keys = ", ".join(map(key_of, missed))
        message = f"the program ran stock Numba, which does not get {keys} as written"
        help = _how_to_apply(config.sources, stock[0]["inherited"])
        yield INACTIVE_CONFIGURATION.found(message, help, None, config.written[missed[0]].place)


def _how_to_apply(sources: Sources, inherited: dict[str, str]) -> str:
    """Say what would make a process that inherited these settings apply the configuration."""
    if _parses_to(inherited.get(ACTIVATE, ""), ACTIVATE, False):
        return f"unset {ACTIVATE}"
    if activation(sources, {}).is_on:
        if FILE in sources.environ:
            return f"a process missed the file; keep {FILE} in the environment of every process"
        return f"a process missed the file; set {FILE} to its full path for every process"
    return "write activate: true in the file; config show says what else may stand in the way"


def _late_settings(run: Run) -> Iterator[Finding]:
    """Report each setting that the program made after it had been read."""
    for event in run.events["late"]:
        name, text = event["variable"], event["text"]
        others = (each for each in run.processes if each["pid"] != event["pid"])
        if any(each["inherited"].get(name) == text for each in others):
            continue  # It was meant for a child, which got it.
        if name in POOLS and not _was_ignored(event, run):
            continue
        key = SETTINGS[name].dotted_key if name in SETTINGS else "threads.blas or threads.openmp"
        message = f"{name} is set to {quoted(text)} too late: it is read {event['moment']}"
        help = f"move this line above the import, or replace it with {key} in the file"
        yield LATE_ASSIGNMENT.found(message, help, name, place_at(event["line"]))


def _was_ignored(event: Event, run: Run) -> bool:
    """Whether a library that reads the event's variable runs another count than was set."""
    readers = {POOLS[event["variable"]]}
    if event["variable"] == "OMP_NUM_THREADS":
        readers = set(POOLS.values())
    pools: Event = next(
        (each["threads"] for each in run.processes if each["pid"] == event["pid"]), {}
    )
    return any(str(pools[name]) != event["text"] for name in readers & pools.keys())


def _undone_settings(run: Run, config: Config) -> Iterator[Finding]:
    """Report each assignment that Numba wiped, and each that replaced a configured value."""
    for event in run.events["wiped"]:
        name = event["variable"]
        message = f"Numba parsed its variables again, and reset this to {quoted(event['now'])}"
        help = f"replace this line with {key_of(name)} in the file, or with numbaconf.override()"
        yield UNDONE_SETTING.found(message, help, name, place_at(event["line"]))
    for event in run.events["reset"]:
        yield from undone(event["variable"], config)
    late = {(each["variable"], each["text"]) for each in run.events["late"]}
    for event in {(each["pid"], each["variable"]): each for each in run.events["set"]}.values():
        name, text = event["variable"], event["text"]
        binding = config.written.get(name)
        if binding and (name, text) not in late and not _parses_to(text, name, binding.value):
            message = (
                f"this sets {name} to {quoted(text)}, over {binding.text} from {binding.origin}"
            )
            yield UNDONE_SETTING.found(
                message, "keep one of the two", name, place_at(event["line"])
            )


def _unmatched_modules(run: Run, config: Config) -> Iterator[Finding]:
    """Report each key under `modules:` that matched none of the program's functions."""
    names = {name for event in run.events["decorated"] for name in event["names"]}
    keys = {
        split(variable)[0]: variable
        for variable in reversed([*config.written])
        if is_option(variable)
    }
    for key in sorted(keys.keys() - names) if names else ():
        # A package may offer a function under a shorter name, or through a plain wrapper.
        same = sorted(name for name in names if key.rpartition(".")[2] in name.rpartition(".")[2])
        meant = nearest(key, same, cutoff=0) or nearest(key, names, cutoff=0.6)
        help = f"did you mean {meant}?" if meant else "delete it, unless another program needs it"
        message = f"the key {key} under modules: matched no function of this program"
        yield UNMATCHED_MODULE.found(message, help, keys[key], config.written[keys[key]].place)


def _parses_to(text: str, variable: str, value: object) -> bool:
    try:
        return bool(SETTINGS[variable].kind.parse(text) == value)
    except (ValueError, KeyError):
        return False


def _unsafe_forks(run: Run, config: Config) -> Iterator[Finding]:
    for event in run.events["unsafe fork"]:
        message = f"this forks after OpenMP started at {place_at(event['launch_line'])}"
        message += ", so a child that makes a parallel call is killed"
        help = "start the children with spawn"
        if config.values[_LAYER] != "forksafe":  # Or another finding says why that did not count.
            help = f"{_how_to_set(_LAYER, 'forksafe', config)}, or {help}"
        yield FORK_AFTER_OPENMP.found(message, help, _LAYER, place_at(event["line"]))
    for event in run.events["fork after cuda"]:
        message = "this forks after CUDA has started, so the child cannot use the GPU"
        help = "start the children with spawn or forkserver, or before the first use of CUDA"
        yield FORK_AFTER_CUDA.found(message, help, None, place_at(event["line"]))


def _limited_openmp(run: Run) -> Iterator[Finding]:
    for event in run.events["openmp limit"][-1:]:
        asked = f"the {event['threads']} threads that Numba asks for"
        if event["is_dynamic"]:
            message = f"OpenMP's dynamic mode is on, so a parallel loop may get fewer than {asked}"
            help = (
                "a library has called omp_set_dynamic; choose another threading_layer, or for "
                "OpenCV set OPENCV_FOR_OPENMP_DYNAMIC_DISABLE=1"
            )
            help = "unset OMP_DYNAMIC" if event["is_asked_for"] else help
        else:
            message = f"OMP_THREAD_LIMIT gives a parallel loop {event['ceiling']} of {asked}"
            help = f"unset it, or set num_threads: {event['ceiling']}"
        yield LIMITED_OPENMP.found(message, help, _LAYER, place_at(event["line"]))


def _spinning_threads(run: Run, config: Config, cores: int) -> Iterator[Finding]:
    """Report the pool that lost the most by spinning between short calls, on busy cores."""
    spinning = [each for each in run.processes if _spins(each.get("openmp"))]
    # With more threads than cores, OpenMP hardly spins.
    spinning = [each for each in spinning if each["threads"]["numba"] <= cores]
    if process := max(spinning, key=lambda each: each["openmp"]["waited"], default=None):
        pool = process["openmp"]
        message = f"OpenMP's threads spun between {pool['calls']} short parallel calls on busy "
        message += f"cores, and one of them waited {pool['waited']:.1f} s for its turn"
        help = f"{_how_to_set(WAIT_POLICY, 'passive', config)}, so that idle threads sleep"
        if _is_passive(config):
            help = (
                "OpenMP was loaded before the wait policy was set, or GOMP_SPINCOUNT or "
                "KMP_BLOCKTIME overrides it; unset those, and start the program with config run"
            )
        yield SPINNING_THREADS.found(message, help, WAIT_POLICY, place_at(process["launch_line"]))


def _is_passive(config: Config) -> bool:
    return bool(config.values[WAIT_POLICY] == "passive")


def _spins(pool: Event | None) -> bool:
    if not pool or pool["calls"] < _MANY_CALLS:
        return False
    awake = pool["ran"] + pool["waited"]
    is_held_up = pool["waited"] >= max(_SECONDS_WAITED, _SHARE_WAITED * awake)
    # By default it spins. If it was asked not to, and obeys, it sleeps after every call.
    stays_awake = not pool["is_tuned"] or pool["sleeps"] < pool["calls"] / 2
    return bool(is_held_up and stays_awake and pool["ran"] <= _SECONDS_A_CALL * pool["calls"])


def _too_many_threads(run: Run, config: Config, cores: int) -> Iterator[Finding]:
    """Report the run's busiest moment, if more threads were working then than there are cores."""
    crowds = _simultaneous(run.processes)
    crowd = max(crowds, key=lambda each: sum(map(_competing_threads, each)), default=[])
    threads = sum(map(_competing_threads, crowd))
    if threads <= max(cores, len(crowd)):
        return
    if len(crowd) > 1:
        message, cure = f"{len(crowd)} processes ran", f"threads: {{workers: {len(crowd)}}}"
        is_written = (value_of(config.written, WORKERS) or 1) >= len(crowd)
        if higher := _counts_above(cores // len(crowd), config):
            cure += f", and remove {' and '.join(higher)}"
    elif crowd[0]["layer"] and crowd[0]["threads"].get("numba", 0) <= cores:
        message, cure = "Numba's pool and another library's ran", "threads: {blas: 1, openmp: 1}"
        is_written = value_of(config.written, BLAS) == value_of(config.written, OPENMP) == 1
    else:
        message, cure = "the program ran", "threads: {total: auto}"
        if higher := _counts_above(cores, config):
            cure += f", and remove {' and '.join(higher)}"
        is_written = value_of(config.written, TOTAL) == AUTO
    message += f" {threads} threads on {cores} core{'s' * (cores > 1)}"
    help = f"write {cure}; config tune finds the fastest counts"
    if is_written:
        help = "a higher count wins over the budget; look in config show threads, or in the program"
    yield TOO_MANY_THREADS.found(message, help, None, place_at(crowd[0]["launch_line"]))


def _counts_above(share: int, config: Config) -> list[str]:
    """Name the written counts that would win over a budget, by their keys or variables."""
    counts = {name: config.written.get(name) for name in (_THREADS, BLAS, OPENMP)}
    return [
        key_of(name) if each.origin.path else name
        for name, each in counts.items()
        if each and each.value != AUTO and each.value > max(1, share)
    ]


def _simultaneous(processes: list[Event]) -> Iterator[list[Event]]:
    """Yield each group of processes that ran at the same time.

    A parent is left out while it has children, since it is usually just waiting for them.
    """
    for moment in {each["started"] for each in processes}:
        alive = [each for each in processes if each["started"] <= moment <= each["last_seen"]]
        parents = {each["parent"] for each in alive}
        yield [each for each in alive if each["pid"] not in parents]


def _competing_threads(process: Event) -> int:
    """Estimate how many of a process's threads competed for the cores.

    Other libraries' threads count only if they were busy, since an idle pool costs nothing.
    """
    pools = process["threads"]
    in_pools = 1 + sum(count - 1 for count in pools.values())
    numbas: int = pools["numba"] if process["layer"] else 1
    return max(numbas, min(process["busy_threads"] or 1, in_pools))


def _uncached_code(run: Run, config: Config) -> Iterator[Finding]:
    """Suggest a cache, if code that never asked for one took long enough to compile."""
    unasked = [] if config.values[_CACHE_MODE] == "all" else run.events["unasked"]
    if (seconds := sum(each["seconds"] for each in unasked)) >= _WORTH_CACHING:
        message = f"a cache would save up to {seconds:.1f} s of compiling on each later run"
        place = place_at(max(unasked, key=lambda each: each["seconds"])["at"])
        yield UNCACHED_CODE.found(
            message, _how_to_set(_CACHE_MODE, "all", config), _CACHE_MODE, place
        )


def _uncacheable_code(run: Run, config: Config) -> Iterator[Finding]:
    """Report each construct that keeps enough code out of the cache, with its callers' time."""
    by_obstacle: dict[str, list[Event]] = defaultdict(list)
    for event in run.events["function"]:
        if obstacle := obstacle_in(event["reason"] or ""):
            by_obstacle[obstacle].append(event)
    for obstacle, events in by_obstacle.items():
        if (seconds := sum(each["seconds"] for each in events)) >= _WORTH_CACHING:
            first = events[0]  # A callee's compile ends before its caller's.
            others = len({(each["path"], each["line"]) for each in events}) - 1
            message = f"{first['name']} cannot be cached because {obstacle}; compiling it"
            message += f" and {others} more like it or above it" if others else ""
            message += f" takes {seconds:.1f} s on every run"
            place = place_at((first["path"], first["line"]))
            help = cure_for(first["reason"])
            # If the file has that cure and did not apply, another finding says so.
            if CACHE_ALL not in help or config.values[_CACHE_MODE] != "all":
                help = help.replace(CACHE_ALL, _how_to_set(_CACHE_MODE, "all", config))
                yield UNCACHEABLE_CODE.found(message, help, None, place)
