"""Each kind of step as C code."""

from collections.abc import Iterator
from functools import singledispatch
from string import Template
from typing import Any, NamedTuple

import numpy as np

from svmtune.exports.c_literals import c_table
from svmtune.features.columns import TimeFeatures
from svmtune.features.encoding import TableEncoding
from svmtune.features.learned_map import LearnedMap
from svmtune.features.projection import Projection
from svmtune.features.scaling import Scaling
from svmtune.features.steps import Step, Steps

_NUMBER, _GAP = -1, -2  # In place of a category's code.


class CStep(NamedTuple):
    """The tables that a step needs, and the statements that return its feature `i` of the row `x`.

    In the statements, `$name` is the table of that name, and `$input(x, k)` is feature `k` of the
    step before.
    """

    tables: dict[str, Any]
    statements: list[str]


def step_functions(steps: Steps) -> Iterator[str]:
    """C functions, of which the last is `double feature(x, i)`. They need no arrays."""
    head = "static double {}(const double *x, long i)".format
    yield head(previous := "step_0") + " { return x[i]; }"
    for number, step in enumerate(steps, start=1):
        tables, statements = _c_step(step)
        name = f"step_{number}"
        names = {table: f"{name}_{table}" for table in tables}
        yield from (c_table(names[table], values) for table, values in tables.items())
        body = "".join(f"    {statement}\n" for statement in statements)
        yield head(name) + "\n{\n" + Template(body).substitute(names, input=previous) + "}"
        previous = name
    yield head("feature") + f" {{ return {previous}(x, i); }}"


@singledispatch
def _c_step(step: Step) -> CStep:
    raise ValueError(f"The C export cannot express the step {type(step).__name__}.")


@_c_step.register
def _table(step: TableEncoding) -> CStep:
    sources = [(feature, _NUMBER) for feature in step.numeric]
    sources += [(feature, _GAP) for feature in step.gap_indicators]
    cases = [
        f"if ($sources[i][0] == {feature} && value == {code!r}) value = NAN;"
        for feature, code in step.gap_codes
    ]
    cases.append(f"if (i < {len(step.numeric)} && isnan(value)) value = $medians[i];")
    cases += [
        f"if (i == {step.place_of(feature)}) return copysign(log1p(fabs(value) / {unit!r}), value);"
        for feature, unit in step.logarithms
    ]
    for time in step.times:
        if spans := " || ".join(f"(value >= {a!r} && value < {b!r})" for a, b in time.no_dates):
            cases.append(f"if ($sources[i][0] == {time.feature} && ({spans})) value = NAN;")
        for expression in _time_expressions(time):
            cases.append(f"if (i == {len(sources)}) return {expression};")
            sources.append((time.feature, _NUMBER))
        sources += [(time.feature, _GAP)] * time.has_gap
    for text in step.one_hot:
        sources += [(text.feature, code) for code in [*text.codes, *[_GAP] * text.has_gap]]
    return CStep(
        tables={"sources": sources, "medians": step.medians or [0.0]},  # C has no empty array.
        statements=[
            f"/* A column, and a category's code, or {_NUMBER} for numbers or {_GAP} for gaps. */",
            "double value = $input(x, $sources[i][0]);",
            *cases,
            f"if ($sources[i][1] == {_NUMBER}) return value;",
            f"return $sources[i][1] == {_GAP} ? isnan(value) != 0 : value == $sources[i][1];",
        ],
    )


def _time_expressions(time: TimeFeatures) -> Iterator[str]:
    position = f"(value - {time.first!r}) / {time.span!r}"
    yield "isnan(value) ? 0.5 : " + (
        f"fmin(fmax({position}, 0), 1)" if time.is_clipped else position
    )
    for frequency, phase in np.transpose(time.waves).tolist():
        yield f"isnan(value) ? 0 : sin(value * {frequency!r} + {phase!r})"


@_c_step.register
def _projection(step: Projection) -> CStep:
    tables = {"columns": step.columns, "shift": step.shift, "divisor": step.divisor}
    if step.matrix is None:
        return CStep(tables, ["return ($input(x, $columns[i]) - $shift[i]) / $divisor[i];"])
    return CStep(
        tables=tables | {"matrix": step.matrix, "offset": step.offset},
        statements=[
            "double sum = 0;",
            f"for (long k = 0; k < {len(step.columns)}; k++)",
            "    sum += ($input(x, $columns[k]) - $shift[k]) / $divisor[k] * $matrix[k][i];",
            "return sum + $offset[i];",
        ],
    )


@_c_step.register
def _scaling(step: Scaling) -> CStep:
    return CStep(
        tables={"shift": step.shift, "divisor": step.divisor},
        statements=["return ($input(x, i) - $shift[i]) / $divisor[i];"],
    )


@_c_step.register
def _learned_map(step: LearnedMap) -> CStep:
    n_columns, n_mapped = len(step.columns), step.n_mapped
    tables = {
        name: getattr(step, name) for name in ("columns", "starts", "knots", "values", "shift")
    }
    statements = [
        f"const int is_sum = i >= {n_mapped};",
        f"const double *values = $values[is_sum ? {len(step.values) - 1} : i / {n_columns}];",
        "double sum = 0;",
        f"for (long j = is_sum ? 0 : i % {n_columns}; j < {n_columns}; j++) {{",
        "    const long last = $starts[j + 1] - 1;",
        "    long k = $starts[j];",
        "    double at = fmin(fmax($input(x, $columns[j]), $knots[k]), $knots[last]);",
        "    while (k + 1 < last && at > $knots[k + 1]) k++;",
        "    at = (at - $knots[k]) / ($knots[k + 1] - $knots[k]);",
        "    at = values[k] + (values[k + 1] - values[k]) * at;",
        "    if (!is_sum) return at + $shift[i];",
    ]
    if step.combinations.size:
        tables["combinations"] = step.combinations
        statements.append(f"    sum += at * $combinations[j][i - {n_mapped}];")
    return CStep(tables, [*statements, "}", "return sum + $shift[i];"])
