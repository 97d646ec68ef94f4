"""Draws what a learned map makes of the most important columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svmtune.data.documents import values_of
from svmtune.data.samples import take_rows
from svmtune.data.schema import Schema
from svmtune.features.encoding import TableEncoding
from svmtune.features.learned_map import LearnedMap
from svmtune.features.projection import Projection
from svmtune.features.steps import Steps, apply_steps, split_off_scaling
from svmtune.images.encoding import ImageEncoding
from svmtune.kernels.points import dense
from svmtune.model.model import Model
from svmtune.report.search_plots import draw_bars
from svmtune.report.style import BLUE, GREY, plain_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COLUMNS, _MOST_BARS, _MOST_ROWS = 6, 7, 3000
_DAY = 86_400


class Curve(NamedTuple):
    """A column's values in increasing order, and what the map makes of each."""

    name: str
    values: np.ndarray
    mapped: np.ndarray  # From 0.
    time_notation: str | None = None
    log_unit: float | None = None  # If the encoding takes the column's logarithm.


class Bars(NamedTuple):
    """How far each of a column's leading indicators moves a row, the furthest first."""

    name: str
    weights: list[tuple[str, float]]


class ColumnMaps(NamedTuple):
    plots: list[Curve | Bars]
    are_components: bool  # Whether a step before the map has mixed the user's columns.

    @property
    def top(self) -> float:
        """The height of the highest curve."""
        return max((each.mapped[-1] for each in self.plots if isinstance(each, Curve)), default=0)


