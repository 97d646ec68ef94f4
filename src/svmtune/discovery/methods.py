"""The settings of a formula search, and the two methods that they choose between."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Self

import numpy as np

from svmtune.discovery.controller import EliteAdvantages, PlainAdvantages
from svmtune.discovery.grammars import ExtendedGrammar, Grammar, PaperGrammar

_CONTROLLERS = ("rnn", "random")


@dataclass(frozen=True)
class Method:
    """A grammar, and how a controller is trained on it."""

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


@dataclass(frozen=True)
class Settings:
    """What a user chooses about a formula search."""

    grammar: str = "extended"
    controller: str = "rnn"
    n_candidates: int = 1200
    search_rows: int = 1500

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Self:
        """From an estimator's parameters."""
        return cls(**{each.name: params[each.name] for each in fields(cls)})

    def __post_init__(self) -> None:
        for name, choices in (("grammar", (*METHODS,)), ("controller", _CONTROLLERS)):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
        for name, least in (("n_candidates", 1), ("search_rows", 20)):
            if not (isinstance(value := getattr(self, name), Integral) and int(value) >= least):
                raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
