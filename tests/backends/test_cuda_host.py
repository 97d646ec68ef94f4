"""What the host does for the GPU: batches, launches, stopping and errors."""

import gc
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from emulated_gpu import CompileException
from gpus import emulated  # noqa: F401
from oracles import blobs, curve, optimality_gap

from svmtune import SVC, SVR, TunedSVC, TunedSVR
from svmtune.backends.cuda import batching, device, engine, program, solver, sources
from svmtune.runtime.threads import Threads
from svmtune.svm import path
from svmtune.svm.engine import DeviceError

GRID = {"search": "grid", "cv": 3, "refit": False, "scale": None, "device": "cuda"}
SPACE = {"C": [0.3, 30], "gamma": [0.01, 0.1, 1]}


@pytest.fixture
def cupy(request, monkeypatch):
    monkeypatch.setattr(batching, "_PATIENCE", 60)  # Every launch waits for all the jobs.
    return request.getfixturevalue("emulated")


def blocks(cupy):
    return [count for name, count in cupy.launches if name == "take_steps"]


def exact_results():
    """Numbers that the least change in any solution would move."""
    search = TunedSVR(space={"gamma": [0.3]}, random_state=0, **GRID | {"search": "npso"})
    margins = TunedSVC(space=SPACE, scoring=lambda m, X, y: m.decision_function(X).std(), **GRID)
    model = SVC(C=20, tol=1e-8, device="cuda").fit(*blobs(60, 3))
    return [
        *search.fit(*curve(30)).cv_results_["mean_test_score"],
        *margins.fit(*blobs(45, 3)).cv_results_["mean_test_score"],
        *model.dual_coef_.ravel(),
    ]


def test_results_do_not_depend_on_the_order_of_threads_or_the_size_of_launches(cupy, monkeypatch):
    expected, n_launches = exact_results(), len(blocks(cupy))
    cupy.is_reversed, cupy.launches = True, []
    monkeypatch.setattr(solver, "_ROUNDS", 1)
    monkeypatch.setattr(solver, "_max_blocks", lambda size, itemsize: 5)
    monkeypatch.setattr(sources, "_STRIP_VALUES", 200)
    monkeypatch.setattr(engine, "_MAX_JOBS", 2)
    assert exact_results() == expected
    assert len(blocks(cupy)) > n_launches
    assert max(blocks(cupy)) == 5


def test_a_generation_shares_its_launches_and_one_matrix(cupy):
    TunedSVC(space=SPACE, **GRID).fit(*blobs(45, 3))
    assert blocks(cupy)[0] == 3 * 3 * 3  # Jobs, folds and class pairs.
    assert [name for name, _ in cupy.launches].count("fill") == 1


def test_a_full_block_and_many_strips(cupy, monkeypatch):
    monkeypatch.setattr(device, "MAX_THREADS", program.MAX_THREADS)
    monkeypatch.setattr(device, "_LEAST_THREADS", program.MAX_THREADS)
    monkeypatch.setattr(sources, "_STRIP_VALUES", 48)
    X, y = blobs(16)
    model = SVC(C=3, gamma=1, tol=1e-9, device="cuda").fit(X, y)
    assert optimality_gap(model, X, y) < 1e-9
    assert [name for name, _ in cupy.launches].count("products") > 5


def test_little_memory_makes_smaller_batches_with_the_same_scores(cupy, monkeypatch):
    monkeypatch.setattr(path, "_MAX_WARM_STARTS", 1)
    search, data = TunedSVC(space=SPACE, **GRID | {"scale": "standard", "tol": 1e-6}), blobs(120)
    expected = search.fit(*data).cv_results_["mean_test_score"]
    assert max(blocks(cupy)) == 9
    cupy.memory, cupy.launches = 130_000, []  # Under three folds' matrices.
    np.testing.assert_array_equal(search.fit(*data).cv_results_["mean_test_score"], expected)
    assert max(blocks(cupy)) == 1


@pytest.mark.parametrize("stop", ["time_limit", "interrupted"])
def test_a_search_stops_between_launches_and_keeps_its_trials(cupy, monkeypatch, stop):
    check, n_launches = Threads.check, []

    def stopping(threads):
        if len(blocks(cupy)) == 40 and not n_launches:
            n_launches.append(len(cupy.launches))
            if stop == "interrupted":
                raise KeyboardInterrupt
            threads.stop[0] = 1
        check(threads)

    monkeypatch.setattr(Threads, "check", stopping)
    monkeypatch.setattr(solver, "_ROUNDS", 1)
    monkeypatch.setattr(engine, "_MAX_JOBS", 1)
    search = TunedSVC(space=SPACE, time_limit=1000, **GRID)
    with pytest.raises(KeyboardInterrupt) if stop == "interrupted" else nullcontext():
        search.fit(*blobs(60))
    assert search.stop_reason_ == stop
    assert 0 < len(search.cv_results_["params"]) < 6
    assert n_launches == [len(cupy.launches)]


@pytest.mark.parametrize("refit", [True, False])
def test_a_search_leaves_nothing_on_the_card(cupy, refit):
    gc.disable()
    try:
        search = TunedSVC(space=SPACE, **GRID | {"refit": refit}).fit(*blobs(60))
        assert (search.stop_reason_, cupy.used) == ("completed", 0)
    finally:
        gc.enable()


