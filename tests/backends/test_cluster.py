"""Searches on two real workers, against the same searches on this process's threads."""

import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from clusters import assert_same_results, eventually, holdings, jobs_executed, local_cluster
from commands import refusal, result_of, started
from distributed import Client, default_client
from oracles import blobs, curve
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer

import svmtune
from svmtune import Grid, KernelSearchSVC, NestedSwarm, TunedSVC, TunedSVR
from svmtune.backends.cluster import open_cluster
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline, open_threads

SPACE = {"C": [0.1, 10], "gamma": [0.01, 0.03, 0.1, 0.3, 1, 3]}


def grid(**settings):
    return TunedSVC(**{"search": "grid", "space": SPACE, "cv": 3, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def client():
    with local_cluster(2, threads=2) as client:
        client.run(holdings)  # So that a short search finds both awake.
        yield client


def assert_released(client):
    eventually(lambda: not any(client.run(holdings).values()))
    eventually(lambda: not client.cluster.scheduler.tasks)


CASES = {
    "swarm": lambda: (TunedSVC(cv=3), *blobs(150, 3)),
    "regression": lambda: (TunedSVR(search="grid", space=SPACE | {"epsilon": 0.1}), *curve(90)),
    "cells": lambda: (TunedSVC(solver="local", cv=2), *blobs(2400, 3)),
    "squared loss": lambda: (grid(loss="squared_hinge"), *blobs(90)),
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
def test_a_formula_search_runs_there_too(client):
    X, y = blobs(80)
    before = jobs_executed(client)
    local = KernelSearchSVC(n_candidates=12, cv=3, random_state=0).fit(X, y)
    search = clone(local).set_params(cluster=client).fit(X, y)
    assert_same_results(search, local)
    for theirs, ours in zip(search.history_, local.history_, strict=True):
        assert (theirs["formula"], theirs["reward"]) == (ours["formula"], ours["reward"])
    assert (jobs_executed(client) - before).total() > len(local.history_) / 2


def test_both_workers_execute_tasks_and_each_fits_a_fold_once(client, tmp_path):
    parent, before = os.getpid(), jobs_executed(client)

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
        assert (tmp_path / f"fits-{worker}").read_text() == "xx"  # The first came fitted.
    assert len(jobs_executed(client) - before) == 2
    assert_released(client)


def test_a_worker_runs_no_more_jobs_than_fit_and_then_frees_its_evaluator(client, tmp_path):
    class Counting:
        jobs_at_once = 1

        def __init__(self, engine):
            self.running = []
            (tmp_path / str(os.getpid())).touch(exist_ok=False)

        def run(self, job, trials):
            self.running.append(job)
            time.sleep(0.02)  # Long enough for the worker's other thread to start one.
            trials += self.running
            self.running.remove(job)

        def __del__(self):
            (tmp_path / str(os.getpid())).unlink()

    work = [(number, []) for number in range(12)]
    resources = Resources(cluster=client)
    with open_threads(1) as threads, open_cluster(resources, Counting, threads) as run:
        assert sorted(run(work)) == [*range(12)]
        assert any(tmp_path.iterdir())
    assert all(trials == [number] for number, trials in work)
    eventually(lambda: not any(tmp_path.iterdir()))


def test_two_searches_at_once_do_not_mix(client):
    problems = [blobs(90, seed=seed) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        searches = [*pool.map(lambda each: grid(cluster=client).fit(*each), problems)]
    for search, problem in zip(searches, problems, strict=True):
        assert_same_results(search, grid().fit(*problem))


def test_a_checkpoint_moves_between_the_cluster_and_this_machine(client, tmp_path):
    X, y = blobs(90)
    first = grid(cluster=client, checkpoint=tmp_path).fit(X, y)
    (file,) = tmp_path.iterdir()
    whole = file.read_text()
    assert_same_results(grid(checkpoint=tmp_path).fit(X, y), first)
    assert file.read_text() == whole

    file.write_text("\n".join(whole.split("\n")[:5]))  # Four of the six jobs.
    before = jobs_executed(client)
    assert_same_results(grid(cluster=client, checkpoint=tmp_path).fit(X, y), first)
    assert (jobs_executed(client) - before).total() == 2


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

    pressed = []
    monkeypatch.setattr(Deadline, "share_used", property(share_used))
    endless = NestedSwarm(inner_generations=10**9, patience=None, resolution=None)
    search = TunedSVC(search=endless, space={"gamma": 0.1}, scoring=score_and_count, cv=3)
    search.set_params(cluster=client, time_limit=1)
    try:
        search.fit(*blobs(90))
    except KeyboardInterrupt:
        assert reason == "interrupted"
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


def test_workers_stop_and_let_go_when_the_client_is_killed(client):
    code = f"""
import numpy as np
from svmtune import NestedSwarm, TunedSVC
endless = NestedSwarm(inner_generations=10**9, patience=None, resolution=None)
search = TunedSVC(search=endless, space=dict(gamma=0.1), cluster="{client.scheduler.address}")
search.fit(np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 2)
"""
    assert_released(client)
    with started([sys.executable, "-c", code]) as process:
        eventually(lambda: any(client.run(holdings).values()))
        process.kill()
    assert_released(client)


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
    with pytest.raises(ValueError, match="a Dask worker lacks: No module named 'only_here'"):
        grid(scoring=__import__("only_here").score, cluster=client).fit(*blobs(60))


def test_a_worker_keeps_within_the_limit_given(client):
    with pytest.raises(MemoryError, match=r"worker tcp.* needs .* may take 1 MB"):
        grid(cluster=client, memory_limit="1MB", refit=False).fit(*blobs(1000))
    assert_released(client)


def test_a_worker_of_another_version_is_named(client):
    def set_version(version):
        svmtune.__version__ = version

    client.run(set_version, "0.0.1")
    try:
        line = refusal("tune", "sample:wine", "--cluster", client.scheduler.address)
        assert f"It has svmtune 0.0.1. Install svmtune {svmtune.__version__} there." in line
    finally:
        client.run(set_version, svmtune.__version__)
