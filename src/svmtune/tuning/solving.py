"""Solves an SVM's problem by any solver, on the back end that the resources name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmtune.backends import open_engine, open_runner
from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline
from svmtune.svm.fitting import SVMProblem
from svmtune.svm.local import (
    CellFitter,
    LocalSVM,
    bytes_a_row,
    classes_of,
    division_of,
    joined,
    require_local_memory,
)
from svmtune.svm.model import SVMModel
from svmtune.svm.solvers import Solver

_MOST_JOBS = 128  # Each costs a cluster some milliseconds.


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
    n_classes = 2 if labels is None else len(labels)
    require_local_memory(X.shape[0], bytes_a_row(X), n_classes, resources.budget)
    division = division_of(problem, cell_rows)
    numbers = range(len(division.cells)) if numbers is None else numbers
    work: list[Any] = [
        ({int(number): division.cells[number] for number in some}, [])
        for some in np.array_split(numbers, min(len(numbers), _MOST_JOBS))
    ]
    merged = replace(problem, y=division.y, weights=division.weights, divisions={})
    make_fitter: Any = partial(CellFitter, merged, labels, cell_rows)
    resources.latest.clear()  # No cell has a use for the distances of an earlier stage.
    with open_runner(make_fitter, resources, deadline, 1.0) as runner:
        fits = dict(fit for position in runner(work) for fit in work[position][1])
    return joined(problem, labels, counts, division.tree, fits, cell_rows)
