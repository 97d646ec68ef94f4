"""The functions for ordered features, against plain loops and SciPy."""

import numpy as np
import pytest
from gpus import emulated, gpu, real  # noqa: F401
from scipy import fft, sparse
from scipy.spatial.distance import cdist

from svmtune import SVC, TunedSVC, kernel_matrix


def pooled(image, radius):
    def mean(i, j):
        return image[
            max(i - radius, 0) : i + radius + 1, max(j - radius, 0) : j + radius + 1
        ].mean()

    return np.array([[mean(i, j) for j in range(image.shape[1])] for i in range(len(image))])


def edges(image, radius):
    right, down, up, left = rises = np.zeros((4, *image.shape))
    right[:, :-1], down[:-1] = np.diff(image, axis=1), np.diff(image, axis=0)
    left[:, 1:], up[1:] = -right[:, :-1], -down[:-1]
    i, j = np.indices(image.shape)
    return np.choose(2 * (i % 2) + j % 2, [pooled(rise.clip(0), radius) for rise in rises])


PLAIN = {
    "diff(v)": lambda v: np.append(v[1:] - v[:-1], 0),
    "smooth(v, 1.6)": lambda v: pooled(v[None], 2),
    "smooth(v, 1e300)": lambda v: np.full_like(v, v.mean()),
    "sort(-v)": lambda v: np.array(sorted(-v)),
    "spectrum(v)": lambda v: abs(fft.fft(v)) / np.sqrt(len(v)),
    "pool(v*v, 1, d/5)": lambda v: pooled((v * v).reshape(5, 7), 1),
    "edges(v, 2, 7)": lambda v: edges(v.reshape(5, 7), 2),
}
MEASURES = {
    "dot({0}, {1})": np.dot,
    "norm1({0} - {1})": lambda a, b: abs(a - b).sum(),
    "sum(cos({0} - {1}))": lambda a, b: np.cos(a - b).sum(),
}


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("text", PLAIN)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_means_what_the_manual_says(text, measure, container):
    X = np.random.default_rng(0).integers(-1, 3, (9, 35)).astype(float)  # Few values, as in pixels.
    mapped = [PLAIN[text](row).ravel() for row in X]
    formula = measure.format(text.replace("v", "x"), text.replace("v", "y"))
    expected = cdist(mapped, mapped, MEASURES[measure])
    np.testing.assert_allclose(kernel_matrix(formula, container(X)), expected, atol=1e-11)


def test_a_constant_may_have_such_a_name():
    assert kernel_matrix("smooth*dot(x, y)", np.eye(2), smooth=3)[0, 0] == 3


def noisy_waves(n_rows):
    random, y = np.random.default_rng(0), np.arange(n_rows) % 2
    waves = np.sin(np.arange(64) / 10 + random.uniform(0, 2, (n_rows, 1)) + 2.5 * y[:, None])
    return waves + random.normal(0, 1, waves.shape), y


def test_a_radius_is_tuned_and_a_width_is_not():
    slopes = "exp(-gamma*sum((diff(smooth(x, r)) - diff(smooth(y, r)))**2))"
    found = TunedSVC(kernel=slopes, random_state=0).fit(*noisy_waves(80))
    assert 3 < found.best_params_["kernel_params"]["r"] <= 64
    with pytest.raises(ValueError, match="width as a number in place of w"):
        TunedSVC(kernel="dot(pool(x, 1, w), pool(y, 1, w))").fit(*noisy_waves(20))


@pytest.mark.usefixtures("gpu")
def test_the_gpu_gives_the_same_model():
    (X, y), kernel = noisy_waves(30), "exp(-0.1*norm1(spectrum(x) - spectrum(y)))"
    on_cpu, on_gpu = (SVC(kernel=kernel, tol=1e-6, device=d).fit(X, y) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu.decision_function(X), on_cpu.decision_function(X), atol=1e-4)
