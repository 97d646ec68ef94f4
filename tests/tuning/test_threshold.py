import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics import get_scorer, precision_score, recall_score
from sklearn.model_selection import cross_val_predict

import svmtune
from svmtune import TunedSVC

X, codes = make_classification(400, 6, weights=[0.85], flip_y=0.08, random_state=0)
y = np.array(["no", "yes"])[codes]


def fitted(**params):
    return TunedSVC(space={"C": 1, "gamma": 0.1}, scale=None, **params).fit(X, y)


def held_out_margins():
    return cross_val_predict(svmtune.SVC(gamma=0.1), X, y, cv=5, method="decision_function")


@pytest.mark.parametrize(
    "metric", ["f1", "accuracy", "balanced_accuracy", "jaccard", "matthews_corrcoef"]
)
def test_no_threshold_does_better_on_out_of_fold_margins(metric):
    margins, score = held_out_margins(), get_scorer(metric)._score_func
    best = max(score(codes, margins >= value) for value in np.sort(margins)[250::3])
    assert score(codes, margins >= fitted(threshold=metric).threshold_) >= best - 1e-12


def test_a_wanted_level_is_just_reached():
    margins = held_out_margins()
    assert 0.8 <= recall_score(codes, margins >= fitted(threshold="recall=0.8").threshold_) < 0.82
    cutoff = fitted(threshold="recall=0.99", pos_label="no").threshold_
    assert 0.99 <= recall_score(1 - codes, -margins >= cutoff) < 0.995
    assert precision_score(codes, margins >= fitted(threshold="precision=0.7").threshold_) >= 0.7


@pytest.mark.parametrize("calibration", [None, "sigmoid"])
@pytest.mark.parametrize("pos_label", ["no", "yes"])
def test_predictions_follow_the_threshold_in_clones_and_files(calibration, pos_label, tmp_path):
    model = fitted(threshold=0.25, calibration=calibration, pos_label=pos_label)
    is_second = pos_label == "yes"
    outputs = model.decision_function(X) * (1 if is_second else -1)
    outputs = model.predict_proba(X)[:, int(is_second)] if calibration else outputs
    assert ((model.predict(X) == pos_label) == (outputs >= 0.25)).all()
    assert (model.predict(X) != fitted(calibration=calibration).predict(X)).any()
    svmtune.save(model, tmp_path / "m")
    loaded = svmtune.load(tmp_path / "m")
    assert loaded.threshold_ == 0.25
    for twin in (loaded, clone(model.best_estimator_).fit(X, y)):
        assert (twin.predict(X) == model.predict(X)).all()


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"threshold": "recall"}, "wanted level"),
        ({"threshold": "recall=80"}, "wanted level"),
        ({"threshold": np.nan}, "must be a number"),
        ({"threshold": 2, "calibration": "sigmoid"}, "is a probability"),
        ({"threshold": 0.1, "pos_label": "maybe"}, "pos_label must be one of"),
    ],
)
def test_a_bad_threshold_is_refused(params, words):
    with pytest.raises(ValueError, match=words):
        fitted(**params)


def test_many_classes_take_no_threshold():
    with pytest.raises(ValueError, match="for two classes"):
        TunedSVC(threshold=0).fit(*load_iris(return_X_y=True))
