"""The rules that only a traced run can break. Their checks need that run, and are in `tracing`."""

from numbaconf.findings import Impact, Rule

UNDONE_SETTING = Rule(
    "undone-setting",
    Impact.DOUBT,
    "A traced program replaced a value from the configuration, or assigned one on `numba.config` "
    "that Numba then wiped by parsing its variables again. Or the command `numba job.py` turned "
    "off a dump that it was not given a flag for, which is also a warning outside a trace.",
    'numba.config.BOUNDSCHECK = 1\nos.environ["NUMBA_SHOW_HELP"] = "1"',
    "Make each setting in one place, best in the file or with override().",
)
INACTIVE_CONFIGURATION = Rule(
    "inactive-configuration",
    Impact.DOUBT,
    "A traced program ran stock Numba, which does not get all of the configuration.",
    "A program starts in a subfolder, and the project's file does not ask to be applied.",
    "activate: true",
)
UNMATCHED_MODULE = Rule(
    "unmatched-module",
    Impact.DOUBT,
    "A key under `modules:` matched no function that a traced program decorated.",
    "`librosa.util.frame`, for a function that is defined in `librosa.util.utils`.",
    "Name the module where the function is defined. A script is `__main__`.",
)
FORK_AFTER_OPENMP = Rule(
    "fork-after-openmp",
    Impact.DOUBT,
    "A traced program forked after Numba had started GNU OpenMP, which kills a child that then "
    "makes a parallel call.",
    "A parallel function is called, and then `multiprocessing.Pool()`.",
    "threading_layer: forksafe",
)
UNCACHED_CODE = Rule(
    "uncached-code",
    Impact.DOUBT,
    "A traced program spent time compiling functions that no cache was asked to keep.",
    "A library whose functions lack `cache=True`.",
    "cache:\n  mode: all",
)
UNCACHEABLE_CODE = Rule(
    "uncacheable-code",
    Impact.DOUBT,
    "A traced program spent time compiling functions that the cache cannot keep.",
    "Two jitted functions that call each other.",
    "The finding names the construct, and gives the cure for it.",
)
FORK_AFTER_CUDA = Rule(
    "fork-after-cuda",
    Impact.DOUBT,
    "A traced program forked after CUDA had started. CUDA cannot be used in such a child.",
    "A kernel is launched, or `cuda.is_available()` is called, and then `multiprocessing.Pool()`.",
    'Start the children with `multiprocessing.get_context("spawn")`.',
)
LIMITED_OPENMP = Rule(
    "limited-openmp",
    Impact.DOUBT,
    "A traced program used the omp layer while OpenMP was free to give a parallel loop fewer "
    "threads than Numba asked for. Numba does not notice.",
    "A library calls `omp_set_dynamic(1)` as it is imported, as some builds of OpenCV do.",
    "threading_layer: forksafe",
)
SPINNING_THREADS = Rule(
    "spinning-threads",
    Impact.DOUBT,
    "A traced program made many short parallel calls on the omp layer, while other work competed "
    "for the cores. OpenMP's idle threads spin, so they use up their turn on a core, and the next "
    "call waits for them. Only Linux shows this.",
    "A small parallel call every millisecond, on a shared node.",
    "threads:\n  wait_policy: passive",
)
REFUSED_THREAD_COUNT = Rule(
    "refused-thread-count",
    Impact.HOST,
    "A traced program gave `set_num_threads` a count outside Numba's pool, so it raised.",
    "`set_num_threads(os.cpu_count())`, in a job that was given half of the cores.",
    "set_num_threads(max(1, min(n, numba.config.NUMBA_NUM_THREADS)))",
)
FATAL_SIGNAL = Rule(
    "fatal-signal",
    Impact.HOST,
    "A traced program, or one of its workers, died of a signal.",
    "Compiled code writes past the end of an array, which Numba does not check by default.",
    "Run it again with `boundscheck: true`, `debuginfo: true` and `cache: {mode: off}`.",
)
NUMBA_ERROR = Rule(
    "numba-error",
    Impact.HOST,
    "A traced program ended with an exception from Numba.",
    "A compiled function calls one that Numba cannot compile.",
    "The finding gives the next step for each kind of error.",
)
