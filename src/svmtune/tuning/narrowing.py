"""How the default search solves less: it goes through few rows first, and then few folds.

Those steps are rough: a loose `tol`, one scaling for all folds, and a smooth score. They only
steer. Every score that a search reports is exact.
"""

import time
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svmtune.backends import open_engine
from svmtune.search.climb import Climb, steps_around
from svmtune.search.grid import Grid
from svmtune.search.job import Trial, best_trial
from svmtune.search.nested_swarm import NestedSwarm
from svmtune.search.space import Range, Stage, fixed_at, split_at
from svmtune.svm.factors import highest_rank, may_approximate
from svmtune.tuning.config import SearchConfig
from svmtune.tuning.data import CVData
from svmtune.tuning.ranges import whole_space
from svmtune.tuning.running import Progress, is_cut_short, run_strategies
from svmtune.tuning.scoring import baseline_scores, smooth_loss_of
from svmtune.tuning.stages import StagedEvaluator

_GROWTH = 4  # Of the rows, from one subsample to the next.
_SWARM_ROWS, _LARGE = 1000, 10_000  # The most that the swarms take: usually, and at the outside.
_FEWEST_ROWS, _SECOND_CLASS_ROWS = 250, 15  # For a swarm to find the region.
_CLIMB_ROWS = 600  # A rough climb takes two folds, or as many as hold out this many rows.
_EXACT_CLIMB_ROWS = 4000  # Above this, a rough climb's winner is scored exactly and that is all.
_MOST_CLIMB_ROWS = 300_000
_TELLING_SECONDS = 2  # A shorter step says little about the time of the last.
_FIRST_RANK, _RANK_GAIN = 256, 0.01  # Twice the rank must take this share off the loss.
_ROUGH_TOL = 0.03
# In standard errors: a score this near the best is as good, and a space this near stays in.
_TIE, _CLOSE = 0.1, 1.5
_CLEAR, _LEAST_LEAD = 2, 0.01  # Over the baseline: in standard errors, and as a share.
_LEAST_GAIN_OF_VERSION_1 = 0.05


class Scored(NamedTuple):
    """Each space's trials on some rows, why their search ended, and what came before them."""

    data: CVData
    trials: list[list[Trial]]
    stop_reason: str
    narrowed_on: tuple[int, ...] = ()
    dropped: tuple[Trial, ...] = ()
    first_trials: tuple[Trial, ...] = ()
    rank: int | None = None


def search_narrowing(config: SearchConfig, data: CVData, progress: Progress) -> Scored:
    """Run the strategy in each space, on the smallest of any subsamples, and then climb."""
    strategies = config.strategy._shared_among(len(config.subspaces))
    searches = [(each, own.axes) for each, own in zip(strategies, config.subspaces, strict=True)]
    smallest, *larger = [*_subsamples(config, data), data]
    if larger:
        if config.resources.cluster is None:  # Refuse now what this machine would refuse later.
            with open_engine(config.resources) as engine:
                StagedEvaluator(_at_rank(config, data, data, _FIRST_RANK), data, engine)
        progress.begin_on(len(smallest))
        first = Scored(smallest, *run_strategies(rough(config), smallest, searches, progress))
        scored = _narrow(config, first, larger, progress)
        if not _saw_too_little(config, scored):
            return scored
        progress.begin_on(len(data))
    own = _at_rank(config, data, data, len(data)) if config.solver == "low-rank" else config
    found = Scored(data, *run_strategies(own, data, searches, progress), rank=own.rank)
    return (
        scored._replace(stop_reason=found.stop_reason)
        if larger and is_cut_short(found.stop_reason)
        else found
    )


def _at_rank(config: SearchConfig, data: CVData, whole: CVData, rank: int) -> SearchConfig:
    """The configuration for a step on some of the rows: exact, or at about this rank."""
    solver = config.solver if data is whole or config.solver == "exact" else "auto"
    firsts = (
        {n: a[0] for n, a in axes.items() if isinstance(a, tuple)} for axes, _ in config.subspaces
    )
    kernels, device = [config.at(each).kernel for each in firsts], config.resources.device
    allowed = [may_approximate(solver, k, len(data), device) for k in kernels if k != "linear"]
    if not (allowed and all(allowed)):
        return config
    most = highest_rank(len(whole), config.resources.budget())
    return replace(config, rank=min(config.fixed_rank or min(rank, most), len(data)))


