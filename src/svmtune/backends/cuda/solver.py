"""The GPU's solver: rounds of SMO steps on working sets, for many solves at once."""

from dataclasses import dataclass

import numpy as np

from svmtune.backends.cuda import device
from svmtune.backends.cuda.batching import BatchingThreads
from svmtune.backends.cuda.device import SLOTS, Call
from svmtune.backends.cuda.program import CHANGES_BYTES, ROUND_STEPS, SOLVE, SOLVER, UPDATE_COLUMNS
from svmtune.backends.cuda.sources import CudaOperator
from svmtune.svm.formulation import Formulation
from svmtune.svm.losses import explain_runaway
from svmtune.svm.ovo import COLD, OvoSolver, Setting, Solutions, Start, largest_pair

# The host waits for so many rounds at a time, or for fewer if they could read more entries than so.
_ROUNDS, _LAUNCH_ENTRIES = 8, 100_000_000_000
# For each multiprocessor, under a watchdog. That is estimated at 1 s where it is slowest: on four
# float64 units at 1 GHz, with 40 operations for an exponential.
_WATCHED_ENTRIES = 100_000_000
_MAX_SCRATCH_BYTES = 2 << 30


@dataclass(eq=False)
class Request:
    """The solves of one call. Each class pair of each fold goes through the settings in turn."""

    unfinished: np.ndarray  # For each that has not reached the end, the address of its SOLVE.
    size: int  # No class pair has more rows.
    itemsize: int  # Of the matrix's entries.


