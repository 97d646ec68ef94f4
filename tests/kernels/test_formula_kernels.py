"""Formulas in the estimators and the command."""

import json
import pickle

import numpy as np
import pytest
from oracles import blobs, optimality_gap
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics.pairwise import chi2_kernel, pairwise_kernels
from sklearn.model_selection import GridSearchCV, cross_val_score
from typer.testing import CliRunner

from svmtune import SVC, TunedSVC, kernel_matrix
from svmtune.cli.app import app
from svmtune.kernels.formula.blocks import Block

WRITTEN_OUT = {
    "rbf": "exp(-gamma*norm2(x-y)**2)",
    "laplacian": "exp(-gamma*norm1(x-y))",
    "linear": "dot(x,y)",
    "poly": "(gamma*dot(x,y) + coef0)**degree",
    "sigmoid": "tanh(gamma*dot(x,y) + coef0)",
}
CHI_SQUARED = "exp(-gamma*sum((x-y)**2/(x+y)))"


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_kernel_matrices_match_scikit_learn(name, container):
    X = np.maximum(blobs(900)[0], 0)
    params = {"linear": {}, "poly": {"gamma": 0.1, "coef0": 1, "degree": 2}}
    params = (params | {"sigmoid": {"gamma": 0.1, "coef0": 1}}).get(name, {"gamma": 0.1})
    expected = pairwise_kernels(X[:700], X[100:], metric=name, **params)
    for kernel in (name, WRITTEN_OUT[name]):
        matrix = kernel_matrix(kernel, container(X[:700]), container(X[100:]), **params)
        np.testing.assert_allclose(matrix, expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "linear", "poly"])
def test_a_written_out_kernel_gives_the_built_in_model(name, n_classes):
    X, y = blobs(500, n_classes)
    built_in = SVC(kernel=name, C=10, gamma=0.1, coef0=1, tol=1e-7, decision_function_shape="ovo")
    written = clone(built_in).set_params(kernel=WRITTEN_OUT[name]).fit(X, y)
    expected = built_in.fit(X, y).decision_function(X + 0.1)
    assert written.decision_function(X + 0.1) == pytest.approx(expected, abs=1e-4)
    assert optimality_gap(written.set_params(kernel=name), X, y) < 1e-7


def test_a_formulas_grid_scores_as_in_grid_search_cv():
    X, y = (part[:450] for part in load_digits(return_X_y=True))
    space = {"C": [0.3, 10], "gamma": [0.001, 0.02]}
    results = TunedSVC(kernel=CHI_SQUARED, search="grid", space=space).fit(X, y).cv_results_
    peer = GridSearchCV(svm.SVC(kernel="precomputed", break_ties=True), {"C": space["C"]})
    expected = [
        peer.fit(chi2_kernel(X, gamma=gamma), y).cv_results_["mean_test_score"]
        for gamma in space["gamma"]
    ]
    assert results["mean_test_score"] == pytest.approx(np.transpose(expected).ravel(), abs=0.005)


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize(
    "formula",
    [
        "exp(-sum((x-y)**2)/(2*sigma**2))",
        "1/(1 + norm1(x-y)/width)",
        "(dot(x,y) + shift)**2",
        "exp(-(rate*norm2(x-y))**shape)",
    ],
)
def test_the_swarm_tunes_constants_in_any_units(formula, unit):
    X, y = blobs(300, 3)
    rbf = TunedSVC(scale=None, random_state=0).fit(X, y)
    search = TunedSVC(kernel=formula, scale=None, random_state=0).fit(X * unit, y)
    assert search.best_score_ > rbf.best_score_ - 0.03
    refit = SVC(kernel=formula, **search.best_params_)
    assert cross_val_score(refit, X * unit, y).mean() == search.best_score_
    assert search.cv_results_["params"][search.best_index_] == search.best_params_


@pytest.mark.filterwarnings("ignore:The best kernel is indefinite")
def test_a_seed_gives_one_result_at_any_thread_count():
    X, y = blobs(500)
    search = TunedSVC(kernel="sum(tanh(a*x*y))", scale=None, random_state=0)
    one, three = (clone(search).set_params(n_jobs=n).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(
        one.cv_results_["mean_test_score"], three.cv_results_["mean_test_score"]
    )
    np.testing.assert_array_equal(one.decision_function(X), three.decision_function(X))


def test_a_sum_without_constants_is_computed_once_for_all_of_them(monkeypatch):
    sizes, summed = [], Block.summed

    def counted(block, vector):
        sizes.append((result := summed(block, vector)).shape)
        return result

    monkeypatch.setattr(Block, "summed", counted)
    search = TunedSVC(kernel="exp(-sum(gamma*abs(x-y)))", search="grid", scale=None, n_jobs=1)
    search.set_params(refit=False).fit(*blobs(200))
    assert sizes.count((200, 200)) == 1


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("exp(exp(sum(x*y)**2))", "overflows"),
        ("sum(sqrt(x*y))", "undefined"),
        ("norm1(x-y) - norm1(y-x) + 3", "constant"),
        ("tanh(1e9 + norm1(x-y))", "constant"),
    ],
)
def test_an_unusable_formula_ends_with_its_reason(formula, reason):
    for model in (SVC(kernel=formula), TunedSVC(kernel=formula, random_state=0)):
        with pytest.raises(ValueError, match=reason):
            model.fit(*blobs())


def test_a_search_goes_on_past_a_constant_that_fails():
    search = TunedSVC(kernel="exp(a*dot(x,y))", search="grid", space={"C": 1, "a": [0, 0.05, 1e4]})
    with pytest.warns(UserWarning, match="2 of 3 candidates failed"):
        search.fit(*blobs())
    assert search.best_params_ == {"C": 1, "kernel_params": {"a": 0.05}}


def test_a_model_pickles_and_keeps_only_its_support_vectors():
    X, y = load_digits(return_X_y=True)
    model = SVC(kernel="sum(min(x,y))").fit(X, y == 0)
    stored = pickle.dumps(model)
    assert len(stored) < X.nbytes / 4
    np.testing.assert_array_equal(
        pickle.loads(stored).decision_function(X), model.decision_function(X)
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (None, "needs a value for a"),
        ({"a": 1, "b": 2}, "has no parameter 'b'"),
        ({"a": "1"}, "a must be a finite number"),
        ([1], "must be a dict"),
    ],
)
def test_wrong_constants_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel="a*dot(x,y)", kernel_params=params).fit(*load_wine(return_X_y=True))


def test_the_command_takes_a_formula():
    def run(kernel):
        return CliRunner().invoke(app, ["tune", "sample:wine", "--json", "--kernel", kernel])

    result = json.loads(run("exp(-rate*norm1(x-y))").stdout)
    assert [*result["best_params"]] == ["C", "rate"]
    assert result["cv_score"] > 0.97
    for kernel, message in (("exp(x-y", "never closed"), ("precomputed", "for the library")):
        failed = run(kernel)
        assert failed.exit_code == 2
        assert message in failed.stderr


def test_a_formula_that_is_constant_on_most_rows_only_is_kept():
    X, y = np.zeros((200, 2)), np.zeros(200, int)
    X[1:4], y[1:4] = 1, 1
    assert SVC(kernel="dot(x, y)").fit(X, y).score(X, y) == 1