def _saw_too_little(config: SearchConfig, scored: Scored) -> bool:
    """Whether to start again on all rows: a fine pattern does not show in a subsample."""
    if is_cut_short(scored.stop_reason) or getattr(config.strategy, "narrow_above", 0) != "auto":
        return False
    best = best_trial([trial for trials in scored.trials for trial in trials])
    lead = best.score - np.mean(baseline_scores(config, scored.data))
    return len(scored.data) <= _LARGE and not lead > max(
        _CLEAR * best.error, _LEAST_LEAD * abs(best.score)
    )


def _subsamples(config: SearchConfig, data: CVData) -> list[CVData]:
    """Those that the search goes through before all the rows, the smallest first."""
    swarm = config.strategy
    is_nu = "nu" in config.formulation.parameters  # A climb could take nu past 1.
    if not isinstance(swarm, NestedSwarm) or swarm.narrow_above is None or is_nu:
        return []
    is_eager = swarm.narrow_above == "auto" and swarm.thrifty and _suits_few_rows(config)
    most = _LARGE if isinstance(swarm.narrow_above, str) else swarm.narrow_above
    counts, found = [len(data)], []
    while counts[-1] > (_SWARM_ROWS if is_eager else most):
        counts.append(counts[-1] // _GROWTH)
    if is_eager and _FEWEST_ROWS < len(data) <= _SWARM_ROWS:
        counts.append(_FEWEST_ROWS)
    for before, count in pairwise(counts):
        with suppress(ValueError):  # Too few rows for these folds, groups or metrics.
            subsample = data.subsample(count, config.seed)
            if not config.resumes_version_1:  # The same for a splitter as for a list of its folds.
                subsample = data.cut_down(subsample.rows)
            subsample.check(rough(config))
            second = np.sort(np.diff(subsample.formulation.starts))[-2]
            if before > most or not 0 < second < _SECOND_CLASS_ROWS:
                found.append(subsample)
    return found[::-1]


def _suits_few_rows(config: SearchConfig) -> bool:
    """Whether a climb can mend a subsample's choice: it moves a few numbers, and no features."""
    if config.resumes_version_1 or config.lists_every_score or not smooth_loss_of(config):
        return False
    for axes, _ in config.subspaces:
        fixed = {n: a[0] for n, a in axes.items() if isinstance(a, tuple) and len(a) == 1}
        ranges = [
            name for name, a in split_at(Stage.KERNEL, axes)[1].items() if isinstance(a, Range)
        ]
        is_simple = config.at(fixed).kernel in ("rbf", "laplacian", "linear")
        if not is_simple or "C" in fixed or len(fixed) + len(ranges) < len(axes):
            return False
    return True


def rough(config: SearchConfig) -> SearchConfig:
    """The configuration of a step that only steers."""
    if config.resumes_version_1:
        return config
    first, tol = dict([next(iter(config.metrics.items()))]), max(config.tol, _ROUGH_TOL)
    return replace(config, is_rough=True, tol=tol, metrics=first, return_train_score=False)


def _narrow(
    config: SearchConfig, first: Scored, larger: list[CVData], progress: Progress
) -> Scored:
    """Climb from the swarms' winners on ever more rows. Gives the last rows that have a result."""
    is_old, scored, reason = config.resumes_version_1, first, first.stop_reason
    settled = [config.strategy._own_ranges() | each.axes for each in config.subspaces]
    leaders = _leaders(dict(enumerate(first.trials)), 0 if is_old else _TIE)
    tried = [trial for trials in first.trials for trial in trials]

    def climb(own: SearchConfig, data: CVData, moving: list[str] | None) -> dict[int, list]:
        """A climb from each leader, in these parameters or in all."""
        nonlocal reason
        searches = []
        for number, leader in leaders.items():
            space = whole_space(own if is_old else rough(config), first.data, settled[number])
            steps = steps_around(leader.params, space, settled[number])
            steps |= fixed_at(
                {
                    name: v
                    for name, v in leader.params.items()
                    if moving is not None and name not in moving
                }
            )
            gain = _LEAST_GAIN_OF_VERSION_1 * leader.error if is_old else None
            searches.append((Climb(start=leader.params, least_gain=gain), steps))
        found, reason = run_strategies(own, data, searches, progress)
        tried.extend(trial for trials in found for trial in trials)
        return dict(zip(leaders, found, strict=True))

    def raise_rank(own: SearchConfig, some: CVData, data: CVData) -> tuple[SearchConfig, bool]:
        """Double the rank while the score rises. Says too whether it has stopped rising."""
        nonlocal leaders
        if (
            config.fixed_rank
            or _at_rank(config, data, larger[-1], 2 * (own.rank or 0)).rank == own.rank
        ):
            return own, bool(config.fixed_rank)
        leaders = _leaders(climb(rough(own), some, []), 0)
        while (higher := _at_rank(config, data, larger[-1], 2 * (own.rank or 0))).rank != own.rank:
            better = _leaders(climb(rough(higher), some, []), 0)
            if is_cut_short(reason) or not (leaders and better):
                break
            old, new = (best_trial([*each.values()]) for each in (leaders, better))
            if new.score - old.score <= _RANK_GAIN * abs(old.score):
                return own, True
            own, leaders = higher, better
        return own, False

    rank, began = _FIRST_RANK, time.monotonic()
    is_linear = (
        not is_old
        and config.formulation.is_plain
        and all(config.at(t.params).kernel == "linear" for t in leaders.values())
    )
    for data in larger:
        if is_cut_short(reason) or not leaders:
            break
        if scored is not first and (seconds := time.monotonic() - began) > _TELLING_SECONDS:
            is_flat = is_linear or _at_rank(config, larger[-1], larger[-1], rank).rank
            progress.expect(seconds * (len(larger[-1]) / len(scored.data)) ** (1 if is_flat else 2))
        progress.begin_on(len(data))
        own, began, moving = _at_rank(config, data, larger[-1], rank), time.monotonic(), None
        if is_linear and len(data) > _EXACT_CLIMB_ROWS:
            own = replace(own, tol=max(own.tol, config.formulation.loose_tol))
        held_out = np.cumsum([len(test) for _, test in data.splits])
        n_folds = max(int(np.searchsorted(held_out, _CLIMB_ROWS)) + 1, 2)
        if not is_old and (n_folds < len(data.splits) or own.rank):
            some, may_climb = data.cut_down(data.rows, n_folds), len(data) <= _MOST_CLIMB_ROWS
            if own.rank:
                own, is_faithful = raise_rank(own, some, data)
                # Too low a rank would pull gamma away from what suits the exact kernel.
                rank, may_climb = (
                    own.rank or rank,
                    may_climb and (is_faithful or len(larger[-1]) > _MOST_CLIMB_ROWS),
                )
            if may_climb and not is_cut_short(reason):
                leaders = _leaders(climb(rough(own), some, None), 0) or leaders
            if is_cut_short(reason):
                break
            moving = ["C"] if len(data) <= _EXACT_CLIMB_ROWS else []
        found = climb(own, data, moving)
        if any(t.params == leaders[number].params for number in found for t in found[number]):
            trials = [found.get(number, []) for number in range(len(settled))]
            scored = Scored(
                data, trials, reason, (*scored.narrowed_on, len(scored.data)), rank=own.rank
            )
            leaders = _leaders(found, 0)
    if scored is first and leaders and not is_old:  # It was cut short, and has only rough scores.
        leader, unhurried = best_trial([*leaders.values()]), replace(config, deadline=None)
        search = Grid(), fixed_at(leader.params)
        scored = first._replace(trials=run_strategies(unhurried, first.data, [search], progress)[0])
    if scored.data is not larger[-1]:  # The refit has all the rows, however few were scored.
        scored = scored._replace(rank=_at_rank(config, larger[-1], larger[-1], rank).rank)
    exact = [trial.params for trials in scored.trials for trial in trials]
    dropped = {repr(sorted(t.params.items())): t for t in tried if t.params not in exact}
    if not is_old:
        earliest = tuple(trial for trials in first.trials for trial in trials)
        scored = scored._replace(dropped=(*dropped.values(),), first_trials=earliest)
    return scored._replace(stop_reason=reason)


def _leaders(found: dict[int, list[Trial]], tie: float) -> dict[int, Trial]:
    """For each space that may yet win: of its best trials, that with the lowest C."""
    bests = {number: best_trial(trials) for number, trials in found.items() if trials}
    if not bests or (top := best_trial([*bests.values()])).failure:
        return {}
    return {
        number: min(
            (t for t in [best, *found[number]] if t.score >= best.score - tie * best.error),
            key=lambda trial: trial.params.get("C", 0),
        )
        for number, best in bests.items()
        if best.score >= top.score - _CLOSE * top.error
    }
