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
    model: Model  # Its transform is a TableEncoding, applies `schema.images`, or is None.
    history: History | None = None

    @property
    def encoding(self) -> TableEncoding | None:
        return self.model.transform if isinstance(self.model.transform, TableEncoding) else None

    @property
    def svm_width(self) -> int:
        """The number of features that reach the SVM."""
        encoding = self.schema.images or self.encoding
        return encoding.n_features_out if encoding else self.schema.n_features
