"""The settings of a formula search, and the two methods that they choose between."""

from dataclasses import dataclass

import numpy as np

from svmtune.arguments import is_whole

_CONTROLLERS = ("rnn", "reinforce", "random")


@dataclass(frozen=True)
class Method:
    """What goes with a grammar."""

    smooths_accuracy: bool
    always_screens: bool  # Whether formulas are raced even where the rows are few.
    classics: tuple[str, ...]  # The kernels that a formula has to beat. The first wins ties.
    time_shares: tuple[float, float]  # Of a time limit, at which exploring and tuning end.


METHODS = {
    "extended": Method(True, True, ("rbf", "laplacian", "linear", "poly", "sigmoid"), (0.6, 0.85)),
    "paper": Method(False, False, (), (0.85, 0.93)),  # Its formulas have no constants to tune.
}


@dataclass(frozen=True)
class FormulaSettings:
    """What a user chooses about a formula search."""

    grammar: str = "extended"
    controller: str = "rnn"
    n_candidates: int = 1200
    search_rows: int = 1500
    image_shape: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        for name, choices in (("grammar", (*METHODS,)), ("controller", _CONTROLLERS)):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
        for name, least in (("n_candidates", 1), ("search_rows", 20)):
            if not (is_whole(value := getattr(self, name)) and int(value) >= least):
                raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
        if (shape := self.image_shape) is not None:
            sizes = np.asarray(shape)
            if not (sizes.shape == (2,) and sizes.dtype.kind in "iu" and sizes.min() > 0):
                raise ValueError(f"image_shape must be a height and a width; got {shape!r}.")
            object.__setattr__(self, "image_shape", tuple(sizes.tolist()))
