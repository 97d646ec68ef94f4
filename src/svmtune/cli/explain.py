"""`svmtune explain`: every contribution as a table, and the largest in words."""

from bisect import bisect
from collections.abc import Iterator
from typing import Any

import numpy as np

from svmtune.cli.files import check_outputs
from svmtune.cli.predict import checked_rows
from svmtune.cli.settings import label_named
from svmtune.cli.terminal import printable
from svmtune.data.documents import values_of
from svmtune.data.output import Columns, check_format, lined_up, side_by_side, write_table
from svmtune.data.schema import Schema
from svmtune.data.table import NewRows, ReadOptions
from svmtune.kernels.points import dense
from svmtune.messages import amount, quoted
from svmtune.model.explanation import Explainer
from svmtune.model.model import Model
from svmtune.report.lines import threshold_facts
from svmtune.report.summary import column_name
from svmtune.store.model_file import read_record
from svmtune.store.record import formulation_of
from svmtune.svm.variants import OneClass

_ROWS_BESIDE_A_TABLE, _SHOWN_COLUMNS, _MOST_TABLE_COLUMNS = 5, 4, 10_000
_LEAST_SHARE = 0.05  # Of a row's largest contribution, for another to be worth its words.


def run_explain(
    model_file: str, source: str, output: str | None, of: str | None, reading: ReadOptions
) -> None:
    check_outputs([output], [model_file, source])
    check_format(output)
    record = read_record(model_file)
    explainer, model = Explainer(record.model), record.model
    if output and model.schema.n_features > _MOST_TABLE_COLUMNS:
        raise ValueError(
            f"A table of contributions has at most {_MOST_TABLE_COLUMNS:,} columns, and the model "
            f"has {model.schema.n_features:,}. Leave out --output, or use explain in Python."
        )
    label = None if of is None or model.labels is None else label_named(of, model.labels)
    chosen, is_one_class = of if label is None else label, formulation_of(record) is OneClass
    n_shown = 0

    def blocks() -> Iterator[tuple[NewRows, Columns]]:
        nonlocal n_shown
        for rows in checked_rows(record, source, reading):
            block = _Explained(explainer, model, rows, chosen, is_one_class)
            if not n_shown and (meaning := _meaning_of_scores(model, is_one_class)):
                print(printable(meaning), end="\n\n")
            count = (
                min(len(rows.lines), _ROWS_BESIDE_A_TABLE - n_shown) if output else len(rows.lines)
            )
            for row in range(count):
                number = n_shown + row + 1 + bisect(rows.empty.lines, rows.lines[row])
                print(*map(printable, block.words(row, number)), "", sep="\n")
            n_shown += count
            yield rows, block.columns() if output else {}

    if output:
        write_table(output, lined_up(blocks()))
        print(printable(f"Every row's contributions are in {output}."))
    else:
        for _ in blocks():
            pass


def _meaning_of_scores(model: Model, is_one_class: bool) -> str | None:
    """None for regression, whose output is the prediction itself."""
    if is_one_class:
        return "A score is the row's margin, which is negative for an outlier."
    if model.labels is None:
        return "A score is positive if the row gets the label." if model.is_multilabel else None
    by_odds = "log-odds" if len(model.labels) == 2 else "log-probability"
    by_margins = "margin" if len(model.labels) == 2 else "mean margin over the others"
    words = f"A score is the class's {by_odds if model.decides_by == 'odds' else by_margins}"
    words += ", with its weight" * (model.decides_by == "odds" and model.class_weights is not None)
    words += ": the higher, the likelier."
    if cut := threshold_facts(model):
        words += f" The model predicts {quoted(str(cut['positive']))} from a {cut['of']} of "
        words += f"{cut['value']:.1%}." if cut["of"] == "probability" else f"{cut['value']:.3g}."
    return words


