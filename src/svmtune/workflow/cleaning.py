"""Checks the samples before the folds are drawn, and decides which remedies are allowed."""

import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from numbers import Integral

import numpy as np

from svmtune.arguments import check_flag
from svmtune.data.any_frame import as_frame
from svmtune.data.checks import check_data
from svmtune.data.checks.changes import Changes
from svmtune.data.checks.table import CheckedTable
from svmtune.data.documents import values_of
from svmtune.data.folded import FoldedSamples
from svmtune.data.folds import DEFAULT_FOLDS, is_leave_one_out
from svmtune.data.frames import read_frame
from svmtune.data.samples import Samples
from svmtune.data.schema import Schema
from svmtune.kernels.points import Matrix
from svmtune.tuning.spaces import grids_in
from svmtune.workflow.settings import Settings


def cleaned(samples: Samples, settings: Settings, data: FoldedSamples) -> Samples:
    """The samples with the findings and the remedies noted in them.

    `data` has the folds that the settings alone would give.
    """
    check_flag("clean", settings.clean)
    cv = DEFAULT_FOLDS if settings.cv is None else settings.cv
    is_number = isinstance(cv, Integral)
    has_free_folds = samples.groups is None and (is_number or is_leave_one_out(cv))
    X, schema = _as_table(samples, settings)
    changes = Changes(
        may_drop_rows=settings.clean,
        # A user's preprocessor may pick its columns by position, and may take no gaps.
        may_change_columns=settings.clean and not settings.preprocessor,
        may_choose_folds=settings.clean and has_free_folds,
        has_unbounded_kernel=_has_unbounded_kernel(settings),
        n_folds=int(cv) if is_number else None,
        is_shuffled=settings.shuffle,
        has_preprocessor=bool(settings.preprocessor),
        dropped=set(schema.ids),
    )
    if known := getattr(settings.preprocessor, "schema", None):
        _note_changes_of(known, schema, X, changes)
    findings = check_data(CheckedTable(X, schema, data, y=samples.y), changes, settings.time)
    if not settings.preprocessor:
        samples = changes.with_columns_noted(samples)
    return replace(changes.with_rows_noted(samples), findings=tuple(findings))


def _has_unbounded_kernel(settings: Settings) -> bool:
    """Whether a linear or polynomial kernel is searched, which one far row can pull off course."""
    listed = (grid.get("kernel", settings.kernel) for grid in grids_in(settings.space))
    kernels = (each if isinstance(each, list | tuple) else [each] for each in listed)
    return any(kernel in ("linear", "poly") for kernel in chain(*kernels))


def _as_table(samples: Samples, settings: Settings) -> tuple[Matrix | None, Schema]:
    """The columns that the checks can read, if there are any, and their description."""
    X = samples.X
    if settings.kernel == "precomputed":
        return None, samples.schema
    if not settings.preprocessor:
        return values_of(X), samples.schema
    # A preprocessor may take anything.
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "iuf":
        return X.astype(float, copy=False), samples.schema
    if as_frame(X) is not None:
        # How svmtune would read a cell is no concern of a user who has a preprocessor.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            schema, coded = read_frame(X)
            return values_of(coded), schema
    return None, samples.schema


def _note_changes_of(known: Schema, schema: Schema, X: Matrix | None, changes: Changes) -> None:
    """A loaded model's preprocessor drops the columns and reads the codes that it did before."""
    if X is None:
        return
    columns = {column: column for column in range(X.shape[1])}
    if known.names and schema.names:
        places = {name: column for column, name in enumerate(schema.names)}
        columns = {k: places[name] for k, name in enumerate(known.names) if name in places}
    changes.dropped = {columns[k] for k in known.dropped if k in columns}
    changes.gap_codes = {(columns[k], code) for k, code in known.gap_codes if k in columns}
