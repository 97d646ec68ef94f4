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
    smooths_accuracy: bool
    classics: tuple[str, ...]  # The kernels that a formula has to beat. The first wins ties.
    batch_size: int = 20


METHODS = {
    "extended": Method(
        ExtendedGrammar(),
        EliteAdvantages,
        learning_rate=0.01,
        entropy_bonus=0.02,
        smooths_accuracy=True,
        classics=("rbf", "laplacian", "linear", "poly", "sigmoid"),
    ),
    "paper": Method(
        PaperGrammar(),
        PlainAdvantages,
        learning_rate=0.005,
        entropy_bonus=0.0,
        smooths_accuracy=False,
        classics=(),
    ),
}
