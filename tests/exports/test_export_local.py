"""A local model predicts in an export as it does in Python."""

import numpy as np
import pytest
from scipy import sparse
from test_export_formulas import FORMATS, exported
from test_export_gaps import classified, spoiled

from svmtune import SVC, SVR, TunedSVC, export

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(3, 1, size=(500, 3)), RANDOM.normal(3, 1.3, size=(200, 3))
Y = np.digitize(X[:, 0] + 0.2 * X[:, 1], [2.5, 3.5, 4.5])  # Most cells lack a class.


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize(
    ("kernel", "n_classes", "cell_rows"),
    [
        ("rbf", 4, 60),
        ("laplacian", 2, 60),
        ("poly", 3, 200),
        ("exp(-norm1(diff(x) - diff(y)))", 3, 100),
        ("rbf", 4, 1000),
    ],
)
def test_a_classifier_agrees(tmp_path, kernel, n_classes, cell_rows, to):
    model = SVC(kernel=kernel, solver="local", cell_rows=cell_rows).fit(X, Y % n_classes)
    labels, decisions = classified(model, tmp_path, to, NEW)
    assert [*map(int, labels)] == [*model.predict(NEW)]
    assert decisions.ravel() == pytest.approx(model.decision_function(NEW).ravel(), abs=1e-8)


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize(
    ("matrix", "epsilon"), [(np.asarray, 0.1), (sparse.csr_matrix, 0.1), (np.asarray, 1000)]
)
def test_a_regressor_agrees_even_without_a_support_vector(tmp_path, matrix, epsilon, to):
    model = SVR(solver="local", cell_rows=70, epsilon=epsilon).fit(matrix(X), X[:, 0] ** 2)
    found = exported(model._model, tmp_path, to, np.r_[spoiled(NEW)[:3], NEW]).ravel()
    assert np.isnan(found[:3]).all()
    assert found[3:] == pytest.approx(model.predict(NEW), abs=1e-8)


@pytest.mark.parametrize("to", FORMATS)
def test_the_default_search_agrees_with_its_map_and_its_probabilities(tmp_path, to):
    rows = RANDOM.normal(3, 1, size=(2500, 3))
    y = np.digitize(rows[:, 0] * rows[:, 1], [7, 10])
    model = TunedSVC(solver="local", cv=2, random_state=0).fit(rows, y)
    labels, chances = classified(model, tmp_path, to, NEW)
    assert model._model.svms[0].tree.n_cells > 1
    assert [*map(int, labels)] == [*model.predict(NEW)]
    assert chances == pytest.approx(model.predict_proba(NEW), abs=1e-6)


def test_libsvm_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(ValueError, match='solver="exact"'):
        export(SVC(solver="local", cell_rows=60).fit(X, Y), tmp_path / "m", to="libsvm")
    assert not [*tmp_path.iterdir()]
