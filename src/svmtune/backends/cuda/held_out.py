"""Scores models on their held-out rows, from margins that the GPU works out."""

import numpy as np

from svmtune.backends.cuda import device
from svmtune.backends.cuda.program import SOLVER
from svmtune.backends.cuda.solver import Models
from svmtune.runtime.threads import Threads
from svmtune.svm.formulation import Classification, opponents, pair_number
from svmtune.svm.voting import class_scores
from svmtune.tuning.experiment import Experiment
from svmtune.tuning.judge import FoldScore, score_answers
from svmtune.tuning.metrics import Predictions

_MARGINS_A_LAUNCH = 1 << 20


def verdicts(
    experiment: Experiment, view: slice, models: Models, threads: Threads
) -> list[FoldScore]:
    """One for each fold of the view."""
    tol, noise_limit = experiment.tol, experiment.formulation.noise_limit
    is_sound = (models.solves["gap"] < tol) & (models.solves["noise"] <= noise_limit)
    supports, found = (models.b.get() != 0).any(axis=1).sum(axis=1).tolist(), []
    for place, duels in enumerate(models.solves):
        answers = _answers(experiment, view.start + place, duels, threads)
        scores, failure = score_answers(experiment.metrics, answers)
        found.append(FoldScore(scores, bool(is_sound[place].all()), supports[place], failure))
    return found


def _answers(experiment: Experiment, fold: int, duels: np.ndarray, threads: Threads) -> Predictions:
    formulation, rows = experiment.formulation, experiment.folds.held_out[fold]
    samples, (_, test) = experiment.samples, experiment.folds.splits[fold]
    height, parts = max(_MARGINS_A_LAUNCH // len(duels), 1), []
    for top in range(0, len(rows), height):
        threads.check()
        strip = rows[top : top + height]
        margins = _margins(duels, strip)
        if isinstance(formulation, Classification):
            parts.append(_votes(formulation, strip, margins))
        else:
            parts.append(
                (margins[0] * formulation.unit + formulation.centre, np.empty(0), np.empty(0))
            )
    predictions, decisions, leads = map(np.concatenate, zip(*parts, strict=True))
    classes = formulation.labels if isinstance(formulation, Classification) else None
    return Predictions(samples, test, classes, predictions.copy, decisions.copy, leads.copy)


def _margins(duels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(duels, rows), positive for the first class of each duel."""
    out = device.empty((len(duels), len(rows)))
    inputs = device.upload_records(duels), len(duels), device.upload(rows, np.int64), len(rows)
    device.launch_each(SOLVER, "margins", len(duels) * len(rows), *inputs, out)
    return out.get()


def _votes(
    formulation: Classification, rows: np.ndarray, margins: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Predictions, decisions and leads."""
    n_classes, own = formulation.n_classes, formulation.row_classes[rows]
    scores, others = class_scores(margins.T, n_classes), opponents(own, n_classes)
    # A tie goes to the class that the engine numbers first, so that names play no part.
    predictions = formulation.labels[np.argsort(formulation.numbers)[scores.argmax(axis=1)]]
    own_margins = np.take_along_axis(margins, pair_number(own, others, n_classes), axis=0)
    leads = (np.sign(others - own) * own_margins).min(axis=0)
    if n_classes == 2:
        return predictions, margins[0] * (1 if formulation.numbers[1] == 0 else -1), leads
    return predictions, scores[:, formulation.numbers], leads
