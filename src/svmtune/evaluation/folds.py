"""Which rows train and which are held out."""

from collections.abc import Sequence

import numpy as np

from svmtune.model.classes import ClassLayout

Split = tuple[np.ndarray, np.ndarray]


def stratified_splits(y: np.ndarray, n_folds: int, seed: int) -> list[Split]:
    """The folds of `StratifiedKFold(n_folds, shuffle=True, random_state=seed)`.

    Importing scikit-learn takes longer than tuning a small file, so the command does without it.
    """
    layout = ClassLayout.of(y)
    random = np.random.RandomState(seed)
    dealt = np.arange(len(y)) % n_folds
    fold_of = np.empty(len(y), int)
    fold_of[layout.order] = np.concatenate(
        [random.permutation(np.sort(hand)) for hand in np.split(dealt, layout.starts[1:-1])]
    )
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(n_folds)]


class Folds:
    """Splits in the engine's row order: training rows as weights, held-out rows as positions."""

    def __init__(self, splits: Sequence[Split], layout: ClassLayout) -> None:
        if not splits:
            raise ValueError("cv gave no folds.")
        position = np.argsort(layout.order)
        self.training_rows = [train for train, _ in splits]
        self.held_out, self.weights = [], np.empty((len(splits), len(position)))
        for fold, (train, test) in enumerate(splits):
            try:
                self.weights[fold] = np.bincount(position[train], minlength=len(position))
                self.held_out.append(np.sort(position[test]))
            except IndexError as error:
                raise ValueError(f"Fold {fold} does not list rows of the data: {error}.") from None
            if not self.weights[fold].any() or len(self.held_out[fold]) == 0:
                raise ValueError(f"Fold {fold} has no rows to train on or none to score.")

    def __len__(self) -> int:
        return len(self.weights)
