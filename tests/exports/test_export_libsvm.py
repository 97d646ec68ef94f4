"""Exports are loaded and run by LIBSVM's own code."""

import json
from pathlib import Path

import numpy as np
import pytest
from libsvm.svmutil import svm_load_model, svm_predict
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

from svmtune import SVC, SVR, TunedSVC, TunedSVR, export, load
from svmtune.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore:The best kernel is indefinite")

KERNELS = ["rbf", "linear", "poly", "sigmoid"]
KERNEL_VALUES = {
    "linear": {},
    "poly": {"gamma": 0.3, "degree": 3, "coef0": 0.7},
    "sigmoid": {"gamma": 0.03, "coef0": -0.3},
}


def svmtune(*args):
    return CliRunner().invoke(app, [*map(str, args)])


def blobs(n_classes, n_rows=90, seed=0):
    """Overlapping classes, with columns in unlike units and one that never changes."""
    y = np.arange(n_rows) % n_classes
    X = np.random.default_rng(seed).normal(size=(n_rows, 4)) + 2 * np.eye(4)[y]
    return np.column_stack([X * [1, 100, 0.01, 5] + [3, -500, 1, 0], np.full(n_rows, 7)]), y


def tuned(kind=TunedSVC, C=1.0, **settings):
    """A search of one point: it is here for its scaler."""
    kernel = settings.get("kernel", "rbf")
    space = {"C": C} | KERNEL_VALUES.get(kernel, {"gamma": 0.1})
    space |= {"epsilon": 1.0} if kind is TunedSVR else {}
    return kind(search="grid", space=space, cv=2, n_jobs=1, random_state=0, **settings)


def svm_scale(row, ranges):
    """What `svm-scale -r` makes of a row, short of rounding it to six digits."""
    section, limits, *spans = ranges.read_text().splitlines()
    assert (section, limits) == ("x", "0 1")
    return {
        int(index): (row.get(index, 0) - low) / (high - low)
        for index, low, high in (map(float, span.split()) for span in spans)
        if low != high and (index > 0 or index in row)
    }


def run(path, X, options="", first_index=1):
    rows = [{k: value for k, value in enumerate(row, first_index) if value} for row in X.tolist()]
    if (ranges := Path(f"{path}.range")).exists():
        rows = [svm_scale(row, ranges) for row in rows]
    predictions, _, values = svm_predict([], rows, svm_load_model(str(path)), f"-q {options}")
    return np.array(predictions), np.array(values)


def assert_same_classes(model, X, predictions, margins):
    """Except where three classes each win one duel, which the two settle differently."""
    is_tied = np.zeros(len(X), bool)
    if margins.shape[1] == 3:
        is_tied = np.abs(np.sign(margins) @ [1, -1, 1]) == 3
    assert is_tied.mean() < 0.1
    np.testing.assert_array_equal(predictions[~is_tied], model.predict(X)[~is_tied])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("n_classes", "scale"), [(2, "standard"), (3, "minmax")])
