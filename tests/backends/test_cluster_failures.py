"""Workers that come late, die or cannot run a search, and schedulers that are not there."""

import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
from clusters import assert_same_results, eventually, jobs_executed, local_cluster
from commands import PATIENCE, python, refusal, started
from distributed import Client, Worker
from oracles import blobs
from sklearn.base import clone

from svmtune import TunedSVC

WAITING = "svmtune is waiting for a worker to join the Dask cluster."


@pytest.fixture
def empty():
    with local_cluster(0) as client:
        yield client


@pytest.fixture
def port(monkeypatch):
    """A loopback port of this test's own, and its address."""
    monkeypatch.setattr("svmtune.backends.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound, f"tcp://127.0.0.1:{bound.getsockname()[1]}"


def test_an_adaptive_cluster_starts_a_worker_whose_death_changes_nothing(empty, tmp_path):
    parent, killed, calls = os.getpid(), tmp_path / "killed", []

    def score_or_die(model, X, y):
        calls.append(None)
        if os.getpid() != parent and len(calls) > 40 and not killed.exists():
            killed.touch()
            os._exit(1)  # It takes the only copy of the data with it. Its nanny starts another.
        return np.mean(model.predict(X) == y)

    X, y = blobs(120, 3)
    local = TunedSVC(scoring=score_or_die, cv=3, random_state=0).fit(X, y)
    calls.clear()
    empty.cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=1000)
    assert_same_results(clone(local).set_params(cluster=empty).fit(X, y), local)
    assert killed.exists()


def test_a_worker_that_joins_late_takes_jobs(tmp_path):
    parent = os.getpid()

    def score_together(model, X, y):
        if os.getpid() != parent:
            (tmp_path / str(os.getpid())).touch()
            eventually(lambda: len([*tmp_path.iterdir()]) == 2)
        return np.mean(model.predict(X) == y)

    X, y = blobs(90)
    local = TunedSVC(search="grid", scoring=score_together, cv=3, random_state=0).fit(X, y)
    with local_cluster(1) as client, ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(clone(local).set_params(cluster=client).fit, X, y)
        eventually(lambda: any(tmp_path.iterdir()))
        client.cluster.scale(2)
        assert_same_results(fitting.result(PATIENCE), local)
        assert len(jobs_executed(client)) == 2


def test_a_job_that_kills_its_workers_ends_the_search(monkeypatch):
    parent = os.getpid()

    def die(model, X, y):
        return 0.5 if os.getpid() == parent else os._exit(1)

    monkeypatch.setattr("svmtune.backends.cluster._MAX_SCATTERS", 1)
    with local_cluster(1) as client, pytest.raises(OSError, match="were lost at the same step"):
        TunedSVC(scoring=die, cluster=client).fit(*blobs(60))


def test_a_worker_keeps_within_its_own_memory_limit():
    # With no nanny, and no pausing, the worker outlives a limit that it is already past.
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),
        local_cluster(1, worker_class=Worker, memory_limit="1MB") as client,
        pytest.raises(MemoryError, match=r"worker tcp.* needs .* may take 0 MB"),
    ):
        TunedSVC(cluster=client).fit(*blobs(60))


def test_a_scheduler_needs_no_svmtune_and_a_worker_without_it_is_named():
    code = """
import sys
sys.modules["svmtune"] = None
from distributed import LocalCluster, Worker
with LocalCluster(
    n_workers=1, worker_class=Worker, protocol="tcp://", host="127.0.0.1", silence_logs=50,
    dashboard_address=None,
    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with started([sys.executable, "-c", code], **pipes) as process:
        line = refusal("tune", "sample:wine", "--cluster", process.stdout.readline().strip())
        process.communicate()
    assert "cannot run the search. It cannot import svmtune" in line


def test_the_time_limit_holds_with_no_workers(empty):
    with pytest.raises(ValueError, match="No candidate was scored within the time limit"):
        TunedSVC(cluster=empty, time_limit=0.3).fit(*blobs(60))


def test_the_command_says_that_it_waits_and_ends_quietly_on_ctrl_c(empty):
    code = "from svmtune.cli.app import main; main()"
    command = [sys.executable, "-c", code, "tune", "sample:wine"]
    command += ["--cluster", empty.scheduler.address]
    with started(command, stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert first + process.stderr.read() == f"{WAITING}\n"
        assert process.wait() == 130


def test_a_scheduler_that_goes_away_ends_the_search(empty, caplog):
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(TunedSVC(cluster=empty.scheduler.address).fit, *blobs(60))
        eventually(lambda: WAITING in caplog.text)
        empty.close()
        empty.cluster.close()
        with pytest.raises(OSError, match=r"The Dask scheduler .*was lost"):
            fitting.result(PATIENCE)
    assert not [record for record in caplog.records if record.name == "distributed.client"]


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler_is_named(port, listens):
    bound, address = port
    if listens:
        bound.listen()
    before = set(threading.enumerate())
    line = refusal("tune", "sample:wine", "--cluster", address)
    assert line.startswith(f"Error: No Dask scheduler can be reached at {address}: no answer")
    eventually(lambda: set(threading.enumerate()) <= before)


def test_an_address_that_makes_no_sense_is_named(port):
    address = port[1].replace("tcp", "pigeon")
    with pytest.raises(OSError, match=f"No Dask scheduler can be reached at {address}: .*scheme"):
        TunedSVC(cluster=address).fit(*blobs(60))


@pytest.mark.parametrize("cluster", [4, True, "", ["a"]])
def test_a_cluster_of_the_wrong_kind_is_named(cluster):
    with pytest.raises(ValueError, match="cluster must be a Dask client, or a scheduler's address"):
        TunedSVC(cluster=cluster).fit(*blobs(60))


def test_a_closed_client_is_named(empty):
    with Client(empty.scheduler.address, set_as_default=False) as closed:
        pass
    with pytest.raises(ValueError, match="must be a running, blocking Dask client; it is closed"):
        TunedSVC(cluster=closed).fit(*blobs(60))


def test_a_missing_extra_is_named(port):
    code = f"""
import sys
sys.modules["distributed"] = None
from svmtune.cli.app import app
assert app(["tune", "sample:wine", "--cluster", "{port[1]}"], standalone_mode=False) == 2
"""
    assert python(code).stderr == "Error: A cluster needs Dask: pip install distributed\n"
