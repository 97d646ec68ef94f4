"""A weight of zero leaves a row out, and a whole number repeats it."""

import numpy as np
import pytest
from oracles import blobs, curve
from sklearn.base import clone, is_classifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

from svmtune import SVC, SVR, KernelSearchSVC, TunedSVC, TunedSVR

pytestmark = pytest.mark.usefixtures("short_finals")

MODELS = {
    "SVC": SVC(class_weight="balanced"),
    "SVR": SVR(),
    "TunedSVC": TunedSVC(class_weight="balanced", cv=3, random_state=0),
    "calibrated": TunedSVC(calibration="sigmoid", cv=3, random_state=0),
    "TunedSVR": TunedSVR(cv=3, random_state=0),
}


def output(model, X):
    names = ("predict_proba", "decision_function", "predict")
    return next(getattr(model, name)(X) for name in names if hasattr(model, name))


def svm_of(model):
    return model.best_estimator_["svm"] if hasattr(model, "best_estimator_") else model


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
@pytest.mark.parametrize("name", MODELS)
def test_zero_weights_on_some_rows_and_a_whole_class(name, kernel):
    model = clone(MODELS[name]).set_params(kernel=kernel)
    X, y = blobs(120, 4) if is_classifier(model) else curve(120)
    weights = np.where((np.arange(120) % 4 == 0) | (y == 1), 0, np.linspace(1, 2, 120))
    kept = np.flatnonzero(weights)
    X[weights == 0] *= 50  # They must not even reach the scaling.
    X = rbf_kernel(X) if kernel == "precomputed" else X
    narrow = X[:, kept] if kernel == "precomputed" else X
    without = clone(model).fit(narrow[kept], y[kept], weights[kept])
    model.fit(X, y, weights)
    assert output(model, X) == pytest.approx(output(without, narrow), abs=1e-4)
    np.testing.assert_array_equal(svm_of(model).support_, kept[svm_of(without).support_])
    if is_classifier(model):
        assert model.classes_.tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    "encoder",
    [OneHotEncoder(), TargetEncoder(cv=KFold(3))],
    ids=["refuses unknown values", "cross-fits"],
)
def test_rows_of_zero_weight_never_reach_the_preprocessor(encoder):
    X, y = blobs(90)
    X, weights = X.round().clip(-1, 1), np.arange(90) % 3 > 0
    X[~weights] = 99
    search = TunedSVC(preprocessor=encoder, cv=3, random_state=0)
    expected = clone(search).fit(X[weights], y[weights]).decision_function(X[weights])
    assert search.fit(X, y, weights).decision_function(X[weights]) == pytest.approx(expected)


@pytest.mark.parametrize("calibration", [None, "sigmoid"])
def test_a_class_of_weight_zero_is_never_predicted(calibration):
    X, y = blobs(90, 3)
    search = TunedSVC(class_weight={1: 0}, calibration=calibration, random_state=0).fit(X, y)
    assert search.classes_.tolist() == sorted(set(search.predict(X))) == [0, 2]
    assert 0.5 < search.best_score_ < 0.7


@pytest.mark.parametrize("model", [SVC(), TunedSVC(refit=False), KernelSearchSVC(refit=False)])
def test_fewer_than_two_classes_left_is_an_error(model):
    X, y = blobs(40)
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, y, sample_weight=y)
    with pytest.raises(ValueError, match="only one class"):
        clone(model).set_params(class_weight={0: 0}).fit(X, y)


@pytest.mark.parametrize("unit", [2.0**-20, 2.0**20])
@pytest.mark.parametrize("search", [TunedSVC(), TunedSVR(), KernelSearchSVC(n_candidates=1)])
def test_the_units_of_the_weights_do_not_matter(search, unit):
    X, y = blobs(60) if is_classifier(search) else curve(60)
    weights, search = np.linspace(0.5, 1.5, 60), clone(search).set_params(cv=2, random_state=0)
    plain, other = clone(search).fit(X, y, weights), search.fit(X, y, weights * unit)
    assert other.best_score_ == pytest.approx(plain.best_score_, abs=1e-3)
    assert other.best_params_["C"] * unit == pytest.approx(plain.best_params_["C"])


@pytest.mark.parametrize("model", [SVC(gamma=0.2, tol=1e-9), SVR(gamma=0.2, tol=1e-9)])
def test_a_whole_weight_repeats_a_row(model):
    X, y = blobs(60, 3) if is_classifier(model) else curve(60)
    counts = np.arange(60) % 4
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert output(model.fit(X, y, counts), X) == pytest.approx(output(repeated, X), abs=1e-6)


@pytest.mark.parametrize(
    ("class_weight", "weights", "message"),
    [
        (None, -np.ones(40), "must not be negative"),
        (None, np.zeros(40), "zero for every row"),
        (None, np.ones(39), r"must have shape \(40,\)"),
        (None, np.full(40, np.nan), "sample_weight contains NaN"),
        ("even", None, "class_weight must be 'balanced', a dict or None"),
        ({"1": 2}, None, "'1', which is not a class"),
        ({0: -1}, None, "class 0 must be 0 or more"),
    ],
)
@pytest.mark.parametrize("kind", [SVC, TunedSVC])
def test_bad_weights_are_named(kind, class_weight, weights, message):
    with pytest.raises(ValueError, match=message):
        kind(class_weight=class_weight).fit(*blobs(40), sample_weight=weights)
