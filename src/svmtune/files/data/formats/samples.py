"""The data sets that come with scikit-learn."""

from typing import Any

from svmtune.files.data.formats.arrays import array_table
from svmtune.files.data.table import Table

PREFIX = "sample:"
LOADERS = {
    "digits": "load_digits",
    "wine": "load_wine",
    "breast-cancer": "load_breast_cancer",
    "diabetes": "load_diabetes",
}


def read(source: str) -> Table:
    format, sample = load(source)
    names = [*map(str, sample.feature_names), "target"]
    return array_table(source, format, sample.data, sample.target, names)


def load(source: str) -> tuple[str, Any]:
    name = source.removeprefix(PREFIX)
    if name not in LOADERS:
        choices = ", ".join(PREFIX + known for known in LOADERS)
        raise ValueError(f"there is no such sample. Choose one of {choices}.")

    from sklearn import datasets  # slow to import

    return f"scikit-learn's {name} sample", getattr(datasets, LOADERS[name])()
