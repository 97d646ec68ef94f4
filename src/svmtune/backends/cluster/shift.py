"""One search's stay on one worker: its threads, its distances and the jobs that it was given."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from queue import SimpleQueue
from typing import NamedTuple

from svmtune.runtime.threads import StoppedError, Threads, open_threads
from svmtune.search.job import Job, Trial
from svmtune.tuning.cross_validation import ThreadRunner
from svmtune.tuning.experiment import Experiment


class Report(NamedTuple):
    """Jobs go by the numbers that the client gave them."""

    trials: dict[int, list[Trial]]  # So far.
    finished: set[int]


class Shift:
    """Runs on a thread of its own, which calls `on_change` whenever there is news."""

    def __init__(
        self,
        prepare: Callable[[], tuple[Experiment, int]],
        n_threads: int,
        on_change: Callable[[], object],
    ) -> None:
        self.is_ready = self.is_over = self._is_stopped = False
        self.error: BaseException | None = None
        self.finished: set[int] = set()
        self._trials: dict[int, list[Trial]] = {}
        self._batches: SimpleQueue[tuple[Mapping[int, Job], float] | None] = SimpleQueue()
        self._threads: Threads | None = None
        self._on_change = on_change
        threading.Thread(target=self._live, args=(prepare, n_threads), daemon=True).start()

    def give(self, jobs: Mapping[int, Job], elapsed: float) -> None:
        """Once the last jobs are finished. `elapsed` is what the client's clock shows."""
        self._trials, self.finished = {number: [] for number in jobs}, set()
        self._batches.put((jobs, time.perf_counter() - elapsed))

    def report(self, numbers: Iterable[int]) -> Report:
        finished = self.finished.copy()  # First, so that the trials of these are complete.
        trials = {number: [*self._trials[number]] for number in numbers if number in self._trials}
        return Report(trials, finished & trials.keys())

    def stop(self) -> None:
        self._is_stopped = True
        self._batches.put(None)
        if threads := self._threads:
            threads.stop[0] = 1

    def _live(self, prepare: Callable[[], tuple[Experiment, int]], n_threads: int) -> None:
        try:
            with open_threads(n_threads) as self._threads:
                if not self._is_stopped:
                    self._serve(*prepare(), self._threads)
        except StoppedError:
            pass
        except BaseException as error:  # Users' functions can raise anything. The client hears it.
            self.error = error
        self.is_over = True
        self._on_change()

    def _serve(self, experiment: Experiment, budget: int, threads: Threads) -> None:
        runner = ThreadRunner(experiment, threads, budget)
        self.is_ready = True
        self._on_change()
        for jobs, began in iter(self._batches.get, None):
            runner.resume_at(time.perf_counter() - began)
            numbers = [*jobs]
            for position in runner.run([(jobs[each], self._trials[each]) for each in numbers]):
                self.finished.add(numbers[position])
                self._on_change()
