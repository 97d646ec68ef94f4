"""Independent random draws."""

from dataclasses import dataclass

import numpy as np

from svmtune.search.job import Backend
from svmtune.search.space import Space, free_names, setting_at
from svmtune.search.strategy import COMPLETED, Outcome, Strategy, score_settings


@dataclass(kw_only=True)
class RandomSearch(Strategy):
    """Try settings drawn uniformly from the space.

    Parameters
    ----------
    n_candidates : int, default=60
        How many to draw. A setting that is drawn twice is scored once.
    """

    n_candidates: int = 60

    def __post_init__(self) -> None:
        self._require_counts("n_candidates")

    def _search(self, space: Space, backend: Backend, seed: tuple[int, ...]) -> Outcome:
        points = np.random.default_rng(seed).random((self.n_candidates, len(free_names(space))))
        distinct = dict.fromkeys(tuple(setting_at(space, point).items()) for point in points)
        return Outcome(score_settings([*map(dict, distinct)], backend), COMPLETED)

    def _most_jobs(self, space: Space) -> int:
        return self.n_candidates
