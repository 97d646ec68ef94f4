"""The data sets that come with scikit-learn."""

from svmtune.files.dataset import Dataset

PREFIX = "sample:"
LOADERS = {"digits": "load_digits", "wine": "load_wine", "breast-cancer": "load_breast_cancer"}


def read_sample(name: str) -> Dataset:
    choices = "Choose one of " + ", ".join(PREFIX + known for known in LOADERS) + "."
    if name == "diabetes":
        raise ValueError(f"this is a regression set, and svmtune only classifies today. {choices}")
    if name not in LOADERS:
        raise ValueError(f"there is no such sample. {choices}")

    from sklearn import datasets  # slow to import

    X, y = getattr(datasets, LOADERS[name])(return_X_y=True)
    return Dataset(X, y, f"scikit-learn's {name} sample")
