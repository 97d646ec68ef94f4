"""The searching estimators and their parameters."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from svmtune.discovery.discoverer import discover
from svmtune.discovery.methods import Settings
from svmtune.estimators.search import Search
from svmtune.kernels.catalogue import KernelSpec
from svmtune.search.strategy import Strategy
from svmtune.svm.formulation import ClassWeight
from svmtune.tuning.progress import Listener
from svmtune.tuning.result import SearchResult
from svmtune.tuning.study import Plan
from svmtune.tuning.tuner import Tuning, tune


class _Tuned(Search):
    def __init__(
        self,
        *,
        kernel: KernelSpec = "rbf",
        search: str | Strategy = "npso",
        space: Mapping[str, Any] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        scale: str | None = "auto",
        preprocessor: Any = None,
        tol: float = 1e-3,
        time_limit: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        device: str = "cpu",
        cluster: Any = None,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.search = search
        self.space = space
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.scale = scale
        self.preprocessor = preprocessor
        self.tol = tol
        self.time_limit = time_limit
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.device = device
        self.cluster = cluster
        self.verbose = verbose

    @property
    def _kernel(self) -> KernelSpec:
        return self.kernel

    def _search(self, plan: Plan, listener: Listener) -> Tuning:
        return tune(plan, self.search, self.space, listener)


class TunedSVC(ClassifierMixin, _Tuned):
    """Find the C and kernel parameters with the best cross-validated score, and refit with them.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"}, formula or callable
        By default "rbf". The constants of a formula, such as "exp(-a*norm1(x-y))", are searched.
    search : {"npso", "pso", "grid", "random"} or a strategy, default="npso"
        The names stand for `NestedSwarm()`, `Swarm()`, `Grid()` and `RandomSearch()`.
    space : dict, optional
        For "C" or a parameter of the kernel: a `Range`, a sequence of values, or one value. What is
        left out gets a range derived from the data.
    cv : int, splitter or iterable of splits, default=5
        As in scikit-learn: a number means stratified folds, not shuffled, that keep groups whole.
    scoring : str, callable, list or dict, optional
        As in `GridSearchCV`, for scorers that need predictions or margins. By default accuracy.
    refit : bool, str or callable, default=True
        As in `GridSearchCV`. The search follows the metric named here, or else the first one.
    scale : {"auto", "standard", "minmax"} or None, default="auto"
        "auto" standardises unless the features already share one range.
    preprocessor : transformer, optional
        It comes before the scaling, and is fitted once for each fold.
    class_weight : dict or "balanced", optional
    calibration : {"sigmoid"}, optional
        Offers `predict_proba`, fitted on held-out margins, in place of `decision_function`.
    tol : float, default=1e-3
    time_limit : float, optional
        Seconds for the search. The refit comes on top.
    checkpoint : path, optional
        A folder in which finished work is kept, so that the same search can resume.
    random_state : int or RandomState, optional
        A seed gives one result at any `n_jobs`, as long as whole matrices fit in memory.
    n_jobs : int, optional
        The number of threads, by default one a core.
    memory_limit : int or str, optional
        Bytes, or text such as "8GB", for all threads together. By default 70% of what
        the machine or its container has free.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" runs on an NVIDIA GPU, and needs the extra `cuda`.
    cluster : Dask client or address, optional
        Runs the search on its workers, and needs the extra `dask`. The refit runs here.
    verbose : int, default=0
        Above 0, prints the best so far to standard error after each kernel matrix.

    Attributes
    ----------
    best_params_, best_score_, best_index_, cv_results_, n_splits_, refit_time_, multimetric_, \
