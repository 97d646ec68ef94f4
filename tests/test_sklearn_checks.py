"""scikit-learn's own checks of its conventions, on every estimator."""

from dataclasses import replace

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmtune import SVC, SVR, KernelSearchSVC, KernelSearchSVR, NestedSwarm, TunedSVC, TunedSVR
from svmtune.discovery.methods import METHODS

SEARCH = {"cv": 2, "random_state": 0, "n_jobs": 1}
ESTIMATORS = [
    SVC(),
    SVC(kernel="precomputed"),
    SVR(),
    TunedSVC(**SEARCH),
    TunedSVC(calibration="sigmoid", search="grid", space={"C": [1, 10], "gamma": 0.3}, **SEARCH),
    TunedSVR(search=NestedSwarm(outer_generations=1, inner_generations=1), **SEARCH),
    KernelSearchSVC(n_candidates=1, space={"C": 10}, **SEARCH),
    KernelSearchSVR(n_candidates=1, space={"C": 10, "epsilon": 0.1}, **SEARCH),
]
# scikit-learn's own SVC and SVR are excused from the same two.
EXPECTED_FAILURES = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "The check wants 1e-7 from a solver that stops at tol. Nor do scalings and derived gammas "
    "count a weighted row several times.",
)


@pytest.fixture(autouse=True)
def _short_finals(monkeypatch):
    """The checks fit hundreds of times, and how hard the finalists are tuned is nothing to them."""
    monkeypatch.setitem(METHODS, "extended", replace(METHODS["extended"], classics=("rbf",)))
    swarm = NestedSwarm(outer_particles=1, outer_generations=1)
    monkeypatch.setattr("svmtune.discovery.discoverer._FINALIST_SWARM", swarm)


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda estimator: EXPECTED_FAILURES)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
