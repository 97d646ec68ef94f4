"""A model as one C99 file: its numbers and its kernel, written into the code of c_template.c."""

from collections.abc import Iterator
from importlib.resources import files
from itertools import chain, pairwise
from string import Template

import numpy as np
from scipy import sparse

from svmtune import __version__
from svmtune.exports.c_formula import MAPS, OPERATIONS, functions_used, kernel_functions
from svmtune.exports.c_literals import c_macros, c_table, c_texts
from svmtune.exports.c_steps import step_functions
from svmtune.exports.kernel_forms import Formula, formula_of, is_one_product, n_step_numbers
from svmtune.kernels.points import FeaturePoints, GivenPoints, dense
from svmtune.model.model import Model
from svmtune.svm.calibration import LEAST_CHANCE
from svmtune.svm.local import LocalSVM
from svmtune.svm.model import TIE, SVMModel, pair_sums

_MAX_NUMBERS = 10_000_000  # About 200 MB of text, which takes a compiler gigabytes.


def c_file(model: Model) -> bytes:
    schema, (svm,) = model.schema, model.svms
    _check_size(model)
    n_classes, width = len(svm.starts) - 1, model.n_svm_features
    formula = None
    if not _has_weights(svm) and isinstance(svm.points, FeaturePoints):
        formula = formula_of(svm.kernel, dense(svm.points.vectors), OPERATIONS | MAPS, "C")
    n_maps = len(formula.maps) if formula else 0
    on_stack = width * (n_maps + 2 if n_maps else 1) + len(svm.intercept) + 2 * n_classes
    parts = [
        c_macros(
            N_FEATURES=schema.n_features, WIDTH=width, N_PAIRS=len(svm.intercept), N_MAPS=n_maps
        ),
        c_macros(FILLS_GAPS=int(model.fills_gaps)),
        *step_functions(model.steps),
        *_support_vectors(svm, width, formula),
    ]
    if svm.labels is not None:
        parts.append(c_macros(N_CLASSES=n_classes, TIE=TIE))
        parts.append(c_texts("labels", svm.labels.tolist()))
    if model.sigmoids is not None:
        on_stack += n_classes**2
        parts += [c_macros(LEAST_CHANCE=LEAST_CHANCE), c_table("sigmoids", model.sigmoids)]
    parts.append(c_macros(PREDICTS_BY_ODDS=int(model.predicts_by_odds)))
    if model.class_weights is not None:
        parts.append(c_table("class_weights", model.class_weights))
    if model.threshold:
        parts.append(c_macros(THRESHOLD=model.threshold.value, POSITIVE=model.threshold.positive))
    if schema.names:
        parts.append(c_texts("features", schema.names))
    if schema.categories:
        listed = [schema.categories.get(feature, ()) for feature in range(schema.n_features)]
        parts.append(c_table("category_starts", np.cumsum([0, *map(len, listed)])))
        parts.append(c_texts("categories", chain(*listed), is_public=False))
    template = Template((files(__package__) / "c_template.c").read_text())
    return template.substitute(
        version=__version__,
        stack=f"{8 * on_stack:,}",
        model="\n".join(parts),
        kernel=kernel_functions(formula) if formula else "",
    ).encode()


def _has_weights(svm: SVMModel) -> bool:
    return is_one_product(svm) or isinstance(svm.points, GivenPoints)


def _check_size(model: Model) -> None:
    (svm,) = model.svms
    size = model.n_svm_features * len(svm.intercept if _has_weights(svm) else svm.support)
    size += n_step_numbers(model) + (2 * svm.dual_coef.size if isinstance(svm, LocalSVM) else 0)
    if size > _MAX_NUMBERS:
        other = "A LIBSVM model stays sparse, and has no limit."
        other = "An ONNX file takes far more." if isinstance(svm, LocalSVM) else other
        raise ValueError(
            f"As dense matrices this model has {size:,} numbers, and the C export takes "
            f"{_MAX_NUMBERS:,}. {other}"
        )


def _support_vectors(svm: SVMModel, width: int, formula: Formula | None) -> Iterator[str]:
    points, n_vectors = svm.points, len(svm.support)
    if isinstance(points, GivenPoints):  # Each support vector picks one column.
        places = np.arange(n_vectors), points.index
        vectors = sparse.csr_matrix((np.ones(n_vectors), places), (n_vectors, width))
        origin = np.full(width, float(points.offset))
    else:
        vectors, origin = points.vectors, points.origin
    if origin.any():
        yield c_table("origin", origin)
    yield c_table("intercept", np.atleast_2d(svm.intercept.T))
    if isinstance(svm, LocalSVM):
        yield from (c_table(f"cut_{name}", table) for name, table in vars(svm.tree).items())
        yield c_table("members", svm.members)
    if not formula:
        yield c_table("weights", pair_sums(vectors.T, svm.starts, svm.dual_coef).T)
        return
    yield c_table("starts", _class_starts(svm))
    yield c_table("dual_coef", svm.dual_coef.T)
    yield c_table("vectors", formula.vectors.reshape(n_vectors, -1))
    yield from (f"#define USES_{name.upper()}" for name in functions_used(formula))


def _class_starts(svm: SVMModel) -> np.ndarray:
    """(cells, classes + 1): where each class starts among the columns of `dual_coef`."""
    if not isinstance(svm, LocalSVM):
        return svm.starts[None]
    spans = pairwise(svm.cell_starts)
    return np.array([a + np.searchsorted(svm.members[a:b], svm.starts) for a, b in spans])
