"""Who wins: the class with the most duels won, and among equals the largest sum of margins."""

from typing import NamedTuple

import numpy as np

from svmtune.runtime.compiler import ZERO, Pointer, compiled, offset, pointers, subroutine
from svmtune.runtime.simd import LANES, lane_numbers, like, load, select, total
from svmtune.svm.formulation import class_pairs
from svmtune.svm.ovo import Solutions, against

# A margin this small is rounding error, which must not decide a duel.
TIE = 1e-12


def class_scores(margins: np.ndarray, n_classes: int) -> np.ndarray:
    """Duels won, plus under a third of a vote for the margins: scikit-learn's "ovr" scores."""
    votes, sums = np.zeros((2, n_classes, len(margins)))
    for (first, second), margin in zip(class_pairs(n_classes), margins.T, strict=True):
        margin = np.where(np.abs(margin) > TIE, margin, 0)
        vote = (np.sign(margin) + 1) / 2
        votes[first] += vote
        votes[second] += 1 - vote
        sums[first] += margin
        sums[second] -= margin
    return (votes + sums / (3 * (np.abs(sums) + 1))).T


def held_out_winners(
    gram: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    solutions: Solutions,
    fold: int,
    rows: np.ndarray,
) -> np.ndarray:
    """The class that one fold's models give each of the ascending `rows`, as (settings, rows)."""
    # Once no coefficient is at its bound, every larger C has the same solution.
    noise, steps = solutions.noise[:, fold], solutions.steps[:, fold]
    is_new = np.concatenate([[True], ((noise[1:] != noise[:-1]) | (steps[1:] > 0)).any(axis=1)])
    winners = np.empty((is_new.sum(), len(rows)), np.intp)
    _elect_all(gram, starts, weights[fold], solutions, np.flatnonzero(is_new), fold, rows, winners)
    return winners[np.cumsum(is_new) - 1]


class Ballot(NamedTuple):
    """One training-set row before one model."""

    kernel_row: Pointer
    own: int  # The row's class.
    target: float  # 1 if the model was trained on the row, else 0.
    residual: Pointer  # The model's, moved on to this row.
    b: Pointer
    intercept: Pointer
    starts: Pointer
    n_classes: int
    n_rows: int


@subroutine
def _pull(ballot: Ballot, own: int, other: int) -> float:
    """What the rows of class `own` add to the margin of its duel with `other`."""
    b, row = against(ballot.b, ballot.n_rows, own, other), ballot.kernel_row
    start, end = ballot.starts[own], ballot.starts[own + 1]
    tail = end - (end - start) % LANES
    sums = like(b, 0)
    for k in range(start, tail, LANES):
        sums += load(b, k) * load(row, k)
    if end >= LANES:
        products = load(b, end - LANES) * load(row, end - LANES)
        return total(sums + select(lane_numbers(b) < tail - end + LANES, 0, products))
    result = 0.0
    for k in range(start, end):
        result += b[k] * row[k]
    return result


@subroutine
def _margin(ballot: Ballot, favoured: int, other: int) -> float:
    a, c = (favoured, other) if favoured < other else (other, favoured)
    margin = ballot.intercept[a * (2 * ballot.n_classes - a - 3) // 2 + c - 1]
    # The solver has already worked out a row's margins in the duels of its own class.
    if a == ballot.own:
        margin += ballot.target - against(ballot.residual, ballot.n_rows, a, c)[0]
    elif c == ballot.own:
        margin += -ballot.target - against(ballot.residual, ballot.n_rows, c, a)[0]
    else:
        margin += _pull(ballot, a, c) + _pull(ballot, c, a)
    margin = margin if abs(margin) > TIE else 0.0
    return margin if favoured < other else -margin


@subroutine
def _elect(ballot: Ballot) -> int:
    """A class that wins all its duels needs no count, and a knockout finds it in two rounds."""
    champion = ballot.own
    for other in range(ballot.n_classes):
        if other != ballot.own and _margin(ballot, champion, other) <= 0:
            champion = other
    unbeaten = champion == ballot.own or _margin(ballot, champion, ballot.own) > 0
    for other in range(0 if champion == ballot.own else champion):
        unbeaten = unbeaten and _margin(ballot, champion, other) > 0
    if unbeaten:
        return champion
    most_votes, largest_sum = -1.0, 0.0
    for candidate in range(ballot.n_classes):
        votes, margins = ballot.n_classes - 1.0, 0.0
        for other in range(ballot.n_classes):
            if other != candidate and votes >= most_votes:
                margin = _margin(ballot, candidate, other)
                votes -= 0.5 * (margin < 0) + 0.5 * (margin <= 0)
                margins += margin
        if votes > most_votes or (votes == most_votes and margins > largest_sum):
            champion, most_votes, largest_sum = candidate, votes, margins
    return champion


@compiled
def _elect_all(
    gram: np.ndarray,
    class_starts: np.ndarray,
    weights: np.ndarray,
    solutions: Solutions,
    slots: np.ndarray,
    fold: int,
    rows: np.ndarray,
    winners: np.ndarray,
) -> None:
    _, n_folds, n_opponents, n_rows = solutions.b.shape
    stored, starts, out = pointers(solutions), pointers(class_starts), pointers(winners)
    for slot in range(len(slots)):
        model, own = pointers(slots)[slot] * n_folds + fold, ZERO
        b = offset(stored.b, model * n_opponents * n_rows)
        residual = offset(stored.residual, model * n_opponents * n_rows)
        intercept = offset(stored.intercept, model * solutions.intercept.shape[2])
        for k in range(len(rows)):
            row = pointers(rows)[k]
            while row >= starts[own + 1]:
                own += 1
            kernel_row = offset(pointers(gram), row * gram.shape[1])
            ballot = Ballot(
                kernel_row,
                own,
                1.0 if pointers(weights)[row] > 0 else 0.0,
                offset(residual, row),
                b,
                intercept,
                starts,
                n_opponents + 1,
                n_rows,
            )
            out[slot * len(rows) + k] = _elect(ballot)
