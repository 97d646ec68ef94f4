"""The compiled loop over duels, folds and settings."""

from typing import NamedTuple

from svmtune.model.solutions import Solutions, against
from svmtune.runtime.compiler import ZERO, compiled, subroutine
from svmtune.runtime.lanes import LANES, store
from svmtune.runtime.pointers import Pointer, offset, pointers
from svmtune.solver.path import PathSettings, solve_at
from svmtune.solver.problem import Problem, Workspace

COLD = -1


class Batch(NamedTuple):
    """What to solve: every duel of every fold, at each of some settings of C and epsilon."""

    gram: Pointer
    starts: Pointer
    pairs: Pointer
    weights: Pointer
    targets: Pointer  # For regression.
    penalties: Pointer
    epsilons: Pointer
    # Each setting starts COLD, or from the solution in an earlier slot, or from one that was put
    # in its own slot beforehand. Its origin is that solution's C.
    sources: Pointer
    origins: Pointer
    is_regression: bool
    n_rows: int
    stride: int
    n_classes: int
    n_folds: int
    n_settings: int


class Side(NamedTuple):
    """One class in a duel."""

    number: int
    opponent: int
    start: int  # In the whole matrix.
    size: int
    at: int  # In the duel's own problem.


@subroutine
def _copy(source: Pointer, out: Pointer, count: int) -> None:
    for k in range(count):
        out[k] = source[k]


@subroutine
def _gather(batch: Batch, first: Side, second: Side, problem: Problem, n: int) -> None:
    """Set up a duel. With two classes its block is the whole matrix, and is not copied."""
    for k in range(0, n, LANES):
        store(problem.diagonal, k, 0)
        for values in (problem.target, problem.unit_lo, problem.unit_hi, problem.b):
            store(values, k, 0)
    for a in range(first.size + second.size):
        row = first.start + a if a < first.size else second.start + a - first.size
        source, out = offset(batch.gram, row * batch.stride), offset(problem.gram, a * n)
        problem.diagonal[a] = source[row]
        if batch.n_classes > 2:
            store(out, n - LANES, 0)
            for side in (first, second):
                _copy(offset(source, side.start), offset(out, side.at), side.size)


@subroutine
def _set_fold(batch: Batch, fold: int, first: Side, second: Side, problem: Problem) -> None:
    weights = offset(batch.weights, fold * batch.n_rows)
    for k in range(first.size):
        problem.unit_hi[k] = weights[first.start + k]
        problem.unit_lo[k] = -problem.unit_hi[k] if batch.is_regression else 0.0
        target = batch.targets[k] if batch.is_regression else 1.0
        problem.target[k] = target if problem.unit_hi[k] > 0 else 0.0
    for k in range(second.at, second.at + second.size):
        problem.unit_lo[k] = -weights[second.start + k - second.at]
        problem.target[k] = -1.0 if problem.unit_lo[k] < 0 else 0.0


@subroutine
def _exchange(local: Pointer, stored: Pointer, n_rows: int, side: Side, saving: bool) -> None:
    """Move one side's values between the solver and a model's place in `Solutions`."""
    local = offset(local, side.at)
    stored = offset(against(stored, n_rows, side.number, side.opponent), side.start)
    _copy(local if saving else stored, stored if saving else local, side.size)


@subroutine
def _transfer(
    batch: Batch,
    out: Solutions,
    model: int,
    sides: tuple[Side, Side],
    problem: Problem,
    saving: bool,
) -> None:
    base = model * (batch.n_classes - 1) * batch.n_rows
    for side in sides:
        _exchange(problem.b, offset(out.b, base), batch.n_rows, side, saving)
        _exchange(problem.residual, offset(out.residual, base), batch.n_rows, side, saving)


class Task(NamedTuple):
    batch: Batch
    out: Solutions
    problem: Problem
    workspace: Workspace
    settings: PathSettings


@compiled
def solve_duels(task: Task, begin: int, end: int) -> None:
    """Solve units `begin` to `end` of (duel, fold), each at every setting."""
    batch, out, problem, workspace, settings = pointers(task)
    starts, n_pairs = batch.starts, batch.n_classes * (batch.n_classes - 1) // 2
    for unit in range(begin, end):
        pair, fold = unit // batch.n_folds, unit % batch.n_folds
        a, c = batch.pairs[2 * pair], batch.pairs[2 * pair + 1]
        first = Side(a, c, starts[a], starts[a + 1] - starts[a], ZERO)
        second = Side(c, a, starts[c], starts[c + 1] - starts[c], first.size)
        n = (first.size + second.size + LANES - 1) // LANES * LANES
        if unit == begin or fold == 0:
            _gather(batch, first, second, problem, n)
        _set_fold(batch, fold, first, second, problem)

        for slot in range(batch.n_settings):
            source, model = batch.sources[slot], slot * batch.n_folds + fold
            if source != COLD and source != slot - 1:
                store(problem.residual, n - LANES, 0)  # Or the padding keeps another fold's.
                stored = source * batch.n_folds + fold
                _transfer(batch, out, stored, (first, second), problem, saving=bool(ZERO))
            old = 0.0 if source == COLD else batch.origins[slot]
            problem.epsilon[0] = batch.epsilons[slot]
            report = solve_at(problem, n, workspace, old, batch.penalties[slot], settings)
            at = model * n_pairs + pair
            out.steps[at], out.gap[at], out.intercept[at], out.noise[at] = report
            _transfer(batch, out, model, (first, second), problem, saving=not ZERO)
