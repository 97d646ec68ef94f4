"""Independent random draws."""

from dataclasses import dataclass, replace

import numpy as np

from svmtune.search.log import TrialLog
from svmtune.search.space import (
    Space,
    candidate_at,
    free_names,
)
from svmtune.search.strategy import COMPLETED, Strategy


@dataclass(kw_only=True)
class RandomSearch(Strategy):
    """Try candidates drawn uniformly from the space.

    Parameters
    ----------
    n_candidates : int, default=60
        How many to draw. One that is drawn twice is scored once. Several kernels or grids share
        this number equally.
    """

    n_candidates: int = 60

    def __post_init__(self) -> None:
        self._require_counts("n_candidates")

    def search(self, space: Space, evaluate: TrialLog, seed: tuple[int, ...]) -> str | None:
        points = np.random.default_rng(seed).random((self.n_candidates, len(free_names(space))))
        distinct = dict.fromkeys(tuple(candidate_at(space, point).items()) for point in points)
        evaluate(map(dict, distinct))
        return COMPLETED

    def _shared_among(self, n_spaces: int) -> list[Strategy]:
        counts = map(len, np.array_split(range(self.n_candidates), n_spaces))
        return [replace(self, n_candidates=max(count, 1)) for count in counts]

    def _most_jobs(self, space: Space) -> int:
        return self.n_candidates
