"""The description of the training data's columns, as a model file holds it."""

from collections.abc import Container, Iterable
from dataclasses import asdict
from typing import Any

from svmtune.data.schema import MAX_FEATURES, Column, Schema
from svmtune.data.table import Dialect
from svmtune.data.time_columns import Spans, TimeColumn
from svmtune.data.times import TIME_NOTATIONS
from svmtune.store.fields import checked, finite, is_a, list_of, optional, require, set_of, whole

WHAT = "schema"


def schema_to_json(schema: Schema) -> dict[str, Any]:
    """Return every field but `images`, which the file holds as the model's first step."""
    dialect = schema.dialect
    return {
        "n_features": schema.n_features,
        "names": None if schema.names is None else list(schema.names),
        "categories": [
            {"feature": feature, "values": list(values)}
            for feature, values in schema.categories.items()
        ],
        "with_gaps": list(schema.with_gaps),
        "target": schema.target and _column_to_json(schema.target),
        "labels": list(schema.labels),
        "groups": schema.groups and _column_to_json(schema.groups),
        "ignored": list(map(_column_to_json, schema.ignored)),
        "decimal": schema.decimal,
        "missing": list(schema.missing),
        "first_index": schema.first_index,
        "sparse": schema.sparse,
        "units": [{"feature": feature, "unit": unit} for feature, unit in schema.units.items()],
        "two_valued": list(schema.two_valued),
        "dialect": {
            "separator": dialect.separator,
            "decimal": dialect.decimal,
            "header": dialect.header,
            "encoding": dialect.encoding,
            "sheet": dialect.sheet,
        },
        "provenance": dict(schema.provenance),
        "more_targets": list(map(_column_to_json, schema.more_targets)),
        "label_pairs": list(map(list, schema.label_pairs)),
        "outliers": list(schema.outliers),
        "dropped": list(schema.dropped),
        "gap_codes": gap_codes_to_json(schema.gap_codes),
        "target_codes": list(schema.target_codes),
        "times": [
            {"feature": feature} | asdict(each) | {"no_dates": [*map(list, each.no_dates)]}
            for feature, each in schema.times.items()
        ],
        "free_text": list(schema.free_text),
        "ids": list(schema.ids),
        "declared": list(schema.declared),
        "y_names": list(schema.y_names),
    }


