"""Solves an SVM's problem by any solver, on the back end that the resources name."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmtune.backends import open_engine, open_runner
from svmtune.kernels.catalogue import measure_of
from svmtune.kernels.operators import curvature_of
from svmtune.kernels.points import prepare_points
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline
from svmtune.svm.fitting import SVMProblem
from svmtune.svm.local import (
    CellFit,
    CellFitter,
    LocalSVM,
    bytes_a_row,
    classes_of,
    division_of,
    joined,
    require_local_memory,
)
from svmtune.svm.model import SVMModel
from svmtune.svm.ovo import Setting
from svmtune.svm.solvers import Solver
from svmtune.svm.variant_solvers import plain_setting, require_feasible
from svmtune.svm.variants import WITHOUT_NU, ManyTargets

_MOST_JOBS = 128  # Each costs a cluster some milliseconds.
# The C or the epsilon of a nu is found on so many cells, and to within this share of itself.
_NU_CELLS, _NU_TOL = 48, 0.1
_CURVATURE_ROWS = 32


def solve(
    problem: SVMProblem, solver: Solver, resources: Resources, deadline: Deadline | None = None
) -> SVMModel:
    """Fit the SVM. A linear kernel gets no cells, since its exact fit takes linear time."""
    if solver.cell_rows and problem.built_in != "linear":
        return solve_cells(problem, solver.cell_rows, resources, deadline)
    with open_engine(resources, deadline) as engine:
        return problem.fit(engine, solver)


def solve_cells(
    problem: SVMProblem,
    cell_rows: int,
    resources: Resources,
    deadline: Deadline | None,
    numbers: Sequence[int] | None = None,
) -> LocalSVM:
    """Fit every cell, or those with these numbers."""
    (labels, counts), X = classes_of(problem), problem.X
    n_lines = math.prod(problem.y.shape[1:]) if labels is None else len(labels) - 1
    require_local_memory(X.shape[0], bytes_a_row(X), n_lines + 1, resources.budget)
    division = division_of(problem, cell_rows)
    numbers = range(len(division.cells)) if numbers is None else numbers
    merged = replace(problem, y=division.y, weights=division.weights, divisions={})
    resources.latest.clear()  # No cell has a use for the distances of an earlier stage.

    def fit(cells: SVMProblem, numbers: Sequence[int], resources: Resources) -> dict[int, CellFit]:
        work: list[Any] = [
            ({int(number): division.cells[number] for number in some}, [])
            for some in np.array_split(numbers, min(len(numbers), _MOST_JOBS))
        ]
        make_fitter: Any = partial(CellFitter, cells, labels, cell_rows)
        with open_runner(make_fitter, resources, deadline, 1.0) as runner:
            return dict(fit for position in runner(work) for fit in work[position][1])

    if issubclass(problem.formulation, ManyTargets):
        whole: Any = problem.formulated()
        merged = replace(merged, target_scales=whole.units / whole.unit)
    elif problem.formulation in WITHOUT_NU:
        some, here = numbers[:: len(numbers) // _NU_CELLS + 1], replace(resources, cluster=None)
        merged = _without_nu(merged, division.cells, lambda cells: fit(cells, some, here))
    return joined(
        problem, labels, counts, division.tree, fit(merged, numbers, resources), cell_rows
    )


def _without_nu(
    problem: SVMProblem, cells: list[np.ndarray], fit: Callable[[SVMProblem], dict[int, CellFit]]
) -> SVMProblem:
    """The plain problem whose cells together have the wanted nu.

    A nu for each cell would not do, since the classes mix in some cells and not in others. Where
    they hardly mix, no C could reach nu itself. So the cells are given the same share of their
    highest feasible nu as all the rows have of theirs.
    """
    formulation, weights = problem.formulated(), problem.weights
    if has_classes := formulation.labels is not None:
        in_order = weights[weights != 0][formulation.order]
        require_feasible(problem.setting.nu, np.add.reduceat(in_order, formulation.starts[:-1]))
    plain = replace(problem, formulation=WITHOUT_NU[problem.formulation])

    def most_alpha(rows: np.ndarray) -> float:
        """The most that `sum(abs(alpha))` can be at C = 1, over all class pairs."""
        if not has_classes:
            return float(weights[rows].sum())
        codes = np.unique(problem.y[rows], return_inverse=True)[1]
        sizes = np.sort(np.bincount(codes, weights[rows]))[::-1]
        return float(2 * sizes @ np.arange(len(sizes)))

    highest_nu = most_alpha(np.flatnonzero(weights)) / (formulation.n_lines * weights.sum())

    def share_at(setting: Setting) -> float:
        fits = fit(replace(plain, setting=setting, tol=max(problem.tol, _NU_TOL / 2)))
        used = sum(np.abs(each.dual_coef).sum() for each in fits.values())
        room = setting.C * sum(most_alpha(cells[number]) for number in fits)
        return float(highest_nu * used / room) if room else 0.0

    points = prepare_points(measure_of(problem.kernel), problem.X, cells[0][:_CURVATURE_ROWS])
    curvature = curvature_of(problem.kernel.block(points, slice(None), slice(None))) or 1.0
    setting = plain_setting(share_at, problem.setting, formulation, curvature, _NU_TOL)
    return replace(plain, setting=setting)
