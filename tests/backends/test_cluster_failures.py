"""Workers that come late or die, and schedulers that are not there."""

import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from clusters import assert_same_results, eventually, local_cluster
from commands import python, refusal
from distributed import Client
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
    monkeypatch.setattr("svmtune.backends.cluster.connection.CONNECT_SECONDS", 0.3)
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound, f"tcp://127.0.0.1:{bound.getsockname()[1]}"


def test_the_only_worker_joins_late_and_is_killed(empty, tmp_path, caplog, monkeypatch):
    parent, killed, calls = os.getpid(), tmp_path / "killed", []

    def score_or_die(model, X, y):
        calls.append(None)
        if os.getpid() != parent and len(calls) > 40 and not killed.exists():
            killed.touch()
            os._exit(1)  # Its nanny starts another, which has nothing.
        return np.mean(model.predict(X) == y)

    X, y = blobs(120, 3)
    local = TunedSVC(scoring=score_or_die, cv=3, random_state=0).fit(X, y)
    calls.clear()
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(clone(local).set_params(cluster=empty).fit, X, y)
        eventually(lambda: WAITING in caplog.text)
        empty.cluster.scale(1)
        assert_same_results(fitting.result(), local)
    assert killed.exists()

    killed.unlink()
    monkeypatch.setattr("svmtune.backends.cluster.crew._MOST_LOSSES", 0)
    with pytest.raises(OSError, match="workers were lost at the same step"):
        clone(local).set_params(cluster=empty).fit(X, y)


def test_the_time_limit_holds_with_no_workers(empty):
    with pytest.raises(ValueError, match="No candidate was scored within the time limit"):
        TunedSVC(cluster=empty, time_limit=0.3).fit(*blobs(60))


def test_the_command_says_that_it_waits_and_ends_quietly_on_ctrl_c(empty):
    # A process that was started in the background ignores the signal.
    code = "import signal; signal.signal(2, signal.default_int_handler)\n"
    code += "from svmtune.cli.app import main; main()"
    command = [sys.executable, "-c", code, "tune", "sample:wine"]
    command += ["--cluster", empty.scheduler.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert first + process.stderr.read() == f"{WAITING}\n"
    assert process.returncode == 130


def test_a_scheduler_that_goes_away_ends_the_search(empty, caplog):
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(TunedSVC(cluster=empty.scheduler.address).fit, *blobs(60))
        eventually(lambda: WAITING in caplog.text)
        empty.close()
        empty.cluster.close()
        with pytest.raises(OSError, match=r"The Dask scheduler .*was lost"):
            fitting.result()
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
    assert python(code).stderr == 'Error: A cluster needs an extra: pip install "svmtune[dask]".\n'