def schema_from_json(content: Any) -> Schema:
    are_features = set_of(lambda feature: whole(0, content["n_features"] - 1)(feature))
    checked(
        content,
        WHAT,
        n_features=whole(1, MAX_FEATURES),
        names=optional(set_of(is_a(str))),
        categories=list_of(is_a(dict)),
        with_gaps=are_features,
        target=optional(is_a(dict)),
        labels=list_of(is_a(str)),
        groups=optional(is_a(dict)),
        ignored=list_of(is_a(dict)),
        decimal=lambda mark: mark in (".", ","),
        missing=list_of(is_a(str)),
        first_index=optional(whole(0, 1)),
        sparse=is_a(bool),
        units=list_of(is_a(dict)),
        two_valued=set_of(is_a(int)),
        dialect=is_a(dict),
        provenance=lambda facts: is_a(dict)(facts) and all(map(is_a(str), facts.values())),
        more_targets=list_of(is_a(dict)),
        label_pairs=list_of(lambda pair: is_a(list)(pair) and len(pair) == 2),
        outliers=list_of(is_a(str)),
        dropped=are_features,
        gap_codes=list_of(is_a(dict)),
        target_codes=list_of(finite),
        times=list_of(is_a(dict)),
        free_text=are_features,
        ids=are_features,
        declared=are_features,
        y_names=list_of(is_a(str)),
    )
    n_features, names = content["n_features"], content["names"]
    texts = [
        checked(entry, WHAT, feature=whole(0, n_features - 1), values=set_of(is_a(str)))
        for entry in content["categories"]
    ]
    units = [
        checked(entry, WHAT, feature=whole(0, n_features - 1), unit=is_a(str))
        for entry in content["units"]
    ]
    schema = Schema(
        n_features,
        names=None if names is None else tuple(names),
        categories={entry["feature"]: tuple(entry["values"]) for entry in texts},
        with_gaps=tuple(content["with_gaps"]),
        target=None if content["target"] is None else _column(content["target"]),
        labels=tuple(content["labels"]),
        groups=None if content["groups"] is None else _column(content["groups"]),
        ignored=tuple(map(_column, content["ignored"])),
        decimal=content["decimal"],
        missing=tuple(content["missing"]),
        first_index=content["first_index"],
        sparse=content["sparse"],
        units={entry["feature"]: entry["unit"] for entry in units},
        two_valued=tuple(content["two_valued"]),
        dialect=_dialect(content["dialect"]),
        provenance=content["provenance"],
        more_targets=tuple(map(_column, content["more_targets"])),
        label_pairs=tuple(map(tuple, content["label_pairs"])),
        outliers=tuple(content["outliers"]),
        dropped=tuple(content["dropped"]),
        gap_codes=gap_codes_from_json(content["gap_codes"], WHAT, range(n_features)),
        target_codes=tuple(map(float, content["target_codes"])),
        times=dict(_time_column(entry, n_features) for entry in content["times"]),
        free_text=tuple(content["free_text"]),
        ids=tuple(content["ids"]),
        declared=tuple(content["declared"]),
        y_names=tuple(content["y_names"]),
    )
    positions = [column.position for column in schema.set_aside]
    require(names is None or len(names) == n_features, WHAT, "names")
    require(len(schema.label_pairs) in (0, len(schema.targets)), WHAT, "label_pairs")
    require(set(schema.ids) <= set(schema.dropped), WHAT, "ids")
    require(
        set_of(is_a(int))([*schema.categories, *schema.times, *schema.free_text]), WHAT, "times"
    )
    require(len(schema.categories) == len(texts), WHAT, "categories")
    require(set(schema.two_valued) <= set(schema.categories), WHAT, "two_valued")
    require(set_of(whole(0, n_features + len(positions) - 1))(positions), WHAT, "position")
    return schema


def gap_codes_to_json(gap_codes: Iterable[tuple[int, float]]) -> list[dict[str, Any]]:
    return [{"feature": feature, "code": code} for feature, code in gap_codes]


def gap_codes_from_json(
    content: list[Any], what: str, features: Container[int]
) -> tuple[tuple[int, float], ...]:
    for entry in content:
        checked(entry, what, feature=lambda f: is_a(int)(f) and f in features, code=finite)
    return tuple((entry["feature"], float(entry["code"])) for entry in content)


def are_spans(content: Any) -> bool:
    return list_of(lambda span: list_of(finite)(span) and len(span) == 2)(content)


def spans_from_json(content: list[Any]) -> Spans:
    return tuple((float(start), float(end)) for start, end in content)


def _time_column(entry: Any, n_features: int) -> tuple[int, TimeColumn]:
    def is_time(value: Any) -> bool:
        return finite(value) and abs(value) < 2**63

    checked(
        entry,
        WHAT,
        feature=whole(0, n_features - 1),
        notation=TIME_NOTATIONS.__contains__,
        first=is_time,
        median=is_time,
        last=is_time,
        no_dates=are_spans,
        has_zone=is_a(bool),
        has_century=is_a(bool),
        two_parts=("", "hours", "minutes").__contains__,
    )
    fields = entry | {"no_dates": spans_from_json(entry["no_dates"])}
    return fields.pop("feature"), TimeColumn(**fields)


def _column_to_json(column: Column) -> dict[str, Any]:
    return {"name": column.name, "position": column.position}


def _column(content: Any) -> Column:
    return Column(**checked(content, WHAT, name=optional(is_a(str)), position=is_a(int)))


def _dialect(content: Any) -> Dialect:
    checked(
        content,
        WHAT,
        separator=optional(lambda mark: is_a(str)(mark) and len(mark) == 1 and mark not in '"\r\n'),
        decimal=lambda mark: mark in (None, ".", ","),
        header=optional(whole(0, 2**63)),
        encoding=optional(is_a(str)),
        sheet=optional(is_a(str)),
    )
    return Dialect(**content)
