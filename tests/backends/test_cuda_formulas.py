"""Generated CUDA source: that it compiles, what it computes, and how it fails."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from gpus import emulated, gpu, real  # noqa: F401
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from oracles import blobs
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit

from svmtune import SVC, TunedSVC
from svmtune.backends.cuda import device, sources
from svmtune.backends.cuda.program import COPY, SOLVER, program_of
from svmtune.kernels.catalogue import make_kernel, measure_of
from svmtune.kernels.formula.tree import ARITIES
from svmtune.kernels.points import prepare_points
from svmtune.runtime.threads import open_threads

EVERYTHING = (
    "sum(max(softplus(x*y), sigmoid(x+y))**a + cosh(x-y)*cos(x-y) + tanh(x*y)/sinh(x+y)"
    " + log(1 + abs(x*y)) - sqrt(exp(x+y)) + sign(x*y)) + dot(unit(x), unit(y))"
    " + norm1(min(sin(x*y), dot(centred(x), centred(y))/d)) + normalised(norm2(x+y))**3"
)


def everything(x, y, a=0.7):
    def over(top, bottom):
        return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom != 0)

    norm = np.linalg.norm
    terms = np.maximum(np.logaddexp(0, x * y), expit(x + y)) ** a + np.cosh(x - y) * np.cos(x - y)
    terms += over(np.tanh(x * y), np.sinh(x + y)) + np.log(1 + abs(x * y)) - np.exp(x + y) ** 0.5
    cosine, covariance = over(x @ y, norm(x) * norm(y)), np.cov(x, y, bias=True)[0, 1]
    return (
        (terms + np.sign(x * y)).sum()
        + cosine
        + abs(np.minimum(np.sin(x * y), covariance)).sum()
        + over(norm(x + y), np.sqrt(norm(2 * x) * norm(2 * y))) ** 3
    )


def computed(kernel, X, rows=None):
    n = X.shape[0]
    out = device.empty((n if rows is None else len(rows), n))
    with open_threads(1) as threads:
        points = prepare_points(measure_of(kernel), X, np.arange(n))
        sources.CudaSource(points, threads).fill(out, kernel, 0.0, rows)
    return out.get()


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_every_function_of_the_language(kind):
    assert all(f"{name}(" in EVERYTHING for name in ARITIES)
    random = np.random.default_rng(0)
    X = random.normal(size=(35, 5)) * (random.random((35, 5)) < 0.6)
    X[0] = 0
    values = computed(make_kernel(EVERYTHING, {"a": 0.7}), kind(X))
    np.testing.assert_allclose(values, cdist(X, X, everything), rtol=1e-10, atol=1e-12)


@pytest.mark.usefixtures("gpu")
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 270), st.integers(1, 4), st.integers(1, 9), st.integers(1, 10**6))
def test_distances_at_any_shape_in_launches_of_any_size(n_rows, n_features, stride, operations):
    X = np.random.default_rng(n_rows).normal(1e6, 1, (n_rows, n_features))
    kernel, rows = make_kernel("rbf", {"gamma": 1}), np.arange(0, n_rows, stride)
    expected = cdist(X, X, "sqeuclidean")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "_LAUNCH_OPERATIONS", operations)
        np.testing.assert_allclose(computed(kernel, X), expected, rtol=1e-14)
        np.testing.assert_allclose(computed(kernel, X, rows), expected[rows], rtol=1e-14)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"kernel": "sqrt(dot(x,y))"}, "undefined"),
        ({"kernel": "exp(gamma*norm1(x-y))", "gamma": 1}, "overflows"),
        ({"kernel": "exp(gamma*norm1(x-y))", "gamma": 1e-30}, "constant"),
        ({"kernel": "poly", "gamma": 1, "degree": 100}, "overflows"),
        ({"kernel": lambda X, Y: X @ (Y + 1).T}, "not symmetric"),
    ],
)
def test_a_kernel_fails_for_the_same_reason_as_on_the_cpu(params, reason):
    X, y = blobs(100)
    X[np.flatnonzero(y == y[0])[1]] = 1e3  # In a row that the host does not look at.
    messages = []
    for name in ("cpu", "cuda"):
        with pytest.raises(ValueError, match=reason) as caught:
            SVC(device=name, **params).fit(X, y)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.usefixtures("gpu")
def test_a_failure_spares_the_other_jobs():
    space = {"C": [1], "gamma": [1e-30, 0.1, 0.2]}
    search = TunedSVC(kernel="exp(-gamma*norm1(x-y))", search="grid", space=space, device="cuda")
    with pytest.warns(UserWarning, match="1 of 3 candidates failed.*constant"):
        search.fit(*blobs(50))
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [True, False, False]


def test_names_and_numbers_stay_out_of_the_source():
    one, other = (
        program_of(make_kernel(f"exp(-{name}*norm1(x-y))", {name: value}).form(3), 1, False)
        for name, value in (("threadIdx", 0.25), ("asm", 7.5))
    )
    assert one.source == other.source
    assert (one.numbers[0], other.numbers[0]) == (0.25, 7.5)


def compiled_by_nvrtc(source, architecture):
    """The binary and the log, from the compiler that CuPy calls. It needs no GPU."""
    package = pytest.importorskip("nvidia.cuda_nvrtc", reason="NVRTC is in the dev extra on Linux.")
    folder = Path(package.__path__[0], "lib")
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.12*"))))
    nvrtc, program = ctypes.CDLL(str(folder / "libnvrtc.so.12")), ctypes.c_void_p()

    def output(name):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        getattr(nvrtc, f"nvrtcGet{name}")(program, text := ctypes.create_string_buffer(size.value))
        return text.raw

    from_cupy = "-ftz=true", "--device-as-default-execution-space", f"-arch={architecture}"
    options = [option.encode() for option in (*device.OPTIONS, *from_cupy)]
    # Only some versions of NVRTC refuse an option that comes twice.
    assert len({option.strip(b"-").partition(b"=")[0] for option in options}) == len(options)
    assert not nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)
    nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    binary, log = output("CUBIN"), output("ProgramLog").rstrip(b"\0").decode()
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return binary, log


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", ["solver", "copy", "distance", "dense", "sparse"])
def test_every_kernel_compiles_with_nvrtc(name, architecture):
    distance, formula = (make_kernel(text, {"a": 2.5}) for text in ("norm1(x-y)", EVERYTHING))
    source = {
        "solver": SOLVER,
        "copy": COPY.source,
        "distance": program_of(distance.form(5), 4, False).source,
        "dense": program_of(formula.form(5), 1, False).source,
        "sparse": program_of(formula.form(5), 1, True).source,
    }[name]
    binary, log = compiled_by_nvrtc(source, architecture)
    assert log == ""
    kernels = ["take_steps", "update_residuals", "column_extremes", "products"]
    kernels = kernels if name == "solver" else ["fill"]
    assert source.count("__global__") == len(kernels)
    assert all(f".text.{kernel}".encode() in binary for kernel in kernels)
