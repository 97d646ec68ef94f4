"""scikit-learn's own checks of its conventions, on every estimator."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmtune import (
    SVC,
    SVR,
    KernelSearchSVC,
    KernelSearchSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    TunedSVC,
    TunedSVR,
)

SEARCH = {"cv": 2, "random_state": 0, "n_jobs": 1}
ESTIMATORS = [
    SVC(),
    SVC(kernel="precomputed"),
    SVR(),
    NuSVC(),
    NuSVR(),
    OneClassSVM(),
    TunedSVC(**SEARCH),
    TunedSVC(calibration="sigmoid", search="grid", space={"C": [1, 10], "gamma": 0.3}, **SEARCH),
    TunedSVR(**SEARCH),
    KernelSearchSVC(n_candidates=1, space={"C": 10}, **SEARCH),
    KernelSearchSVR(n_candidates=1, space={"C": 10, "epsilon": 0.1}, **SEARCH),
]
# scikit-learn's own SVC and SVR are excused from the same two.
EXPECTED_FAILURES = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "The check wants 1e-7 from a solver that stops at tol. Nor do scalings and derived gammas "
    "count a weighted row several times.",
)


def expected_failures(estimator):
    if isinstance(estimator, NuSVC):  # scikit-learn's is excused too.
        return EXPECTED_FAILURES | {"check_class_weight_classifiers": "It makes nu infeasible."}
    reason = "As with LIBSVM's probabilities, the most probable class may lose the vote."
    is_calibrated = getattr(estimator, "calibration", None)
    return EXPECTED_FAILURES | ({"check_classifiers_train": reason} if is_calibrated else {})


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("short_finals")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
