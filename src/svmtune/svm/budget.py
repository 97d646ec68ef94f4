"""Divides one memory budget among matrices, jobs and threads."""

from typing import NamedTuple

from svmtune.kernels.storage import ROW_TILE_WIDTH, TILE, MemoryBudget, gram_bytes, triangle_bytes
from svmtune.runtime.memory import require_memory
from svmtune.runtime.simd import padded
from svmtune.svm.formulation import Formulation
from svmtune.svm.ovo import largest_pair, scratch_bytes

_MOST_WORKING_ROWS, _LEAST_WORKING_ROWS = 8192, 256
# Choosing a working set takes about the memory of this many solutions.
_KKT_MODELS = 7


class Needs(NamedTuple):
    """What a fit or a search must hold.

    A view is one version of the features, with the folds that see it.
    """

    formulation: Formulation
    n_threads: int
    point_bytes: int  # Of one view.
    n_folds: int = 1  # In one view.
    n_models: int = 1  # The most solutions that a job holds for each of those folds.
    n_views: int = 1
    keeps_measures: bool = False  # Beside the kernel matrices, for further ones.
    is_built_in: bool = False  # Whether every kernel is a function of one measure.

    @property
    def model_bytes(self) -> int:
        """The alphas and residuals of one setting, for the folds of one view."""
        return 16 * self.n_folds * self.formulation.n_lines * len(self.formulation.order)


class MemoryPlan(NamedTuple):
    """How the memory is divided."""

    budget: MemoryBudget
    jobs_at_once: int
    keeps_views: bool  # Otherwise each job computes a view when it needs it.


def plan_memory(needs: Needs, budget: int, purpose: str) -> MemoryPlan:
    """Plan for whole matrices if they fit; or else one job at a time, on as many rows as do."""
    formulation, n_threads, n = needs.formulation, needs.n_threads, len(needs.formulation.order)
    # A thread that measures holds a few tiles, and the rows that they come from.
    tiles = n_threads * 2 * min(n, TILE) * (8 * min(n, ROW_TILE_WIDTH) + needs.point_bytes // n)
    models, matrix = needs.n_models * needs.model_bytes, gram_bytes(n)
    view = needs.point_bytes + matrix * needs.keeps_measures
    scratch = n_threads * scratch_bytes(largest_pair(formulation), formulation.n_classes, 4)
    for kept in (needs.n_views, 0):
        shared = tiles + scratch + kept * view
        job = kept * (matrix + models) if kept else view + matrix + models
        if (at_once := min((budget - shared) // job, n_threads)) > 0:
            size = matrix + (budget - shared - at_once * job) // (at_once * max(kept, 1))
            widest = 8 if size >= 2 * (matrix + scratch) else 4
            return MemoryPlan(_matrix_budget(needs, size, widest), at_once, kept > 0)
    fixed = tiles + needs.point_bytes + models + _KKT_MODELS * needs.model_bytes
    least = _least_rows(formulation)
    in_rows = fixed + _working_bytes(needs, least) + 8 * least * padded(n)
    hint = ' solver="local" needs less.' * (
        n > _MOST_WORKING_ROWS and formulation.task != "one-class"
    )
    require_memory(min(in_rows, shared + job), budget, purpose, hint)
    return MemoryPlan(_matrix_budget(needs, budget - fixed, 0), 1, needs.n_views == 1)


def _matrix_budget(needs: Needs, size: int, widest: int) -> MemoryBudget:
    """Divide `size` bytes: a quarter at most for a working set, whose rows the cache must hold."""
    n, least = len(needs.formulation.order), _least_rows(needs.formulation)
    count = _MOST_WORKING_ROWS
    while count > least and (
        (working := _working_bytes(needs, count)) > size // 4
        or working + 8 * count * padded(n) > size
    ):
        count = count * 7 // 8
    count = min(max(count, least), n)
    beside_triangle = n
    while beside_triangle and _working_bytes(needs, beside_triangle, 4) > size - triangle_bytes(n):
        beside_triangle = beside_triangle * 15 // 16
    return MemoryBudget(widest, size - _working_bytes(needs, count), count, beside_triangle)


def _least_rows(formulation: Formulation) -> int:
    return min(max(_LEAST_WORKING_ROWS, 2 * formulation.n_classes), len(formulation.order))


def _working_bytes(needs: Needs, count: int, itemsize: int = 8) -> int:
    """The bytes of a working set, by default in float64, which a job may turn out to need."""
    scratch = scratch_bytes(padded(count), needs.formulation.n_classes, itemsize)
    return itemsize * count * padded(count) + needs.n_threads * scratch
