"""Tells whoever is watching how a search stands."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from svmtune.search.job import Trial, best_trial
from svmtune.search.space import Params
from svmtune.tuning.auto import without_smooth_metric
from svmtune.tuning.metrics import shown

_SETTLED_SECONDS = 15  # Make no estimate in the first 15 s, which may be compile time.
_LONG_SECONDS = 90  # Warn of a search that has more than this to go.
# Told on the caller's thread how a search stands: in words, and as work done out of a total.
Listener = Callable[[str, int, int], None]


@dataclass
class Progress:
    """How a search stands, for whoever is watching."""

    listener: Listener = lambda words, done, total: None
    metric: str = ""
    jobs_done: int = 0
    most_jobs: int = 0
    n_candidates: int = 0
    best: Trial | None = None
    still_at_edge: Sequence[str] = ()
    prefix: str = ""
    began: float = field(default_factory=time.monotonic)
    has_estimated: bool = False
    has_stand_in: bool = False  # Whether a smooth loss comes before the user's metric.
    shows_scores: bool = True  # Those of a coarse stage mean nothing to a user.

    def begin_on(self, n_rows: int) -> None:
        """Start afresh, since scores on other rows do not compare."""
        self.prefix, self.n_candidates = f"on {n_rows:,} rows: ", 0
        self.listener(f"{self.prefix}starting", self.jobs_done, self.jobs_done + 1)

    def expect(self, seconds: float) -> None:
        """Log a warning, once, if the search is expected to take long."""
        if seconds > _LONG_SECONDS and not self.has_estimated:
            self.has_estimated = True
            logging.getLogger("svmtune").warning(
                f"This search will take very roughly {seconds / 60:,.0f} more minutes. "
                "A time limit ends it sooner, with the best so far."
            )

    def add_job(self, trials: list[Trial]) -> None:
        self.jobs_done += 1
        if (seconds := time.monotonic() - self.began) > _SETTLED_SECONDS and not self.prefix:
            self.expect(seconds * (self.most_jobs / self.jobs_done - 1))
        self.n_candidates += len(trials)
        self.best = best = best_trial([*trials, self.best] if self.best else trials)
        words = f"{self.n_candidates} candidates"
        if not best.failure and self.shows_scores:
            at = shown_params(best.params, 3)
            score = (without_smooth_metric(best) if self.has_stand_in else best).score
            words = f"best {shown(self.metric, score)} of {self.n_candidates} at {at}"
        self.listener(self.prefix + words, self.jobs_done, max(self.most_jobs, self.jobs_done))


def shown_params(params: Params, digits: int) -> str:
    return ", ".join(
        f"{name}={value:.{digits}g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in sorted(params.items())
    )
