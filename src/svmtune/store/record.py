"""All that a model file holds."""

from dataclasses import dataclass
from typing import Any

from svmtune.model.model import Model
from svmtune.svm.formulation import Classification, Formulation, Regression
from svmtune.svm.variants import ManyTargets, Multilabel, OneClass
from svmtune.tuning.result import SearchResult


@dataclass(frozen=True)
class Record:
    """A model, with what `load` needs to build its estimator again."""

    estimator: str  # The name of the class that `load` gives.
    settings: dict[str, Any]  # That class's parameters, as `settings_to_json` gives them.
    svm_params: dict[str, Any]  # Those of the final `SVC` or `SVR`, likewise.
    model: Model
    result: SearchResult | None = None  # None for a single fit.


def formulation_of(record: Record) -> type[Formulation]:
    if (model := record.model).n_targets > 1:
        return Multilabel if model.is_multilabel else ManyTargets
    if record.estimator.endswith(OneClass.estimator):
        return OneClass
    return Regression if model.labels is None else Classification
