"""The step that encodes a table, as a model file holds it."""

from dataclasses import asdict, replace
from typing import Any

from svmtune.data.schema import MAX_FEATURES
from svmtune.features.columns import OneHot, TimeFeatures, WordFeatures
from svmtune.features.encoding import TableEncoding
from svmtune.features.scaling import Scaling
from svmtune.store.fields import (
    Arrays,
    checked,
    checked_array,
    finite,
    is_a,
    list_of,
    require,
    set_of,
    whole,
)
from svmtune.store.schema import are_spans, gap_codes_from_json, gap_codes_to_json, spans_from_json

_WHAT = "encoding"
_is_feature = whole(0, MAX_FEATURES)


def write_table(encoding: TableEncoding) -> tuple[dict[str, Any], Arrays]:
    content = {
        "numeric": list(encoding.numeric),
        "medians": list(encoding.medians),
        "one_hot": [asdict(each) | {"codes": list(each.codes)} for each in encoding.one_hot],
        "dropped": list(encoding.dropped),
        "gap_codes": gap_codes_to_json(encoding.gap_codes),
        "gap_indicators": list(encoding.gap_indicators),
        "logarithms": [{"feature": feature, "unit": unit} for feature, unit in encoding.logarithms],
        "times": [
            asdict(each) | {"periods": list(each.periods), "no_dates": [*map(list, each.no_dates)]}
            for each in encoding.times
        ],
        "words": [{"feature": each.feature, "words": list(each.words)} for each in encoding.words],
    }
    arrays = {f"idf_{each.feature}": each.idf for each in encoding.words}
    if encoding.scaling:
        arrays |= {"shift": encoding.scaling.shift, "divisor": encoding.scaling.divisor}
    return content, arrays


def read_table(content: dict[str, Any], arrays: Arrays, width: int) -> TableEncoding:
    checked(
        content,
        _WHAT,
        numeric=_are_increasing,
        medians=lambda values: list_of(finite)(values) and len(values) == len(content["numeric"]),
        one_hot=list_of(is_a(dict)),
        dropped=_are_increasing,
        gap_codes=list_of(is_a(dict)),
        gap_indicators=lambda found: _are_increasing(found) and {*found} <= {*content["numeric"]},
        logarithms=list_of(is_a(dict)),
        times=list_of(is_a(dict)),
        words=list_of(is_a(dict)),
    )
    numeric = set(content["numeric"])
    for entry in content["logarithms"]:
        checked(entry, _WHAT, feature=lambda f: _is_feature(f) and f in numeric, unit=_is_positive)
    encoding = TableEncoding(
        numeric=tuple(content["numeric"]),
        medians=tuple(map(float, content["medians"])),
        one_hot=tuple(map(_one_hot, content["one_hot"])),
        dropped=tuple(content["dropped"]),
        gap_codes=gap_codes_from_json(content["gap_codes"], _WHAT, numeric),
        gap_indicators=tuple(content["gap_indicators"]),
        logarithms=tuple((each["feature"], float(each["unit"])) for each in content["logarithms"]),
        times=tuple(map(_time, content["times"])),
        words=tuple(_words(entry, arrays) for entry in content["words"]),
    )
    others = [entry["feature"] for key in ("times", "one_hot", "words") for entry in content[key]]
    features = sorted([*numeric, *encoding.dropped, *others])
    require(len(features) == width and features == list(range(width)), _WHAT, "feature")
    if "divisor" not in arrays:
        return encoding
    shift, divisor = (
        checked_array(arrays, n, "f", encoding.n_measured) for n in ("shift", "divisor")
    )
    require(divisor.all() and encoding.words, _WHAT, "divisor")
    return replace(encoding, scaling=Scaling(shift, divisor))


def _one_hot(entry: dict[str, Any]) -> OneHot:
    checked(entry, _WHAT, feature=_is_feature, codes=_are_increasing, has_gap=is_a(bool))
    return OneHot(entry["feature"], tuple(entry["codes"]), entry["has_gap"])


def _time(entry: dict[str, Any]) -> TimeFeatures:
    checked(
        entry,
        _WHAT,
        feature=_is_feature,
        first=finite,
        span=_is_positive,
        periods=list_of(_is_positive),
        is_clipped=is_a(bool),
        has_gap=is_a(bool),
        no_dates=are_spans,
    )
    no_dates = spans_from_json(entry["no_dates"])
    return replace(TimeFeatures(**entry), periods=tuple(entry["periods"]), no_dates=no_dates)


def _words(entry: dict[str, Any], arrays: Arrays) -> WordFeatures:
    checked(entry, _WHAT, feature=_is_feature, words=set_of(is_a(str)))
    idf = checked_array(arrays, f"idf_{entry['feature']}", "f", len(entry["words"]))
    require((idf > 0).all(), _WHAT, "idf")
    return WordFeatures(entry["feature"], tuple(entry["words"]), idf)


def _is_positive(value: Any) -> bool:
    return finite(value) and value > 0


def _are_increasing(values: Any) -> bool:
    return set_of(_is_feature)(values) and values == sorted(values)
