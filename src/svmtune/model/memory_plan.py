"""Divides one memory budget among matrices, jobs and threads."""

from typing import NamedTuple

from svmtune.kernels.storage import ROW_TILE_WIDTH, TILE, Room, gram_bytes, triangle_bytes
from svmtune.model.duels import largest_duel, scratch_bytes
from svmtune.model.layout import Layout
from svmtune.runtime.lanes import padded
from svmtune.runtime.memory import require_memory

_MOST_WORKING_ROWS, _LEAST_WORKING_ROWS = 8192, 256
# Choosing a working set takes about this many arrays of the size of a model's coefficients.
_SURVEY_ARRAYS = 14


class Needs(NamedTuple):
    """A view is one version of the features, with the folds that see it."""

    layout: Layout
    n_threads: int
    point_bytes: int  # Of one view.
    n_folds: int = 1  # In one view.
    n_models: int = 1  # The most solutions that a job holds for each of those folds.
    n_views: int = 1
    keeps_measures: bool = False  # Beside the kernel matrices, for further ones.


class MemoryPlan(NamedTuple):
    room: Room
    jobs_at_once: int
    keeps_views: bool  # Otherwise each job computes a view when it needs it.


def plan_memory(needs: Needs, budget: int, purpose: str) -> MemoryPlan:
    """Whole matrices if they fit; or else one job at a time, on as many rows as do."""
    layout, n_threads, n = needs.layout, needs.n_threads, len(needs.layout.order)
    # A thread that measures holds a few tiles, and the rows that they come from.
    tiles = n_threads * 2 * min(n, TILE) * (8 * min(n, ROW_TILE_WIDTH) + needs.point_bytes // n)
    coefficients = 8 * needs.n_folds * (layout.n_classes - 1) * n
    models, matrix = 2 * needs.n_models * coefficients, gram_bytes(n)
    view = needs.point_bytes + matrix * needs.keeps_measures
    scratch = n_threads * scratch_bytes(largest_duel(layout), layout.n_classes, 4)
    for kept in (needs.n_views, 0):
        shared = tiles + scratch + kept * view
        job = kept * (matrix + models) if kept else view + matrix + models
        if (at_once := min((budget - shared) // job, n_threads)) > 0:
            size = matrix + (budget - shared - at_once * job) // (at_once * max(kept, 1))
            widest = 8 if size >= 2 * (matrix + scratch) else 4
            return MemoryPlan(_room(needs, size, widest), at_once, kept > 0)
    fixed = tiles + needs.point_bytes + models + _SURVEY_ARRAYS * coefficients
    least = _least_rows(layout)
    in_rows = fixed + _working_bytes(needs, least) + 8 * least * padded(n)
    require_memory(min(in_rows, shared + job), budget, purpose)
    return MemoryPlan(_room(needs, budget - fixed, 0), 1, needs.n_views == 1)


def _room(needs: Needs, size: int, widest: int) -> Room:
    """A working set may take a quarter of it, and the cache must hold that set's rows."""
    n, least, count = len(needs.layout.order), _least_rows(needs.layout), _MOST_WORKING_ROWS
    while count > least and (
        (working := _working_bytes(needs, count)) > size // 4
        or working + 8 * count * padded(n) > size
    ):
        count = count * 7 // 8
    count = min(max(count, least), n)
    beside_triangle = n
    while beside_triangle and _working_bytes(needs, beside_triangle, 4) > size - triangle_bytes(n):
        beside_triangle = beside_triangle * 15 // 16
    return Room(widest, size - _working_bytes(needs, count), count, beside_triangle)


def _least_rows(layout: Layout) -> int:
    return min(max(_LEAST_WORKING_ROWS, 2 * layout.n_classes), len(layout.order))


def _working_bytes(needs: Needs, count: int, itemsize: int = 8) -> int:
    """By default in float64, which a job may turn out to need."""
    scratch = scratch_bytes(padded(count), needs.layout.n_classes, itemsize)
    return itemsize * count * padded(count) + needs.n_threads * scratch
