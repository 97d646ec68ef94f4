import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import stripes
from skimage import measure

from svmtune.images import augment

STILL = {"shift": 0, "zoom": 0, "rotation": 0}


@given(
    st.integers(1, 9),
    st.floats(0, 4),
    st.sampled_from([(5, 7), (36,), (4, 4, 3), (1, 1)]),
    st.sampled_from([np.uint8, np.float32, bool, ">i2"]),
)
def test_originals_come_first_and_copies_share_their_group(n, copies, shape, dtype):
    X, y = (np.random.default_rng(n).random((n, *shape)) * 255).astype(dtype), np.arange(n) * 10
    before = X.copy()
    more, labels, groups = augment(X, y, copies, random_state=0)
    assert (more.shape, more.dtype) == ((n + round(copies * n), *shape), X.dtype)
    assert np.array_equal(more[:n], before)
    assert np.array_equal(X, before)
    assert np.array_equal(labels, y[groups])
    assert np.ptp(np.bincount(groups)) <= 1
    for image, group in zip(more, groups, strict=True):
        assert X[group].min() <= image.min() <= image.max() <= X[group].max()


def test_a_fraction_of_copies_reaches_a_round_total():
    _, y, groups = augment(np.zeros((800, 2, 2)), np.zeros(800), 6.5, random_state=0)
    assert len(y) == 6000
    assert np.bincount(np.bincount(groups))[7:].tolist() == [400, 400]


def test_the_seed_alone_decides():
    X, y = stripes(70)
    first = augment(X, y, 2.5, random_state=3, n_jobs=1)
    assert all(map(np.array_equal, first, augment(X, y, 2.5, random_state=3, n_jobs=3)))
    assert not np.array_equal(first[0], augment(X, y, 2.5, random_state=4)[0])
    assert len(np.unique(first[0], axis=0)) == len(first[0])
    legacy = [augment(X[:2], y[:2], random_state=np.random.RandomState(1))[0] for _ in range(2)]
    assert np.array_equal(*legacy)


def test_half_of_the_copies_are_mirrored_unless_that_is_turned_off():
    X, y = stripes(4, (9, 12))
    assert np.array_equal(augment(X, y, 2, **STILL)[0], np.concatenate([X, X[:, :, ::-1], X]))
    assert np.array_equal(augment(X, y, 2, mirror=False, **STILL)[0], np.tile(X, (3, 1, 1)))


@pytest.mark.parametrize(
    ("change", "most"), [("shift", 0.1), ("zoom", 0.2), ("rotation", 15)], ids=str
)
def test_each_change_fills_its_range_and_leaves_the_rest_alone(change, most):
    """By scikit-image's moments of an oval."""
    y, x = np.indices((50, 70))
    oval = np.exp(-(((y - 24.5) / 3) ** 2) - ((x - 34.5) / 7) ** 2)
    copies = augment([oval], [0], 80, random_state=0, **STILL | {change: most})[0]
    tensors = np.array([measure.inertia_tensor(copy) for copy in copies])
    sizes = np.sqrt(np.trace(tensors, axis1=1, axis2=2))
    turns = np.arctan(2 * tensors[:, 0, 1] / (tensors[:, 0, 0] - tensors[:, 1, 1])) / 2
    found = {
        "shift": (np.array([*map(measure.centroid, copies)]) - [24.5, 34.5]) / [50, 70],
        "zoom": np.sign(sizes - sizes[0]) * np.expm1(np.abs(np.log(sizes / sizes[0]))),
        "rotation": np.degrees(turns),
    }
    for name, values in found.items():
        limit = most * (name == change)
        for extreme in (values.max(axis=0), -values.min(axis=0)):
            assert (0.85 * limit - 0.005 <= extreme).all()
            assert (extreme <= limit + 0.005).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [0]}, "2 images, but y"),
        ({"copies": -1}, "copies must be"),
        ({"copies": np.nan}, "copies must be"),
        ({"shift": 3}, "shift must be a number from 0 to 1"),
        ({"rotation": "8"}, "rotation must be"),
        ({"X": np.full((2, 3, 3), np.inf)}, "infinity"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        augment(**{"X": np.zeros((2, 3, 3)), "y": [0, 1]} | change)


def test_more_than_fits_in_memory_is_refused():
    with pytest.raises(MemoryError, match="GB of memory"):
        augment(np.zeros((100, 64, 64)), np.zeros(100), 1e8)
