"""Exports are compiled without a warning, loaded and run."""

import ctypes
import shutil
from itertools import count, takewhile

import numpy as np
import pandas as pd
import pytest
from commands import finished
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from test_export_libsvm import THRESHOLDS, blobs, tuned

from svmtune import SVC, SVR, TunedSVR, export

pytestmark = pytest.mark.filterwarnings("ignore:The best kernel is indefinite")

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
ROW = np.ctypeslib.ndpointer(float, flags="C")


def compiled(source, *options):
    if not shutil.which("cc"):
        pytest.skip("There is no C compiler.")
    library = source.with_suffix(".so")
    finished(["cc", *STRICT, *options, "-shared", "-fPIC", source, "-o", library, "-lm"])
    return ctypes.CDLL(str(library))


@pytest.fixture
def build(tmp_path):
    return lambda model, *options: compiled(*export(model, tmp_path / "m.c", to="c"), *options)


def texts(library, name):
    listed = ctypes.pointer(ctypes.c_char_p.in_dll(library, name))
    found = takewhile(lambda text: text is not None, (listed[k] for k in count()))
    return [text.decode() for text in found]


def assert_agrees(library, model, X, rows=None):
    """`rows` are X as C takes it."""
    expected = getattr(model, "predict_proba", model.decision_function)(X).reshape(X.shape[0], -1)
    rows, outputs = np.ascontiguousarray(X if rows is None else rows), np.zeros(expected.shape)
    library.svmtune_classify.argtypes = ROW, ROW
    positions = [*map(library.svmtune_classify, rows, outputs)]
    np.testing.assert_allclose(outputs, expected, atol=1e-8)
    np.testing.assert_array_equal(model.classes_[positions], model.predict(X))


def predictions(library, X):
    library.svmtune_predict.argtypes, library.svmtune_predict.restype = [ROW], ctypes.c_double
    return np.array([*map(library.svmtune_predict, np.ascontiguousarray(X))])


@pytest.mark.parametrize(
    ("kernel", "n_classes", "scale"),
    [
        ("rbf", 4, "standard"),
        ("linear", 4, "minmax"),
        ("poly", 2, "standard"),
        ("sigmoid", 3, "minmax"),
        ("laplacian", 2, None),
    ],
)
def test_a_scaled_model_classifies_as_in_python(build, kernel, n_classes, scale):
    (X, y), (new, _) = blobs(n_classes), blobs(n_classes, 200, seed=1)
    model = tuned(C=100, kernel=kernel, scale=scale).fit(X, 5 - 3 * y)
    assert_agrees(build(model), model, new)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_regression_is_in_the_targets_units(build, kernel):
    X, _ = blobs(2, 60)
    model = tuned(TunedSVR, 100.0, kernel=kernel).fit(X, 1000 + 50 * X[:, 0])
    np.testing.assert_allclose(predictions(build(model, "-O2"), X), model.predict(X), rtol=1e-9)


@pytest.mark.parametrize("kernel", ["laplacian", "precomputed"])
def test_a_model_without_support_vectors_predicts_its_intercept(build, kernel):
    model = SVR(kernel=kernel, epsilon=10).fit(np.eye(4), [0, 1, 2, 3])
    np.testing.assert_allclose(predictions(build(model), np.eye(4)), model.predict(np.eye(4)))


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [
        (4, {"calibration": "sigmoid"}),
        *((2, settings) for settings in THRESHOLDS),
        (3, {"preprocessor": make_pipeline(RobustScaler(), SelectKBest(k=3))}),
        (3, {"preprocessor": make_pipeline(RobustScaler(), PCA(3)), "scale": "minmax"}),
    ],
    ids=str,
)
def test_calibration_thresholds_and_projections_are_kept(build, n_classes, settings):
    X, y = blobs(n_classes)
    model = tuned(**settings).fit(X[:, :4], y)
    assert_agrees(build(model), model, X[:, :4])


def test_a_precomputed_kernel_takes_kernel_rows(build):
    X, y = blobs(3)
    gram = X[:, [0, 3]] @ X[:, [0, 3]].T + 500
    model = SVC(kernel="precomputed").fit(gram, y)
    assert_agrees(build(model), model, gram)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_sparse_model_takes_dense_rows(build, kernel):
    X = sparse.random(30, 200, 0.05, "csr", random_state=0)
    model = tuned(kernel=kernel, scale="standard").fit(X, np.arange(30) % 2)
    assert_agrees(build(model), model, X, X.toarray())


def test_a_tables_text_stays_text(build):
    X, y = blobs(4, 60)
    awkward = ['"};int a;/*', "*/ ??/ $model \\", "né\n#error 7", "é" * 3000]
    colours = [*awkward[:2], None, "red", "red"] * 12
    frame = pd.DataFrame(dict(zip(awkward, [X[:, 0], colours, X[:, 3], X[:, 2]], strict=True)))
    frame.iloc[::7, 2] = np.nan
    model = tuned().fit(frame, np.array(awkward)[y])
    library = build(model)
    assert texts(library, "svmtune_labels") == sorted(awkward)
    assert texts(library, "svmtune_features") == awkward
    code = library.svmtune_category
    code.argtypes, code.restype = (ctypes.c_long, ctypes.c_char_p), ctypes.c_double
    codes = [code(1, colour and colour.encode()) for colour in colours]
    assert_agrees(library, model, frame, frame.assign(**{awkward[1]: codes}).to_numpy())
    assert code(1, b"unseen") == code(1, b"re") == -1
    assert code(1, b" red ") == code(1, b"red") >= 0


def test_a_renamed_model_needs_no_outputs_and_reports_a_gap(build):
    classify = build(SVC().fit([[0], [1]], [0, 1]), "-DSVMTUNE(name)=own_##name").own_classify
    classify.argtypes = ROW, ctypes.c_void_p
    assert [classify(np.array([value]), None) for value in (0.1, 0.9, np.nan)] == [0, 1, -1]


def test_a_model_too_large_to_compile_is_refused(tmp_path):
    model = SVC(gamma=1).fit(sparse.eye(20, 1_000_000, format="csr"), np.arange(20) % 2)
    with pytest.raises(ValueError, match="the C export takes 10,000,000"):
        export(model, tmp_path / "m.c", to="c")