class CudaSolver(OvoSolver):
    """SMO on the GPU. Calls that several threads make at once share their launches."""

    _threads: BatchingThreads

    def solve(
        self,
        gram: CudaOperator,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        solves = self._records(gram, settings, starts, len(weights))
        n_settings, n_folds, n_pairs = solves.shape
        alpha, residual = device.empty(solutions.alpha.shape), device.empty(solutions.alpha.shape)
        for slot in (slot for slot, start in enumerate(starts) if start.slot == slot):
            device.upload_to(alpha[slot], solutions.alpha[slot])
            device.upload_to(residual[slot], solutions.residual[slot])
        boxes, targets = device.upload(weights), device.upload(self.formulation.targets)
        ranks = device.empty((n_folds, n_pairs, self._size), np.uint8)
        records = device.empty((solves.nbytes // 8,), np.int64)
        solves["alpha"] = _addresses(alpha, n_settings, n_folds, 1)
        solves["residual"] = _addresses(residual, n_settings, n_folds, 1)
        solves["weights"] = _addresses(boxes, n_folds, 1)
        solves["targets"] = device.address(targets)
        solves["ranks"] = _addresses(ranks, n_folds, n_pairs)
        own = _addresses(records, *solves.shape)
        solves["next"][:-1] = own[1:]
        device.upload_to(records, solves.ravel().view(np.int64))
        self._threads.wait_for(Request(own[0].ravel(), self._size, 8 if gram.is_float64 else 4))
        device.download(alpha, solutions.alpha)
        device.download(residual, solutions.residual)
        solves = device.download(records).view(SOLVE).reshape(solves.shape)
        for name in ("intercept", "violation", "noise", "steps"):
            getattr(solutions, name)[:] = solves[name]
        if settings[0].is_squared and (solutions.violation == np.inf).any():
            explain_runaway(gram)

    def _records(
        self, gram: CudaOperator, settings: list[Setting], starts: list[Start], n_folds: int
    ) -> np.ndarray:
        """(settings, folds, class pairs) of SOLVE records, which lack only their addresses."""
        formulation, path = self.formulation, self.path_settings(gram)
        solves = np.zeros((len(settings), n_folds, len(self._pairs)), SOLVE)
        (first, second), edges = self._pairs.T, formulation.starts
        solves["first_start"], solves["second_start"] = edges[first], edges[second]
        solves["first_size"], solves["second_size"] = np.diff(edges)[self._pairs.T]
        solves["first_line"], solves["second_line"] = second - 1, first
        solves["matrix"], solves["lower_bound"] = gram.matrix.record, formulation.lower_bound
        solves["flat"], solves["max_steps"] = path.limits.flat, min(self.max_steps, 1 << 62)
        for name in ("tol", "easy_C", "entry_error", "max_noise"):
            solves[name] = getattr(path, name)
        stride = n_folds * formulation.n_lines * len(formulation.order)
        for slot, (records, setting, start) in enumerate(
            zip(solves, settings, starts, strict=True)
        ):
            for name, C in (("goal", setting.C), ("C", start.C)):
                records[name] = formulation.engine_C(C, setting.is_squared)
            records["epsilon"] = formulation.in_engine_units(setting.epsilon)
            records["is_squared"] = setting.is_squared
            records["start_offset"] = 0 if start.slot == COLD else (start.slot - slot) * stride
        return solves


def _addresses(array: device.DeviceArray, *shape: int) -> np.ndarray:
    """Where each of so many equal parts of an array begins."""
    parts = np.arange(np.prod(shape)).reshape(shape)
    return device.address(array) + array.nbytes // parts.size * parts


def advance(requests: list[Request]) -> list[Request]:
    """Run some rounds on as many solves of the oldest requests as fit, and give those that ended.

    The size of a block sets that of its working set, so only requests of one size go together. A
    result therefore does not depend on the company.
    """
    size, itemsize = requests[0].size, requests[0].itemsize
    threads, entries = device.block_size(size), _round_entries(size)
    parts, space = [], _max_blocks(size, itemsize)
    if cores := device.watchdog_cores():
        space = min(space, max(cores * _WATCHED_ENTRIES // entries, 1))
    for request in requests:
        if space and (request.size, request.itemsize) == (size, itemsize):
            parts.append((request, request.unfinished[:space]))
            space -= len(parts[-1][1])
    solves = device.upload(np.concatenate([chosen for _, chosen in parts]), np.int64)
    count, cache_bytes = solves.shape[0], _cache_bytes(size, itemsize)
    changes, caches = (device.empty((count, n), np.uint8) for n in (CHANGES_BYTES, cache_bytes))
    n_runs = -(-size // (UPDATE_COLUMNS * threads))
    device.launch(
        SOLVER,
        Call("take_steps", count, threads, (solves, changes, caches, cache_bytes)),
        Call("update_residuals", count * n_runs, threads, (solves, count, changes)),
        times=min(max(_LAUNCH_ENTRIES // (count * entries), 1), _ROUNDS),
    )
    reached = device.download(solves)
    for request, chosen in parts:
        own, reached = np.split(reached, [len(chosen)])
        request.unfinished = np.concatenate([own[own != 0], request.unfinished[len(chosen) :]])
    return [request for request, _ in parts if not len(request.unfinished)]


def solve_bytes(formulation: Formulation, n_settings: int, n_folds: int) -> int:
    """The GPU memory of one call, with its share of a launch."""
    n_classes, size = formulation.n_classes, largest_pair(formulation)
    count = n_folds * n_classes * (n_classes - 1) // 2
    arrays = (n_folds * (2 * n_settings * formulation.n_lines + 1) + 1) * len(formulation.order)
    scratch = min(count, _max_blocks(size, 4)) * (_cache_bytes(size, 4) + CHANGES_BYTES)
    return 8 * arrays + count * (size + n_settings * SOLVE.itemsize) + scratch


def _round_entries(size: int) -> int:
    """The most that one round of one solve reads of the matrix."""
    return SLOTS * device.block_size(size) * (2 * ROUND_STEPS + size)


def _cache_bytes(size: int, itemsize: int) -> int:
    return itemsize * (SLOTS * device.block_size(size)) ** 2


def _max_blocks(size: int, itemsize: int) -> int:
    fitting = _MAX_SCRATCH_BYTES // (_cache_bytes(size, itemsize) + CHANGES_BYTES)
    return max(min(fitting, _LAUNCH_ENTRIES // _round_entries(size)), 1)
