"""The GPU's solver. One block of threads solves one class pair of one fold at one setting."""

from dataclasses import dataclass

import numpy as np

from svmtune.backends.cuda import device
from svmtune.backends.cuda.batching import BatchingThreads
from svmtune.backends.cuda.program import SCRATCH_COLUMNS, SOLVE, SOLVER, Stage
from svmtune.backends.cuda.sources import CudaOperator
from svmtune.svm.formulation import Formulation
from svmtune.svm.ovo import COLD, OvoSolver, Setting, Solutions, Start, largest_pair

# A launch has so many blocks at most, and each stops after the round that spends so much work.
# Work is counted in entries read. A round's SMO steps have a limit, and its update the same again.
_MAX_BLOCKS, _LAUNCH_WORK, _ROUND_WORK = 1024, 100_000_000, 400_000_000
# Under a watchdog, a multiprocessor has two blocks and so 1e8 entries at most. That is estimated at
# 1 s where it is slowest: on four float64 units at 1 GHz, with 40 operations for an exponential.
_WATCHED_BLOCKS, _WATCHED_LAUNCH_WORK, _WATCHED_ROUND_WORK = 2, 10_000_000, 20_000_000
_MAX_SCRATCH_BYTES = 1 << 30


@dataclass(eq=False)
class Request:
    """The solves of one call."""

    solves: np.ndarray  # SOLVE records.
    unfinished: np.ndarray  # Positions in `solves`.
    size: int  # No class pair has more rows.


class CudaSolver(OvoSolver):
    """SMO on the GPU. Calls that several threads make at once share their launches."""

    is_sequential = False
    _threads: BatchingThreads

    def solve(
        self,
        gram: CudaOperator,
        weights: np.ndarray,
        settings: list[Setting],
        starts: list[Start],
        solutions: Solutions,
    ) -> None:
        is_cold = all(start.slot == COLD for start in starts)
        alpha, residual = (
            device.empty(part.shape) if is_cold else device.upload(part)
            for part in (solutions.alpha, solutions.residual)
        )
        boxes, targets = device.upload(weights), device.upload(self.formulation.targets)
        solves = self._records(gram, settings, starts, len(weights))
        models = np.arange(len(settings) * len(weights)).reshape(len(settings), -1, 1)
        solves["alpha"] = device.address(alpha) + solutions.alpha[0, 0].nbytes * models
        solves["residual"] = device.address(residual) + solutions.residual[0, 0].nbytes * models
        solves["weights"] = device.address(boxes) + 8 * weights.shape[1] * models[0]
        solves["targets"] = device.address(targets)
        flat = solves.reshape(-1)
        self._threads.wait_for(Request(flat, _longest_first(flat), self._size))
        solutions.alpha[:] = device.download(alpha)
        solutions.residual[:] = device.download(residual)
        for name in ("intercept", "violation", "noise", "steps"):
            getattr(solutions, name)[:] = solves[name]

    def _records(
        self, gram: CudaOperator, settings: list[Setting], starts: list[Start], n_folds: int
    ) -> np.ndarray:
        """(settings, folds, class pairs) of SOLVE records, which lack only their addresses."""
        formulation, path = self.formulation, self.path_settings(gram)
        solves = np.zeros((len(settings), n_folds, len(self._pairs)), SOLVE)
        (first, second), edges = self._pairs.T, formulation.starts
        solves["first_start"], solves["second_start"] = edges[first], edges[second]
        solves["first_size"], solves["second_size"] = np.diff(edges)[self._pairs.T]
        solves["first_slot"], solves["second_slot"] = second - 1, first
        solves["matrix"], solves["lower_bound"] = gram.matrix.record, formulation.lower_bound
        solves["flat"], solves["max_steps"] = path.limits.flat, min(self.max_steps, 1 << 62)
        for name in ("tol", "easy_C", "entry_error", "max_noise"):
            solves[name] = getattr(path, name)
        for records, setting, start in zip(solves, settings, starts, strict=True):
            for name, value in (("goal", setting.C), ("epsilon", setting.epsilon), ("C", start.C)):
                records[name] = formulation.in_engine_units(value)
        return solves


def advance(requests: list[Request]) -> list[Request]:
    """Launch once, on as many solves of the oldest requests as fit, and say which are finished.

    The size of a block sets the order of its sums, so only requests of one size go together. A
    result therefore does not depend on the company.
    """
    size = requests[0].size
    parts, space, work = [], _max_blocks(size), (_LAUNCH_WORK, _ROUND_WORK)
    if cores := device.watchdog_cores():
        space, work = (
            min(space, _WATCHED_BLOCKS * cores),
            (_WATCHED_LAUNCH_WORK, _WATCHED_ROUND_WORK),
        )
    for request in requests:
        if space and request.size == size:
            parts.append((request, request.unfinished[:space]))
            space -= len(parts[-1][1])
    solves = np.concatenate([request.solves[chosen] for request, chosen in parts])
    order = _longest_first(solves)
    records = device.upload_records(solves[order])
    arguments = records, device.empty((len(solves), SCRATCH_COLUMNS, size)), size, *work
    device.launch(SOLVER, "advance_solves", len(solves), device.block_size(size), *arguments)
    solves[order] = device.download(records).view(SOLVE)
    for request, chosen in parts:
        request.solves[chosen], solves = np.split(solves, [len(chosen)])
        going_on = chosen[request.solves["stage"][chosen] != Stage.DONE]
        request.unfinished = np.concatenate([going_on, request.unfinished[len(chosen) :]])
    return [request for request, _ in parts if not len(request.unfinished)]


def solve_bytes(formulation: Formulation, n_models: int) -> int:
    """The GPU memory of one call for so many settings times folds, with its share of a launch."""
    n_classes, size = formulation.n_classes, largest_pair(formulation)
    blocks = min(n_models * n_classes * (n_classes - 1) // 2, _max_blocks(size))
    arrays = (n_models * (2 * n_classes - 1) + 1) * len(formulation.order)
    return 8 * arrays + blocks * (8 * SCRATCH_COLUMNS * size + SOLVE.itemsize)


def _max_blocks(size: int) -> int:
    return min(max(_MAX_SCRATCH_BYTES // (8 * SCRATCH_COLUMNS * size), 1), _MAX_BLOCKS)


def _longest_first(solves: np.ndarray) -> np.ndarray:
    lengths = (solves["first_size"] + solves["second_size"]) * np.log1p(solves["goal"])
    return np.argsort(-lengths, kind="stable")
