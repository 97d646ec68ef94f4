"""Fits a search's winner to all the rows, and then its calibration and its threshold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmtune.kernels.points import GivenPoints
from svmtune.model.intervals import Intervals
from svmtune.model.model import Model
from svmtune.model.predictions import Predictions
from svmtune.model.threshold import Threshold, for_class
from svmtune.model.typical import typical_row
from svmtune.svm.calibration import class_codes, fit_sigmoids
from svmtune.svm.formulation import weights_of_classes
from svmtune.tuning.fitting import Training, fold_model
from svmtune.tuning.metrics import is_of_margins
from svmtune.tuning.result import SearchResult
from svmtune.tuning.threshold import ThresholdRule
from svmtune.workflow.held_out import HeldOutMargins, request_of_winner
from svmtune.workflow.plan import Plan


def fit_winner(plan: Plan, result: SearchResult) -> Model:
    """The winner's steps and SVM, fitted to all the rows, or as the time limit left them."""
    request, data, params = request_of_winner(plan, result), plan.data, result.best.params
    if result.n_trained is None:
        trained = request.formulation.trained(data.samples.y, np.arange(len(data)))
        model = Training(data, trained, request.recipe).model(request, params, result.solver)
    else:
        last = len(data.splits) - 1
        found = fold_model(request, data, params, result.solver, last, count=result.n_trained)
        assert found, "It was scored."
        trained, model = data.splits[last][0], found
        if (labels := data.classes(request.recipe.class_weight)) is not None:
            # The fold may have held out the only rows of a class.
            model = replace(model, svms=(model.svms[0].with_classes(labels),))
    # Support vectors are numbered by the user's rows, which include those of weight zero.
    (svm,) = model.svms
    support = (data.rows if data.is_precomputed else data.rows[trained])[svm.support]
    if isinstance(svm.points, GivenPoints):
        svm = replace(svm, points=replace(svm.points, index=support))
    images = model.schema.images  # The search was given their features.
    first_steps = (replace(images, n_jobs=model.n_jobs),) if images else plan.first_steps
    return replace(
        model,
        steps=(*first_steps, *model.steps),
        svms=(replace(svm, support=support),),
        typical=None if data.is_precomputed else typical_row(plan.samples),
    )


def calibrated(model: Model, plan: Plan, result: SearchResult, held: HeldOutMargins) -> Model:
    """The model with Platt's sigmoid for each class pair.

    The probabilities match the classes' frequencies, so class weights move only the decision.
    """
    data, labels = plan.data, np.asarray(model.labels)
    y, weights = data.samples.y[held.positions], data.row_weights(None)[held.positions]
    codes = class_codes(y, labels)
    model = replace(model, sigmoids=fit_sigmoids(held.margins, codes, weights, len(labels)))
    class_weight = request_of_winner(plan, result).recipe.class_weight
    if plan.request.is_auto:
        # The likeliest class is the best guess for accuracy. For any other aim, probabilities that
        # nobody asked for must not move the decisions that the search scored.
        is_plain = class_weight is None and (
            plan.metric == "accuracy" or is_of_margins(plan.metric)
        )
        if not (is_plain or plan.threshold or plan.settings.calibration):
            return replace(model, decides_by="margins")
        model = replace(model, decides_by="odds")
    if class_weight is None:
        return model
    counts = np.asarray(model.svms[0].class_counts)
    return replace(model, class_weights=weights_of_classes(class_weight, labels, counts))


def with_intervals(model: Model, plan: Plan, held: HeldOutMargins) -> Model:
    """The model with the sizes of its held-out errors. A row that folds repeat counts once."""
    positions, firsts = np.unique(held.positions, return_index=True)
    predictions, weights = held.margins[firsts], plan.data.row_weights(None, positions)
    truth = plan.data.samples.y[positions].reshape(predictions.shape)
    by_target = zip(predictions.T, truth.T, strict=True)
    return replace(model, intervals=tuple(Intervals.fit(*each, weights) for each in by_target))


def with_threshold(model: Model, rule: ThresholdRule, held_out: Callable[[], Predictions]) -> Model:
    """The model with the rule's threshold. Only a rule that chooses one asks for `held_out`."""
    labels = np.asarray(model.labels)
    positive, value = rule.positive(labels), rule.level
    if rule.metric:
        held = held_out()
        outputs = held.probabilities() if held.has_probabilities else held.decisions()
        value = rule.chosen(
            held.truth == labels[positive], for_class(outputs, positive), held.weights
        )
    return replace(model, threshold=Threshold(float(value or 0), positive))
