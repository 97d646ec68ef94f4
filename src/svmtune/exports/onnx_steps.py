"""Each kind of step as ONNX operators."""

from functools import singledispatch

import numpy as np
from onnx import TensorProto

from svmtune.exports.onnx_graph import Graph
from svmtune.features.encoding import TableEncoding
from svmtune.features.learned_map import LearnedMap
from svmtune.features.projection import Projection
from svmtune.features.scaling import Scaling
from svmtune.features.steps import Step


@singledispatch
def add_step(step: Step, graph: Graph, rows: str) -> str:
    """Add the step to the graph, and return the name of its output."""
    raise ValueError(f"The ONNX export cannot express the step {type(step).__name__}.")


@add_step.register
def _table(step: TableEncoding, graph: Graph, rows: str) -> str:
    def as_numbers(truths: str) -> str:
        return graph("Cast", truths, to=TensorProto.DOUBLE)

    parts = []
    if step.numeric:
        numbers = graph.take(rows, step.numeric)
        is_gap = graph("IsNaN", numbers)
        for codes in step.code_rows:
            is_gap = graph("Or", is_gap, graph("Equal", numbers, codes[None]))
        numbers = graph("Where", is_gap, np.array([step.medians]), numbers)
        parts.append(_with_logarithms(step, graph, numbers) if step.logarithms else numbers)
        if step.gap_indicators:
            parts.append(graph.take(as_numbers(is_gap), [*map(step.place_of, step.gap_indicators)]))
    for time in step.times:
        seconds = graph.take(rows, [time.feature])
        is_gap, (frequencies, phases) = graph("IsNaN", seconds), time.waves
        for start, end in time.no_dates:
            is_within = graph(
                "And", graph("GreaterOrEqual", seconds, start), graph("Less", seconds, end)
            )
            is_gap = graph("Or", is_gap, is_within)
        position = graph("Div", graph("Sub", seconds, time.first), time.span)
        if time.is_clipped:
            position = graph("Min", graph("Max", position, 0.0), 1.0)
        parts.append(graph("Where", is_gap, 0.5, position))
        if time.periods:
            angles = graph("Add", graph("Mul", seconds, frequencies[None]), phases[None])
            parts.append(graph("Where", is_gap, 0.0, graph("Sin", angles)))
        parts += [as_numbers(is_gap)] if time.has_gap else []
    for text in step.one_hot:
        codes = graph.take(rows, [text.feature])
        tests = [graph("Equal", codes, np.array([text.codes], float))] if text.codes else []
        tests += [graph("IsNaN", codes)] if text.has_gap else []
        parts += map(as_numbers, tests)
    return graph("Concat", *parts, axis=1)


def _with_logarithms(step: TableEncoding, graph: Graph, numbers: str) -> str:
    units = np.full((1, len(step.numeric)), np.inf)
    for feature, unit in step.logarithms:
        units[0, step.place_of(feature)] = unit
    sizes = graph("Log", graph("Add", graph("Div", graph("Abs", numbers), units), 1.0))
    return graph("Where", np.isfinite(units), graph("Mul", graph("Sign", numbers), sizes), numbers)


@add_step.register
def _projection(step: Projection, graph: Graph, rows: str) -> str:
    rows = _scaling(Scaling(step.shift, step.divisor), graph, graph.take(rows, step.columns))
    if step.matrix is None or step.offset is None:
        return rows
    return graph("Add", graph("MatMul", rows, step.matrix), step.offset[None])


@add_step.register
def _scaling(step: Scaling, graph: Graph, rows: str) -> str:
    return graph("Div", graph("Sub", rows, step.shift[None]), step.divisor[None])


@add_step.register
def _learned_map(step: LearnedMap, graph: Graph, rows: str) -> str:
    columns, lows, highs, slopes, first_values = step.as_ramps()
    clipped = graph("Min", graph("Max", graph.take(rows, columns), lows[None]), highs[None])
    maps = graph("MatMul", graph("Sub", clipped, lows[None]), slopes.toarray())
    maps = graph("Add", maps, first_values[None])
    if step.combinations.size:
        seconds = graph.take(maps, range(len(step.columns), step.n_mapped))
        maps = graph("Concat", maps, graph("MatMul", seconds, step.combinations), axis=1)
    return graph("Add", maps, step.shift[None])
