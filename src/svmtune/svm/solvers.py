"""The solvers that a fit can use, and the rules by which `solver="auto"` chooses among them."""

from typing import Any, NamedTuple

import numpy as np

from svmtune.arguments import is_whole

SOLVER_OPTIONS = ("auto", "exact", "low-rank")
EXACT_ROWS = 10_000  # Up to this many rows, "auto" approximates nothing.
_FACTORED = ("rbf", "laplacian", "learned")
_LEAST_RANK, _MOST_RANK = 32, 1024


class Solver(NamedTuple):
    """How an SVM is solved. `engine_for` gives the engine that does it.

    "exact" works on the kernel matrix. "linear" is exact too, and works on the rows themselves.
    "low-rank" approximates the kernel matrix by a Nystrom factor of the given rank.
    """

    name: str
    rank: int | None = None

    @property
    def is_approximate(self) -> bool:
        return self.name == "low-rank"


EXACT, LINEAR_SOLVER = Solver("exact"), Solver("linear")


def low_rank(rank: int) -> Solver:
    return Solver("low-rank", rank)


def check_solver(solver: Any, rank: Any) -> None:
    """Refuse values of the options `solver` and `rank` that mean nothing."""
    if not isinstance(solver, str) or solver not in SOLVER_OPTIONS:
        raise ValueError(f"solver must be one of {', '.join(SOLVER_OPTIONS)}; got {solver!r}.")
    if not (rank is None or (is_whole(rank) and int(rank) > 0 and solver != "exact")):
        raise ValueError(f"rank is a whole number above 0, for the low-rank solver; got {rank!r}.")


def may_approximate(solver: str, kernel: Any, n_rows: int, device: str) -> bool:
    """Whether the option `solver` allows a low-rank factor for this kernel and these rows."""
    is_suited = n_rows > EXACT_ROWS and kernel in _FACTORED and device == "cpu"
    return kernel != "linear" and (solver == "low-rank" or (solver == "auto" and is_suited))


def highest_rank(n_rows: int, memory: int) -> int:
    """The largest power of two, as a rank, whose factor takes at most two thirds of the memory."""
    fitting = memory * 2 // 3 // (4 * n_rows)
    return 1 << int(np.log2(np.clip(fitting, _LEAST_RANK, _MOST_RANK)))
