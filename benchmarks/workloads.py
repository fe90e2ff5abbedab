"""The programs that benchmarks/cache.py starts. Each leaves its result in `answer`."""

from pathlib import Path

EXAMPLES = str(Path(__file__).resolve().parents[1] / "examples")


def chain(length):
    """Each function calls the last. They are compiled in order, or Python's stack would fill."""
    links = (
        f"@numba.njit\ndef f{n}(x): return f{n - 1}(x) + {n}\nf{n}(1)\n" for n in range(1, length)
    )
    return f"@numba.njit\ndef f0(x): return x\n{''.join(links)}answer = f{length - 1}(1)"


# By name: the module that must be installed, and the program.
PROGRAMS = {
    "simulation": (
        "scipy",
        f"""
import sys
sys.path.insert(0, {EXAMPLES!r})
import simulation
answer = simulation.simulate()
""",
    ),
    "stumpy": (
        "stumpy",
        """
import stumpy
answer = stumpy.stump(np.random.default_rng(0).random(2000), 50)[:, :2].astype(float)
""",
    ),
    "librosa": (
        "librosa",
        """
import librosa
y = librosa.clicks(times=np.arange(0, 5, 0.5), length=110250) + librosa.tone(440, length=110250)
beats, pitch = librosa.beat.beat_track(y=y)[1], librosa.yin(y, fmin=100, fmax=1000)
parts = beats, pitch, librosa.feature.mfcc(y=y)
answer = np.concatenate([part.ravel() for part in parts])
""",
    ),
    "umap": (
        "umap",
        """
import umap
points = np.random.default_rng(0).random((500, 10))
model = umap.UMAP(n_epochs=20, random_state=0, force_approximation_algorithm=True)
answer = model.fit_transform(points)
""",
    ),
    "sparse": (
        "sparse",
        """
import sparse
a = sparse.random((40, 30), density=0.2, random_state=0)
b = sparse.random((30, 20), density=0.2, random_state=1)
parts = a @ b, a.sum(axis=0), a[3:9, ::2], a + a * 2, sparse.GCXS(a) @ sparse.GCXS(b)
answer = np.concatenate([part.todense().ravel() for part in parts])
""",
    ),
    "pynndescent": (
        "pynndescent",
        """
import pynndescent
points = np.random.default_rng(0).random((600, 8)).astype("f4")
answer = pynndescent.NNDescent(points, random_state=0, n_jobs=1).neighbor_graph[1]
""",
    ),
    "fast_hdbscan": (
        "fast_hdbscan",
        """
import fast_hdbscan
points = np.random.default_rng(0).random((500, 2))
answer = fast_hdbscan.HDBSCAN(min_cluster_size=5).fit_predict(points)
""",
    ),
    "awkward": (
        "awkward",
        """
import awkward
@numba.njit
def total(lists):
    result = 0.0
    for each in lists:
        for x in each:
            result += x
    return result
answer = total(awkward.Array([[1.0, 2.0], [], [3.5]]))
""",
    ),
    "awkward-sums": (
        "awkward",
        """
import awkward
@numba.njit
def sums(lists):
    out = np.zeros(len(lists))
    for index, each in enumerate(lists):
        out[index] = np.asarray(each).sum()
    return out
answer = sums(awkward.Array([[1.0, 2.0], [], [3.5]]))
""",
    ),
    "vector": (
        "vector",
        """
import vector
@numba.njit
def mass(a, b):
    return (a + b).mass
first = vector.obj(px=1.0, py=2.0, pz=3.0, E=9.0)
answer = mass(first, vector.obj(pt=1.0, eta=2.0, phi=3.0, M=9.0))
""",
    ),
    "rocket-fft": (
        "rocket_fft",
        """
@numba.njit(cache=True)
def there_and_back(a):
    return np.fft.irfft(np.fft.rfft(a))
answer = there_and_back(np.arange(64.0))
""",
    ),
    "chain": ("numba", chain(100)),
    "long-chain": ("numba", chain(500)),
    "numba-stats": (
        "numba_stats",
        """
from numba_stats import crystalball, expon, norm, poisson
x = np.linspace(0.1, 0.9, 5)
answer = [norm.pdf(x, 0, 1), expon.cdf(x, 0, 1), poisson.pmf(x, 2), crystalball.pdf(x, 1, 2, 0, 1)]
""",
    ),
    "pytensor": (
        "pytensor",
        """
import pytensor, pytensor.tensor as pt
x, m = pt.vector("x"), pt.matrix("m")
f = pytensor.function([x, m], pt.exp(x).sum() + pt.cumsum(m @ x), mode="NUMBA")
answer = f(np.arange(3.0), np.eye(3))
""",
    ),
    "quantecon": (
        "quantecon",
        """
import quantecon as qe
chain = qe.tauchen(7, 0.9, 0.1)
game = qe.game_theory.NormalFormGame(np.array([[4.0, 0], [3, 2]]))
parts = chain.stationary_distributions[0], chain.simulate(50, random_state=0)
answer = np.concatenate([*parts, *qe.game_theory.lemke_howson(game)])
""",
    ),
    "numbagg": (
        "numbagg",
        """
import numbagg
a = np.random.default_rng(0).random((4, 100))
parts = numbagg.move_mean(a, window=5), numbagg.nanstd(a, axis=1), numbagg.nanquantile(a, 0.3)
answer = np.concatenate([np.ravel(part) for part in parts])
""",
    ),
    "resampy": (
        "resampy",
        """
import resampy
answer = resampy.resample(np.sin(np.arange(8000) / 9), 8000, 3000)
""",
    ),
    "galois": (
        "galois",
        """
import galois
code = galois.ReedSolomon(15, 9)
answer = code.decode(code.encode(code.field.Range(0, 9)) + code.field([1] + [0] * 14))
""",
    ),
    "tslearn": (
        "tslearn",
        """
from tslearn import metrics
a, b = np.random.default_rng(0).random((2, 50))
answer = [metrics.dtw(a, b), metrics.soft_dtw(a, b), metrics.lcss(a, b), metrics.gak(a, b)]
""",
    ),
    "datashader": (
        "datashader",
        """
import datashader, pandas
frame = pandas.DataFrame(np.random.default_rng(0).random((1000, 3)), columns=list("xyz"))
canvas = datashader.Canvas(20, 20)
parts = canvas.points(frame, "x", "y", datashader.mean("z")), canvas.line(frame, "x", "y")
answer = [part.values.astype(float) for part in parts]
""",
    ),
    "pandas": (
        "pandas",
        """
import pandas
frame = pandas.DataFrame({"key": np.arange(100) % 7, "x": np.arange(100.0)})
rolling, groups = frame.x.rolling(5).mean(engine="numba"), frame.groupby("key").var(engine="numba")
answer = np.concatenate([rolling, groups.x])
""",
    ),
    "trivial": ("vector", "@numba.njit(cache=True)\ndef f(x): return x + 1\nanswer = f(1)"),
}

