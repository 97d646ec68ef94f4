"""A user's `space`, checked and cut into subspaces of one kernel, scaling and loss each."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from svmtune.features.scaling import check_scale
from svmtune.kernels.builtin import checked_nu, checked_parameter
from svmtune.kernels.catalogue import KernelSpec, family
from svmtune.search.job import Trial
from svmtune.search.space import (
    PREPROCESSOR,
    Axis,
    Distribution,
    Level,
    Params,
    Range,
    Space,
    ascending,
    level_of,
)
from svmtune.svm.formulation import Formulation

# For each parameter, the values that go by a text label in a search.
Choices = dict[str, dict[Any, Any]]

_MAX_DEGREES = 100
# What `GridSearchCV` would use where a param_grid is silent. Ranges would multiply its size by 30.
_SVC_DEFAULTS: dict[Axis, Space] = {
    ("poly",): {"degree": (3,), "coef0": (0.0,)},
    ("sigmoid",): {"coef0": (0.0,)},
}
# Where a distribution is read. Its far tails are left out, since they may be infinite.
_SHARES = np.linspace(0, 1, 257).clip(1e-3, 1 - 1e-3)


class Subspace(NamedTuple):
    """The user's values for one kernel, scaling and loss, whose derived ranges are their own."""

    axes: Space
    grid: Space  # The whole dict that it comes from.

    @property
    def fixed(self) -> Params:
        """The parameters that have only one value here."""
        lists = {name: axis for name, axis in self.axes.items() if isinstance(axis, tuple)}
        return {name: values[0] for name, values in lists.items() if len(values) == 1}


def grids_in(space: Any) -> list[Mapping[str, Any]]:
    """The dicts that the option `space` holds."""
    grids = [{}] if space is None else space if isinstance(space, list | tuple) else [space]
    if not grids or not all(isinstance(grid, Mapping) for grid in grids):
        raise ValueError(
            "space must be a dict such as {'C': Range(0.1, 100)}, or a list of them; "
            f"got {space!r}."
        )
    return [*grids]


def listed_in(space: Any, name: str) -> list[Any]:
    """The values that any of the space's dicts gives for a parameter."""
    return [
        value for grid in grids_in(space) if name in grid for value in _listed(name, grid[name])
    ]


def checked_space(
    space: Any,
    kernel: KernelSpec | None,
    formulation: type[Formulation],
    preprocessor_names: Collection[str],
    is_grid: bool = False,
) -> tuple[list[Subspace], Choices]:
    """The subspaces, and what their labels stand for. A formula search has None for a kernel."""
    grids = grids_in(space)
    if kernel is None and len(grids) > 1:
        raise ValueError("A formula search takes one dict as its space.")
    subspaces: list[Subspace] = []
    choices: Choices = {}
    for given in grids:
        lists_kernels = "kernel" in given and "kernel" not in family(kernel or "linear").parameters
        kernels = _listed("kernel", given["kernel"]) if lists_kernels else [kernel or "linear"]
        # A param_grid may list any of SVC's, whichever kernels it has.
        owners = [*kernels, "poly"] if lists_kernels else kernels
        constants = dict.fromkeys(name for each in owners for name in family(each).parameters)
        names = [*formulation.parameters, *(constants if kernel else ())]
        others = ["kernel", "scale", "feature_weights", "loss", *formulation.weightings]
        others += [PREPROCESSOR + name for name in preprocessor_names]
        grid: Space = {}
        for name, values in given.items():
            if name in names:
                grid[name] = axis = _numbers(name, values)
                if name == "nu" and name in formulation.parameters:
                    list(
                        map(checked_nu, (axis.low, axis.high) if isinstance(axis, Range) else axis)
                    )
            elif kernel and name in others:
                grid[name] = _choices(name, values, choices)
            else:
                owner = (
                    f"The {' or '.join(map(str, kernels))} kernel" if kernel else "A formula search"
                )
                raise ValueError(_unknown(name, owner, names, others if kernel else []))
        is_param_grid = is_grid and lists_kernels and isinstance(grid.get("C"), tuple)
        for axes in _subspaces(grid, kernel or "linear", formulation, choices):
            defaults = _SVC_DEFAULTS.get(axes["kernel"], {}) if is_param_grid else {}
            subspaces.append(Subspace(defaults | axes, grid))
    return subspaces, choices


def _unknown(name: Any, owner: str, names: list[str], others: list[str]) -> str:
    if not (others and str(name).startswith(PREPROCESSOR)):
        return f"{owner} has no parameter {name!r} to search, only {', '.join(names)}."
    if own := [each for each in others if each.startswith(PREPROCESSOR)]:
        return f"The preprocessor has no parameter {name!r} to search, only {', '.join(own)}."
    return f"space has {name!r}, but there is no preprocessor with parameters."


