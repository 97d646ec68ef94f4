"""One fit on all rows: from data to a machine, around whichever solver it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmtune.kernels.catalogue import AnyKernel, measure_of
from svmtune.kernels.points import Matrix, Points, prepare_points
from svmtune.model.duels import Setting
from svmtune.model.layout import (
    ClassLayout,
    Layout,
    RegressionLayout,
    class_pairs,
    layout_of,
    opponents,
    pair_number,
)
from svmtune.model.machine import Machine
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline, Threads, open_threads

NOT_CONVERGED = (
    "The solver stopped before it met its tolerance, so the model may be inaccurate. Scaling the "
    "features usually helps, and so does a smaller C."
)


@dataclass(frozen=True)
class Fit:
    """What to solve. Points and weights are in the layout's order."""

    points: Points
    layout: Layout
    weights: np.ndarray
    kernel: AnyKernel
    setting: Setting
    tol: float
    max_steps: int | None


class Solved(NamedTuple):
    """One model of `Solutions`, in the engine's order and units."""

    b: np.ndarray
    intercept: np.ndarray
    steps: np.ndarray
    converged: bool


# It is given threads, and the bytes of this machine's memory that it may take.
FitSolver = Callable[[Fit, Threads, int], Solved]


def fit_machine(
    X: Matrix,
    y: np.ndarray,
    weights: np.ndarray,
    kernel: AnyKernel,
    setting: Setting,
    *,
    is_regression: bool,
    tol: float,
    resources: Resources,
    solve: FitSolver,
    max_steps: int | None = None,
    deadline: Deadline | None = None,
) -> Machine:
    """Rows of weight zero are left out."""
    kept, budget = np.flatnonzero(weights), resources.budget()
    layout = layout_of(y[kept], is_regression)
    order = kept[layout.order]
    points = prepare_points(measure_of(kernel), X, order)
    with open_threads(resources.n_jobs, deadline) as threads:
        fit = solve(
            Fit(points, layout, weights[order], kernel, setting, tol, max_steps), threads, budget
        )
    if isinstance(layout, ClassLayout):
        labels, (support, starts, b, intercept, steps) = layout.labels, _sorted(layout, fit)
    else:
        labels, (support, starts, b, intercept, steps) = None, _in_own_units(layout, fit)
    kept_points = points.subset(support)
    return Machine(
        labels, kernel, kept_points, order[support], starts, b, intercept, steps, fit.converged
    )


def _in_own_units(layout: RegressionLayout, fit: Solved) -> tuple[np.ndarray, ...]:
    support = np.flatnonzero(fit.b[0])
    b = fit.b[:, support] * layout.unit
    intercept = fit.intercept * layout.unit + layout.centre
    return support, np.array([0, len(support), len(support)]), b, intercept, fit.steps


def _sorted(layout: ClassLayout, fit: Solved) -> tuple[np.ndarray, ...]:
    """Renumber the classes from the engine's order to their sorted one."""
    numbers, n_classes = layout.numbers, layout.n_classes
    sorted_classes = np.argsort(numbers)[layout.row_classes]
    support = np.flatnonzero(fit.b.any(axis=0))
    support = support[np.argsort(sorted_classes[support], kind="stable")]
    own = sorted_classes[support]
    others = opponents(own, n_classes)
    slots = numbers[others] - (numbers[others] > numbers[own])
    b = np.abs(fit.b[slots, support]) * np.sign(others - own)
    first, second = numbers[class_pairs(n_classes)].T
    duels = pair_number(first, second, n_classes)
    intercept = fit.intercept[duels] * np.sign(second - first)
    return support, np.searchsorted(own, np.arange(n_classes + 1)), b, intercept, fit.steps[duels]
