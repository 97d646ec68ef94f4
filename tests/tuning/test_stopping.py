"""A time limit or Ctrl-C ends any search, and what was finished is kept."""

import signal
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from oracles import blobs
from sklearn.exceptions import NotFittedError

from svmtune import SVC, Grid, KernelSearchSVC, KernelSearchSVR, TunedSVC, TunedSVR
from svmtune.discovery import finals
from svmtune.discovery.finals import Finalist
from svmtune.runtime.threads import Deadline
from svmtune.svm import ovo
from svmtune.tuning.evaluator import CrossValidator
from svmtune.tuning.ridge import RidgeValidator

GENEROUS = 20  # Seconds. Each of these searches would take minutes if it were not stopped.
ENDLESS = {
    "TunedSVC": lambda: TunedSVC(search=Grid(n_points=5000), space={"C": 1}),
    "TunedSVR": lambda: TunedSVR(search=Grid(n_points=5000), space={"C": 1, "epsilon": 0.1}),
    "KernelSearchSVC": lambda: KernelSearchSVC(n_candidates=10**6, space={"C": 1}),
    "KernelSearchSVR": lambda: KernelSearchSVR(n_candidates=10**6, space={"C": 1, "epsilon": 0.1}),
}


@pytest.fixture(autouse=True)
def _compiled_and_leaving_no_thread():
    SVC(kernel="exp(-norm1(sin(x-y)))").fit(*blobs(20))
    X, y = blobs(45)
    X[0] *= 1e4  # Beyond float32, so that the solver for float64 is compiled too.
    SVC(kernel="linear").fit(X, y)
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@pytest.fixture
def press_ctrl_c():
    if not hasattr(signal, "pthread_kill"):
        pytest.skip("Needs POSIX signals.")
    once = threading.Semaphore()
    main = threading.main_thread().ident
    return lambda: once.acquire(blocking=False) and signal.pthread_kill(main, signal.SIGINT)


def counted_jobs(monkeypatch, after_each=lambda count: None):
    jobs = []
    for kind in (CrossValidator, RidgeValidator):

        def run(*job, original=kind.run):
            jobs.append(original(*job))
            after_each(len(jobs))

        monkeypatch.setattr(kind, "run", run)
    return jobs


def slow_problem():
    """Random labels at a huge C, with too many free variables for Newton's method."""
    random = np.random.default_rng(0)
    return random.normal(size=(4000, 8)), random.integers(2, size=4000), {"C": 1e9, "gamma": 0.02}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_time_limit_gives_the_best_so_far(name, monkeypatch):
    # A clock that ticks with the jobs, so that a busy machine gets as far as an idle one.
    jobs = counted_jobs(monkeypatch)
    monkeypatch.setattr(Deadline, "share_used", property(lambda deadline: len(jobs) / 100))
    X, y = blobs(100)
    search = ENDLESS[name]().set_params(time_limit=1, cv=3, random_state=0).fit(X, y)
    assert len(jobs) < 2000
    assert search.stop_reason_ == "time_limit"
    assert search.best_score_ == search.cv_results_["mean_test_score"][search.best_index_]
    assert search.predict(X).shape == y.shape


def test_a_time_limit_ends_a_solve_and_says_if_nothing_was_scored():
    X, y, space = slow_problem()
    began = time.monotonic()
    with pytest.raises(ValueError, match=r"No candidate was scored within the time limit of 0.5 s"):
        TunedSVC(search="grid", space=space, cv=20, time_limit=0.5).fit(X, y)
    assert time.monotonic() - began < GENEROUS


def test_a_formula_search_says_if_nothing_was_scored():
    with pytest.raises(ValueError, match="No candidate was scored within the time limit"):
        KernelSearchSVC(time_limit=1e-6).fit(*blobs())


@pytest.mark.parametrize("limit", [0, -1, np.nan, "1m"])
def test_a_bad_time_limit_is_named(limit):
    with pytest.raises(ValueError, match="time_limit must be a number of seconds above 0"):
        TunedSVC(time_limit=limit).fit(*blobs(40))


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_keeps_the_finished_candidates(name, press_ctrl_c, monkeypatch):
    counted_jobs(monkeypatch, lambda count: count >= 120 and press_ctrl_c())
    X, y = blobs(100)
    search = ENDLESS[name]().set_params(cv=3, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)
    assert search.stop_reason_ == "interrupted"
    assert len(getattr(search, "history_", search.cv_results_["params"])) >= 20
    assert search.best_params_ == search.cv_results_["params"][search.best_index_]
    with pytest.raises(NotFittedError, match="interrupted"):
        search.predict(X)


def test_ctrl_c_while_the_winner_is_scored_again_keeps_the_leaderboard(press_ctrl_c, monkeypatch):
    def interrupted(*_):
        press_ctrl_c()
        time.sleep(GENEROUS)

    monkeypatch.setattr(Finalist, "inspected", lambda each, X: replace(each, is_semidefinite=False))
    monkeypatch.setattr(finals, "by_fresh_fits", interrupted)
    search = KernelSearchSVC(grammar="paper", n_candidates=4, space={"C": 1}, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        search.fit(*blobs(60))
    assert search.stop_reason_ == "interrupted"
    assert search.leaderboard_[0]["formula"] == search.best_kernel_


@pytest.mark.parametrize("is_search", [False, True])
def test_ctrl_c_ends_a_solve(is_search, press_ctrl_c, monkeypatch):
    X, y, space = slow_problem()
    solve, steps = ovo.solve_pairs, []

    def interrupted(task, *span):
        timer = threading.Timer(0.05, press_ctrl_c)
        timer.start()
        solve(task, *span)
        timer.join()
        steps.append(task.out.steps.ravel()[span[0]])

    monkeypatch.setattr(ovo, "solve_pairs", interrupted)
    model = TunedSVC(search="grid", space=space) if is_search else SVC(**space)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert max(steps) < 2_000_000  # Of the 3,000,000 that it would be allowed.