@pytest.mark.parametrize("model", [SVC, SVR, TunedSVC])
def test_no_cupy(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ValueError, match=r"needs CuPy.*cupy-cuda12x"):
        model(device="cuda").fit(*blobs(30))


@pytest.mark.parametrize("model", [SVC, TunedSVC])
def test_no_gpu(model, cupy):
    cupy.n_devices = 0
    with pytest.raises(ValueError, match=r"needs an NVIDIA GPU.*cudaErrorNoDevice"):
        model(device="cuda").fit(*blobs(30))


@pytest.mark.parametrize(("model", "needed"), [(SVC, "37 MB"), (TunedSVC, "41 MB")])
def test_too_little_memory(model, needed, cupy):
    cupy.memory = 20_500_000
    with pytest.raises(MemoryError, match=f"3,000 rows needs {needed} of GPU memory, and 20 MB"):
        model(device="cuda").fit(*blobs(3000))
    assert not cupy.launches


def test_free_memory_counts_the_limit_and_the_split_blocks_of_the_pool(cupy):
    cupy.memory, cupy.split = 10_000, 3000
    held = device.empty((100,))
    assert device.free_bytes() == 10_000 - held.nbytes
    cupy.limit = 2000
    assert device.free_bytes() == 2000 - held.nbytes
    with pytest.raises(MemoryError, match="60 rows needs 1 MB of GPU memory"):
        SVC(device="cuda").fit(*blobs(60))


@pytest.mark.parametrize("model", [SVC(device="cuda"), TunedSVC(space=SPACE, **GRID)])
@pytest.mark.parametrize("kernel", ["fill", "take_steps"])
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (
            CompileException("note\nx.cu(3): error: no\n  ^"),
            r"not compile.*\(x.cu\(3\): error: no\)",
        ),
        (RuntimeError("cudaErrorLaunchTimeout: too long"), r"GPU failed \(cudaErrorLaunchTimeout"),
        (MemoryError("Out of memory allocating 8 bytes."), "GPU ran out of memory"),
    ],
)
def test_an_error_of_cupy_becomes_one_line(cupy, model, kernel, error, message):
    def fail(*_):
        raise error

    working = cupy.RawKernel
    cupy.RawKernel = lambda text, name, options: fail if name == kernel else working(text, name, ())
    with pytest.raises(DeviceError, match=f"^.*{message}.*$") as caught:
        model.fit(*blobs(30))
    assert isinstance(caught.value, MemoryError) == isinstance(error, MemoryError)


def test_under_a_watchdog_launches_are_smaller_and_results_the_same(cupy, monkeypatch):
    search, data = TunedSVC(space=SPACE, **GRID), blobs(90)
    expected = search.fit(*data).cv_results_["mean_test_score"]
    cupy.attributes["KernelExecTimeout"], cupy.launches = 1, []
    monkeypatch.setattr(solver, "_WATCHED_ENTRIES", 2 * solver._round_entries(96))
    monkeypatch.setattr(sources, "_WATCHED_OPERATIONS", 20_000)
    np.testing.assert_array_equal(search.fit(*data).cv_results_["mean_test_score"], expected)
    assert max(blocks(cupy)) == 2 * cupy.attributes["MultiProcessorCount"]
    assert [name for name, _ in cupy.launches].count("fill") > 5


def test_a_search_and_its_refit_share_one_matrix(cupy, monkeypatch):
    whole, sizes = sources.CudaSource._whole, []

    def counted(source, *args):
        sizes.append(len(source.points))
        return whole(source, *args)

    monkeypatch.setattr(sources.CudaSource, "_whole", counted)
    cupy.memory = 400_000  # Too little for a plan that counted the kept matrix twice.
    TunedSVC(space=SPACE | {"C": [0.3]}, **GRID | {"refit": True}).fit(*blobs(170))
    assert sizes == [170]


def test_a_round_keeps_to_the_steps_that_the_watchdog_allows_for(cupy, monkeypatch):
    limit, most = f"#define ROUND_STEPS {program.ROUND_STEPS}\n", 2
    X, y = blobs(24)
    monkeypatch.setattr(
        solver, "SOLVER", program.SOLVER.replace(limit, f"#define ROUND_STEPS {most}\n")
    )
    monkeypatch.setattr(solver, "_ROUNDS", 1)
    model = SVC(C=30, gamma=1, tol=1e-3, device="cuda").fit(X, y)
    assert 20 < model.n_iter_[0] <= most * len(blocks(cupy))
    assert optimality_gap(model, X, y) < 1e-3


@pytest.mark.parametrize(
    "settings",
    [GRID | {"space": SPACE, "refit": True}, {"device": "cuda", "cv": 2, "max_support_vectors": 5}],
)
def test_every_thread_works_on_the_callers_card_and_stream(cupy, settings):
    with cupy.cuda.Device(1), cupy.cuda.Stream() as stream:
        TunedSVC(n_jobs=2, random_state=0, **settings).fit(*blobs(45))
    assert cupy.used_on == {(1, stream)}


def test_a_broken_cupy_gives_its_own_error(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so.12 cannot be opened')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(ValueError, match=r"is installed, but cannot be imported \(libcudart"):
        SVC(device="cuda").fit(*blobs(20))
