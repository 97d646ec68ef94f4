"""What a user chooses about a formula search."""

from dataclasses import dataclass
from numbers import Integral

from svmtune.discovery.methods import METHODS

_CONTROLLERS = ("rnn", "random")


@dataclass(frozen=True)
class Settings:
    grammar: str = "extended"
    controller: str = "rnn"
    n_candidates: int = 1200
    search_rows: int = 1500

    def __post_init__(self) -> None:
        for name, choices in (("grammar", (*METHODS,)), ("controller", _CONTROLLERS)):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
        for name, least in (("n_candidates", 1), ("search_rows", 20)):
            if not (isinstance(value := getattr(self, name), Integral) and int(value) >= least):
                raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
