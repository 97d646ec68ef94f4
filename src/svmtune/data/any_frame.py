"""Data frames of any library, through narwhals. It is imported when the first one is seen."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from svmtune.data.columns import FEW_TEXTS
from svmtune.data.texts import Texts
from svmtune.data.values import composed
from svmtune.messages import listed, warn

if TYPE_CHECKING:
    from narwhals import DataFrame, Series


_FEW_ROWS = 32


def as_frame(X: Any) -> "DataFrame[Any] | None":
    """Return X behind the common interface, or None if it is no data frame."""
    if not hasattr(type(X), "columns"):
        return None
    import narwhals.stable.v2 as narwhals

    try:
        frame = narwhals.from_native(X, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        # An Arrow table's `columns` are its values.
        names = Counter(getattr(X, "column_names", X.columns))
        repeated = listed(name for name, count in names.items() if count > 1)
        raise ValueError(f"there are duplicate column names: {repeated}. Rename them.") from error
    if isinstance(frame, narwhals.LazyFrame):
        return frame.collect()
    if isinstance(frame, narwhals.DataFrame):
        return frame
    # An Arrow record batch is one of these. Taken for an array, it would lose its names.
    return narwhals.from_arrow(X, backend="pyarrow") if hasattr(X, "__arrow_c_stream__") else None


def as_series(y: Any) -> "Series[Any] | None":
    """Return y behind the common interface, or None if it is no column of a data frame."""
    if not hasattr(type(y), "is_null") and not hasattr(type(y), "isna"):
        return None
    import narwhals.stable.v2 as narwhals

    series = narwhals.from_native(y, pass_through=True, series_only=True)
    return series if isinstance(series, narwhals.Series) else None


def column_names(frame: "DataFrame[Any]") -> list[str] | None:
    """Return the names as text. pandas numbers the columns of a frame that has none."""
    names: list[Any] = frame.columns
    return None if names == list(range(len(names))) else [*map(str, names)]


def column_values(series: "Series[Any]") -> np.ndarray:
    """Return numbers or times if that loses nothing, or else objects with None for a gap."""
    import narwhals.stable.v2 as narwhals

    kind = series.dtype
    if kind in (narwhals.Datetime, narwhals.Duration):
        if getattr(kind, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if (times := series.to_numpy()).dtype.kind in "mM":
            return times
    if kind.is_float() or ((kind.is_integer() or kind.is_boolean()) and not series.null_count()):
        return series.to_numpy()
    # With gaps, `to_numpy` rounds long integers, and gives an Arrow dictionary's a category.
    values = np.fromiter(series.to_list(), object, count=len(series))
    values[series.is_null().to_numpy()] = None
    return values


def holds_text(series: "Series[Any]") -> bool:
    """Tell whether a column's type is one of text or categories."""
    import narwhals.stable.v2 as narwhals

    return series.dtype in (narwhals.String, narwhals.Categorical, narwhals.Enum)


def column_cells(series: "Series[Any]") -> np.ndarray | Texts:
    """Return `column_values`, except that a long column of text is coded by Arrow."""
    if len(series) <= FEW_TEXTS or not holds_text(series):
        return column_values(series)
    import pyarrow as pa

    from svmtune.data import arrow  # slow to import

    # pandas's objects may turn out to be of any types.
    with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
        array = series.to_arrow()
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        if arrow.holds_text(array.type):
            distinct, codes = arrow.coded_text(array)
            return Texts(list(distinct) if len(distinct) <= FEW_TEXTS else distinct, codes)
    return column_values(series)


def cells_by_column(frame: "DataFrame[Any]") -> list[np.ndarray | Texts]:
    """Return the `column_cells` of every column."""
    if not (len(frame) <= _FEW_ROWS and hasattr(native := frame.to_native(), "iloc")):
        return [*map(column_cells, frame.iter_columns())]

    # For pandas to make a series of each column would take longer than to predict a row.
    def typed(name: Any, dtype: Any, values: np.ndarray) -> np.ndarray | Texts:
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return values.astype(dtype)
        return values if {*map(type, values)} == {str} else column_cells(frame.get_column(name))

    return [*map(typed, frame.columns, native.dtypes, native.to_numpy(object).T)]


def are_categories(frame: "DataFrame[Any]") -> list[bool]:
    """Tell for each column whether its type makes it categories, whatever their values."""
    import narwhals.stable.v2 as narwhals

    return [kind in (narwhals.Categorical, narwhals.Enum) for kind in frame.schema.dtypes()]


def zoned_columns(X: Any) -> frozenset[int]:
    """Return the columns whose type has a time zone."""
    kinds = [] if (frame := as_frame(X)) is None else frame.schema.dtypes()
    return frozenset(c for c, kind in enumerate(kinds) if getattr(kind, "time_zone", None))


def with_columns_named(X: Any, names: Sequence[str]) -> Any:
    """Return a data frame with just these columns, in this order. Anything else is left alone."""
    if (frame := as_frame(X)) is None or (found := column_names(frame)) is None:
        return X
    if frame.columns == list(names):
        return frame.to_native()
    # An exact name comes before one that differs in its padding or its accents' encoding.
    places = {_plain(name): place for place, name in enumerate(found)}
    places |= {name: place for place, name in enumerate(found)}
    wanted = {name: places.get(name, places.get(_plain(name), -1)) for name in names}
    if missing := [name for name, place in wanted.items() if place < 0]:
        raise ValueError(
            f"these columns of the training data are missing: {listed(missing)}. "
            f"X holds {listed(found)}."
        )
    used = set(wanted.values())
    if extra := [name for place, name in enumerate(found) if place not in used]:
        warn("X", f"columns not in the training data were dropped: {listed(extra)}.")
    ordered = frame[:, list(wanted.values())]
    return ordered.rename(dict(zip(ordered.columns, names, strict=True))).to_native()


def _plain(name: str) -> str:
    return composed(name.strip())
