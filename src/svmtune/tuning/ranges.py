"""Ranges derived from the data, for the parameters that the user's space leaves out."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from svmtune.kernels.builtin import Kernel
from svmtune.kernels.catalogue import KernelSpec, family, make_kernel
from svmtune.kernels.formula.parser import parse_kernel
from svmtune.kernels.learned import LEARNED
from svmtune.kernels.points import Matrix, prepare_points
from svmtune.search.job import Trial, best_trial
from svmtune.search.space import (
    PREPROCESSOR,
    Level,
    Range,
    Space,
    level_of,
    position_of,
    split_at,
    value_at,
)
from svmtune.svm.formulation import Formulation
from svmtune.svm.losses import is_squared
from svmtune.tuning.data import CVData
from svmtune.tuning.formula_ranges import Pairs, formula_space
from svmtune.tuning.recipe import Recipe
from svmtune.tuning.request import Request
from svmtune.tuning.spaces import corners

_SAMPLE_ROWS = 400
_EPSILONS = Range(2.0**-6, 1.0)  # In standard deviations of the targets that are not wild.
# A squared loss is already lenient with small errors, so its tube is narrower.
_SQUARED_EPSILONS = Range(2.0**-7, 2.0**-1)
_LEARNED_CS = Range(1 / 8, 8.0)
_NUS = Range(0.01, 0.9)
# A value this close to an end, as a share of its range, is on the edge.
_EDGE = 1 / 8
# The lead, in standard errors of its score, that a winner there needs over all the rest.
_CLEAR_LEAD = 0.25
# How far a range then moves, as a share of its length.
_SHIFT = 5 / 8


def whole_space(recipe: Recipe, data: CVData, given: Space) -> Space:
    """Complete the given axes with derived ranges, wide enough for every choice of features."""
    usable = _usable(recipe, data, split_at(Level.KERNEL, given)[0])
    needed = {*recipe.formulation.parameters, *family(usable[0].kernel).parameters}
    if needed <= given.keys() and all(isinstance(axis, tuple) for axis in given.values()):
        order = [*recipe.formulation.parameters[:1], *family(usable[0].kernel).parameters]
        return dict.fromkeys(order, ()) | given  # A swarm's dimensions follow this order.
    spaces = [_derived_once(each, data) for each in usable]
    derived = dict(spaces[0])
    for name, axis in derived.items():
        if isinstance(axis, Range) and len(spaces) > 1:
            ranges: Any = [space[name] for space in spaces]
            derived[name] = Range(min(r.low for r in ranges), max(r.high for r in ranges), axis.log)
    derived = {n: a for n, a in derived.items() if n in needed} | dict.fromkeys(
        needed - derived.keys(), _NUS
    )
    others = {name: axis for name, axis in given.items() if level_of(name, axis) != Level.KERNEL}
    return {name: given.get(name, axis) for name, axis in derived.items()} | others


def closed_ranges(recipe: Recipe, space: Space) -> Space:
    """The derived ranges that a search may not leave, since nothing beyond them is valid."""
    return {"nu": space["nu"]} if "nu" in recipe.formulation.parameters else {}


def _derived_once(recipe: Recipe, data: CVData) -> Space:
    if (key := repr((recipe.kernel, recipe.features_key, recipe.loss))) not in data.ranges:
        if recipe.kernel == LEARNED:  # No map is learned yet, since a time limit may be short.
            space = _learned_space(data.formulation, recipe.loss)
        else:
            X = data.shared_features(recipe)
            space = derived_space(recipe.kernel, X, data.formulation, recipe.loss)
        data.ranges[key] = for_weights(space, data.samples.weights)
    return data.ranges[key]


def with_usable_preprocessor(request: Request, data: CVData) -> Request:
    """Give the preprocessor some of the searched values, since its own defaults may not work."""
    for axes, _ in request.subspaces:
        if searched := {n: axis for n, axis in axes.items() if n.startswith(PREPROCESSOR)}:
            return replace(request, recipe=_usable(request.recipe, data, searched)[-1])
    return request


def _usable(recipe: Recipe, data: CVData, space: Space) -> list[Recipe]:
    """The recipes at the corners of a space on which the preprocessor does not fail."""
    usable, errors = [], []
    for each in map(recipe.at, corners(space)):
        try:
            data.preprocessed(each, 0)
            usable.append(each)
        except Exception as error:  # A user's transformer can raise anything.
            errors.append(error)
    if not usable:
        raise errors[0]
    return usable


def derived_space(
    kernel: KernelSpec, X: Matrix, formulation: Formulation, loss: str | None = None
) -> Space:
    """Ranges that follow the units of the features and the target."""
    return in_target_units(_space_for_unit_target(kernel, X), formulation, loss)


def _learned_space(formulation: Formulation, loss: str | None) -> Space:
    """The kernel's size was learned, so that C = 1 is about right."""
    C = _LEARNED_CS if is_squared(loss) else Range(formulation.unit / 64, 4 * formulation.unit)
    return {"C": C} | ({"epsilon": (0.0,)} if "epsilon" in formulation.parameters else {})