def _subspaces(
    grid: Space, kernel: KernelSpec, formulation: type[Formulation], choices: Choices
) -> Iterable[Space]:
    names = ("scale", "feature_weights", "kernel", "loss")
    cut = [n for n in names if n in grid and level_of(n, grid[n]) < Level.KERNEL]
    for values in product(*(grid[name] for name in cut)):  # type: ignore[arg-type]
        fixed = dict(zip(cut, values, strict=True))
        label = fixed.get("kernel", kernel)
        own = family(choices.get("kernel", {}).get(label, label) if "kernel" in fixed else kernel)
        yield {
            name: (fixed[name],) if name in fixed else axis
            for name, axis in grid.items()
            if level_of(name, axis) != Level.KERNEL
            or name in (*own.parameters, *formulation.parameters)
        }


def _listed(name: str, given: Any) -> list[Any]:
    is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    if not (values := [given] if is_one else [*given]):
        raise ValueError(f"space has no values for {name}.")
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _numbers(name: str, given: Any) -> Axis:
    """The axis of C, epsilon or a kernel's parameter."""
    given = _as_range(given) if hasattr(given, "rvs") else given
    if isinstance(given, Range):
        low, high = (checked_parameter(name, end) for end in (given.low, given.high))
        if name != "degree":
            return given
        if high - low > _MAX_DEGREES:
            raise ValueError(f"A Range of degrees may span at most {_MAX_DEGREES}; got {given}.")
        return tuple(range(int(low), int(high) + 1))
    values = (
        value if name == "gamma" and value in ("scale", "auto") else checked_parameter(name, value)
        for value in _listed(name, given)
    )
    return tuple(dict.fromkeys(values))


def _choices(name: str, given: Any, choices: Choices) -> Axis:
    """The axis of any other parameter. Its values that need a label are added to `choices`."""
    if hasattr(given, "rvs") or isinstance(given, Range):
        if not name.startswith(PREPROCESSOR):
            raise ValueError(f"space needs a list of choices for {name}; got {given!r}.")
        return _as_range(given)
    labels = []
    for value in _listed(name, given):
        if name == "scale":
            check_scale(value)
        if name == "feature_weights" and value not in (None, "learned"):
            raise ValueError(f"feature_weights must be 'learned' or None; got {value!r}.")
        if name == "class_weight" and isinstance(value, Real):
            raise ValueError(f"class_weight must be 'balanced', a dict or None; got {value!r}.")
        is_plain = value is None or isinstance(value, str | int | float)
        labels.append(value if is_plain else _label(value, choices.setdefault(name, {})))
    return tuple({repr(label): label for label in labels}.values())


def _label(value: Any, known: dict[str, Any]) -> str:
    """Text that is the same in every run, and names this value alone."""
    text = label = re.sub(r" at 0x\w+", "", repr(value))
    while known.setdefault(label, value) is not value:
        label = f"{text} #{len(known)}" if label == text else label + "'"
    return label


def _as_range(given: Any) -> Axis:
    """A SciPy distribution as a range. A `Range` between whole numbers keeps to whole numbers."""
    if isinstance(given, Range):
        if not (isinstance(given.low, Integral) and isinstance(given.high, Integral)):
            return given
        values = np.rint([given.at(share) for share in np.linspace(0, 1, len(_SHARES))]).astype(int)
    elif hasattr(given, "ppf"):
        values = np.asarray(given.ppf(_SHARES), int if hasattr(given, "pmf") else float)
    else:
        values = np.sort([given.rvs(random_state=seed) for seed in range(len(_SHARES))])
    low, high = values[0].item(), values[-1].item()
    return Distribution(low, high, False, tuple(values.tolist())) if low < high else (low,)


def in_grid_order(subspaces: Sequence[Subspace], results: Sequence[list[Trial]]) -> list[Trial]:
    """Each subspace's trials as `GridSearchCV` lists them.

    It also lists a kernel once for each value of a parameter that only another kernel has.
    """
    ordered: list[Trial] = []
    for _, run in groupby(zip(subspaces, results, strict=True), key=lambda each: id(each[0].grid)):
        found = [*run]
        if len(found) == 1 and found[0][0].grid.keys() <= found[0][0].axes.keys():
            ordered += found[0][1]
            continue
        lists = {name: a for name, a in found[0][0].grid.items() if isinstance(a, tuple)}
        trials = []
        for subspace, own in found:
            unused = {name: axis for name, axis in lists.items() if name not in subspace.axes}
            for values in product(*unused.values()):
                extra = dict(zip(unused, values, strict=True))
                trials += [replace(trial, params=trial.params | extra) for trial in own]
        ordered += sorted(
            trials, key=lambda trial: [lists[n].index(trial.params[n]) for n in sorted(lists)]
        )
    return ordered


def corners(space: Space) -> list[dict[str, Any]]:
    """Candidates with every parameter at its lowest value, at its middle one and at its highest."""
    ends = {
        name: [axis.at(at) for at in (0, 0.5, 1)] if isinstance(axis, Range) else ascending(axis)
        for name, axis in space.items()
    }
    found = [{name: v[round(at * (len(v) - 1))] for name, v in ends.items()} for at in (0, 0.5, 1)]
    return [*{repr(params): params for params in found}.values()]
