"""`export`: fitted estimators as the files of other programs."""

from pathlib import Path
from typing import Any

from svmtune.estimators.persistence import record_of
from svmtune.files.models.export import export_record
from svmtune.files.writing import PathLike


def export(model: Any, path: PathLike, to: str) -> list[Path]:
    """Write a fitted estimator, with its scaling, for LIBSVM or for an ONNX runtime.

    Parameters
    ----------
    model : estimator
        One of svmtune's, fitted or loaded.
    path : path
        Where the model goes. For LIBSVM, a scaled model also gets svm-scale's range file, named
        `path` + ".range", and labels that are not integers are listed in `path` + ".labels".
    to : {"libsvm", "onnx"}
        ONNX needs an extra: `pip install "svmtune[onnx]"`.

    Returns
    -------
    list of pathlib.Path
        The files written, the model first.

    Raises
    ------
    ValueError
        If the format cannot express the model. The message says why, and nothing is written.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from svmtune import SVC
    >>> model = SVC().fit([[0], [1]], ["no", "yes"])
    >>> with TemporaryDirectory() as folder:
    ...     [file.name for file in export(model, f"{folder}/model", to="libsvm")]
    ['model', 'model.labels']
    """
    return export_record(record_of(model), path, to)