def in_target_units(space: Space, formulation: Formulation, loss: str | None) -> Space:
    """The hinge's space with C for the loss, and for regression with a range of epsilon."""
    span, unit = space["C"], formulation.unit
    assert isinstance(span, Range)
    if is_squared(loss):  # Its slope is twice the hinge's at an error of 1, and its C has no unit.
        span, tube = Range(span.low / 2, span.high / 2), _SQUARED_EPSILONS
    elif formulation.task == "regression":
        span, tube = Range(span.low * unit / 2, span.high * unit / 2), _EPSILONS
    if formulation.task != "regression":
        return space | {"C": span}
    return space | {"C": span, "epsilon": Range(unit * tube.low, unit * tube.high)}


def for_weights(space: Space, weights: np.ndarray | None) -> Space:
    """The space with its range of C divided by the mean weight, since weights multiply C."""
    if weights is None:
        return space
    span, unit = space["C"], float(weights.mean())
    assert isinstance(span, Range)
    return space | {"C": Range(span.low / unit, span.high / unit)}


def _space_for_unit_target(kernel: KernelSpec, X: Matrix) -> Space:
    """The ranges that suit the distances among some evenly spaced rows."""
    measure, everything = family(kernel).measure, slice(None)
    if isinstance(kernel, str) and measure is None:
        return formula_space(parse_kernel(kernel), Pairs(X))
    sample = np.unique(np.linspace(0, X.shape[0] - 1, _SAMPLE_ROWS).astype(int))
    points = prepare_points(measure, X, sample)
    if callable(kernel):
        measures = make_kernel(kernel, {}).block(points, everything, everything)
    else:
        measures = points.block(everything, everything)
    own = np.diagonal(measures)
    if isinstance(kernel, str) and Kernel(kernel).is_exponential:
        near, typical = _quantiles(measures[~np.tri(len(sample), dtype=bool)], [0.01, 0.5])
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
    """Quantiles of the values clearly above zero. Duplicate rows say nothing about scale."""
    values = np.sort(values[np.isfinite(values) & (values > 1e-290)])
    if not len(values):
        return [1.0] * len(shares)
    values = values[np.searchsorted(values, 1e-12 * values[3 * len(values) // 4]) :]
    return np.quantile(values, shares).tolist()


def beyond_edges(
    space: Space, names: Iterable[str], trials: list[Trial], least_lead: float
) -> Space:
    """For each named range whose edge holds a clear winner: the range that reaches past it."""
    best = best_trial(trials)
    moved: Space = {}
    noise = max(_CLEAR_LEAD * best.error, least_lead)
    contenders = [trial for trial in trials if trial.score >= best.score - noise]
    for name in names:
        axis = space[name]
        if axis is _NUS or not (isinstance(axis, Range) and axis.log):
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
