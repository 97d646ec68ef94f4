import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import stripes
from scipy import ndimage, signal, sparse
from skimage import color, data, filters, transform
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import svmtune
from svmtune import SVC, TunedSVC
from svmtune.images import GaborFeatures
from svmtune.images import gabor as gabor_bank


def photograph(shape):
    return transform.resize(data.camera(), shape)


def test_the_module_is_reached_either_way():
    from svmtune import images

    assert images.GaborFeatures is svmtune.images.GaborFeatures is GaborFeatures
    assert dir(images) == ["GaborFeatures", "augment"]


def test_magnitudes_are_those_of_scikit_image():
    image = photograph((32, 40))
    bank = gabor_bank.GaborBank(image.shape, n_scales=3, n_orientations=4)
    for frequency, scale in zip(bank.frequencies, bank.scales, strict=True):
        ours = scale.magnitudes(image[None].astype(np.float32))[0]
        down, across = scale.down.places, scale.across.places
        rows, columns = (down >= 0) & (down <= 31), (across >= 0) & (across <= 39)
        places = np.meshgrid(down[rows], across[columns], indexing="ij")
        for number, angle in enumerate(np.arange(4) * np.pi / 4):
            real, imaginary = filters.gabor(image, frequency, angle, n_stds=5)
            # Without its carrier wave, the response is smooth enough to read between pixels.
            y, x = np.indices(image.shape)
            carrier = np.exp(2j * np.pi * frequency * (x * np.cos(angle) + y * np.sin(angle)))
            theirs = ndimage.map_coordinates((real + 1j * imaginary) / carrier, places, order=5)
            error = np.abs(ours[number][np.ix_(rows, columns)] - np.abs(theirs))[1:-1, 1:-1]
            assert error.max() < 0.04 * np.abs(theirs).max()


@pytest.mark.parametrize("shape", [(64, 64), (60, 100)])
def test_features_follow_the_manual_with_the_kernels_of_scikit_image(shape):
    image, margin = photograph(shape), 60
    fitted = GaborFeatures().fit([image])
    padded = np.pad((image - image.mean()) / np.ptp(image), margin, "symmetric")

    def pool(side):
        n_cells = round(11 * side / np.sqrt(np.prod(shape)))
        cell, pixels = side / n_cells, np.arange(-margin, side + margin) + 0.5
        middles = (np.arange(n_cells)[:, None] + 0.5) * cell
        spread = max(0.4 * cell, 0.24 / frequency)
        weights = np.exp(-0.5 * ((pixels - middles) / spread) ** 2)
        weights *= (pixels > 0) & (pixels < side)
        return weights / weights.sum(axis=1, keepdims=True)

    expected = []
    for frequency in fitted.frequencies_:
        kernels = [filters.gabor_kernel(frequency, k * np.pi / 8, n_stds=5) for k in range(8)]
        responses = np.abs([signal.fftconvolve(padded, kernel, "same") for kernel in kernels])
        pooled = pool(shape[0]) @ responses @ pool(shape[1]).T
        strength = np.sqrt((pooled**2).mean(axis=0))
        expected.append(np.sqrt(pooled / (strength + strength.mean() + 1e-4)))
    error = np.abs(fitted.transform([image])[0] - np.ravel(expected))
    assert error.mean() < 0.005
    assert np.quantile(error, 0.99) < 0.04  # The longest waves are pooled on a coarse grid.


@pytest.mark.parametrize(("scale", "orientation"), [(0, 0), (2, 3), (4, 6)])
def test_a_wave_excites_the_filter_that_is_named_for_it(scale, orientation):
    fitted, (y, x) = GaborFeatures().fit(np.zeros((1, 64, 64))), np.indices((64, 64))
    angle = orientation * np.pi / 8
    wave = np.cos(2 * np.pi * fitted.frequencies_[scale] * (x * np.cos(angle) + y * np.sin(angle)))
    named = dict(zip(fitted.get_feature_names_out(), fitted.transform([wave])[0], strict=True))
    middle = [named[f"scale{scale}_orientation{k}_row5_column5"] for k in range(8)]
    assert np.argmax(middle) == orientation


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 40), st.floats(-200, 200), st.floats(-5, 5))
def test_brightness_and_contrast_do_not_matter(height, width, power, offset):
    X = np.random.default_rng(height).random((2, height, width))
    X[1] = 0.3  # Blank.
    features = GaborFeatures().fit_transform(X)
    assert features.dtype == np.float32
    assert not features[1].any()
    assert GaborFeatures().fit_transform((X + offset) * 10**power) == pytest.approx(
        features, abs=2e-3
    )


