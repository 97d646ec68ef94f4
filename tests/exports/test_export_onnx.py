"""Exports are checked by onnx and run by onnxruntime."""

import json
import sys

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession
from scipy import sparse
from test_export_libsvm import THRESHOLDS, blobs, svmtune, tuned

from svmtune import SVC, SVR, TunedSVR, export, load

pytestmark = pytest.mark.filterwarnings("ignore:The best kernel is indefinite")

KERNELS = ["rbf", "linear", "poly", "sigmoid", "laplacian"]


def runtime(path):
    onnx.checker.check_model(path, full_check=True)
    return InferenceSession(path, providers=["CPUExecutionProvider"])


@pytest.fixture
def run(tmp_path):
    def outputs(model, X):
        [path] = export(model, tmp_path / "m.onnx", to="onnx")
        return runtime(path).run(None, {"X": X})

    return outputs


def assert_agrees(outputs, model, X, atol=1e-9):
    np.testing.assert_array_equal(outputs[0], model.predict(X))
    np.testing.assert_allclose(outputs[1], model.decision_function(X), 0, atol, strict=True)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("n_classes", "scale"), [(2, "standard"), (3, "minmax")])
def test_a_scaled_model_with_a_large_c_predicts_as_in_python(run, kernel, n_classes, scale):
    (X, y), (new, _) = blobs(n_classes), blobs(n_classes, 200, seed=1)
    model = tuned(C=1e4, kernel=kernel, scale=scale).fit(X, 5 - 3 * y)
    assert_agrees(run(model, new), model, new, atol=1e-6)


def test_a_huge_c_on_a_flat_kernel_keeps_its_margins(run):
    X, y = blobs(2)
    X = X[:, [0, 3]] + 1e6
    model = SVC(C=1e7, gamma=1e-5).fit(X, y)
    assert_agrees(run(model, X), model, X, atol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_constant_is_rounded_to_float32(run, kernel):
    X, y = blobs(2)
    X = X[:, :1]  # With one column, a divisor could pass for a scalar too.
    model = tuned(kernel=kernel, scale="standard").fit(X, y)
    assert_agrees(run(model, X), model, X, atol=1e-11)


def test_tied_votes_go_to_the_larger_margins(run):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(60, 3)), rng.normal(size=(300, 3))
    model = SVC().fit(X, np.arange(60) % 5)
    votes = np.sort(model.decision_function(new).round())
    assert (votes[:, -1] == votes[:, -2]).any()
    assert_agrees(run(model, new), model, new)


@pytest.mark.parametrize("kernel", KERNELS)
def test_regression_is_in_the_targets_units(run, kernel):
    X, _ = blobs(2, 60)
    model = tuned(TunedSVR, 100.0, kernel=kernel).fit(X, 1000 + 50 * X[:, 0])
    [predictions] = run(model, X)
    np.testing.assert_allclose(predictions, model.predict(X), rtol=1e-9, strict=True)


@pytest.mark.parametrize("kernel", ["laplacian", "precomputed"])
def test_a_model_without_support_vectors_predicts_its_intercept(run, kernel):
    model = SVR(kernel=kernel, epsilon=10).fit(np.eye(4), [0, 1, 2, 3])
    np.testing.assert_allclose(run(model, np.eye(4))[0], model.predict(np.eye(4)))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_pythons(run, n_classes):
    X, y = blobs(n_classes)
    model = tuned(calibration="sigmoid", kernel="linear").fit(X, y)
    X[:5] *= 1e4  # Far enough out to saturate the sigmoids.
    predictions, chances = run(model, X)
    np.testing.assert_allclose(chances, model.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(predictions[5:], model.predict(X[5:]))


@pytest.mark.parametrize(
    "names", [np.array(["né", "oui"]), np.array(["a", "b"], object), np.array([False, True])]
)
def test_labels_keep_their_type(run, names):
    X, y = blobs(2)
    model = SVC().fit(X, names[y])
    assert run(model, X)[0].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_sparse_model_takes_dense_rows(run, kernel):
    X = sparse.random(30, 2000, 0.01, "csr", random_state=0)
    model = tuned(kernel=kernel, scale="standard").fit(X, np.arange(30) % 2)
    assert_agrees(run(model, X.toarray()), model, X)


def test_a_precomputed_kernel_takes_kernel_rows(run):
    X, y = blobs(3)
    gram = X[:, [0, 3]] @ X[:, [0, 3]].T + 500
    model = SVC(kernel="precomputed").fit(gram, y)
    assert_agrees(run(model, gram), model, gram)


def test_the_command_exports_a_table_with_text_and_gaps(tmp_path):
    X, y = blobs(3, 60)
    colours = ["red", "green", "", "blue", "red"] * 12
    sizes = ["" if k % 7 == 0 else size for k, size in enumerate(X[:, 1])]
    rows = zip(colours, X[:, 0], sizes, np.array(["x", "y", "z"])[y], strict=True)
    data, saved, path = tmp_path / "data.csv", tmp_path / "saved", tmp_path / "m.onnx"
    data.write_text("\n".join(["colour,a,size,kind", *(",".join(map(str, r)) for r in rows)]))
    svmtune("tune", data, "--target", "kind", "--cv", 2, "-o", saved)
    assert svmtune("export", saved, "--to", "onnx", "-o", path).stdout == f"{path}\n"

    exported = runtime(path)
    about = {k: json.loads(v) for k, v in exported.get_modelmeta().custom_metadata_map.items()}
    assert (about["features"], about["classes"]) == (["colour", "a", "size"], ["x", "y", "z"])
    codes = [about["categories"]["0"].index(colour) if colour else np.nan for colour in colours]
    coded = np.column_stack([codes, X[:, 0], [size or np.nan for size in sizes]])
    predictions, chances = exported.run(None, {"X": coded})
    assert predictions.tolist() == svmtune("predict", saved, data).stdout.split()
    raw = [[colour, a, size] for colour, (_, a, size) in zip(colours, coded, strict=True)]
    np.testing.assert_allclose(chances, load(saved).predict_proba(raw), atol=1e-9)


def test_a_model_too_large_for_one_file_is_refused(tmp_path):
    model = SVC(gamma=1).fit(sparse.eye(300, 1_000_000, format="csr"), np.arange(300) % 2)
    with pytest.raises(ValueError, match="an ONNX file holds 2 GB"):
        export(model, tmp_path / "m", to="onnx")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ValueError, match="pip install onnx"):
        export(SVC().fit([[0], [1]], [0, 1]), tmp_path / "m", to="onnx")


@pytest.mark.parametrize("settings", THRESHOLDS, ids=str)
def test_a_threshold_is_kept(run, settings):
    X, y = blobs(2)
    model = tuned(**settings).fit(X, y)
    predictions, outputs = run(model, X)
    np.testing.assert_array_equal(predictions, model.predict(X), strict=True)
    method = model.predict_proba if settings["calibration"] else model.decision_function
    np.testing.assert_allclose(outputs, method(X), atol=1e-9)
