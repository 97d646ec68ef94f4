"""The space to search: the user's values, and ranges derived from the data for the rest."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from svmtune.kernels.builtin import Kernel, checked_parameter
from svmtune.kernels.catalogue import KernelSpec, family, make_kernel
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.points import Matrix, prepare_points
from svmtune.search.job import Trial, best_trial
from svmtune.search.space import Axis, Range, Space, position_of, value_at
from svmtune.svm.formulation import Formulation, Regression
from svmtune.tuning.formula_ranges import formula_space

_SAMPLE_ROWS = 400
_MAX_DEGREES = 100
_EPSILONS = Range(2.0**-6, 1.0)  # In standard deviations of the target.
# A value this close to an end, as a share of its range, is on the edge.
_EDGE = 1 / 8
# The lead, in standard errors of its score, that a winner there needs over all the rest.
_CLEAR_LEAD = 0.25
# How far a range then moves, as a share of its length.
_SHIFT = 5 / 8


def checked_space(
    kernel: KernelSpec, space: Mapping[str, Any] | None, is_regression: bool, owner: str = ""
) -> Space:
    if space is not None and not isinstance(space, Mapping):
        raise ValueError(f"space must be a dict such as {{'C': Range(0.1, 100)}}; got {space!r}.")
    names = ("C", *["epsilon"] * is_regression, *family(kernel).parameters)
    for name in space or {}:
        if name not in names:
            raise ValueError(
                f"{owner or f'The {kernel} kernel'} has no parameter {name!r} to search, only "
                f"{', '.join(names)}."
            )
    return {name: _checked_axis(name, given) for name, given in (space or {}).items()}


def _checked_axis(name: str, given: Any) -> Axis:
    if isinstance(given, Range):
        low, high = (checked_parameter(name, end) for end in (given.low, given.high))
        if name != "degree":
            return given
        if high - low > _MAX_DEGREES:
            raise ValueError(f"A Range of degrees may span at most {_MAX_DEGREES}; got {given}.")
        return tuple(range(int(low), int(high) + 1))
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not (axis := tuple(dict.fromkeys(checked_parameter(name, value) for value in values))):
        raise ValueError(f"space has no values for {name}.")
    return axis


def derived_space(kernel: KernelSpec, X: Matrix, formulation: Formulation) -> Space:
    """Ranges that follow the units of the features and the target."""
    return in_target_units(_space_for_unit_target(kernel, X), formulation)


def in_target_units(space: Space, formulation: Formulation) -> Space:
    """For regression: with a range for epsilon, and C in the target's units."""
    if not isinstance(formulation, Regression):
        return space
    penalties = space["C"]
    assert isinstance(penalties, Range)
    unit = formulation.unit
    penalties = Range(penalties.low * unit / 2, penalties.high * unit / 2)
    return space | {"C": penalties, "epsilon": Range(unit * _EPSILONS.low, unit * _EPSILONS.high)}


def for_weights(space: Space, weights: np.ndarray | None) -> Space:
    """Weights multiply C, so its derived range follows their units too."""
    if weights is None:
        return space
    penalties, unit = space["C"], float(weights.mean())
    assert isinstance(penalties, Range)
    return space | {"C": Range(penalties.low / unit, penalties.high / unit)}


def _space_for_unit_target(kernel: KernelSpec, X: Matrix) -> Space:
    """From the distances among some evenly spaced rows."""
    measure, everything = family(kernel).measure, slice(None)
    if isinstance(kernel, str) and measure is None:
        return formula_space(parse_kernel(kernel), X)
    sample = np.unique(np.linspace(0, X.shape[0] - 1, _SAMPLE_ROWS).astype(int))
    points = prepare_points(measure, X, sample)
    if callable(kernel):
        measures = make_kernel(kernel, {}).block(points, everything, everything)
    else:
        measures = points.block(everything, everything)
    own = np.diagonal(measures)
    if isinstance(kernel, str) and Kernel(kernel).is_exponential:
        near, typical = _quantiles(measures[np.triu_indices(len(sample), 1)], [0.01, 0.5])
        # From nearly linear, to where only a row's closest neighbours count.
        return {"C": Range(2.0**-2, 2.0**10), "gamma": Range(2**-6 / typical, 2**2 / near)}
    if callable(kernel) or Kernel(kernel).is_measure:
        with np.errstate(all="ignore"):
            (typical,) = _quantiles(own + own[:, None] - 2 * measures, [0.5])
        return {"C": Range(2**-3 / typical, 2**13 / typical)}
    (length,) = _quantiles(own, [0.5])
    space: Space = {"C": Range(2.0**-2, 2.0**10), "gamma": Range(2**-5 / length, 2**2 / length)}
    if kernel == "poly":
        return space | {"degree": (2, 3, 4), "coef0": Range(0, 2, log=False)}
    return space | {"coef0": Range(-2, 1, log=False)}


def _quantiles(values: np.ndarray, shares: list[float]) -> list[float]:
    """Of the values that are clearly above zero; duplicate rows say nothing about scale."""
    values = values[np.isfinite(values) & (values > 1e-290)]
    if not len(values):
        return [1.0] * len(shares)
    return np.quantile(values[values >= 1e-12 * np.quantile(values, 0.75)], shares).tolist()


def beyond_edges(space: Space, names: Iterable[str], trials: list[Trial]) -> Space:
    """For each named range whose edge holds a clear winner: the range that reaches past it."""
    best = best_trial(trials)
    moved: Space = {}
    noise = _CLEAR_LEAD * best.error
    contenders = [trial for trial in trials if trial.score >= best.score - noise]
    for name in names:
        axis = space[name]
        if not (isinstance(axis, Range) and axis.log):
            continue
        outward = 1 if position_of(axis, best.params[name]) > 0.5 else -1
        innermost = min(outward * position_of(axis, t.params[name]) for t in contenders)
        outermost = max(outward * position_of(axis, t.params[name]) for t in trials)
        wall = max(outward, 0)
        # With worse scores well beyond it, the winner is on a peak, however near the wall.
        if wall - innermost <= _EDGE + 1e-9 and outermost - innermost < _EDGE / 2:
            shift = outward * _SHIFT
            moved[name] = Range(value_at(axis, shift), value_at(axis, 1 + shift))
    return moved