def test_threads_and_batches_change_nothing():
    X, _ = stripes(150)
    alone = GaborFeatures(n_jobs=1).fit_transform(X)
    assert np.array_equal(GaborFeatures(n_jobs=3).fit_transform(X), alone)
    assert GaborFeatures().fit_transform(X[77:78]) == pytest.approx(alone[77:78], abs=1e-6)


def test_temporary_memory_does_not_grow_with_the_images():
    def beyond_the_output(n):
        X, fitted = np.resize(stripes(50)[0], (n, 24, 24)), GaborFeatures(2, 2, n_jobs=1)
        fitted.fit_transform(X[:1])
        tracemalloc.start()
        try:
            return -fitted.transform(X).nbytes + tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert beyond_the_output(3000) < 1.2 * beyond_the_output(200)


def test_every_layout_gives_the_same_features():
    colour = transform.resize(data.astronaut(), (20, 30))[None]
    grey = colour @ [0.299, 0.587, 0.114]
    fitted = GaborFeatures(image_shape=(20, 30)).fit(grey.reshape(1, -1))
    with_alpha = color.gray2rgba(grey)
    for X in (colour, with_alpha, grey[..., None], grey.reshape(1, -1), grey.tolist()):
        assert fitted.transform(X) == pytest.approx(fitted.transform(grey), abs=1e-4)


def test_a_larger_copy_of_an_image_has_like_features():
    small, large = (GaborFeatures().fit_transform([photograph((s, s))])[0] for s in (128, 256))
    assert np.corrcoef(small, large)[0, 1] > 0.95


def test_it_serves_as_a_preprocessor_and_in_a_pipeline():
    (X, y), (new, truth) = stripes(30), stripes(20, seed=1)
    features = GaborFeatures(2, 4)
    search = TunedSVC(
        preprocessor=features, search="grid", space={"C": [1, 9], "gamma": 0.01}, cv=3
    )
    for model in (search, make_pipeline(features, SVC())):
        fitted = pickle.loads(pickle.dumps(clone(model).fit(X, y)))
        assert fitted.score(new, truth) == 1


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({}, np.zeros((2, 10)), "not square"),
        ({"image_shape": (3, 4)}, np.zeros((2, 10)), r"not images of the shape \(3, 4\)"),
        ({"image_shape": (3, 4)}, np.zeros((2, 4, 3)), r"must have the shape \(3, 4\)"),
        ({"image_shape": 8}, np.zeros((2, 64)), "image_shape must be"),
        ({}, np.zeros((2, 3, 8, 8)), "must have the shape"),
        ({}, np.zeros((0, 8, 8)), "not be empty"),
        ({}, [np.zeros((4, 4)), np.zeros((5, 5))], "one size"),
        ({}, ["a.png"], "real numbers"),
        ({}, sparse.eye(4), "dense"),
        ({}, [np.eye(4), np.full((4, 4), np.nan)], "index 1 holds NaN"),
        ({}, np.zeros((1, 2, 1025)), "at most 1,024"),
        ({"n_scales": 0}, np.zeros((1, 4, 4)), "n_scales must be"),
        ({"n_orientations": 2.5}, np.zeros((1, 4, 4)), "n_orientations must be"),
    ],
)
def test_bad_input_is_refused(params, X, message):
    with pytest.raises(ValueError, match=message):
        GaborFeatures(**params).fit_transform(X)


def test_it_needs_a_fit_and_room_for_its_output(monkeypatch):
    with pytest.raises(NotFittedError):
        GaborFeatures().transform(np.zeros((1, 4, 4)))
    monkeypatch.setattr(gabor_bank, "spare_memory", lambda: 10**6)
    with pytest.raises(MemoryError, match="100 images needs 3 MB"):
        GaborFeatures().fit_transform(np.zeros((100, 64, 64)))
