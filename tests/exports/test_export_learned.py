"""A model with a learned map predicts in an export as it does in Python."""

import numpy as np
import pytest
from test_export_formulas import FORMATS, exported
from test_export_gaps import classified, spoiled
from test_export_libsvm import blobs

from svmtune import TunedSVC, TunedSVR, export

LEARNED = {
    "kernel": {"kernel": "learned"},
    "after pca": {"kernel": "learned", "pca": 3},
    "weights": {"space": {"feature_weights": "learned", "C": 1}},
}
X, Y = blobs(3)
# Some of these lie beyond the outermost knots.
NEW = X.mean(axis=0) + 2.5 * (blobs(3, seed=1)[0] - X.mean(axis=0))


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("case", LEARNED)
def test_a_classifier_agrees(tmp_path, case, to):
    model = TunedSVC(calibration="sigmoid", cv=2, random_state=0, **LEARNED[case]).fit(X, Y)
    labels, chances = classified(model, tmp_path, to, NEW)
    assert [*labels] == [*model.predict(NEW)]
    assert chances == pytest.approx(model.predict_proba(NEW), abs=1e-6)


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("case", LEARNED)
def test_a_regressor_agrees_and_gives_no_answer_for_a_gap(tmp_path, case, to):
    model = TunedSVR(cv=2, random_state=0, **LEARNED[case]).fit(X, X[:, 0] ** 2 + Y)
    found = exported(model._model, tmp_path, to, np.r_[spoiled(NEW)[:3], NEW]).ravel()
    assert np.isnan(found[:3]).all()
    assert found[3:] == pytest.approx(model.predict(NEW), abs=1e-8)


@pytest.mark.parametrize("case", LEARNED)
def test_libsvm_is_refused_with_the_remedy(tmp_path, case):
    model = TunedSVC(cv=2, random_state=0, **LEARNED[case]).fit(X, Y)
    with pytest.raises(ValueError, match='kernel="rbf"'):
        export(model, tmp_path / "m", to="libsvm")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_that_decides_by_its_margins_agrees(tmp_path, n_classes, to):
    y = np.random.default_rng(0).permutation(np.unique(Y, return_inverse=True)[1] % n_classes)
    model = TunedSVC(class_weight="balanced", cv=2, random_state=0).fit(X, y)
    labels, chances = classified(model, tmp_path, to, NEW)
    assert [*map(int, labels)] == [*model.predict(NEW)] != [*chances.argmax(axis=1)]
    assert chances == pytest.approx(model.predict_proba(NEW), abs=1e-6)
