"""Find the best SVM for a data set."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmtune.estimators.kernel_matrix import kernel_matrix
    from svmtune.estimators.svc import SVC
    from svmtune.estimators.tuned_svc import TunedSVC
    from svmtune.search.grid import Grid
    from svmtune.search.nested_swarm import NestedSwarm
    from svmtune.search.random_search import RandomSearch
    from svmtune.search.space import Range
    from svmtune.search.swarm import Swarm

__version__ = "0.1.0"
__all__ = [
    "SVC",
    "Grid",
    "NestedSwarm",
    "RandomSearch",
    "Range",
    "Swarm",
    "TunedSVC",
    "kernel_matrix",
]

# Imported on first use, so that the command starts without scikit-learn and Numba.
_HOMES = {
    "SVC": "estimators.svc",
    "TunedSVC": "estimators.tuned_svc",
    "kernel_matrix": "estimators.kernel_matrix",
    "Grid": "search.grid",
    "NestedSwarm": "search.nested_swarm",
    "RandomSearch": "search.random_search",
    "Range": "search.space",
    "Swarm": "search.swarm",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'svmtune' has no attribute {name!r}")
    return getattr(import_module(f"svmtune.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