classes_
        As in `GridSearchCV`. `best_params_` belongs to the "svm" step of `best_estimator_`.
    best_estimator_ : Pipeline
        The steps "preprocessor", "scale" and "svm". It takes raw input.
    scale_ : {"standard", "minmax"} or None
        The scaling that was used.
    scaled_per_fold_ : bool
        Whether each fold had a scaling of its own. Above 2,000 rows they share one, unless there
        is a preprocessor.
    narrowed_on_ : list of int
        The sizes of the subsamples that the search went through first, on large data.
    stop_reason_ : {"completed", "stalled", "time_limit", "interrupted"}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> model = TunedSVC(random_state=0).fit(*load_wine(return_X_y=True))
    >>> model.scale_, model.best_score_ > 0.98
    ('standard', True)
    """

    score = Search.score

    def __init__(
        self,
        *,
        kernel: KernelSpec = "rbf",
        search: str | Strategy = "npso",
        space: Mapping[str, Any] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        scale: str | None = "auto",
        preprocessor: Any = None,
        class_weight: ClassWeight = None,
        calibration: str | None = None,
        tol: float = 1e-3,
        time_limit: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        device: str = "cpu",
        cluster: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            kernel=kernel, search=search, space=space, cv=cv, scoring=scoring, refit=refit,
            scale=scale, preprocessor=preprocessor, tol=tol, time_limit=time_limit,
            checkpoint=checkpoint, random_state=random_state, n_jobs=n_jobs, verbose=verbose,
            memory_limit=memory_limit, device=device, cluster=cluster,
        )  # fmt: skip
        self.class_weight = class_weight
        self.calibration = calibration


class TunedSVR(RegressorMixin, _Tuned):
    """`TunedSVC` for regression. It searches epsilon too, and scores by R2 unless told otherwise.

    It has the same parameters and attributes, but for `class_weight`, `calibration` and `classes_`.
    C and epsilon are in the target's units.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = TunedSVR(random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> sorted(model.best_params_), model.best_score_ > 0.48
    (['C', 'epsilon', 'gamma'], True)
    """

    score = Search.score


class _KernelSearch(Search):
    def __init__(
        self,
        *,
        grammar: str = Settings.grammar,
        controller: str = Settings.controller,
        n_candidates: int = Settings.n_candidates,
        search_rows: int = Settings.search_rows,
        space: Mapping[str, Any] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        scale: str | None = "auto",
        preprocessor: Any = None,
        tol: float = 1e-3,
        time_limit: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        device: str = "cpu",
        cluster: Any = None,
        verbose: int = 0,
    ) -> None:
        self.grammar = grammar
        self.controller = controller
        self.n_candidates = n_candidates
        self.search_rows = search_rows
        self.space = space
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.scale = scale
        self.preprocessor = preprocessor
        self.tol = tol
        self.time_limit = time_limit
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory_limit = memory_limit
        self.device = device
        self.cluster = cluster
        self.verbose = verbose

    @property
    def _kernel(self) -> KernelSpec:
        return "rbf"  # Until there is a winner, whose parameters name its own.

    def _search(self, plan: Plan, listener: Listener) -> Tuning:
        settings = Settings(self.grammar, self.controller, self.n_candidates, self.search_rows)
        return discover(plan, settings, self.space, listener)

    def _adopt(self, history: SearchResult) -> None:
        super()._adopt(history)
        self.leaderboard_, self.history_ = history.leaderboard, history.proposals
        best = history.leaderboard[history.best_index]
        self.best_kernel_, self.is_classic_ = best["formula"], best["classic"] is not None
        self.n_search_rows_, self.n_finals_rows_ = history.n_search_rows, history.n_rows


class KernelSearchSVC(ClassifierMixin, _KernelSearch):
    """Find a kernel's formula with a recurrent controller (Ayush and Sinha), and refit with it.

    Parameters
    ----------
    grammar : {"extended", "paper"}, default="extended"
        "extended" returns a tuned classic kernel unless a formula clearly beats it. "paper" is the
        published grammar and training, and returns its best formula whatever that scores.
    controller : {"rnn", "random"}, default="rnn"
    n_candidates : int, default=1200
        How many formulas the controller proposes. One that it repeats is scored once.
    search_rows : int, default=1500
        The most rows that the controller's search uses. The finals use up to twice as many, and
        the winner is fitted on all.
    space : dict, optional
        Values or a `Range` for "C".
    cv, scoring, refit, scale, preprocessor, class_weight, calibration, tol, time_limit, \
checkpoint, random_state, n_jobs, memory_limit, device, cluster, verbose
        As in `TunedSVC`. Only a number for `cv` lets the finals draw fresh folds.

    Attributes
    ----------
    best_kernel_ : str
        The winner's formula with its constants written in, valid as `kernel=` on scaled features.
    is_classic_ : bool
        Whether no formula beat the classic kernels, so that the winner is one of those.
    leaderboard_ : list of dict
        The finalists, the winner first: "formula", "classic" (its name or None), "score", "spread",
        "cost" and "semidefinite".
    history_ : list of dict
        Every proposal: "batch", "formula", "reward", "failure" and "elapsed" (seconds).
    n_search_rows_, n_finals_rows_ : int
    best_params_, best_score_, best_estimator_, cv_results_, stop_reason_ and the rest
        As in `TunedSVC`. `cv_results_` lists the finalists, and their parameters name the kernel.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> found = KernelSearchSVC(n_candidates=40, random_state=0).fit(*load_iris(return_X_y=True))
    >>> found.leaderboard_[0]["formula"] == found.best_kernel_
    True
    """

    score = Search.score

    def __init__(
        self,
        *,
        grammar: str = Settings.grammar,
        controller: str = Settings.controller,
        n_candidates: int = Settings.n_candidates,
        search_rows: int = Settings.search_rows,
        space: Mapping[str, Any] | None = None,
        cv: Any = 5,
        scoring: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        scale: str | None = "auto",
        preprocessor: Any = None,
        class_weight: ClassWeight = None,
        calibration: str | None = None,
        tol: float = 1e-3,
        time_limit: float | None = None,
        checkpoint: str | PathLike[str] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
        memory_limit: float | str | None = None,
        device: str = "cpu",
        cluster: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            grammar=grammar, controller=controller, n_candidates=n_candidates,
            search_rows=search_rows, space=space, cv=cv, scoring=scoring, refit=refit, scale=scale,
            preprocessor=preprocessor, tol=tol, time_limit=time_limit, checkpoint=checkpoint,
            random_state=random_state, n_jobs=n_jobs, verbose=verbose,
            memory_limit=memory_limit, device=device, cluster=cluster,
        )  # fmt: skip
        self.class_weight = class_weight
        self.calibration = calibration


class KernelSearchSVR(RegressorMixin, _KernelSearch):
    """`KernelSearchSVC` for regression. It scores by R2 unless told otherwise.

    It has the same parameters and attributes, but for `class_weight`, `calibration` and `classes_`.
    `space` may also hold "epsilon".
    """

    score = Search.score