def column_maps(model: Model, X: Any, name_of: Callable[[int], str]) -> ColumnMaps | None:
    """The maps of the most important columns of the training rows X, if the model has any.

    Each row's own value is paired with what the steps make of it, so no step has to be inverted.
    """
    steps, learned = split_off_scaling(model.steps)
    if not isinstance(learned, LearnedMap):
        return None
    steps = tuple(s for s in steps if not isinstance(s, ImageEncoding))  # X has been through it.
    X = take_rows(X, np.arange(0, X.shape[0], X.shape[0] // _MOST_ROWS + 1))
    features = dense(apply_steps(steps, X)[:, learned.columns])
    mapped, is_inside = _mapped(learned, features)
    heights = np.ptp(mapped, axis=0)
    encoding = steps[0] if steps and isinstance(steps[0], TableEncoding) else None
    encoded = _selected(steps[1:] if encoding else steps, learned.columns)
    plots: list[Curve | Bars] = []
    if encoded is None:
        for k in _leading(heights, _MOST_COLUMNS):
            name, rows = f"component {learned.columns[k] + 1}", is_inside[:, k]
            plots.append(_curve(name, features[rows, k], mapped[rows, k]))
        return ColumnMaps(plots, are_components=True)

    schema, sources = model.schema, encoding.sources[encoded] if encoding else encoded
    columns, owners = np.unique(sources, return_inverse=True)
    shares = np.bincount(owners, heights)
    # Of very many columns, the importances are those of the selected features instead.
    if model.importances is not None and len(model.importances) == X.shape[1]:
        shares = model.importances[columns] * (shares > 0)
    for column in columns[_leading(shares, _MOST_COLUMNS)].tolist():
        own = np.flatnonzero(sources == column)
        if encoding and not _is_measure(encoding, encoded[own[0]]):
            plots.append(
                _bars(name_of(column), _labels(encoding, schema, encoded[own]), mapped[:, own])
            )
            continue
        values = dense(values_of(X)[:, [column]]).ravel()
        codes = [code for feature, code in schema.gap_codes if feature == column]
        if (rows := is_inside[:, own[0]] & ~np.isnan(values) & ~np.isin(values, codes)).any():
            curve = _curve(name_of(column), values[rows], mapped[rows, own[0]])
            unit = dict(encoding.logarithms).get(column) if encoding else None
            notation = schema.times[column].notation if column in schema.times else None
            plots.append(curve._replace(time_notation=notation, log_unit=unit))
    return ColumnMaps(plots, are_components=False)


def _mapped(learned: LearnedMap, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell under the mean of its column's curves, and whether it lies between the knots.

    A wild value does not, and would squeeze all the others into a corner of the plot.
    """
    weights = learned.amplitudes if len(learned.values) == 2 else None
    mean = np.average(learned.values, axis=0, weights=weights)
    knots, curves = (np.split(each, learned.starts[1:-1]) for each in (learned.knots, mean))
    mapped = np.column_stack([*map(np.interp, features.T, knots, curves)])
    lows, highs = learned.knots[learned.starts[:-1]], learned.knots[learned.starts[1:] - 1]
    return mapped, (lows <= features) & (features <= highs)


def _selected(steps: Steps, features: np.ndarray) -> np.ndarray | None:
    """Where these features stood before the steps, or None if a step does more than select."""
    for step in reversed(steps):
        if not isinstance(step, Projection) or step.matrix is not None:
            return None
        features = step.columns[features]
    return features


def _leading(sizes: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]


def _is_measure(encoding: TableEncoding, feature: int) -> bool:
    """Whether an encoded feature is a column's number, or a time's position."""
    column = encoding.sources[feature]
    is_first = feature == np.flatnonzero(encoding.sources == column)[0]
    return bool(is_first and feature < encoding.n_measured)


def _labels(encoding: TableEncoding, schema: Schema, features: np.ndarray) -> list[str]:
    names = encoding.feature_names(schema, [""] * schema.n_features)
    return [names[feature].removeprefix("_") for feature in features]


def _bars(name: str, labels: list[str], mapped: np.ndarray) -> Bars:
    """A word's value differs from row to row, so its weight is the mean over those that have it."""
    rises = mapped - mapped.min(axis=0)
    weights = rises.sum(axis=0) / np.count_nonzero(rises, axis=0).clip(1)
    return Bars(name, [(labels[k], float(weights[k])) for k in _leading(weights, _MOST_BARS)])


def _curve(name: str, values: np.ndarray, mapped: np.ndarray) -> Curve:
    order = np.argsort(values)
    return Curve(name, values[order], mapped[order] - mapped.min())


def draw_map(plot: Curve | Bars, top: float, ax: Axes) -> None:
    """Curves are drawn up to `top`, so that their heights compare."""
    if isinstance(plot, Bars):
        labels, weights = zip(*plot.weights, strict=True)
        draw_bars(ax, labels, weights, least_room=_MOST_BARS // 2)
        ax.set_xlabel("weight")
        ax.locator_params("x", nbins=4)
        return
    values, firsts = np.unique(plot.values, return_index=True)
    ax.plot(values, plot.mapped[firsts], "o-" if len(values) <= 12 else "-", color=BLUE, lw=2, ms=4)
    top = top or 1
    tenths = np.quantile(plot.values, np.linspace(0, 1, 11), method="nearest")
    ax.plot(tenths, np.full(len(tenths), -0.06 * top), "|", color=GREY)
    ax.set(ylabel="mapped value", ylim=(-0.1 * top, 1.05 * top))
    ax.locator_params(nbins=4)
    if plot.time_notation:
        span = values[-1] - values[0]
        ticks = values[0] + span * np.array([0.1, 0.5, 0.9])
        ax.set_xticks(ticks, [_shown_time(tick, span, plot.time_notation) for tick in ticks])
    elif plot.log_unit:
        if values[0] > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(plot.log_unit)))
        ax.locator_params("x", numticks=6)
        ax.xaxis.set_major_formatter(lambda value, _: _shown_power(value))
        ax.minorticks_off()
        ax.set_xlabel("on a logarithmic axis")
    plain_frame(ax)


def _shown_power(value: float) -> str:
    """Short, since a small plot has little room between its ticks."""
    for unit, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1e12:
            return f"{value / unit:g}{letter}"
    return f"{value:g}"


def _shown_time(seconds: float, span: float, notation: str) -> str:
    if notation == "clock":
        return "{}{}:{:02}".format("-" * int(seconds < 0), *divmod(round(abs(seconds) / 60), 60))
    moment = np.datetime64(round(seconds), "s")
    return np.datetime_as_string(moment, "D" if span > 5 * _DAY else "m").replace("T", "\n")
