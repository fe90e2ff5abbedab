"""A real multi-process cluster on loopback, started by a script that imports Numba at its top."""

import sys

from support import python, run, write

SCRIPT = """
import os, subprocess, sys, time, warnings
import numba
from distributed import Client, LocalCluster

import numbaconf
from numbaconf.dask import ConfigPlugin, drift


def state():
    import numba

    numbaconf.reload_config()  # Must not undo the plugin's work.
    return numba.get_num_threads(), numba.config.BOUNDSCHECK, os.environ["CUDA_VISIBLE_DEVICES"]


def meddle():
    import numba

    numba.config.BOUNDSCHECK = 0


def load(text):
    with open("gone.yaml", "w") as file:
        file.write(text)
    try:
        return numbaconf.load("gone.yaml", profile="p")
    finally:
        os.remove("gone.yaml")


if __name__ == "__main__":
    config = load("profiles: {p: {num_threads: 5, boundscheck: 1, cuda: {visible_devices: 0}}}")
    options = dict(host="127.0.0.1", dashboard_address=None, threads_per_worker=1)
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        assert drift(client) == {}
        client.register_plugin(ConfigPlugin(config))
        own_gpu = {"env": {"CUDA_VISIBLE_DEVICES": "3"}}
        cluster.new_spec["options"] = cluster.new_spec["options"] | own_gpu
        cluster.scale(2)
        client.wait_for_workers(2)
        assert sorted(client.run(state).values()) == [(5, 1, "0"), (5, 1, "3")]
        assert drift(client) == {}
        assert "NUMBA_NUM_THREADS" not in os.environ
        # The nanny may hear that its worker has started a moment after the scheduler does.
        look = "import os, time; time.sleep(0.2); os._exit('NUMBA_NUM_THREADS' in os.environ)"
        assert any(subprocess.call([sys.executable, "-S", "-c", look]) == 0 for _ in range(50))

        # Nothing here is frozen, so the workers and what they hold stay.
        before = client.run(os.getpid)
        live = "{num_threads: 5, boundscheck: 1, opt: 1, cuda: {visible_devices: 0}}"
        client.register_plugin(ConfigPlugin(load(f"profiles: {{p: {live}}}")))
        assert client.run(os.getpid) == before
        assert set(client.run(lambda: +numba.config.OPT).values()) == {1}
        assert drift(client) == {}

        worker = max(client.nthreads())
        client.run(meddle, workers=[worker])
        assert drift(client) == {worker: {"NUMBA_BOUNDSCHECK": (False, True)}}

        # A frozen setting waits on a worker that holds data, since a restart would destroy that.
        data = client.scatter("the only copy", workers=[worker])
        frozen = load("profiles: {p: {num_threads: 4, cuda: {visible_devices: 0}}}")
        with warnings.catch_warnings(record=True) as told:
            client.register_plugin(ConfigPlugin(frozen))
            client.wait_for_workers(2)
            assert drift(client) == {worker: {"NUMBA_NUM_THREADS": (5, 4)}}
        assert data.result(timeout=30) == "the only copy"
        assert any(f"{worker} needs a restart" in str(each.message) for each in told)
        del data
        while any(client.has_what().values()):
            time.sleep(0.01)

        # Resolved here to one value, and on the workers, under their allocation, to another.
        config = load("profiles: {p: {num_threads: auto, cuda: {visible_devices: 0}}}")
        os.environ["SLURM_CPUS_PER_TASK"] = "1"
        client.register_plugin(ConfigPlugin(config))
        assert sorted(client.run(state).values()) == [(1, None, "0"), (1, None, "3")]

        client.register_plugin(ConfigPlugin(load("profiles: {p: {threads: {total: 6}}}")))
        assert list(client.run(lambda: numba.get_num_threads()).values()) == [3, 3]
        assert drift(client) == {}
"""


def test_every_worker_gets_the_configuration_and_drift_is_found(monkeypatch):
    # Or a LocalCluster closes any worker that is restarting 15 seconds after an earlier restart.
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "1h")
    assert "frozen-setting]" not in run(sys.executable, write(SCRIPT, "cluster.py")).stderr


def test_a_worker_fills_in_its_own_paths():
    write("""
        profiles:
          other: {cache_dir: "${NO_SUCH_NAME}"}
          laptop: {when: {env: ON_LAPTOP}, opt: 0}
          cluster: {when: {env: MY_JOB}, boundscheck: 1, cache_dir: "${MY_SCRATCH}/numba"}
    """)
    code = """
        import os, numbaconf, pytest
        from distributed import Client, LocalCluster
        from numbaconf.dask import ConfigPlugin, drift

        def state():
            settings = numbaconf.current().settings
            return settings.boundscheck, settings.opt, settings.cache_dir.parent.name

        os.environ["ON_LAPTOP"] = "1"
        options = dict(host="127.0.0.1", dashboard_address=None, threads_per_worker=1)
        cluster = LocalCluster(n_workers=1, env={"MY_SCRATCH": "node", "ON_LAPTOP": ""}, **options)
        with cluster, Client(cluster) as client:
            from_a_job = numbaconf.load(environ={"MY_JOB": "1", "MY_SCRATCH": "login"})
            for plugin in (ConfigPlugin.for_profile("cluster"), ConfigPlugin(from_a_job)):
                client.register_plugin(plugin)
                assert list(client.run(state).values()) == [(True, 3, "node")]
                assert drift(client) == {}
            with pytest.raises(numbaconf.ConfigError, match="needs NO_SUCH_NAME"):
                client.register_plugin(ConfigPlugin.for_profile("other"))
    """
    python(code)


def test_drift_reports_a_worker_that_the_plugin_cannot_reach():
    code = """
        import numbaconf
        from distributed import Client
        from numbaconf.dask import ConfigPlugin, drift

        with Client(processes=False, dashboard_address=None, host="tcp://127.0.0.1") as client:
            environ = {"NUMBA_BOUNDSCHECK": "1", "CUDA_VISIBLE_DEVICES": ""}
            client.register_plugin(ConfigPlugin(numbaconf.load(environ=environ)))
            assert list(drift(client).values()) == [{"NUMBA_BOUNDSCHECK": (None, True)}]
    """
    python(code)
