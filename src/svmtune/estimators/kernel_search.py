"""Search for a kernel's formula, then refit."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from svmtune.discovery.discoverer import discover
from svmtune.discovery.settings import Settings
from svmtune.estimators.searching import Search
from svmtune.kernels.catalogue import KernelSpec
from svmtune.model.weights import ClassWeight
from svmtune.tuning.history import History
from svmtune.tuning.progress import Listener
from svmtune.tuning.study import Plan
from svmtune.tuning.tuner import Tuning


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

    def _adopt(self, history: History) -> None:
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
