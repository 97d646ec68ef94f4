"""One-against-one: solves every class pair of every fold on one kernel matrix."""

import threading
from abc import ABC, abstractmethod
from itertools import pairwise, product
from typing import Any, ClassVar, NamedTuple

import numpy as np

from svmtune.kernels.operators import KernelOperator, MatrixOperator
from svmtune.runtime.compiler import ZERO, Pointer, compiled, offset, pointers, subroutine
from svmtune.runtime.simd import SIMD_WIDTH, aligned_empty, padded, store
from svmtune.runtime.threads import Threads
from svmtune.solver.conjugate import solve_in_turns
from svmtune.solver.nu import solve_at_nu
from svmtune.solver.path import PathSettings, solve_at
from svmtune.solver.problem import (
    MAX_NEWTON_VARIABLES,
    Problem,
    Workspace,
    new_problem,
    new_workspace,
    workspace_bytes,
)
from svmtune.solver.smo import Limits
from svmtune.svm.formulation import BY_SIGN, Formulation, class_pairs
from svmtune.svm.losses import explain_runaway

COLD = -1

_TASKS_PER_THREAD = 3
# A cold start is cheap while C times the typical curvature of a pair is below this.
_EASY_STIFFNESS = 8


class Setting(NamedTuple):
    """The parameters that leave the kernel matrix as it is, in the target's own units."""

    C: float
    epsilon: float = 0.0
    nu: float = 0.0
    is_squared: bool = False  # The loss. It is the same for all the settings of one path.


class Start(NamedTuple):
    """The slot whose solution a solve starts from, and that solution's C.

    It is an earlier slot, or the solve's own, into which a solution was put beforehand.
    """

    slot: int = COLD
    C: float = 0.0


class Solutions(NamedTuple):
    """Every class pair of every fold at several settings; the first two axes are setting and fold.

    A row is paired with each other class once, so `alpha` and `residual` have the shape of
    scikit-learn's `dual_coef_`: entry [j, row] belongs to its pair with the j-th of the other
    classes. The rest have an entry a pair. A row that is not trained on has a target of 0, so that
    not even the rounding of its decision value knows its class. The residual is `target - K alpha`,
    without the ridge of a squared loss.
    """

    alpha: np.ndarray
    residual: np.ndarray
    intercept: np.ndarray
    violation: np.ndarray  # Of the KKT conditions.
    noise: np.ndarray  # About the most that the matrix's rounding adds to a decision value.
    steps: np.ndarray


