"""Cross-validates a job, through the levels of its work: features, distances, kernel and solve."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from svmtune.kernels.catalogue import family
from svmtune.kernels.operators import UnusableKernelError
from svmtune.kernels.points import Matrix
from svmtune.kernels.sources import Source
from svmtune.kernels.storage import gram_bytes
from svmtune.runtime.threads import StoppedError
from svmtune.search.job import Job, Trial, best_trial
from svmtune.search.space import PREPROCESSOR, Params
from svmtune.svm.budget import MemoryPlan, Needs
from svmtune.svm.engine import Engine
from svmtune.svm.factors import engine_for
from svmtune.svm.ovo import OvoSolver
from svmtune.svm.path import RegularizationPath, warm_start_capacity
from svmtune.svm.solvers import EXACT
from svmtune.svm.variants import measure_for
from svmtune.tuning.recipe import Recipe, kernel_at, setting_of
from svmtune.tuning.request import Request
from svmtune.tuning.scoring import FoldScore, FoldScorer, trial_of
from svmtune.tuning.stage import Stage

# The distances of more folds than this, as with leave-one-out, are kept only within so many bytes.
_FEW_FOLDS, _MANY_FOLDS_BYTES = 50, 1 << 30
_UNSEARCHED = 0  # Marks that class_weight is not searched. None is a value of it.


@dataclass
class _Distances:
    """The distances that one choice of features and measure gives, for each view of the folds."""

    key: str = ""
    views: list[slice] = field(default_factory=list)
    plan: MemoryPlan | None = None
    sources: list[Source] = field(default_factory=list)  # Empty if they do not fit in memory.
    solver: OvoSolver | None = None
    failure: str = ""


def preprocessor_failure(request: Request, params: Params, error: Exception) -> str:
    """Why a candidate failed, if the error may come from its values for the preprocessor."""
    is_fatal = request.raises_errors or isinstance(error, StoppedError | MemoryError)
    if is_fatal or not any(name.startswith(PREPROCESSOR) for name in params):
        return ""
    return f"The preprocessor failed with {type(error).__name__}: {error}"


class CrossValidator:
    """Cross-validates jobs. It keeps the latest distances, which a run of jobs shares."""

    def __init__(self, request: Request, stage: Stage, engine: Engine) -> None:
        self._request, self._stage, self._data, self._engine = request, stage, stage.data, engine
        self._scorer = FoldScorer(request, stage, engine.threads)
        self._highest: dict[str, float] = {}  # The best so far, by features, kernel and loss.
        self._lock, self._distances = threading.Lock(), _Distances()
        self.jobs_at_once = self._plan(request.recipe).jobs_at_once

    def prepare(self, job: Job) -> _Distances:
        """Compute the features and the distances, unless the job before had the same."""
        recipe = self._recipe_of(job)
        key = repr((recipe.features_key, family(recipe.kernel).measure))
        with self._lock:
            if self._distances.key != key:
                self._distances = _Distances()  # The next need their memory.
                try:
                    self._distances = self._measure(key, recipe)
                except Exception as error:  # A user's transformer can raise anything.
                    if not (failure := preprocessor_failure(self._request, job.params, error)):
                        raise
                    self._distances = _Distances(key, failure=failure)
            return self._distances

    def run(self, job: Job, trials: list[Trial]) -> None:
        """Run the job's inner search on its kernel matrix, and append the trials as they come."""
        distances = self.prepare(job)
        paths: dict[int, dict[object, RegularizationPath]] = {}  # By view and class weight.
        failure = distances.failure
        best_folds: Sequence[FoldScore] = ()
        while asked := job.inner.ask():
            candidates = [each | job.params for each in asked]
            try:
                scored = {} if failure else self._score(job, candidates, distances, paths)
            except UnusableKernelError as error:
                failure = str(error)
            if failure:
                scored = {Trial(params, failure=failure): [] for params in candidates}
            job.inner.tell([*scored])
            trials += scored
            if self._stage.keeps_margins:
                best_folds = scored.get(best_trial(trials), best_folds)
        if best_folds:
            self._keep_margins(job, best_trial(trials), best_folds)

    def _keep_margins(self, job: Job, trial: Trial, folds: Sequence[FoldScore]) -> None:
        """Read off the held-out margins of a job's best trial, if no earlier job has beaten it."""
        recipe, readers = self._recipe_of(job), [fold.margins for fold in folds if fold.margins]
        key = repr((recipe.features_key, recipe.kernel, recipe.loss))
        is_leading = trial.score >= self._highest.get(key, -np.inf) and not trial.failure
        if is_leading and len(readers) == len(folds):
            self._highest[key] = trial.score
            trial.margins = np.concatenate([read() for read in readers])

    def _score(
        self, job: Job, candidates: list[Params], distances: _Distances, paths: dict
    ) -> dict[Trial, list[FoldScore]]:
        """A trial for each candidate, in order, with the scores of its folds."""
        began, loss = time.perf_counter(), self._recipe_of(job).loss
        keys = [
            (params.get("class_weight", _UNSEARCHED), setting_of(params, loss))
            for params in candidates
        ]

        def score_view(number: int) -> dict[tuple, tuple[FoldScore, ...]]:
            own = paths.setdefault(number, {}) if distances.sources else {}
            view = distances.views[number]
            scores: dict[tuple, tuple[FoldScore, ...]] = {}
            for weighting in dict.fromkeys(each for each, _ in keys):
                class_weight = self._request.recipe.at({"class_weight": weighting}).class_weight
                weights = self._scorer.weights(view, class_weight)
                if weighting not in own:
                    first = next(iter(own.values()), None)
                    own[weighting] = (
                        first.on_weights(weights)
                        if first
                        else self._path(job, distances, number, weights)
                    )
                path, found = own[weighting], []
                settings = sorted({setting for each, setting in keys if each == weighting})
                # Margins can be read later only from what stays in memory anyway.
                is_kept = bool(distances.sources) and len(settings) <= path.capacity
                for solutions in path.solutions(settings):
                    found += self._scorer.scores(path.gram, view, class_weight, solutions, is_kept)
                scores |= {(weighting, s): each for s, each in zip(settings, found, strict=True)}
            return scores

        # Views that are not kept are made one at a time, since each takes memory.
        each_of = self._engine.threads.map if distances.sources else map
        views = [*each_of(score_view, range(len(distances.views)))]
        seconds = (time.perf_counter() - began) / len(candidates)
        folds = ([score for view in views for score in view[key]] for key in keys)
        return {
            trial_of(params, own, seconds): own
            for params, own in zip(candidates, folds, strict=True)
        }

    def _recipe_of(self, job: Job) -> Recipe:
        recipe = self._request.recipe.at(job.params)
        return replace(recipe, kernel=job.formula) if job.formula else recipe

    def _path(
        self, job: Job, distances: _Distances, number: int, weights: np.ndarray
    ) -> RegularizationPath:
        """Compute the kernel matrix of one view, and start a path of solutions on it."""
        recipe = self._recipe_of(job)
        view = distances.views[number]
        assert distances.plan
        assert distances.solver
        source = (
            distances.sources[number]
            if distances.sources
            else self._source(recipe, view, distances.plan)
        )

        def training_features() -> Matrix:
            X = self._stage.features(recipe, view)
            return X[self._data.splits[view.start][0]] if view.stop == view.start + 1 else X

        learned = self._data.with_map(recipe, view.start)[1] if recipe.learned_map else None
        kernel = kernel_at(recipe, job.params, training_features, learned)
        return RegularizationPath(source, kernel, distances.solver, weights)

    def _measure(self, key: str, recipe: Recipe) -> _Distances:
        plan, views = self._plan(recipe), self._stage.views(self._request, recipe)
        self.jobs_at_once = plan.jobs_at_once
        kept = views if plan.keeps_views else []
        sources = self._engine.threads.map(lambda view: self._source(recipe, view, plan), kept)
        solver = self._engine_for(recipe).solver(
            self._data.formulation, self._stage.tol, self._stage.max_steps
        )
        return _Distances(key, views, plan, sources, solver)

    def _engine_for(self, recipe: Recipe) -> Engine:
        if self._stage.solver == EXACT and recipe.kernel != "linear":
            return self._engine
        return engine_for(
            self._engine,
            recipe.formulation,
            recipe.kernel,
            self._stage.solver,
            self._data.shared_features(recipe),
        )

    def _source(self, recipe: Recipe, view: slice, plan: MemoryPlan) -> Source:
        X, order = self._stage.features(recipe, view), self._data.formulation.order
        engine = self._engine_for(recipe)
        return engine.source(
            engine.points(measure_for(recipe.formulation, family(recipe.kernel).measure), X, order),
            plan,
            allows_float32=True,
        )

    def _plan(self, recipe: Recipe) -> MemoryPlan:
        data, views = self._data, self._stage.views(self._request, recipe)
        n_fits = len(self._scorer.splits(views[0]))
        engine = self._engine_for(recipe)
        size = engine.points_bytes(family(recipe.kernel).measure, data.shared_features(recipe))
        n_models = 2 * warm_start_capacity(data.formulation, n_fits)
        needs = Needs(
            formulation=data.formulation,
            n_threads=self._engine.threads.count,
            point_bytes=size,
            n_folds=n_fits,
            n_models=n_models,
            n_views=len(views),
            keeps_measures=True,
            is_built_in=family(recipe.kernel).measure is not None,
        )
        plan = engine.plan(needs, f"Tuning on {len(data):,} rows")
        all_bytes = len(views) * (size + 2 * gram_bytes(len(data)))
        is_too_many = len(views) > _FEW_FOLDS and all_bytes > _MANY_FOLDS_BYTES
        return plan._replace(keeps_views=False) if is_too_many else plan
