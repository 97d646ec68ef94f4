"""The one way in which a candidate is fitted: for the refit, and for a fold of its own."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from svmtune.backends import open_engine
from svmtune.kernels.operators import UnusableKernelError
from svmtune.model.model import Model
from svmtune.runtime.threads import Deadline
from svmtune.search.job import Trial
from svmtune.search.space import Params
from svmtune.svm.fitting import fit_svm
from svmtune.svm.reduced_set import reduced
from svmtune.svm.solvers import EXACT, Solver
from svmtune.tuning.data import CVData
from svmtune.tuning.recipe import kernel_at, setting_of
from svmtune.tuning.request import Request
from svmtune.tuning.scoring import FoldScore, score_fold_of, trial_of


def fit_candidate(
    request: Request,
    data: CVData,
    rows: np.ndarray,
    params: Params,
    solver: Solver,
    deadline: Deadline | None = None,
    svm_rows: np.ndarray | None = None,
) -> Model:
    """Fit a candidate's steps and its SVM to some of the rows. `svm_rows` narrows the SVM's."""
    recipe, samples = request.recipe.at(params), data.samples
    weights = data.row_weights(recipe.class_weight, rows)
    part = samples if np.array_equal(rows, np.arange(len(samples))) else samples.take(rows)
    (X, steps), y = recipe.fit_preprocessor(part), part.y
    if scaling := data.fit_scaling(recipe, X, rows):
        X, steps = scaling(X), (*steps, scaling)
    if data.is_precomputed:  # Its columns keep their places, so the rows must too.
        X, y, weights = samples.X, samples.y, np.bincount(rows, weights, len(samples))
    kernel = kernel_at(recipe, params, lambda: X, scaling)
    with open_engine(request.resources, deadline) as engine:
        svm = fit_svm(
            X,
            y,
            weights if svm_rows is None else weights * np.isin(rows, svm_rows),
            kernel,
            setting_of(params, recipe.loss),
            formulation=recipe.formulation,
            tol=request.tol,
            engine=engine,
            solver=solver,
            may_polish=not (request.deadline and request.deadline.share_used >= 1),
        )
        if limit := request.max_support_vectors:
            svm = svm.compact
            svm = reduced(svm, X, y, weights, limit) if len(svm.support) > limit else svm
    return Model(
        schema=samples.schema,
        steps=steps,
        svms=(svm,),
        is_sparse=sparse.issparse(X),
        n_jobs=request.resources.n_jobs,
    )


def fold_model(
    request: Request,
    data: CVData,
    params: Params,
    solver: Solver,
    fold: int,
    deadline: Deadline | None = None,
    svm_rows: np.ndarray | None = None,
) -> Model | None:
    """Fit a candidate afresh to one fold. A fold that trains on only one class gives None."""
    train, class_weight = data.splits[fold][0], request.recipe.at(params).class_weight
    classes = data.samples.y[train][data.row_weights(class_weight, train) > 0]
    if data.kind.task == "classification" and len(np.unique(classes)) < 2:
        return None
    return fit_candidate(request, data, train, params, solver, deadline, svm_rows)


def by_fresh_fits(request: Request, data: CVData, trial: Trial, solver: Solver = EXACT) -> Trial:
    """Score a trial again, by fits that are made just as the final one is."""
    folds = []
    try:
        for fold, (train, test) in enumerate(data.splits):
            model = fold_model(request, data, trial.params, solver, fold, request.deadline)
            if model is None:  # The one class wins, wherever a solver starts.
                known = trial.train_scores[:, fold].tolist() if request.return_train_score else []
                folds.append(FoldScore(trial.scores[:, fold].tolist(), train_scores=known))
                continue
            sides = (test, train) if request.return_train_score else (test,)
            held_out, *trained = (model.predictions(data.samples, rows) for rows in sides)
            score = score_fold_of(request.metrics, held_out, trained)
            folds.append(score._replace(converged=model.converged, n_support=model.n_support))
    except UnusableKernelError as error:
        return Trial(trial.params, failure=str(error))
    return replace(trial_of(trial.params, folds, trial.seconds), elapsed=trial.elapsed)
