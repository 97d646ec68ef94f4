"""An experiment as pieces named by their content, so that a worker gets each only once."""

import hashlib
import io
import pickle
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from svmtune.runtime.resources import Resources
from svmtune.tuning.experiment import Experiment

_SMALLEST_PIECE = 1 << 16


class Label(NamedTuple):
    digest: str
    size: int
    is_matrix: bool


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A plan names the client, which cannot travel. Workers have resources of their own.
        if isinstance(value, Resources):
            return Resources, ()
        return super().reducer_override(value)


class Parcel:
    """The pickle comes first. Large arrays follow as pieces of their own, and are not copied."""

    def __init__(self, experiment: Experiment) -> None:
        self.labels: list[Label] = []
        self.pieces: dict[str, memoryview] = {}
        arrays: list[pickle.PickleBuffer] = []

        def stays_inside(array: pickle.PickleBuffer) -> bool:
            if not (is_small := array.raw().nbytes < _SMALLEST_PIECE):
                arrays.append(array)
            return is_small

        file = io.BytesIO()
        try:
            _Pickler(file, protocol=5, buffer_callback=stays_inside).dump(experiment)
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(
                f"The kernel, scoring or preprocessor cannot be sent to the cluster: {error}."
            ) from error
        for array in (pickle.PickleBuffer(file.getvalue()), *arrays):
            piece = array.raw()
            digest = hashlib.sha256(piece).hexdigest()
            self.labels.append(Label(digest, piece.nbytes, memoryview(array).ndim > 1))
            self.pieces[digest] = piece


def unpack(labels: Sequence[Label], pieces: Mapping[str, np.ndarray]) -> Experiment:
    # SciPy sorts a sparse matrix's vectors in place, so those cannot be shared.
    head, *arrays = (
        pieces[label.digest] if label.is_matrix else pieces[label.digest].copy() for label in labels
    )
    try:
        return pickle.loads(head.data, buffers=arrays)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"The kernel, scoring or preprocessor needs code that the worker lacks: {error}."
        ) from None
