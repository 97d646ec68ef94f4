"""Features and augmentation for images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmtune.images.augmentation import augment as augment
    from svmtune.images.gabor_features import GaborFeatures as GaborFeatures

# Imported on first use, so that the command can use the filters without scikit-learn.
_HOMES = {"GaborFeatures": "gabor_features", "augment": "augmentation"}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'svmtune.images' has no attribute {name!r}")
    return getattr(import_module(f"svmtune.images.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