class _Explained:
    """The explanations of one block of rows."""

    def __init__(
        self, explainer: Explainer, model: Model, rows: NewRows, of: Any, is_one_class: bool
    ) -> None:
        self._model, self._rows, self._is_one_class = model, rows, is_one_class
        self._chances = None if model.sigmoids is None else model.probabilities(rows.X)
        self._outputs, sign = explainer.outputs_for(rows.X, of)
        self._shares = explainer.contributions(rows.X, of)
        self._bases = sign * np.atleast_1d(explainer.base_value)[self._outputs]
        self._totals = self._bases + np.ravel(self._shares.sum(axis=1))
        self._predictions = model.predict(rows.X)
        if model.n_targets > 1:
            self._predictions = self._predictions[:, self._outputs[0]]
        # The class that a higher output speaks for.
        self._classes: Any = None
        self._is_given = of is not None
        if (labels := model.labels) is not None:
            self._classes = labels[self._outputs if len(labels) > 2 else self._outputs + (sign > 0)]

    def columns(self) -> Columns:
        own: list[tuple[object, list]] = [("prediction", self._predictions.tolist())]
        if self._classes is not None:
            own.append(("class", self._classes.tolist()))
        if self._classes is not None or self._model.is_multilabel:
            own.append(("score", self._totals.tolist()))
        own.append(("base_value", self._bases.tolist()))
        schema, by_column = self._model.schema, enumerate(dense(self._shares).T.tolist())
        shares = [
            (column_name(schema, k), each) for k, each in by_column if k not in schema.dropped
        ]
        # The contributions keep their columns' names, and the others give way.
        table = side_by_side(shares, self._rows.kept.items(), own)
        keys = [*table]
        return {key: table[key] for key in keys[len(shares) :] + keys[: len(shares)]}

    def words(self, row: int, number: int) -> list[str]:
        """A row's prediction, and a line for each of its largest contributions."""
        kept = ", ".join(f"{name} {values[row]}" for name, values in self._rows.kept.items())
        # Of two classes, the words are about the one that the row was given.
        is_turned = self._classes is not None and not (self._is_given or self._is_one_class)
        sign = -1 if is_turned and self._classes[row] != self._predictions[row] else 1
        shares, values = sign * dense(self._shares[row]).ravel(), values_of(self._rows.X)[row]
        sizes, values = np.abs(shares), dense(values).ravel()
        largest = np.argsort(-sizes, kind="stable")[:_SHOWN_COLUMNS]
        largest = largest[sizes[largest] > _LEAST_SHARE * sizes.max()]
        reasons = [(shares[k], self._reason(k, values[k])) for k in largest.tolist()]
        if np.count_nonzero(sizes) > len(largest):
            reasons.append((shares.sum() - shares[largest].sum(), "from the other columns"))
        lines = [f"  {'+' * int(share >= 0) + amount(share):>10}  {why}" for share, why in reasons]
        return [f"{kept or f'Row {number:,}'}: {self._answer(row, sign)}", *lines]

    def _answer(self, row: int, sign: int) -> str:
        model, prediction = self._model, self._predictions[row]
        total, base = sign * self._totals[row], sign * self._bases[row]
        if self._classes is None and not model.is_multilabel:
            return (
                f"the model predicts {amount(total, 4)}, and for a typical row {amount(base, 4)}."
            )
        about = self._classes[row] if self._classes is not None and sign > 0 else prediction
        subject = "the label" if model.is_multilabel else quoted(str(about))
        answer = quoted(str(prediction))
        if self._is_one_class:
            answer, subject = (
                "an inlier" if each > 0 else "an outlier" for each in (prediction, about)
            )
        elif self._chances is not None:
            chance = self._chances[row, np.searchsorted(np.asarray(model.labels), prediction)]
            answer += f", with a probability of {chance:.0%}"
        return (
            f"the model predicts {answer}. The score for {subject} is {amount(total)}, and for a "
            f"typical row {amount(base)}."
        )

    def _reason(self, column: int, value: float) -> str:
        schema = self._model.schema
        name = column_name(schema, column)
        name = quoted(name) if schema.names else name
        if column in schema.free_text:
            return f"from the words of {name}"
        values = value, np.asarray(self._model.typical)[column]
        own, usual = (_shown_value(schema, column, each, 6) for each in values)
        if own == usual:
            own, usual = (_shown_value(schema, column, each, 15) for each in values)
        return f"because {name} is {own}, and typically {usual}"


def _shown_value(schema: Schema, column: int, value: float, digits: int) -> str:
    if np.isnan(value) or (column, value) in schema.gap_codes:
        return "missing"
    if column in schema.categories:
        return quoted(schema.categories[column][int(value)]) if value >= 0 else "a new category"
    if column in schema.times:
        moment = str(np.datetime64(round(value), "s")).replace("T", " ")
        return moment[-8:] if schema.times[column].is_clock else moment.removesuffix(" 00:00:00")
    if value.is_integer() and abs(value) < 10_000:  # It may be a year.
        text = f"{value:.0f}"
    else:
        text = amount(value, 15 if abs(value) >= 1000 else digits)
    return f"{text} {schema.units[column]}" if column in schema.units else text
