"""The data of a search: folded samples, and their features as each fold sees them."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from svmtune.data.fingerprint import fingerprint
from svmtune.data.folded import FoldedSamples
from svmtune.data.samples import take_rows
from svmtune.features.learned_map import LearnedMap
from svmtune.features.map_learning import Examples, learn_map
from svmtune.features.scaling import Scaling, resolve_scale
from svmtune.features.steps import apply_steps
from svmtune.kernels.learned import LEARNED
from svmtune.kernels.points import Matrix, dense
from svmtune.runtime.threads import Deadline
from svmtune.search.space import Space
from svmtune.svm.formulation import check_class_weight
from svmtune.svm.solvers import EXACT_ROWS
from svmtune.svm.variants import OneClass
from svmtune.tuning.metrics import rehearse
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.request import Request

_KEPT_FEATURE_BYTES = 128 << 20
_ALIKE_SHARE = 0.75  # A fold that trains on this share of large data lends the refit its map.
# Held-out rows give a precise score if they are of so many groups, and so many are of each of two
# classes. More than the most would only take longer to predict.
_ENOUGH_GROUPS, _ENOUGH_OF_A_CLASS, _MOST_HELD_OUT = 10_000, 500, 50_000


class CVData(FoldedSamples):
    """Folded samples that keep the features, and the ranges, which have been computed from them."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._preprocessed: dict[tuple[str, int], Matrix] = {}  # By parameters and fold.
        self._shared: tuple[str | None, Matrix] = (None, None)  # The latest, with their key.
        self._fold_maps: dict[tuple[str, int], LearnedMap] = {}  # By features and fold.
        self._maps: dict[str, LearnedMap] = {}  # By a fingerprint of what they were learned from.
        self.ranges: dict[str, Space] = {}  # By kernel and features.
        self.kept: dict[str, tuple[str, Any]] = {}  # The latest "training" and "model", with a key.
        self.deadline: Deadline | None = None  # It cuts the learning of a map short.

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's workers have no use for the client's fits, or for its clock."""
        return vars(self) | {"kept": {}, "deadline": None}

    @property
    def n_repeats(self) -> float:
        """How many folds hold out a row, on average over the rows that any fold holds out."""
        held_out = np.concatenate([test for _, test in self.splits])
        return len(held_out) / np.count_nonzero(np.bincount(held_out))

    def last_folds(self, count: int) -> Self:
        """The same samples with only their last folds. In time order, those train on most rows."""
        if count >= len(self.splits):
            return self
        data = self.restricted(self.rows, slice(-count, None))
        data._maps, data.kept, data.deadline = self._maps, self.kept, self.deadline
        if count == 1 and len((split := data.splits[0])[1]) > _MOST_HELD_OUT:
            fewer = np.sort(self.in_stratified_order(split[1], 0)[:_MOST_HELD_OUT])
            data.splits = [(split[0], fewer if self._are_enough(fewer) else split[1])]
        return data

    def enough_folds(self) -> Self:
        """The fewest of the last folds that give a precise score."""
        for count in range(1, len(self.splits)):
            if self._are_enough(np.concatenate([test for _, test in self.splits[-count:]])):
                return self.last_folds(count)
        return self

    def _are_enough(self, held_out: np.ndarray) -> bool:
        groups, strata = self.samples.groups, self.kind.strata(self.samples.y)
        if len(np.unique(held_out if groups is None else groups[held_out])) < _ENOUGH_GROUPS:
            return False
        if strata is None:
            return True
        counts = np.unique(strata[held_out], return_counts=True)[1]
        return bool(len(held_out) - counts.max() >= _ENOUGH_OF_A_CLASS)

    def check(self, request: Request) -> None:
        """Refuse class weights, folds and metrics that cannot work on these samples."""
        labels, recipe = self.formulation.labels, request.recipe
        weightings = [recipe.class_weight]
        for subspace in request.subspaces if labels is not None else ():
            choices: Any = subspace.axes.get("class_weight", ())
            weightings += [recipe.at({"class_weight": each}).class_weight for each in choices]
        for class_weight in (each for each in weightings if each is not None):
            check_class_weight(class_weight, np.asarray(labels))
            self.kind.of(self.samples.y[self.row_weights(class_weight) > 0])
        self.rehearse(request)

    def rehearse(self, request: Request) -> list[float]:
        """Each fold's scores for made-up predictions."""
        on_probabilities = (lambda: None) if request.is_calibrated else None
        labels = self.formulation.labels
        return rehearse(request.metrics, self.samples, self.splits, labels, on_probabilities)

    def with_scale_chosen(self, request: Request) -> Request:
        """Replace `scale="auto"`, in the space too, by the method that suits these samples."""
        recipe = request.recipe
        X, choices = self.preprocessed(recipe, 0), recipe.choices
        if any(each.axes.get("scale") == ("auto",) for each in request.subspaces):
            choices = choices | {"scale": {"auto": resolve_scale("auto", recipe.kernel, X)}}
        scale = resolve_scale(recipe.scale, recipe.kernel, X)
        return request.with_recipe(scale=scale, choices=choices)

    def fold_features(self, recipe: Recipe, fold: int) -> Matrix:
        """Every sample's features, from steps that were fitted to one fold's training rows."""
        if recipe.learned_map:
            X, learned = self.with_map(recipe, fold)
            return learned(X)
        X, (train, _) = self.preprocessed(recipe, fold), self.splits[fold]
        return Scaling.fit(recipe.scale, X[train])(X) if recipe.scale else X

    def shared_features(self, recipe: Recipe) -> Matrix:
        """Every sample's features under one scaling, which all folds may share."""
        if recipe.learned_map:
            return self.fold_features(recipe, 0)
        key, X = self._shared
        if key != recipe.features_key:
            X = self.preprocessed(recipe, 0)
            trained = X[self.samples.y > 0] if self.kind is OneClass else X
            X = Scaling.fit(recipe.scale, trained)(X) if recipe.scale else X
            self._shared = recipe.features_key, X
        return X

    def preprocessed(self, recipe: Recipe, fold: int) -> Matrix:
        """Every sample's unscaled features, with the preprocessor fitted to one fold."""
        if recipe.preprocessor is None:
            return self.samples.X
        key, kept = (repr(recipe.preprocessor_params), fold), self._preprocessed
        if (X := kept.get(key)) is not None:
            return X
        train = self.splits[fold][0]
        X, steps = recipe.fit_preprocessor(self.samples.take(train))
        if len(others := np.setdiff1d(np.arange(len(self)), train)):
            rest = apply_steps(steps, take_rows(self.samples.X, others))
            X = (
                sparse.vstack([X, rest], "csr")
                if sparse.issparse(X)
                else np.vstack([X, dense(rest)])
            )
        X = X[np.unique(np.concatenate([train, others]), return_index=True)[1]]
        if sum(8 * each.size for each in (X, *kept.values())) <= _KEPT_FEATURE_BYTES:
            kept[key] = X
        return X

    def forget_features(self) -> None:
        """Free their memory for the refit."""
        self._preprocessed, self._shared = {}, (None, None)
        self.kept.pop("training", None)

    def with_map(self, recipe: Recipe, fold: int) -> tuple[Matrix, LearnedMap]:
        """The unscaled features, and the map that the fold's training rows give.

        Restricted data uses the maps of its parent, which has more rows to learn them from.
        """
        if self.parent:
            data, positions, folds = self.parent
            X, learned = data.with_map(recipe, folds[fold])
            return X[positions] if len(positions) < len(data) else X, learned
        X, train = self.preprocessed(recipe, fold), self.splits[fold][0]
        if (key := (recipe.features_key, fold)) not in self._fold_maps:
            self._fold_maps[key] = self._map_of(recipe, X[train], train)
        return X, self._fold_maps[key]

    def fit_scaling(
        self, recipe: Recipe, X: Matrix, rows: np.ndarray
    ) -> Scaling | LearnedMap | None:
        """Fit the last step before the SVM to some rows, whose unscaled features are X."""
        if recipe.learned_map:
            # More rows would hardly change it, and the model then has the map that was scored.
            is_large_refit = len(rows) == len(self) > EXACT_ROWS
            is_alike = not recipe.preprocessor and self.samples.times is None
            if is_large_refit and is_alike and len(self.splits[-1][0]) >= _ALIKE_SHARE * len(rows):
                return self.with_map(recipe, len(self.splits) - 1)[1]
            return self._map_of(recipe, X, rows)
        return Scaling.fit(recipe.scale, X) if recipe.scale else None

    def _map_of(self, recipe: Recipe, X: Matrix, rows: np.ndarray) -> LearnedMap:
        key = fingerprint([recipe.learned_map, rows, X[:: len(rows) // 64 + 1]])
        if key not in self._maps:
            y, groups = self.samples.y[rows], self.samples.groups
            examples = Examples(
                X=X,
                y=y,
                has_classes=recipe.formulation.strata(y) is not None,
                shares=self.row_weights(None, rows),
                groups=None if groups is None else groups[rows],
                # A later row has no neighbours in time to rely on.
                learns_locally=len(self) > EXACT_ROWS and self.samples.times is None,
            )
            self._maps[key] = learn_map(
                examples,
                is_for_own_kernel=recipe.kernel == LEARNED,
                has_time=lambda: not self.deadline or self.deadline.seconds_left > 0,
            )
        return self._maps[key]
