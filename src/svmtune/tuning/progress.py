"""How a search stands, for whoever is watching."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from svmtune.search.job import Trial, best_trial
from svmtune.tuning.metrics import shown

# Told on the caller's thread how a search stands: in words, and as work done out of a total.
Listener = Callable[[str, int, int], None]


@dataclass
class Progress:
    listener: Listener = lambda words, done, total: None
    metric: str = ""
    jobs_done: int = 0
    most_jobs: int = 0
    n_candidates: int = 0
    best: Trial | None = None
    still_at_edge: Sequence[str] = ()
    stage: str = ""

    def begin_stage(self, n_rows: int) -> None:
        """Scores on other rows do not compare."""
        self.stage, self.best, self.n_candidates = f"on {n_rows:,} rows: ", None, 0
        self.listener(f"{self.stage}starting", self.jobs_done, self.jobs_done + 1)

    def add_job(self, trials: list[Trial]) -> None:
        self.jobs_done += 1
        self.n_candidates += len(trials)
        self.best = best = best_trial([*trials, self.best] if self.best else trials)
        words = f"{self.n_candidates} candidates"
        if not best.failure:
            at = ", ".join(f"{name}={value:.3g}" for name, value in sorted(best.params.items()))
            words = f"best {shown(self.metric, best.score)} of {self.n_candidates} at {at}"
        self.listener(self.stage + words, self.jobs_done, max(self.most_jobs, self.jobs_done))
