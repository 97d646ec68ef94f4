"""The verdict: the folds that finalists are compared on, who wins, and a sentence that says so."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from svmtune.discovery.finals import Finalist
from svmtune.search.job import is_clearly_better
from svmtune.tuning.data import CVData
from svmtune.tuning.metrics import shown
from svmtune.tuning.request import Request

_FRESH_REPEATS = 3
# Leads, in standard errors. The best of many formulas needs more on the rows that it was found on.
_TO_WIN, _BEYOND_NOISE, _ON_SEEN_ROWS = 1.5, 2.0, 3.0
_LEAST_UNSEEN, _LEAST_UNSEEN_A_CLASS = 20, 3


@dataclass(frozen=True)
class Comparison:
    """The folds of the finals."""

    data: CVData
    n_repeats: float = 1
    n_unseen: int = 0  # If there are such rows, the folds score no others.

    @classmethod
    def on_fresh_folds(cls, data: CVData, seen: CVData | None = None) -> Self:
        """They train on every row, but score none that is among the `seen`."""
        everything, splitter = np.arange(len(data)), data.splitter
        unseen = everything if seen is None else everything[~np.isin(data.rows, seen.rows)]
        if splitter.can_reshuffle:
            repeats = range(1, _FRESH_REPEATS + 1)
            tests = [unseen[t] for k in repeats for _, t in splitter.splits(data.rows[unseen], k)]
            # With few groups, a new shuffle gives the same folds. They are no new evidence.
            tests = [*{test.tobytes(): test for test in tests}.values()]
            splits = [(np.setdiff1d(everything, test), test) for test in tests]
        else:
            cut = ((train, test[np.isin(test, unseen)]) for train, test in data.splits)
            splits = [(train, test) for train, test in cut if len(test)]
        if not splits:
            raise ValueError("No fold holds out a row that the exploration does not see.")
        count = 0 if seen is None else len(np.unique(np.concatenate([t for _, t in splits])))
        folded = data.subset(everything, splits)
        return cls(folded, n_repeats=folded.n_repeats, n_unseen=count)

    def winner(self, finalists: Sequence[Finalist]) -> Finalist:
        """The first classic kernel wins, unless the best other one or the best formula beats it."""
        rivals, formula = _contenders(finalists)
        if formula and all(self._beats(formula, rival) for rival in rivals):
            return formula
        if formula and self._beats(formula, rivals[0]):  # It has lost its claim to first place.
            return max(rivals, key=lambda each: each.trial.score)
        return rivals[-1] if self._beats(rivals[-1], rivals[0]) else rivals[0]

    def sentence(self, winner: Finalist, finalists: Sequence[Finalist], metric: str) -> str:
        """What won, by how much, and whether that is beyond noise."""
        # A reader sees every finalist's score, and will look at the highest. The incumbent's
        # kernel is tuned twice, but has one row on the leaderboard.
        others = [each for each in finalists if each.kernel != winner.kernel]
        ranked = sorted(others, key=lambda each: -each.trial.score)
        strongest = next((each for each in ranked if each.is_classic), None)
        highest = next((each for each in ranked if not each.is_classic), None)
        other = highest if winner.is_classic else strongest
        name = f"The {winner.kernel} kernel" if winner.is_classic else "A formula"
        start = f"{name} won, with {metric} {shown(metric, winner.trial.score)}"
        if other is None:
            kind = "formula" if winner.is_classic else "classic kernel"
            return f"{start}, but no {kind} was compared with it."
        against = (
            f"the tuned {other.kernel} kernel"
            if other.is_classic
            else "the formula that scored highest"
        )
        rows = f"{self.n_unseen:,} rows that the exploration did not see"
        rows = rows if self.n_unseen else "rows that the formulas were found on"
        own, theirs = winner.trial.fold_scores, other.trial.fold_scores
        bar = _BEYOND_NOISE if self.n_unseen else _ON_SEEN_ROWS
        is_clear = self.leads(own, theirs, bar) or self.leads(theirs, own, bar)
        noise = f"the difference is {'beyond' if is_clear else 'within'} noise"
        noise = noise if len(own) > 1 else "one fold cannot tell that from noise"
        words = (
            f"{start} against {shown(metric, other.trial.score)} for {against}, on {rows}; {noise}."
        )
        return " ".join([words, *_why_higher_scores_lost(winner, highest, strongest, metric)])

    def leads(self, scores: np.ndarray, others: np.ndarray, n_errors: float) -> bool:
        return is_clearly_better(scores, others, n_errors, self.n_repeats)

    def _beats(self, challenger: Finalist, champion: Finalist) -> bool:
        is_fair = self.n_unseen or challenger.is_classic
        bars = (_TO_WIN, _BEYOND_NOISE) if is_fair else (_ON_SEEN_ROWS, _ON_SEEN_ROWS)
        own, theirs = challenger.trial.fold_scores, champion.trial.fold_scores
        by_reward = self.leads(challenger.rewards, champion.rewards, bars[0])
        return self.leads(own, theirs, 0 if by_reward else bars[1])


def _why_higher_scores_lost(
    winner: Finalist, formula: Finalist | None, classic: Finalist | None, metric: str
) -> list[str]:
    """The reason, if the highest-scoring formula or classic kernel stands above the winner."""
    higher = [
        f"the {each.kernel} kernel" if each.is_classic else "a formula"
        for each in (formula, classic)
        if each and shown(metric, each.trial.score) != shown(metric, winner.trial.score)
        if each.trial.score > winner.trial.score
    ]
    if not higher:
        return []
    return [
        f"Although {' and '.join(higher)} scored higher, that can be luck among so many.",
        "To win, a kernel must be the best of its kind in the tuning, and then lead clearly.",
    ]


def with_rows_unseen(request: Request, data: CVData) -> tuple[CVData, Comparison] | None:
    """Half of the rows to explore on, and folds that score the rest. None if they are too few."""
    half, groups = len(data) // 2, data.samples.groups
    if half >= max(_LEAST_UNSEEN, _LEAST_UNSEEN_A_CLASS * data.formulation.n_classes):
        seen = data.subsample(half, request.seed)
        if groups is not None:
            codes = np.unique(groups, return_inverse=True)[1]
            turns = np.random.default_rng(request.seed).permutation(codes.max() + 1)[codes]
            seen = data.subset(np.flatnonzero(turns < np.sort(turns)[half]))
        with suppress(ValueError):  # Too few rows for these folds, groups or metrics.
            seen.check(request)
            (comparison := Comparison.on_fresh_folds(data, seen)).data.check(request)
            return seen, comparison
    return None


def _contenders(finalists: Sequence[Finalist]) -> tuple[list[Finalist], Finalist | None]:
    """The incumbent with the best classic kernel, and the best formula.

    Tuning picks them. The best of several on the finals' own folds would lead by luck too often.
    """
    classics = [each for each in finalists if each.is_classic]
    formulas = [each for each in finalists if not each.is_classic]
    if not classics:
        return [], max(formulas, key=lambda each: each.rewards.mean())
    classic, formula = (
        max(group, key=lambda each: each.tuning_reward, default=None)
        for group in (classics, formulas)
    )
    return [classics[0], classic or classics[0]], formula


def sentence_without_finals(incumbent: Finalist, metric: str, n_trailing: int) -> str:
    """`n_trailing` is the number of formulas tried if the search ended early, and otherwise 0."""
    score = shown(metric, incumbent.trial.score)
    start = f"The {incumbent.kernel} kernel won, with {metric} {score}"
    if not n_trailing:
        return f"{start}, but no formula was compared with it."
    reason = f"None of {n_trailing:,} formulas was clearly ahead of it"
    return f"{start}. {reason}, so the search ended early."
