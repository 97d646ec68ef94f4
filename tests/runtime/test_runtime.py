"""SIMD code, the exponential and the thread pool."""

import _thread
import platform
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit, typeof
from threadpoolctl import threadpool_info, threadpool_limits

from svmtune.kernels.builtin import exponential
from svmtune.runtime import threads as threads_module
from svmtune.runtime.compiler import _pointer_type, pointers
from svmtune.runtime.simd import aligned_empty, load, rough_reciprocal, store
from svmtune.runtime.threads import open_threads, thread_count
from svmtune.solver import problem, smo

PACKED_ARITHMETIC = {
    "x86_64": r"\bv?(?:add|sub|mul|max|fn?m(?:add|sub)\d+)p[sd]\b",
    "aarch64": r"\bf(?:add|sub|mul|mla|mls)(?:\s+v\d+)?\.[24][sd]\b",
}
MACHINE = {"amd64": "x86_64", "arm64": "aarch64"}.get(name := platform.machine().lower(), name)


def loops_of(function, *args):
    """The assembly of each innermost loop: from a label to a jump back to it."""
    fresh = njit(error_model="numpy")(function.py_func)
    fresh.compile(tuple(_pointer_type(typeof(arg)) for arg in args))
    blocks = re.split(r"^(?=\.?LBB\w+:)", fresh.inspect_asm(fresh.signatures[0]), flags=re.M)[1:]
    return [block for block in blocks if block.count(block.partition(":")[0] + "\n") > 0]


@pytest.mark.skipif(MACHINE not in PACKED_ARITHMETIC, reason="instruction names are not known")
def test_the_inner_loops_are_vector_instructions():
    row = np.zeros(16, np.float32)
    active, state = problem.new_workspace(16, row.dtype).active, problem.new_problem(row, 16)
    for function, *args in (
        (smo._update_and_pick_first, active, 16, row, row, 1.0),
        (smo._pick_second, active, 16, row, 0, 1.0, 1.0),
        (problem.commit, state, 16, active.rows, active.alpha, 1),
    ):
        counts = [len(re.findall(PACKED_ARITHMETIC[MACHINE], x)) for x in loops_of(function, *args)]
        assert max(counts) >= 4, function


@given(st.floats(-12, 6), st.sampled_from([0.0, 1.0]))
def test_the_exponential_keeps_float32_precision(log_gamma, less):
    gamma = float(np.float32(10**log_gamma))
    distances = np.append(np.logspace(-8, 3, 4095), 0).astype(np.float32)
    out = np.empty_like(distances)
    exponential(distances, out, gamma, less)
    x = -gamma * distances.astype(float)
    # Rounding the exponent itself costs a relative error in proportion to its size.
    expected = np.expm1(x) if less else np.exp(x)
    assert (np.abs(out - expected) <= 2.0**-22 * np.abs(expected) * (1 - x) + 1e-21).all()
    assert out[-1] == 1 - less


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_rough_reciprocal_is_within_its_stated_error(dtype):
    @njit
    def invert(values):
        for k in range(0, len(values), 16):
            store(pointers(values), k, rough_reciprocal(load(pointers(values), k)))

    values = np.logspace(-30, 30, 1600).astype(dtype)
    invert(reciprocals := values.copy())
    assert reciprocals * values == pytest.approx(1, abs=0.13)


def test_buffers_start_on_a_cache_line():
    assert {aligned_empty((k, 3), np.float32).ctypes.data % 64 for k in range(1, 40)} == {0}


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_nested_work_keeps_its_order_and_its_thread_limit(n_jobs):
    names = set()

    def inner(k):
        names.add(threading.current_thread().name)
        return k * k

    with open_threads(n_jobs) as threads:
        sums = threads.map(lambda n: sum(threads.map(inner, range(n))), range(30))
    assert sums == [sum(k * k for k in range(n)) for n in range(30)]
    assert len(names) <= n_jobs


def test_idle_threads_help_with_nested_work():
    meeting = threading.Barrier(2, timeout=60)
    with open_threads(2) as threads:
        (arrivals,) = threads.map(lambda _: threads.map(lambda _: meeting.wait(), range(2)), [0])
    assert sorted(arrivals) == [0, 1]


def test_an_error_in_nested_work_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), open_threads(2) as threads:
        threads.map(lambda n: threads.map(lambda k: 1 / k, range(n)), range(9))


def test_the_default_thread_count_keeps_to_a_workers_share(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 4)
    assert [thread_count(n) for n in (None, -1, -2, -9, 6)] == [4, 4, 3, 1, 6]


def test_overlapping_pools_give_blas_its_threads_back():
    before = threadpool_info()
    first, second = open_threads(1), open_threads(1)
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert min(pool["num_threads"] for pool in threadpool_info()) == 1
    second.__exit__(None, None, None)
    assert threadpool_info() == before


def blas_limits():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_pools_of_two_threads_limit_blas_and_leave_it_as_found(first_to_leave):
    with threadpool_limits(3), ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        users = [(one, open_threads(1)), (other, open_threads(1))]
        pools = [user.submit(context.__enter__).result() for user, context in users]
        for leaving in (first_to_leave, 1 - first_to_leave):
            assert pools[leaving].map(lambda _: blas_limits(), [0]) == [{1}]
            user, context = users[leaving]
            user.submit(context.__exit__, None, None, None).result()
        assert blas_limits() == {3}


def test_a_blas_with_a_limit_for_each_thread(monkeypatch):
    class Library(threading.local):
        num_threads = 8

        def set_num_threads(self, count):
            self.num_threads = count

    library, blas = Library(), threads_module._OneBlasThread()
    assert not threads_module._is_limit_shared(library)
    blas._libraries = [], [library]
    monkeypatch.setattr(threads_module, "ONE_BLAS_THREAD", blas)
    with ThreadPoolExecutor(1) as other:
        with open_threads(1) as threads:
            other.submit(blas.__enter__).result()
            assert threads.map(lambda _: library.num_threads, [0]) == [1]
        assert (library.num_threads, other.submit(lambda: library.num_threads).result()) == (8, 1)
        other.submit(blas.__exit__).result()
        assert other.submit(lambda: library.num_threads).result() == 8


@pytest.mark.parametrize("how", ["map", "as_completed"])
def test_ctrl_c_is_noticed_where_it_cannot_wake_a_wait(how):
    was_stopped = []

    def job(_):
        time.sleep(0.05)
        _thread.interrupt_main()  # As on Windows, this only leaves a note for the main thread.
        for _ in range(2000):
            time.sleep(0 if threads.stop[0] else 0.01)
        was_stopped.append(threads.stop[0])

    with pytest.raises(KeyboardInterrupt), open_threads(1) as threads:
        list(threads.map(job, [0]) if how == "map" else threads.as_completed(job, [0], 1))
    assert was_stopped == [1]