class OvoSolver(ABC):
    """A device's solver. It holds what does not depend on the kernel: the classes and limits."""

    # Whether it takes the settings of one call in turn, so that each can start from another.
    is_sequential: ClassVar[bool] = True

    def __init__(
        self, formulation: Formulation, tol: float, threads: Threads, max_steps: int | None = None
    ) -> None:
        self.formulation, self.tol, self._threads = formulation, tol, threads
        self._pairs = class_pairs(formulation.n_classes)
        self._size = largest_pair(formulation)
        self.max_steps = 1_000_000 + 500 * self._size if max_steps is None else max_steps

    @abstractmethod
    def solve(
        self,
        gram: Any,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        """Fill in `solutions`, on an operator of the solver's own device.

        `weights` has a row a fold, with zeros for the rows held out.
        """

    def blank(self, n_settings: int, n_folds: int) -> Solutions:
        """Solutions yet to be filled in."""
        per_row = (n_settings, n_folds, self.formulation.n_lines, len(self.formulation.order))
        per_pair = (n_settings, n_folds, max(len(self._pairs), self.formulation.n_lines))
        return Solutions(*np.empty((2, *per_row)), *np.empty((4, *per_pair)))

    def needs_float64(self, gram: KernelOperator, solutions: Solutions) -> bool:
        """Whether float32 rounding made a solution unsound, or may have kept it from converging."""
        limit = self.formulation.noise_limit
        allowed = np.where(solutions.violation < self.tol, limit, min(self.tol, limit))
        return not (gram.is_float64 or np.all(solutions.noise <= allowed))

    def path_settings(self, gram: KernelOperator) -> PathSettings:
        """The tolerance and limits of a solve on this operator."""
        curvature = gram.curvature
        # Without convexity, a path through smaller values of C only leads to some other optimum.
        easy_C = _EASY_STIFFNESS / curvature if curvature > 0 and gram.is_convex else np.inf
        max_noise = np.inf if gram.is_float64 else self.formulation.noise_limit
        flat = 1e-12 * curvature if curvature > 0 else 1e-12
        limits = Limits(self.max_steps, flat, self._threads.stop)
        return PathSettings(
            tol=float(self.tol),
            easy_C=easy_C,
            curvature=curvature or 1.0,
            entry_error=gram.entry_error,
            max_noise=max_noise,
            limits=limits,
        )


class MatrixSolver(OvoSolver):
    """SMO on the CPU, on a whole kernel matrix."""

    def __init__(
        self, formulation: Formulation, tol: float, threads: Threads, max_steps: int | None = None
    ) -> None:
        super().__init__(formulation, tol, threads, max_steps)
        self._scratch = threading.local()

    def solve(
        self,
        gram: MatrixOperator,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        formulation, matrix, path = self.formulation, gram.values.ravel(), self.path_settings(gram)
        is_squared = settings[0].is_squared
        batch = Batch(
            gram=matrix,
            starts=formulation.starts,
            pairs=self._pairs,
            weights=weights,
            targets=formulation.targets,
            Cs=np.array([formulation.engine_C(setting.C, is_squared) for setting in settings]),
            epsilons=np.array([formulation.in_engine_units(each.epsilon) for each in settings]),
            nus=np.array([setting.nu for setting in settings], float),
            start_slots=np.array([start.slot for start in starts]),
            start_Cs=np.array([formulation.engine_C(start.C, is_squared) for start in starts]),
            lower_bound=formulation.lower_bound,
            n_rows=gram.values.shape[0],
            stride=gram.values.shape[1],
            n_classes=formulation.n_classes,
            n_folds=len(weights),
            first_slot=0,
            end_slot=len(settings),
        )

        def solve_units(span: tuple[int, int]) -> None:
            problem, workspace = self._scratch_for(matrix)
            task = Task(batch, solutions, problem._replace(is_squared=is_squared), workspace, path)
            if is_squared and gram.is_convex and self._size > MAX_NEWTON_VARIABLES:
                _solve_pairs_in_turns(task, *span)
            else:
                solve_pairs(task, *span)

        n_units = len(self._pairs) * len(weights)
        # Small problems go in one piece: handing them over would cost more than solving them.
        worth = n_units * len(settings) * self._size**2 // 2_000_000 + 1
        n_tasks = min(n_units, worth, _TASKS_PER_THREAD * self._threads.count)
        self._threads.map(solve_units, pairwise(n_units * k // n_tasks for k in range(n_tasks + 1)))
        self._threads.check()  # A solve that was stopped has left no solution.
        if is_squared and (solutions.violation == np.inf).any():
            explain_runaway(gram)

    def _scratch_for(self, matrix: np.ndarray) -> tuple[Problem, Workspace]:
        """This thread's buffers, kept between calls so that their pages stay mapped."""
        held, size = vars(self._scratch), self._size
        if matrix.dtype.name not in held:
            block = aligned_empty((size * size if len(self._pairs) > 1 else 0,), matrix.dtype)
            held[matrix.dtype.name] = new_problem(block, size), new_workspace(size, matrix.dtype)
        problem, workspace = held[matrix.dtype.name]
        return problem if len(self._pairs) > 1 else problem._replace(gram=matrix), workspace


def scratch_bytes(size: int, n_classes: int, itemsize: int) -> int:
    """What a thread of `MatrixSolver` needs for class pairs of up to `size` rows."""
    return workspace_bytes(size, itemsize) + (n_classes > 2) * itemsize * size**2


def largest_pair(formulation: Formulation) -> int:
    """The rows of the largest class pair, padded to whole SIMD vectors."""
    return padded(int(np.sort(np.diff(formulation.starts))[-2:].sum()))


@subroutine
def against(values: Pointer, n_rows: int, own: int, other: int) -> Pointer:
    """The line of a model's `alpha` or `residual` that class `own` has for class `other`."""
    return offset(values, (other - (other > own)) * n_rows)


class Batch(NamedTuple):
    """What to solve: every class pair of every fold, at each of some settings of C and epsilon."""

    gram: Pointer
    starts: Pointer
    pairs: Pointer
    weights: Pointer
    targets: Pointer
    Cs: Pointer
    epsilons: Pointer
    nus: Pointer  # Above zero, one takes the place of C for classes, and otherwise of epsilon.
    start_slots: Pointer
    start_Cs: Pointer
    lower_bound: float
    n_rows: int
    stride: int
    n_classes: int
    n_folds: int
    first_slot: int
    end_slot: int
    is_gathered: bool = False  # Whether the problem holds the first unit's class pair already.
    resumes: bool = False  # Whether it also holds an unfinished solution, to go on from.


class Side(NamedTuple):
    """One class of a pair."""

    number: int
    opponent: int
    start: int  # In the whole matrix.
    size: int
    at: int  # In the pair's own problem.


@subroutine
def _copy(source: Pointer, out: Pointer, count: int) -> None:
    for k in range(count):
        out[k] = source[k]


@subroutine
def _gather(batch: Batch, first: Side, second: Side, problem: Problem, n: int) -> None:
    """Set up a class pair. With two classes its block is the whole matrix, and is not copied."""
    for k in range(0, n, SIMD_WIDTH):
        store(problem.diagonal, k, 0)
        for values in (problem.target, problem.unit_lo, problem.unit_hi, problem.alpha):
            store(values, k, 0)
    for a in range(first.size + second.size):
        row = first.start + a if a < first.size else second.start + a - first.size
        source, out = offset(batch.gram, row * batch.stride), offset(problem.gram, a * n)
        problem.diagonal[a] = source[row]
        if batch.n_classes > 2:
            store(out, n - SIMD_WIDTH, 0)
            for side in (first, second):
                _copy(offset(source, side.start), offset(out, side.at), side.size)


@subroutine
def _set_fold(batch: Batch, fold: int, first: Side, second: Side, problem: Problem) -> None:
    """Set the pair's boxes and targets, as the formulation describes them."""
    weights = offset(batch.weights, fold * batch.n_rows)
    for k in range(first.size):
        weight, target = weights[first.start + k], batch.targets[first.start + k]
        lower = batch.lower_bound if batch.lower_bound != BY_SIGN else min(target, 0.0)
        upper = 1.0 if batch.lower_bound != BY_SIGN else max(target, 0.0)
        problem.unit_lo[k], problem.unit_hi[k] = lower * weight, upper * weight
        problem.target[k] = target if weight > 0 else 0.0
    for k in range(second.at, second.at + second.size):
        row = second.start + k - second.at
        weight, target = weights[row], batch.targets[row]
        problem.unit_lo[k], problem.unit_hi[k] = -weight, 0.0 - batch.lower_bound * weight
        problem.target[k] = -target if weight > 0 else 0.0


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
        _exchange(problem.alpha, offset(out.alpha, base), batch.n_rows, side, saving)
        _exchange(problem.residual, offset(out.residual, base), batch.n_rows, side, saving)


class Task(NamedTuple):
    """The arguments of `solve_pairs`."""

    batch: Batch
    out: Solutions
    problem: Problem
    workspace: Workspace
    settings: PathSettings


@compiled
def solve_pairs(task: Task, begin: int, end: int) -> None:
    """Solve units `begin` to `end` of (class pair, fold), each at every setting."""
    batch, out, problem, workspace, settings = pointers(task)
    starts, n_pairs = batch.starts, batch.n_classes * (batch.n_classes - 1) // 2
    for unit in range(begin, end):
        pair, fold = unit // batch.n_folds, unit % batch.n_folds
        a, c = batch.pairs[2 * pair], batch.pairs[2 * pair + 1]
        first = Side(a, c, starts[a], starts[a + 1] - starts[a], ZERO)
        second = Side(c, a, starts[c], starts[c + 1] - starts[c], first.size)
        n = (first.size + second.size + SIMD_WIDTH - 1) // SIMD_WIDTH * SIMD_WIDTH
        if (unit == begin and not batch.is_gathered) or (unit > begin and fold == 0):
            _gather(batch, first, second, problem, n)
        _set_fold(batch, fold, first, second, problem)

        for slot in range(batch.first_slot, batch.end_slot):
            source, model = batch.start_slots[slot], slot * batch.n_folds + fold
            if source != COLD and source != slot - 1 and not batch.resumes:
                store(problem.residual, n - SIMD_WIDTH, 0)  # Or the padding keeps another fold's.
                stored = source * batch.n_folds + fold
                _transfer(batch, out, stored, (first, second), problem, saving=bool(ZERO))
            old = 0.0 if source == COLD else batch.start_Cs[slot]
            old = batch.Cs[slot] if batch.resumes else old
            problem.epsilon[0] = batch.epsilons[slot]
            C, nu, is_tube = batch.Cs[slot], batch.nus[slot], batch.lower_bound < 0
            if nu > 0:
                report = solve_at_nu(problem, n, workspace, old, C * is_tube, nu, settings)
            else:
                report = solve_at(problem, n, workspace, old, C, settings)
            at = model * n_pairs + pair
            out.steps[at], out.violation[at], out.intercept[at], out.noise[at] = report
            _transfer(batch, out, model, (first, second), problem, saving=not ZERO)


def _solve_pairs_in_turns(task: Task, begin: int, end: int) -> None:
    """As `solve_pairs`, but a model at a time, so that conjugate gradients can take over."""
    for unit, slot in product(range(begin, end), range(task.batch.end_slot)):
        is_gathered = slot > 0 or (unit > begin and unit % task.batch.n_folds > 0)
        one = task.batch._replace(first_slot=slot, end_slot=slot + 1, is_gathered=is_gathered)
        _solve_in_turns(task._replace(batch=one), unit)


def _solve_in_turns(task: Task, unit: int) -> None:
    batch, out, problem, workspace, path = task
    pair, fold = divmod(unit, batch.n_folds)
    at = batch.first_slot, fold, pair

    def run_smo(max_steps: int) -> tuple[int, float, float]:
        nonlocal batch
        limited = path._replace(limits=path.limits._replace(max_steps=max_steps))
        solve_pairs(Task(batch, out, problem, workspace, limited), unit, unit + 1)
        batch = batch._replace(is_gathered=True, resumes=True)
        return int(out.steps[at]), out.violation[at], out.noise[at]

    n = padded(int(np.diff(batch.starts)[batch.pairs[pair]].sum()))
    out.steps[at] = solve_in_turns(run_smo, problem, n, workspace, path)
