import numpy as np
import pandas as pd
import pytest
from commands import result_of, svmtune
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold, cross_val_score

from svmtune import TunedSVC, TunedSVR, export, load, save
from svmtune.features.weights import loo_gradient
from svmtune.search.job import Trial
from svmtune.tuning.auto import auto_winner

X, Y = make_friedman1(450, 20, noise=0.5, random_state=0)


@pytest.fixture(scope="module")
def model():
    return TunedSVR(kernel="auto", cv=3, random_state=0).fit(X[:300], Y[:300])


def test_columns_of_noise_are_found_out(model):
    plain = TunedSVR(cv=3, random_state=0).fit(X[:300], Y[:300])
    assert model.best_params_["feature_weights"] == "learned"
    assert 1 - model.score(X[300:], Y[300:]) < (1 - plain.score(X[300:], Y[300:])) / 3
    assert set(np.argsort(model.feature_importances_)[-5:]) == set(range(5))
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert not hasattr(plain, "feature_importances_")


def test_the_score_is_that_of_the_pipeline_fitted_inside_each_fold(model):
    scores = cross_val_score(clone(model.best_estimator_), X[:300], Y[:300], cv=KFold(3))
    assert model.best_score_ == pytest.approx(scores.mean(), abs=0.002)


def test_it_is_one_svm_that_saves_and_exports(model, tmp_path):
    import onnxruntime

    save(model, tmp_path / "m")
    loaded = load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    export(loaded, tmp_path / "m.onnx", "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (given,) = session.get_inputs()
    rows = X.astype(float if "double" in given.type else np.float32)
    assert session.run(None, {given.name: rows})[0].ravel() == pytest.approx(
        model.predict(X), abs=0.01
    )


def test_random_labels_stay_at_chance_on_wide_sparse_rows():
    random = np.random.default_rng(0)
    rows = sparse.random(120, 700, 0.2, "csr", random_state=0)
    search = TunedSVC(kernel="auto", cv=3, random_state=0).fit(rows, random.permutation(120) % 2)
    assert search.best_score_ < 0.65


def test_a_frames_importances_are_by_column():
    frame = pd.DataFrame(
        {"a": X[:150, 3], "town": np.array([*"uvw"])[np.arange(150) % 3], "b": X[:150, 9]}
    )
    search = TunedSVC(kernel="auto", cv=2, random_state=0)
    search.fit(frame, frame["a"] + X[:150, 4] / 4 > 0.6, sample_weight=np.arange(150) % 4)
    assert search.feature_importances_.shape == (3,)
    assert search.feature_importances_.argmax() == 0


def test_the_plain_rbf_wins_unless_another_leads_clearly():
    def trial(kernel, weights, gains):
        return Trial({"kernel": kernel, "feature_weights": weights}, 0.8 + np.array([gains]) / 100)

    plain, lucky = trial("rbf", None, [0] * 5), trial("rbf", "learned", [4, -2, 3, -1, 1])
    steady = trial("laplacian", "learned", [1, 1, 0.5, 1, 1])
    assert auto_winner([plain, lucky]) is plain
    assert auto_winner([plain, steady]) is steady


def test_the_gradient_is_that_of_the_leave_one_out_error():
    Z, targets = X[:40, :3], np.column_stack([Y[:40], X[:40, 0]])
    typical = np.linalg.norm(Z[:, None] - Z, axis=2).mean()

    def loss(logs):
        *factors, ridge, width = np.exp(logs)
        K = np.exp(-width * np.linalg.norm((Z[:, None] - Z) * factors, axis=2) / typical)
        errors = []
        for row in range(40):
            rest = np.arange(40) != row
            alpha = np.linalg.solve(K[rest][:, rest] + ridge * np.eye(39), targets[rest])
            errors.append(K[row, rest] @ alpha - targets[row])
        return 20 * np.log(np.sum(np.square(errors)))

    logs = np.log([1, 1, 1, 0.1, 0.7])
    slopes = [(loss(logs + step) - loss(logs - step)) / 2e-5 for step in 1e-5 * np.eye(5)]
    assert loo_gradient(Z, targets, 0.1, 0.7) == pytest.approx(slopes, rel=1e-4)


def test_the_command_leads_to_it_and_shows_the_importances(tmp_path):
    assert "--kernel auto" in svmtune("tune", "sample:wine").stdout
    page = tmp_path / "page.html"
    result = result_of("tune", "sample:wine", "--kernel", "auto", "--cv", "2", "--report", page)
    assert {"flavanoids", "proline"} < {*[*result["feature_importances"]][:6]}
    assert "Feature importance" in page.read_text()
