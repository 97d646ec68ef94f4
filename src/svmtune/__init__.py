"""Find the best SVM for a data set."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmtune import images as images
    from svmtune.data.findings import DataWarning as DataWarning
    from svmtune.estimators.kernel_matrix import kernel_matrix as kernel_matrix
    from svmtune.estimators.persistence import export as export
    from svmtune.estimators.persistence import load as load
    from svmtune.estimators.persistence import save as save
    from svmtune.estimators.significance import nested_score as nested_score
    from svmtune.estimators.significance import permutation_test as permutation_test
    from svmtune.estimators.svm import SVC as SVC
    from svmtune.estimators.svm import SVR as SVR
    from svmtune.estimators.svm import NuSVC as NuSVC
    from svmtune.estimators.svm import NuSVR as NuSVR
    from svmtune.estimators.svm import OneClassSVM as OneClassSVM
    from svmtune.estimators.tuned import KernelSearchSVC as KernelSearchSVC
    from svmtune.estimators.tuned import KernelSearchSVR as KernelSearchSVR
    from svmtune.estimators.tuned import TunedOneClassSVM as TunedOneClassSVM
    from svmtune.estimators.tuned import TunedSVC as TunedSVC
    from svmtune.estimators.tuned import TunedSVR as TunedSVR
    from svmtune.search.grid import Grid as Grid
    from svmtune.search.nested_swarm import NestedSwarm as NestedSwarm
    from svmtune.search.random_search import RandomSearch as RandomSearch
    from svmtune.search.space import Range as Range
    from svmtune.search.strategy import Strategy as Strategy
    from svmtune.search.swarm import Swarm as Swarm

__version__ = "0.5.0"

# Imported on first use, so that the command starts without scikit-learn and Numba.
_HOMES = {
    "SVC": "estimators.svm",
    "SVR": "estimators.svm",
    "TunedSVC": "estimators.tuned",
    "TunedSVR": "estimators.tuned",
    "KernelSearchSVC": "estimators.tuned",
    "KernelSearchSVR": "estimators.tuned",
    "kernel_matrix": "estimators.kernel_matrix",
    "save": "estimators.persistence",
    "load": "estimators.persistence",
    "export": "estimators.persistence",
    "NuSVC": "estimators.svm",
    "NuSVR": "estimators.svm",
    "OneClassSVM": "estimators.svm",
    "TunedOneClassSVM": "estimators.tuned",
    "nested_score": "estimators.significance",
    "permutation_test": "estimators.significance",
    "DataWarning": "data.findings",
    "Grid": "search.grid",
    "NestedSwarm": "search.nested_swarm",
    "RandomSearch": "search.random_search",
    "Range": "search.space",
    "Strategy": "search.strategy",
    "Swarm": "search.swarm",
}
__all__ = [*_HOMES, "images"]


def __getattr__(name: str) -> Any:
    if name == "images":
        return import_module("svmtune.images")
    if name not in _HOMES:
        raise AttributeError(f"module 'svmtune' has no attribute {name!r}")
    return getattr(import_module(f"svmtune.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
