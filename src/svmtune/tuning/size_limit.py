"""The last step of a search with `max_support_vectors`: scores of models within that budget."""

from dataclasses import replace

from svmtune.search.job import Trial, best_trial
from svmtune.tuning.config import SearchConfig
from svmtune.tuning.data import CVData
from svmtune.tuning.model import by_fresh_fits
from svmtune.tuning.running import Progress

_MOST_HALVINGS = 4
_OTHER_SIZES = 1 / 4, 1 / 2, 2


def within_budget(
    config: SearchConfig, data: CVData, best: Trial, progress: Progress
) -> tuple[list[Trial], list[list[float]]]:
    """The winner's trials when cut to the budget, and the best one's [size, score] at other sizes.

    Few vectors need a wider kernel, so gamma halves for as long as that scores better.
    """
    config, budget = replace(config, deadline=None), config.max_support_vectors or 0
    progress.listener(f"scoring models of {budget:,} support vectors", 1, 1)
    trials = [by_fresh_fits(config, data, best)]
    is_free = all("gamma" not in each.axes for each in config.subspaces)
    while (
        is_free
        and "gamma" in best.params
        and len(trials) <= _MOST_HALVINGS
        and trials[-1] is best_trial(trials)
    ):
        params = trials[-1].params | {"gamma": trials[-1].params["gamma"] / 2}
        params |= (
            {"C": 2 * params["C"]}
            if all("C" not in s.axes for s in config.subspaces) and "C" in params
            else {}
        )
        trials.append(by_fresh_fits(config, data, replace(best, params=params)))
    winner = best_trial(trials)
    counts = {max(round(share * budget), 1) for share in _OTHER_SIZES} - {budget}
    others = [
        by_fresh_fits(replace(config, max_support_vectors=count), data, winner)
        for count in counts
        if count < best.n_support and not winner.failure
    ]
    return trials, sorted([t.n_support, t.score] for t in (winner, best, *others) if not t.failure)
