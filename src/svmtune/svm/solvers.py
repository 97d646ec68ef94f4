"""The solvers that a fit can use."""

from typing import Any, NamedTuple

import numpy as np

from svmtune.arguments import is_whole

SOLVER_OPTIONS = ("auto", "exact", "low-rank", "local")
EXACT_ROWS = 10_000  # Up to this many rows, "auto" approximates nothing.
CELL_ROWS, _LEAST_CELL_ROWS = 1536, 16
_LEAST_RANK, _MOST_RANK = 32, 1024


class Solver(NamedTuple):
    """How an SVM is solved.

    "exact" works on the kernel matrix. "linear" is exact too, and works on the rows themselves.
    "low-rank" approximates the kernel matrix by a Nystrom factor of the given rank. "local" fits
    an exact SVM to each of many cells, which have about `cell_rows` rows.
    """

    name: str
    rank: int | None = None
    cell_rows: int | None = None

    @property
    def is_approximate(self) -> bool:
        return self.name in ("low-rank", "local")


EXACT, LINEAR_SOLVER = Solver("exact"), Solver("linear")


def low_rank(rank: int) -> Solver:
    return Solver("low-rank", rank)


def local(cell_rows: int = CELL_ROWS) -> Solver:
    return Solver("local", cell_rows=cell_rows)


def check_solver(solver: Any, rank: Any, cell_rows: Any = None) -> None:
    """Refuse values of the options `solver`, `rank` and `cell_rows` that mean nothing."""
    if not isinstance(solver, str) or solver not in SOLVER_OPTIONS:
        raise ValueError(f"solver must be one of {', '.join(SOLVER_OPTIONS)}; got {solver!r}.")
    for name, value, least in (("rank", rank, 1), ("cell_rows", cell_rows, _LEAST_CELL_ROWS)):
        if not (value is None or (is_whole(value) and int(value) >= least)):
            raise ValueError(f"{name} must be a whole number from {least} up; got {value!r}.")
    if rank is not None and solver not in ("auto", "low-rank"):
        raise ValueError(f"rank is for the low-rank solver, and the solver is {solver!r}.")
    if cell_rows is not None and solver != "local":
        raise ValueError(f"cell_rows is for the local solver, and the solver is {solver!r}.")


def may_approximate(solver: str, kernel: Any, n_rows: int, device: str) -> bool:
    """Whether the option `solver` allows other solvers than the exact one here."""
    if kernel in ("linear", "precomputed") or solver == "exact":
        return False
    return solver != "auto" or (n_rows > EXACT_ROWS and device == "cpu")


def highest_rank(n_rows: int, memory: int) -> int:
    """The largest power of two, as a rank, whose factor takes at most two thirds of the memory."""
    fitting = memory * 2 // 3 // (4 * n_rows)
    return 1 << int(np.log2(np.clip(fitting, _LEAST_RANK, _MOST_RANK)))
