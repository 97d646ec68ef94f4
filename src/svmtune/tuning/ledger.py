"""The back end that strategies see. It loses no trial, however the search ends."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from svmtune.search.job import Job, Trial
from svmtune.tuning.checkpoint import Checkpoint


class Runner(Protocol):
    def run(self, work: Sequence[tuple[Job, list[Trial]]]) -> Iterator[int]:
        """Add each job's trials to its list as they come, and yield its position when it ends."""

    def resume_at(self, elapsed: float) -> None:
        """Put the clock forward to the time of a trial from an earlier run."""


class TrialLog:
    """`on_job` is called on the caller's thread, as each job ends."""

    def __init__(
        self, runner: Runner, journal: Checkpoint | None, on_job: Callable[[list[Trial]], None]
    ) -> None:
        self._runner, self._journal, self._on_job = runner, journal, on_job
        self.results: list[list[Trial]] = []  # Those of jobs under way are still growing.

    @property
    def trials(self) -> list[Trial]:
        return [trial for trials in self.results for trial in trials]

    def run(self, jobs: Sequence[Job]) -> list[list[Trial]]:
        entries = [(job, self._journal.replay(job) if self._journal else []) for job in jobs]
        results = [trials for _, trials in entries]
        self.results += results
        for replayed in filter(None, results):
            self._runner.resume_at(replayed[-1].elapsed)
            self._on_job(replayed)
        pending = [(job, trials) for job, trials in entries if not trials]
        for position in self._runner.run(pending):
            if self._journal:
                self._journal.record(*pending[position])
            self._on_job(pending[position][1])
        return results
