"""scikit-learn's own checks of its conventions, on every estimator."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from svmtune import SVC, SVR, KernelSearchSVC, KernelSearchSVR, TunedSVC, TunedSVR

SEARCH = {"cv": 2, "random_state": 0, "n_jobs": 1}
ESTIMATORS = [
    SVC(),
    SVC(kernel="precomputed"),
    SVR(),
    TunedSVC(**SEARCH),
    TunedSVC(calibration="sigmoid", search="grid", space={"C": [1, 10], "gamma": 0.3}, **SEARCH),
    TunedSVR(**SEARCH),
    KernelSearchSVC(n_candidates=2, space={"C": 10}, **SEARCH),
    KernelSearchSVR(n_candidates=2, space={"C": 10, "epsilon": 0.1}, **SEARCH),
]


@parametrize_with_checks(ESTIMATORS)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
