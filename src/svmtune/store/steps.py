"""Each kind of step as a model file holds it: some JSON and some arrays."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from svmtune.features.encoding import TableEncoding
from svmtune.features.learned_map import LearnedMap
from svmtune.features.projection import Projection
from svmtune.features.scaling import Scaling
from svmtune.features.steps import Step
from svmtune.images.encoding import ImageEncoding
from svmtune.images.gabor import MAX_ORIENTATIONS, MAX_SCALES, GaborBank
from svmtune.images.pixels import MAX_SIDE
from svmtune.messages import quoted
from svmtune.store.fields import (
    Arrays,
    checked,
    checked_array,
    finite,
    is_a,
    list_of,
    optional,
    require,
    whole,
)
from svmtune.store.table import read_table, write_table

Stored = tuple[dict[str, Any], Arrays]


def step_to_file(step: Step) -> Stored:
    """The step's JSON, which names its kind, and its arrays."""
    kinds = {handler.step_class: kind for kind, handler in _HANDLERS.items()}
    if (kind := kinds.get(type(step))) is None:
        raise ValueError(f"A model file cannot hold the step {type(step).__name__}.")
    content, arrays = _HANDLERS[kind].write(step)
    return {"kind": kind} | content, arrays


def step_from_file(content: dict[str, Any], arrays: Arrays, n_features_in: int) -> Step:
    """The reverse of `step_to_file`. It checks that the step takes so many features."""
    require(isinstance(content, dict) and isinstance(content.get("kind"), str), "model", "kind")
    if content["kind"] not in _HANDLERS:
        raise ValueError(
            f"it has a step of the kind {quoted(content['kind'])}, which this svmtune does not "
            "know. Upgrade svmtune."
        )
    fields = {name: value for name, value in content.items() if name != "kind"}
    return _HANDLERS[content["kind"]].read(fields, arrays, n_features_in)


def _write_images(encoding: ImageEncoding) -> Stored:
    bank = encoding.bank
    gabor = bank and {"n_scales": int(bank.n_scales), "n_orientations": int(bank.n_orientations)}
    return {"shape": list(encoding.shape), "levels": list(encoding.levels), "gabor": gabor}, {}


def _read_images(content: dict[str, Any], arrays: Arrays, width: int) -> ImageEncoding:
    what = "description of the images"
    checked(
        content,
        what,
        shape=lambda sides: list_of(whole(1, MAX_SIDE))(sides) and len(sides) == 2,
        levels=lambda levels: list_of(finite)(levels) and len(levels) == 2,
        gabor=optional(is_a(dict)),
    )
    shape, bank = tuple(content["shape"]), None
    require(math.prod(shape) == width, what, "shape")
    if (gabor := content["gabor"]) is not None:
        checked(
            gabor, what, n_scales=whole(1, MAX_SCALES), n_orientations=whole(1, MAX_ORIENTATIONS)
        )
        bank = GaborBank(shape, gabor["n_scales"], gabor["n_orientations"])
    return ImageEncoding(shape, tuple(content["levels"]), bank)


def _write_projection(projection: Projection) -> Stored:
    arrays = {
        "columns": projection.columns,
        "shift": projection.shift,
        "divisor": projection.divisor,
    }
    if projection.matrix is not None and projection.offset is not None:
        arrays |= {"matrix": projection.matrix, "offset": projection.offset}
    return {}, arrays


def _read_projection(content: dict[str, Any], arrays: Arrays, width: int) -> Projection:
    count = len(arrays["columns"])
    columns = checked_array(arrays, "columns", "i", count)
    is_inside = ((columns >= 0) & (columns < width)).all()
    require(is_inside and 0 < count == len(np.unique(columns)), "model", "columns")
    scaling = _read_scaling(content, arrays, count)
    if "matrix" not in arrays:
        return Projection(width, columns, scaling.shift, scaling.divisor)
    offset = checked_array(arrays, "offset", "f", len(arrays["offset"]))
    matrix = checked_array(arrays, "matrix", "f", count, len(offset))
    return Projection(width, columns, scaling.shift, scaling.divisor, matrix, offset)


def _write_scaling(scaling: Scaling) -> Stored:
    return {}, {"shift": scaling.shift, "divisor": scaling.divisor}


def _read_scaling(content: dict[str, Any], arrays: Arrays, width: int) -> Scaling:
    divisor = checked_array(arrays, "divisor", "f", width)
    require(divisor.all(), "model", "divisor")
    return Scaling(checked_array(arrays, "shift", "f", width), divisor)


def _write_map(learned: LearnedMap) -> Stored:
    names = ("columns", "starts", "knots", "values", "combinations", "shift")
    return {"amplitudes": list(learned.amplitudes)}, {n: getattr(learned, n) for n in names}


def _read_map(content: dict[str, Any], arrays: Arrays, width: int) -> LearnedMap:
    what = "learned map"
    checked(content, what, amplitudes=lambda pair: list_of(finite)(pair) and len(pair) == 2)
    count, n_knots, n_maps = (len(arrays[name]) for name in ("columns", "knots", "values"))
    n_sums = len(arrays["shift"]) - n_maps * count
    require(count and (n_maps == 2 or (n_maps, n_sums) == (1, 0)), what, "values")
    columns = checked_array(arrays, "columns", "i", count)
    starts = checked_array(arrays, "starts", "i", count + 1)
    knots = checked_array(arrays, "knots", "f", n_knots)
    # Compiled code trusts these.
    require(((columns >= 0) & (columns < width)).all(), what, "columns")
    require(
        starts[0] == 0 and starts[-1] == n_knots and (np.diff(starts) > 1).all(), what, "starts"
    )
    require((np.delete(np.diff(knots), starts[1:-1] - 1) > 0).all(), what, "knots")
    return LearnedMap(
        n_features_in=width,
        columns=columns,
        starts=starts,
        knots=knots,
        values=np.ascontiguousarray(checked_array(arrays, "values", "f", n_maps, n_knots)),
        combinations=checked_array(arrays, "combinations", "f", count, n_sums),
        shift=checked_array(arrays, "shift", "f", n_maps * count + n_sums),
        amplitudes=(float(content["amplitudes"][0]), float(content["amplitudes"][1])),
    )


class _Handler(NamedTuple):
    step_class: type
    write: Callable[[Any], Stored]
    read: Callable[[dict[str, Any], Arrays, int], Step]


_HANDLERS = {
    "table": _Handler(TableEncoding, write_table, read_table),
    "images": _Handler(ImageEncoding, _write_images, _read_images),
    "projection": _Handler(Projection, _write_projection, _read_projection),
    "scaling": _Handler(Scaling, _write_scaling, _read_scaling),
    "learned map": _Handler(LearnedMap, _write_map, _read_map),
}