# Bodies of a function of an array `a`, in which the constant `K` is edited.
EDITED = {
    "statistics": """
    spread = np.median(a) + np.percentile(a, 90) + np.sort(a)[1]
    return spread + np.histogram(a)[0][0] + len(np.unique(a)) + K
""",
    "strings": """
    counts = {"": 0}
    for word in "a b, A c".lower().replace(",", "").split(" "):
        counts[word.strip()] = counts.get(word, 0) + K
    return len("-".join(sorted(counts.keys()))) + counts["a"]
""",
    "linalg": """
    m = a[:9].copy().reshape(3, 3) + np.eye(3)
    solved = np.linalg.solve(m, a[:3].copy()) + np.linalg.eigh(m @ m.T)[0]
    return np.linalg.norm(solved) + np.linalg.det(np.linalg.inv(m)) + np.linalg.svd(m)[1][0] + K
""",
    "loops": """
    out, work = np.zeros(len(a)), np.empty_like(a)
    for i in range(len(a)):
        work[i] = a[i] * K
    out[:] = work
    return out.sum() + work.max()
""",
}

# Bodies that spend their time in Numba's library, which must run as fast loaded as fresh.
HOT = {
    "small sums": """
    total = 0.0
    for i in range(len(a) - 4):
        total += np.sum(a[i : i + 4]) + np.max(a[i : i + 4])
    return total + K
""",
    "sort": "\n    return np.sort(a)[5] + K\n",
    "dict": """
    counts = {0: 0}
    for x in a:
        counts[int(x * 999)] = counts.get(int(x * 999), 0) + K
    return len(counts)
""",
}
