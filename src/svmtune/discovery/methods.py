"""The two ways to search, by the name of their grammar."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmtune.discovery.extended_grammar import ExtendedGrammar
from svmtune.discovery.grammar import Grammar
from svmtune.discovery.paper_grammar import PaperGrammar
from svmtune.discovery.reward import EliteAdvantages, PlainAdvantages


@dataclass(frozen=True)
class Method:
    grammar: Grammar
    advantages: Callable[[], Callable[[np.ndarray], np.ndarray]]
    learning_rate: float
    entropy_bonus: float
    learns_from_repeats: bool
    smooths_accuracy: bool
    classics: tuple[str, ...]  # The kernels that a formula has to beat. The first wins ties.
    batch_size: int = 20


METHODS = {
    "extended": Method(
        ExtendedGrammar(),
        EliteAdvantages,
        learning_rate=0.01,
        entropy_bonus=0.02,
        learns_from_repeats=True,
        smooths_accuracy=True,
        classics=("rbf", "laplacian", "linear", "poly", "sigmoid"),
    ),
    "paper": Method(
        PaperGrammar(),
        PlainAdvantages,
        learning_rate=0.02,
        entropy_bonus=0.02,
        # Or plain policy gradient settles on the first fair formula, in endless disguises.
        learns_from_repeats=False,
        smooths_accuracy=False,
        classics=(),
    ),
}