def test_a_scaled_model_with_a_large_c_predicts_as_in_python(tmp_path, kernel, n_classes, scale):
    (X, y), (new, _) = blobs(n_classes), blobs(n_classes, 200, seed=1)
    new[::2, -1] = 7.25
    model = tuned(C=1e4, kernel=kernel, scale=scale).fit(X, 5 - 3 * y)
    assert export(model, tmp_path / "m", to="libsvm") == [tmp_path / "m", tmp_path / "m.range"]
    predictions, margins = run(tmp_path / "m", new)
    assert_same_classes(model, new, predictions, margins)
    if n_classes == 2:
        np.testing.assert_allclose(-margins[:, 0], model.decision_function(new), atol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
def test_regression_is_in_the_targets_units(tmp_path, kernel):
    X, _ = blobs(2, 60)
    model = tuned(TunedSVR, 100.0, kernel=kernel).fit(X, 1000 + 50 * X[:, 0])
    export(model, tmp_path / "m", to="libsvm")
    np.testing.assert_allclose(run(tmp_path / "m", X)[0], model.predict(X), rtol=1e-9)


def test_a_model_without_support_vectors_predicts_its_intercept(tmp_path):
    X, y = blobs(2)
    model = SVR(epsilon=10).fit(X, y)
    export(model, tmp_path / "m", to="libsvm")
    np.testing.assert_allclose(run(tmp_path / "m", X)[0], model.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_features_far_from_zero_keep_their_digits(tmp_path, kernel):
    X, y = blobs(2)
    X = X[:, [0, 3]] + 1e7
    model = SVC(kernel=kernel, C=100).fit(X, y)
    assert export(model, tmp_path / "m", to="libsvm") == [tmp_path / "m"]
    np.testing.assert_allclose(
        -run(tmp_path / "m", X)[1][:, 0], model.decision_function(X), atol=1e-4
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_sparse_model_stays_sparse(tmp_path, kernel):
    X, y = sparse.random(40, 2000, 0.01, "csr", random_state=0), np.arange(40) % 2
    model = tuned(kernel=kernel, scale="standard").fit(X, y)
    export(model, tmp_path / "m", to="libsvm")
    assert (tmp_path / "m").read_text().count(":") <= X.nnz
    margins = run(tmp_path / "m", X.toarray())[1][:, 0]
    np.testing.assert_allclose(-margins, model.decision_function(X), atol=1e-9)


def test_a_precomputed_kernel_takes_libsvms_numbered_rows(tmp_path):
    X, y = blobs(3)
    gram = X[:, [0, 3]] @ X[:, [0, 3]].T + 500
    model = SVC(kernel="precomputed").fit(gram, y)
    export(model, tmp_path / "m", to="libsvm")
    rows = [dict(enumerate([1, *row])) for row in gram.tolist()]
    predictions, _, margins = svm_predict([], rows, svm_load_model(str(tmp_path / "m")), "-q")
    assert_same_classes(model, gram, np.array(predictions), np.array(margins))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_agree_to_libsvms_stopping_rule(tmp_path, n_classes):
    X, y = blobs(n_classes)
    model = tuned(calibration="sigmoid").fit(X, y)
    export(model, tmp_path / "m", to="libsvm")
    np.testing.assert_allclose(run(tmp_path / "m", X, "-b 1")[1], model.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("names", [["né", "two\nlines"], [False, True], [1, 2**40]])
def test_labels_that_libsvm_cannot_hold_become_codes(tmp_path, names):
    X, y = blobs(2)
    model = SVC().fit(X, np.array(names)[y])
    _, labels = export(model, tmp_path / "m", to="libsvm")
    listed = np.array(json.loads(labels.read_bytes()))
    np.testing.assert_array_equal(listed[run(tmp_path / "m", X)[0].astype(int)], model.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("first_index", [0, 1])
def test_the_command_keeps_the_training_files_indices(tmp_path, kernel, first_index):
    X, y = blobs(2)
    X[::3, 0] = 0
    dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=first_index == 0)
    saved, path = tmp_path / "saved", tmp_path / "m"
    svmtune("tune", tmp_path / "data", "--kernel", kernel, "--cv", 2, "-o", saved)
    result = svmtune("export", saved, "--to", "libsvm", "-o", path)
    assert result.stdout.splitlines() == [str(path), f"{path}.range"]
    margins = run(path, X, first_index=first_index)[1][:, 0]
    np.testing.assert_allclose(-margins, load(saved).decision_function(X), atol=1e-7)


def test_index_0_is_refused_where_its_shift_cannot_be_undone(tmp_path):
    dump_svmlight_file(*blobs(2), str(tmp_path / "data"), zero_based=True)
    svmtune("tune", tmp_path / "data", "--kernel", "poly", "--cv", 2, "-o", tmp_path / "saved")
    result = svmtune("export", tmp_path / "saved", "--to", "libsvm", "-o", tmp_path / "m")
    assert result.exit_code == 2
    assert "index 0" in result.stderr


def tune_table(folder, third_column):
    X, y = blobs(2, len(third_column))
    lines = [f"{a},{b},{c},{kind}" for (a, b, *_), c, kind in zip(X, third_column, y, strict=True)]
    (folder / "data.csv").write_text("\n".join(["a,b,c,kind", *lines]))
    options = "--target", "kind", "--kernel", "rbf", "--cv", 2
    svmtune("tune", folder / "data.csv", *options, "-o", folder / "saved")
    return load(folder / "saved"), X[:, :2]


def test_a_table_of_numbers_exports_with_a_word_about_its_gaps(tmp_path):
    model, X = tune_table(tmp_path, ["", 1, 2, 3, 4] * 8)
    with pytest.warns(UserWarning, match=r'missing value as 0.*"c".*4:1 for "c"'):
        export(model, tmp_path / "m", to="libsvm")
    X = np.column_stack([X, np.arange(40) % 4])
    np.testing.assert_array_equal(run(tmp_path / "m", X)[0], model.predict(X))
    marked, X[:, 2] = np.c_[X[:, :2], np.full(40, 2.5), np.ones(40)], np.nan
    np.testing.assert_array_equal(run(tmp_path / "m", marked)[0], model.predict(X))


def test_text_columns_are_refused(tmp_path):
    model, _ = tune_table(tmp_path, ["red", "green", "blue"] * 12)
    with pytest.raises(ValueError, match=r'categories.*"c"'):
        export(model, tmp_path / "m", to="libsvm")


@pytest.mark.parametrize(
    ("kernel", "to", "reason"),
    [
        ("laplacian", "libsvm", "no laplacian kernel"),
        ("dot(x, y)**2", "libsvm", "cannot run the formula"),
        ("rbf", "pmml", "'libsvm', 'onnx' or 'c'; got 'pmml'"),
    ],
)
def test_a_refusal_gives_its_reason_and_writes_nothing(tmp_path, kernel, to, reason):
    model = SVC(kernel=kernel).fit([[0], [1]], ["no", "yes"])
    with pytest.raises(ValueError, match=reason):
        export(model, tmp_path / "m", to=to)
    assert not list(tmp_path.iterdir())


def test_no_file_is_written_unless_all_can_be(tmp_path):
    (tmp_path / "m").mkdir()
    with pytest.raises(OSError, match="m cannot be written"):
        export(SVC().fit([[0], [1]], ["no", "yes"]), tmp_path / "m", to="libsvm")
    assert list(tmp_path.iterdir()) == [tmp_path / "m"]


def test_a_range_file_from_an_earlier_export_is_pointed_out(tmp_path):
    (tmp_path / "m.range").touch()
    with pytest.warns(UserWarning, match=r"m\.range is not part of this export"):
        export(SVC().fit([[0], [1]], [0, 1]), tmp_path / "m", to="libsvm")


THRESHOLDS = [
    {"threshold": value, "calibration": calibration, "pos_label": positive}
    for value, calibration in [(0.6, None), (0.2, "sigmoid")]
    for positive in (0, 1)
]


@pytest.mark.parametrize("settings", THRESHOLDS, ids=str)
def test_a_threshold_moves_the_classes_and_not_the_probabilities(tmp_path, settings):
    X, y = blobs(2)
    model = tuned(**settings).fit(X, y)
    assert (model.predict(X) != (model.decision_function(X) > 0)).any()
    export(model, tmp_path / "m", to="libsvm")
    np.testing.assert_array_equal(run(tmp_path / "m", X)[0], model.predict(X))
    if settings["calibration"]:
        chances = run(tmp_path / "m", X, "-b 1")[1]
        np.testing.assert_allclose(chances, model.predict_proba(X), atol=1e-9)


def test_a_threshold_that_no_margin_reaches_is_refused(tmp_path):
    model = tuned(calibration="sigmoid", threshold=1e-9).fit(*blobs(2))
    with pytest.raises(ValueError, match="No margin gives this model's threshold"):
        export(model, tmp_path / "m", to="libsvm")
