"""A swarm over the kernel's parameters, with a swarm over C inside each of its particles."""

from dataclasses import dataclass
from typing import Any, Self

from svmtune.evaluation.job import Backend, Job, Trial
from svmtune.search.particles import PAPER_SETTINGS, Particles, SwarmStrategy
from svmtune.search.space import Space, free_names, split_by_level
from svmtune.search.strategy import COMPLETED, Outcome


@dataclass(kw_only=True)
class NestedSwarm(SwarmStrategy):
    """Nested particle swarms (Liao, Wang, Zhang, Li and Wang).

    Each outer particle is a kernel matrix. A fresh inner swarm tries values of C on it, with
    epsilon for regression, and the best of their cross-validated scores is that particle's fitness.

    Parameters
    ----------
    outer_particles : int, optional
        By default 2, plus 4 for each kernel parameter that is searched.
    inner_particles : int, optional
        By default 3, or 5 where epsilon is searched beside C.
    outer_generations, inner_generations : int, default=4 and 3
        The most that each swarm runs.
    first_inertia, last_inertia : float, default=0.4 and 0.2
        The share of its velocity that a particle keeps, falling linearly over the generations.
    cognitive, social : float, default=0.5 and 1.5
        The pull towards a particle's own best position, and towards the swarm's.
    max_velocity : float, default=1.0
        As a share of each range.
    start : {"spread", "random"}, default="spread"
        First positions from a Latin hypercube, or independent.
    patience : int or None, default=1
        A swarm stops after this many generations without a better score.
    resolution : int or None, default=24
        Settings are rounded to this many steps across a range, and none is scored twice. With None,
        every particle is scored exactly where it is.
    ranges : {"data", "paper"}, default="data"
        Where the ranges of C and gamma come from when `space` leaves them out.
    narrow_above : int or None, default=10000
        With more rows than this, the swarms run on a subsample, and their winner is refined on
        growing ones. With None they use every row.

    Examples
    --------
    >>> NestedSwarm.paper(outer_generations=3).get_params()["outer_particles"]
    10
    """

    outer_particles: int | None = None
    inner_particles: int | None = None
    outer_generations: int = 4
    inner_generations: int = 3
    narrow_above: int | None = 10_000

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The published swarms and ranges, for 10 generations a level. The paper uses `cv=10`."""
        swarm = cls(outer_particles=10, inner_particles=6, narrow_above=None, **PAPER_SETTINGS)
        return swarm.set_params(outer_generations=10, inner_generations=10).set_params(**changes)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("outer_particles", "inner_particles", optional=True)
        self._require_counts("outer_generations", "inner_generations")
        self._require_counts("narrow_above", least=100, optional=True)

    def _search(self, space: Space, backend: Backend, seed: tuple[int, ...]) -> Outcome:
        kernel_space, inner_space = split_by_level(space)
        outer = Particles(
            kernel_space, self, self._outer_count(space), self.outer_generations, seed
        )
        trials: list[Trial] = []
        while kernels := outer.ask():
            jobs = [
                Job(kernel, self._inner_swarm(inner_space, (*seed, outer.generation, particle + 1)))
                for particle, kernel in enumerate(kernels)
            ]
            results = backend.run(jobs)
            outer.tell([max(trial.score for trial in result) for result in results])
            trials += [trial for result in results for trial in result]
        return Outcome(trials, outer.stop_reason or COMPLETED)

    def _most_jobs(self, space: Space) -> int:
        has_outer = bool(free_names(split_by_level(space)[0]))
        return self._outer_count(space) * self.outer_generations if has_outer else 1

    def _outer_count(self, space: Space) -> int:
        return self.outer_particles or 2 + 4 * len(free_names(split_by_level(space)[0]))

    def _inner_swarm(self, space: Space, seed: tuple[int, ...]) -> Particles:
        count = self.inner_particles or 1 + 2 * len(free_names(space))
        return Particles(space, self, count, self.inner_generations, seed)
