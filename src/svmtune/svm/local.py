"""The local solver: an exact SVM for each cell of a tree, and the one model that they make."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmtune.kernels.catalogue import measure_of
from svmtune.kernels.points import Matrix, Measure, points_bytes, prepare_points
from svmtune.kernels.storage import gram_bytes, runs
from svmtune.runtime.memory import require_memory
from svmtune.runtime.threads import ONE_BLAS_THREAD, open_threads
from svmtune.svm.cells import Tree, divide, merged
from svmtune.svm.engine import Engine
from svmtune.svm.fitting import SVMProblem
from svmtune.svm.formulation import class_pairs
from svmtune.svm.model import UNOPPOSED, SVMModel, most_rows, strips
from svmtune.svm.solvers import CELL_ROWS, local
from svmtune.svm.variants import Multilabel

_MEANS = 5  # For the targets of identical rows, unless their one mean gives the same model.
_MATRICES_A_CELL, _LEAST_CELL_BYTES = 5, 24 << 20  # What a cell may take, if it needs float64.
_BYTES_A_ROW, _BYTES_A_CLASS = 100, 30  # Of the cells' lists of rows, and of their coefficients.


@dataclass(frozen=True, kw_only=True)
class LocalSVM(SVMModel):
    """Many SVMs, of which the one in a row's own cell answers for it.

    `points` holds each support vector once, though several cells may use it. `dual_coef` has a
    column for each entry of `members`, and `intercept` one for each cell.
    """

    tree: Tree
    members: np.ndarray  # Each cell's ascending positions among the points, cell after cell.
    cell_starts: np.ndarray  # Where each cell's members start, and where the last one's end.

    @property
    def n_read(self) -> int:
        return len(self.members) // self.tree.n_cells

    @property
    def term_classes(self) -> np.ndarray:
        return super().term_classes[self.members]

    def cell(self, number: int) -> SVMModel:
        """One cell's SVM."""
        span = slice(*self.cell_starts[number : number + 2])
        members = self.members[span]
        return SVMModel(
            labels=self.labels,
            kernel=self.kernel,
            points=self.points.subset(members),
            support=self.support[members],
            starts=np.searchsorted(members, self.starts),
            dual_coef=self.dual_coef[:, span],
            intercept=self.intercept[:, number],
            steps=self.steps,
            converged=self.converged,
        )

    def read(
        self, X: Matrix, n_jobs: int | None, reading: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        cells, n_pairs = self.tree.cells_of(X), len(self.intercept)
        order = np.argsort(cells, kind="stable")

        def decide(some: slice) -> np.ndarray:
            rows, found = order[some], []
            for own in np.split(rows, np.flatnonzero(np.diff(cells[rows])) + 1):
                svm = self.cell(cells[own[0]] if len(own) else 0)
                parts = strips(len(own), max(len(svm.support), 16))
                found += [svm.strip_margins(X[own[part]]) for part in parts or [slice(0)]]
            return reading(np.concatenate(found))

        height = min(max(len(order) // 16, 512), most_rows(n_pairs))
        if len(order) <= height:
            with ONE_BLAS_THREAD:
                in_order = decide(slice(None))
        else:
            with open_threads(n_jobs) as threads:
                in_order = np.concatenate(threads.map(decide, runs(0, len(order), height)))
        values = np.empty_like(in_order)
        values[order] = in_order
        return values


class Division(NamedTuple):
    """A problem's cells, and its targets and weights after identical rows were merged."""

    tree: Tree
    cells: list[np.ndarray]
    y: np.ndarray
    weights: np.ndarray


def division_of(problem: SVMProblem, cell_rows: int) -> Division:
    """Merge and divide the rows. Problems on the same rows share the result, whatever their C."""
    setting, n_means = problem.setting, None
    if problem.formulation.task == "regression":
        n_means = 1 if setting.is_squared and setting.epsilon == 0 else _MEANS
    if (key := (cell_rows, n_means)) not in problem.divisions:
        y, weights = problem.y, problem.weights
        if y.ndim == 1:
            y, weights = merged(problem.X, y, weights, n_means)
        tree, cells = divide(problem.X, np.flatnonzero(weights), cell_rows)
        problem.divisions[key] = Division(tree, cells, y, weights)
    return problem.divisions[key]


class CellFit(NamedTuple):
    """One cell's solution, laid out for all of the problem's classes."""

    support: np.ndarray  # Rows of the whole problem, grouped by class.
    dual_coef: np.ndarray
    intercept: np.ndarray
    steps: np.ndarray
    converged: bool


def _cell_bytes(n_rows: int, row_bytes: int) -> int:
    """What the fit of one cell takes. One that is larger than usual can do with a cache of rows."""
    matrices = _MATRICES_A_CELL * gram_bytes(min(n_rows, CELL_ROWS))
    return max(matrices, 2 * gram_bytes(n_rows), _LEAST_CELL_BYTES) + 4 * n_rows * row_bytes


def require_local_memory(
    n_rows: int, row_bytes: int, n_classes: int, memory: int, n_models: int = 1
) -> None:
    """Require the memory of one cell's fit, and of models in which every row is a vector."""
    model = n_rows * (row_bytes + _BYTES_A_ROW + _BYTES_A_CLASS * n_classes)
    needed = _cell_bytes(min(n_rows, CELL_ROWS), row_bytes) + n_models * model
    require_memory(needed, memory, f"Fitting {n_rows:,} rows in cells")


def bytes_a_row(X: Matrix) -> int:
    return points_bytes(Measure.DOT, X) // X.shape[0] + 1


class CellFitter:
    """Fits cells on one machine. A back end runs it as it runs a search's jobs."""

    def __init__(
        self, problem: SVMProblem, labels: np.ndarray | None, cell_rows: int, engine: Engine
    ) -> None:
        self._problem, self._labels, threads = problem, labels, engine.threads
        each = _cell_bytes(cell_rows, bytes_a_row(problem.X))
        self.jobs_at_once = min(max(engine.memory // each, 1), threads.count)
        self._threads = threads.one() if self.jobs_at_once > 1 else threads
        self._memory = engine.memory // self.jobs_at_once

    def prepare(self, job: Mapping[int, np.ndarray]) -> None:
        """Cells share no distances."""

    def run(self, job: Mapping[int, np.ndarray], fits: list[tuple[int, CellFit]]) -> None:
        """A job has the rows of some cells, by their numbers."""
        fits += [(number, self._fit(rows)) for number, rows in job.items()]

    def _fit(self, rows: np.ndarray) -> CellFit:
        cell, labels = self._problem.on(rows), self._labels
        if labels is not None and (cell.y == cell.y[0]).all():
            is_own = labels[class_pairs(len(labels))] == cell.y[0]
            intercept, no_terms = is_own @ [UNOPPOSED, -UNOPPOSED], np.zeros((len(labels) - 1, 0))
            return CellFit(
                rows[:0], no_terms, intercept, np.zeros(len(is_own), int), converged=True
            )
        svm = cell.fit(Engine(self._threads, self._memory))
        svm = svm if labels is None else svm.with_classes(labels)
        return CellFit(rows[svm.support], svm.dual_coef, svm.intercept, svm.steps, svm.converged)


def classes_of(problem: SVMProblem) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The sorted classes that have weight, and their counts. It refuses a target without two."""
    y = problem.y[problem.weights > 0]
    if problem.formulation.strata(y) is None:
        return None, None
    labels, counts = np.unique(y, return_counts=True)
    return problem.formulation.of(labels).labels, counts


def joined(
    problem: SVMProblem,
    labels: np.ndarray | None,
    counts: np.ndarray | None,
    tree: Tree,
    fits: Mapping[int, CellFit],
    cell_rows: int,
) -> LocalSVM:
    """The model of these cells' solutions. Any other cell gives margins of zero."""
    numbers = sorted(fits)
    rows = np.concatenate([fits[number].support for number in numbers])
    support = np.flatnonzero(np.bincount(rows, minlength=1))
    classes = 0 * support if labels is None else np.searchsorted(labels, problem.y[support])
    order = np.argsort(classes, kind="stable")
    support, classes = support[order], classes[order]
    positions = np.zeros(len(problem.y), np.int32)
    positions[support] = np.arange(len(support))
    n_classes = 2 if labels is None else len(labels)
    sizes = np.zeros(tree.n_cells, int)
    intercept = np.zeros((len(fits[numbers[0]].intercept), tree.n_cells))
    for number, fit in fits.items():
        sizes[number], intercept[:, number] = len(fit.support), fit.intercept
    # Without a support vector, there would be no row to take an origin from.
    points = prepare_points(
        measure_of(problem.kernel), problem.X, support if len(support) else np.arange(1)
    )
    return LocalSVM(
        labels=labels,
        kernel=problem.kernel,
        points=points.subset(slice(len(support))),
        support=support,
        starts=np.searchsorted(classes, np.arange(n_classes + 1)),
        dual_coef=np.concatenate([fits[number].dual_coef for number in numbers], axis=1),
        intercept=intercept,
        steps=np.sum([fit.steps for fit in fits.values()], axis=0),
        converged=all(fit.converged for fit in fits.values()),
        class_counts=counts,
        solver=local(cell_rows),
        is_multilabel=problem.formulation is Multilabel,
        tree=tree,
        members=positions[rows],
        cell_starts=np.r_[0, sizes.cumsum()],
    )
