"""Searches on two real workers, against the same searches on this process's threads."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from clusters import PATIENCE, assert_same_results, eventually, local_cluster
from commands import refusal, result_of
from distributed import Client, default_client
from oracles import blobs, curve
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer

import svmtune
from svmtune import Grid, KernelSearchSVC, NestedSwarm, TunedSVC, TunedSVR
from svmtune.backends.cluster import host
from svmtune.backends.cluster.courier import Courier
from svmtune.runtime.threads import Deadline
from svmtune.tuning.cross_validation import ThreadRunner

SPACE = {"C": [0.1, 10], "gamma": [0.01, 0.03, 0.1, 0.3, 1, 3]}


def grid(**settings):
    return TunedSVC(**{"search": "grid", "space": SPACE, "cv": 3, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def client():
    with local_cluster(2, threads=2) as client:
        client.run(host.version)  # So that a short search finds both awake.
        yield client


@pytest.fixture
def requests(monkeypatch):
    """What was asked of the workers: (address, request, details)."""
    asked, ask = [], Courier._ask

    def noting(courier, request, *details):
        asked.append((courier.address, request, details))
        return ask(courier, request, *details)

    monkeypatch.setattr(Courier, "_ask", noting)
    return asked


def holdings():
    """On a worker: how many runners and solving threads it has."""
    gc.collect()
    runners = sum(type(each) is ThreadRunner for each in gc.get_objects())
    return runners + sum(each.name.startswith("svmtune") for each in threading.enumerate())


def assert_released(client):
    eventually(lambda: not any(client.run(holdings).values()))


CASES = {
    "swarm": lambda: (TunedSVC(cv=3), *blobs(150, 3)),
    "regression": lambda: (TunedSVR(search="grid", space=SPACE | {"epsilon": 0.1}), *curve(90)),
    "sparse": lambda: (grid(), sparse.csr_array(blobs(2100)[0].clip(0)), blobs(2100)[1]),
    "functions": lambda: (
        TunedSVC(
            kernel=lambda A, B: (1 + A @ B.T) ** 2,
            scoring=lambda model, X, y: np.mean(model.decision_function(X) * (2 * y - 1) > 0.5),
            preprocessor=PCA(3),
            search="grid",
            space={"C": [0.1, 1]},
        ),
        *blobs(90),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_result_is_the_local_one(client, case):
    search, X, y = CASES[case]()
    local = clone(search.set_params(random_state=0)).fit(X, y)
    search.set_params(cluster=client).fit(X, y)
    assert_same_results(search, local)
    np.testing.assert_array_equal(search.predict(X), local.predict(X))
    assert client.status == "running"


@pytest.mark.usefixtures("short_finals")
def test_a_formula_search_runs_there_too(client, requests):
    X, y = blobs(80)
    local = KernelSearchSVC(n_candidates=12, cv=3, random_state=0).fit(X, y)
    search = clone(local).set_params(cluster=client).fit(X, y)
    assert_same_results(search, local)
    for theirs, ours in zip(search.history_, local.history_, strict=True):
        assert (theirs["formula"], theirs["reward"]) == (ours["formula"], ours["reward"])
    jobs = [job for _, name, details in requests if name == "work" for job in details[0].values()]
    assert any(job.formula for job in jobs)


def test_both_workers_score_and_each_fits_a_fold_once(client, tmp_path):
    parent = os.getpid()

    def note_fit(X):
        with (tmp_path / f"fits-{os.getpid()}").open("a") as file:
            file.write("x" * (len(X) == 60))
        return X

    def score_together(model, X, y):
        if os.getpid() != parent:
            (tmp_path / f"scored-{os.getpid()}").touch()
            eventually(lambda: len([*tmp_path.glob("scored-*")]) == 2)
        return np.mean(model.predict(X) == y)

    swarm = NestedSwarm(outer_generations=3, patience=None)
    search = TunedSVC(search=swarm, cv=3, scoring=score_together, cluster=client, random_state=0)
    search.set_params(preprocessor=FunctionTransformer(note_fit)).fit(*blobs(90))
    for worker in client.run(os.getpid).values():
        assert (tmp_path / f"scored-{worker}").exists()
        assert (tmp_path / f"fits-{worker}").read_text() == "xxx"
    assert_released(client)


def test_rows_travel_once_for_searches_in_a_row_and_then_are_dropped(client, requests, monkeypatch):
    monkeypatch.setattr("svmtune.backends.cluster.courier._CHUNK_BYTES", 100_000)
    X, y = blobs(100, n_features=500)
    client.run(lambda: setattr(host, "LINGER_SECONDS", PATIENCE))
    for kernel in ("rbf", "laplacian"):
        search = grid(kernel=kernel, scale=None)
        assert_same_results(clone(search).set_params(cluster=client).fit(X, y), search.fit(X, y))
    chunks = [(worker, details[2]) for worker, name, details in requests if name == "receive"]
    sent = [worker for worker, chunk in chunks if chunk == X.tobytes()[-100_000:]]
    assert 0 < len(sent) == len(set(sent))

    def pieces(dask_worker):
        dask_worker.extensions["svmtune"].close()
        return len(dask_worker.extensions["svmtune"].pieces)

    client.run(lambda: setattr(host, "LINGER_SECONDS", 0))
    eventually(lambda: not any(client.run(pieces).values()))


def test_two_searches_at_once_take_turns(client):
    problems = [blobs(90, seed=seed) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        searches = [*pool.map(lambda each: grid(cluster=client).fit(*each), problems)]
    for search, problem in zip(searches, problems, strict=True):
        assert_same_results(search, grid().fit(*problem))


def test_a_checkpoint_moves_between_the_cluster_and_this_machine(client, requests, tmp_path):
    X, y = blobs(90)
    began = time.perf_counter()
    first = grid(cluster=client, checkpoint=tmp_path).fit(X, y)
    assert all(0 < trial.elapsed < time.perf_counter() - began for trial in first._history.trials)
    (file,) = tmp_path.iterdir()
    whole = file.read_text()
    assert_same_results(grid(checkpoint=tmp_path).fit(X, y), first)
    assert file.read_text() == whole

    # Four jobs are left, and those say that the search has already run for a long time.
    file.write_text("\n".join(whole.split("\n")[:5]).replace('"elapsed": ', '"elapsed": 9000'))
    requests.clear()
    again = grid(cluster=client, checkpoint=tmp_path).fit(X, y)
    assert_same_results(again, first)
    assert sum(len(details[0]) for _, name, details in requests if name == "work") == 2
    assert min(trial.elapsed for trial in again._history.trials) > 9000


@pytest.mark.parametrize("reason", ["time_limit", "interrupted"])
def test_stopping_keeps_the_trials_of_a_job_under_way(client, reason, tmp_path, monkeypatch):
    parent, enough = os.getpid(), tmp_path / "enough"
    calls = []

    def score_and_count(model, X, y):
        calls.append(None)
        if os.getpid() != parent and len(calls) > 50:
            enough.touch()
        return np.mean(model.predict(X) == y)

    def share_used(deadline):
        if reason == "interrupted" and enough.exists() and not pressed:
            pressed.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
        return reason == "time_limit" and enough.exists()

    pressed, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Deadline, "share_used", property(share_used))
    endless = NestedSwarm(inner_generations=10**9, patience=None, resolution=None)
    search = TunedSVC(search=endless, space={"gamma": 0.1}, scoring=score_and_count, cv=3)
    search.set_params(cluster=client, time_limit=1)
    try:
        search.fit(*blobs(90))
    except KeyboardInterrupt:
        assert reason == "interrupted"
    finally:
        signal.signal(signal.SIGINT, before)
    assert search.stop_reason_ == reason
    assert len(search.cv_results_["params"]) >= 9
    assert_released(client)


def test_a_time_limit_stops_a_solve_on_the_workers(client):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(4000, 8)), random.integers(2, size=4000)
    search = grid(space={"C": 1e9, "gamma": 0.02}, cv=20, time_limit=1, cluster=client)
    with pytest.raises(ValueError, match="No candidate was scored within the time limit"):
        search.fit(X, y)
    assert_released(client)


def test_a_worker_lets_go_of_a_client_that_falls_silent(client, monkeypatch):
    async def vanish(courier):
        pass

    monkeypatch.setattr(Courier, "release", vanish)
    client.run(lambda: setattr(host, "SILENCE_SECONDS", 1))
    try:
        grid(cluster=client).fit(*blobs(60))
        assert_released(client)
    finally:
        client.run(lambda: setattr(host, "SILENCE_SECONDS", 30))


def test_an_address_gets_a_client_that_is_never_the_default(client):
    others = set(Client._instances)

    class Watched(TunedSVC):
        def _report(self, *progress):
            with pytest.raises(ValueError, match="No clients found"):
                default_client()

    search = Watched(search=Grid(n_points=2), cluster=client.scheduler.address).fit(*blobs(60))
    assert search.best_score_ > 0.5
    assert all(each.status == "closed" for each in set(Client._instances) - others)
    eventually(lambda: {*client.cluster.scheduler.clients} == {client.id, "fire-and-forget"})


def test_clones_share_a_client_and_pickles_hold_its_address(client, tmp_path):
    X, y = blobs(60)
    search = grid(cluster=client).fit(X, y)
    assert clone(search).cluster is search.cluster is client
    assert not hasattr(clone(search), "best_params_")
    unpickled = pickle.loads(pickle.dumps(search))
    assert unpickled.cluster == client.scheduler.address
    assert_same_results(unpickled.fit(X, y), search)
    svmtune.save(search, tmp_path / "model.svmt")
    assert svmtune.load(tmp_path / "model.svmt").cluster is None


def test_a_search_outlives_its_closed_client(client):
    with type(client)(client.scheduler.address, set_as_default=False) as other:
        search = grid(cluster=other)
    assert clone(search).cluster is other
    assert pickle.loads(pickle.dumps(search)).cluster is None


def test_the_command_sends_its_encoding_and_its_metric(client, tmp_path):
    X, y = blobs(60)
    rows = [f"{a},{'low' if b < 0 else 'high'},c{c}" for (a, b, *_), c in zip(X, y, strict=True)]
    (path := tmp_path / "table.csv").write_text("\n".join(["size,level,class", *rows]))
    command = ["tune", path, "--scoring", "f1", "--log2c", "0,2,2", "--log2g", "-2,0,2"]
    local, remote = result_of(*command), result_of(*command, "--cluster", client.scheduler.address)
    assert remote["encoded_per_fold"]
    assert remote | {"seconds": 0} == local | {"seconds": 0}


def test_an_error_in_a_job_reaches_the_caller_as_it_is(client):
    parent = os.getpid()

    def kernel(A, B):
        if os.getpid() != parent:
            raise FileNotFoundError("no table of similarities")
        return A @ B.T

    with pytest.raises(FileNotFoundError, match="no table of similarities"):
        grid(kernel=kernel, space={"C": 1}, cluster=client).fit(*blobs(60))
    assert_released(client)


def test_what_cannot_travel_is_named(client, tmp_path, monkeypatch):
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to the cluster: .*lock"):
        grid(scoring=lambda model, X, y: float(lock.locked()), cluster=client).fit(*blobs(60))
    (tmp_path / "only_here.py").write_text("def score(model, X, y): return 1.0")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="code that the worker lacks: No module named 'only_here'"):
        grid(scoring=__import__("only_here").score, cluster=client).fit(*blobs(60))


@pytest.mark.parametrize(("n_rows", "limit"), [(1000, "1MB"), (60, None)])
def test_a_worker_keeps_within_the_limit_given_or_its_own(client, n_rows, limit):
    def set_own_limit(size, dask_worker):
        dask_worker.memory_manager.memory_limit = size
        dask_worker.extensions["svmtune"] = host.Host(dask_worker)
        dask_worker.memory_manager.memory_limit = 2 * 10**9  # Or Dask would pause the worker.

    client.run(set_own_limit, 2e9 if limit else 1e6)
    try:
        with pytest.raises(MemoryError, match=r"worker tcp.* needs .* may take [01] MB"):
            grid(cluster=client, memory_limit=limit, refit=False).fit(*blobs(n_rows))
    finally:
        client.run(set_own_limit, 2e9)


def test_workers_of_another_version_are_left_out_or_refused(client, caplog):
    X, y = blobs(60)
    first, _ = client.nthreads()
    try:
        client.run(lambda: setattr(svmtune, "__version__", "0.0.1"), workers=[first])

        class Patient(TunedSVC):
            def _report(self, *progress):
                eventually(lambda: "leaves out" in caplog.text)

        search = Patient(**grid().get_params(deep=False)).set_params(cluster=client).fit(X, y)
        assert_same_results(search, grid().fit(X, y))
        assert f"leaves out the Dask worker {first}. It has svmtune 0.0.1." in caplog.text
        client.run(lambda: setattr(svmtune, "__version__", "0.0.1"))
        line = refusal("tune", "sample:wine", "--cluster", client.scheduler.address)
        assert f"It has svmtune 0.0.1. Install svmtune {svmtune.__version__} there." in line
    finally:
        client.run(lambda version: setattr(svmtune, "__version__", version), svmtune.__version__)


def test_workers_without_svmtune_are_refused(client):
    def swap(dask_worker):
        name = "svmtune.backends.cluster.host"
        sys.modules[name], dask_worker.kept = vars(dask_worker).get("kept"), sys.modules[name]

    client.run(swap)
    try:
        with pytest.raises(ValueError, match=r"It cannot import svmtune .* Install svmtune"):
            grid(cluster=client).fit(*blobs(60))
    finally:
        client.run(swap)
