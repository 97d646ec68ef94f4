"""All that a model file holds."""

from dataclasses import dataclass
from typing import Any

from svmtune.files.data.encoding import TableEncoding
from svmtune.files.data.schema import Schema
from svmtune.tuning.history import History
from svmtune.tuning.recipe import Model


@dataclass(frozen=True)
class Record:
    estimator: str  # The name of the class that `load` gives.
    settings: dict[str, Any]  # That class's parameters, in JSON's terms.
    svm: dict[str, Any]  # The parameters of its SVM, likewise. "kernel" is always there.
    schema: Schema
    model: Model  # Its transform is a TableEncoding or None.
    history: History | None = None

    @property
    def encoding(self) -> TableEncoding | None:
        assert self.model.transform is None or isinstance(self.model.transform, TableEncoding)
        return self.model.transform
