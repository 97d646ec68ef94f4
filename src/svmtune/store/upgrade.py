"""Rewrites the contents of an older model file as those of today's version.

Nothing else in svmtune knows an older layout. A new version adds one function here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmtune.store.fields import Arrays


def upgrade(document: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    if (version := document["version"]) < 4:
        document, arrays = _to_version_4(_with_every_key_of_version_3(document), arrays)
        document = _with_cleaning(document)
    if version < 5:
        document = _with_kinds(document)
    if version < 6:
        document = _without_cells(document)
    if version < 7:  # It also added arrays, which a file may lack.
        document = document | {"schema": document["schema"] | {"y_names": []}}
    return document, arrays


def _without_cells(document: dict[str, Any]) -> dict[str, Any]:
    """Before version 6 there was no local solver, and every model was refitted to all its rows."""

    def with_solver(content: dict[str, Any]) -> dict[str, Any]:
        return content | {"solver": content["solver"] | {"cell_rows": None}}

    history = document["history"] and with_solver(document["history"]) | {"n_trained": None}
    return document | {"svms": [*map(with_solver, document["svms"])], "history": history}


def _with_kinds(document: dict[str, Any]) -> dict[str, Any]:
    """Before version 5, a column was a number or a category, unless the checks had dropped it."""
    schema = dict(document["schema"])
    schema.pop("telling_codes", None)  # The encoding's medians hold all that they decided.
    schema |= {"times": [], "free_text": [], "ids": schema["dropped"], "declared": []}
    nothing: dict[str, Any] = {"gap_indicators": [], "logarithms": [], "times": [], "words": []}
    steps = [nothing | step if step.get("kind") == "table" else step for step in document["steps"]]
    return document | {"schema": schema, "steps": steps}


def _with_cleaning(document: dict[str, Any]) -> dict[str, Any]:
    """A model from before the checks acted has dropped no column and reads no code as a gap."""
    nothing: dict[str, Any] = {"dropped": [], "gap_codes": []}
    document = document | {"schema": nothing | {"target_codes": []} | document["schema"]}
    document["steps"] = [
        nothing | step if step.get("kind") == "table" else step for step in document["steps"]
    ]
    if history := document["history"]:
        findings = [each | {"action": each.get("action")} for each in history["findings"]]
        document["history"] = history | {"findings": findings}
    return document


def _with_every_key_of_version_3(document: dict[str, Any]) -> dict[str, Any]:
    """Versions 2 and 3 only added keys, some of which a file left out at their defaults."""
    document = {
        "images": None,
        "rank": None,
        "n_targets": 1,
        "is_multilabel": False,
        "threshold": None,
    } | document
    document["schema"] = {
        "units": [],
        "two_valued": [],
        "dialect": dict.fromkeys(("separator", "decimal", "header", "encoding", "sheet")),
        "provenance": {},
        "more_targets": [],
        "label_pairs": [],
        "outliers": [],
    } | document["schema"]
    if document["history"]:
        document["history"] = {
            "narrowed_on": [],
            "dropped": [],
            "first_trials": [],
            "rank": None,
            "sizes": [],
            "has_nu": False,
            "choices": {},
            "n_combinations": None,
            "baseline_scores": [],
            "findings": [],
            "leaderboard": [],
            "proposals": [],
            "n_search_rows": 0,
        } | document["history"]
    return document


def _to_version_4(old: dict[str, Any], old_arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Version 3 had fixed places for an encoding, a projection, a scaling and one SVM."""
    left, arrays = dict(old_arrays), {}
    steps: list[dict[str, Any]] = []

    def move(folder: str, names: Mapping[str, str]) -> None:
        for old_name, name in names.items():
            if old_name in left:
                arrays[f"{folder}{name}"] = left.pop(old_name)

    if old["encoding"]:
        steps.append({"kind": "table"} | old["encoding"])
    if old["images"]:
        steps.append({"kind": "images"} | old["images"])
    is_sparse = old["schema"]["sparse"]
    if "projection_columns" in left:
        is_sparse &= "projection_matrix" not in left and not left["projection_shift"].any()
        parts = ("columns", "shift", "divisor", "matrix", "offset")
        move(f"steps/{len(steps)}/", {f"projection_{part}": part for part in parts})
        steps.append({"kind": "projection"})
    if "divisor" in left:
        move(f"steps/{len(steps)}/", {"shift": "shift", "divisor": "divisor"})
        steps.append({"kind": "scaling"})
    if "importances" in left and old["encoding"] and "projection_columns" not in old_arrays:
        left["importances"] = _by_column(left["importances"], old["encoding"])
    move("", {"sigmoids": "sigmoids", "importances": "importances"})
    move("svms/0/", {name: name for name in left} | {"b": "dual_coef", "steps": "solver_steps"})

    svm = {key: old[key] for key in ("kernel_values", "converged", "n_targets", "is_multilabel")}
    svm |= {
        "kernel": old["svm"]["kernel"],
        "solver": _solver(old["rank"]),
        "object_labels": old["object_labels"],
    }
    threshold, history = old["threshold"], old["history"]
    document = {
        "expected_score": None,
        "estimator": old["estimator"],
        "settings": _with_scorers_by_name(_with_true_booleans(old["settings"])),
        "svm_params": old["svm"],
        "schema": old["schema"],
        "steps": steps,
        "svms": [svm],
        "is_sparse": bool(is_sparse),
        "threshold": threshold and {"value": threshold[0], "positive": threshold[1]},
        "history": history
        and history | {"solver": _solver(history["rank"]), "pooled": [], "is_chief_pooled": False},
    }
    return document, arrays


def _by_column(importances: np.ndarray, encoding: dict[str, Any]) -> np.ndarray:
    """Version 3 had an importance for each indicator of a text column."""
    sources = list(encoding["numeric"])
    for text in encoding["one_hot"]:
        sources += [text["feature"]] * (len(text["codes"]) + text["has_gap"])
    return np.bincount(sources, importances, len(encoding["numeric"]) + len(encoding["one_hot"]))


def _solver(rank: int | None) -> dict[str, Any]:
    """Version 3 told the solver by its rank: none if it was exact, and 0 if it was linear."""
    name = "exact" if rank is None else "linear" if rank == 0 else "low-rank"
    return {"name": name, "rank": rank or None}


def _with_true_booleans(value: Any) -> Any:
    """Version 3 let any value stand for a strategy's `thrifty` or a range's `log`."""
    if isinstance(value, list):
        return [*map(_with_true_booleans, value)]
    if not isinstance(value, dict):
        return value
    if value.get("class") in ("NestedSwarm", "Range"):
        items = [[n, bool(v) if n in ("thrifty", "log") else v] for n, v in value["items"]]
        return value | {"items": items}
    return {name: _with_true_booleans(each) for name, each in value.items()}


def _with_scorers_by_name(settings: dict[str, Any]) -> dict[str, Any]:
    """Version 3 stored the positive class inside each scorer, and today `pos_label` holds it."""
    settings = dict(settings)

    def by_name(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(by_name, value)]
        if not isinstance(value, dict):
            return value
        if value["class"] != "PositiveScorer":
            return value | {"items": by_name(value["items"])}
        fields = dict(value["items"])
        settings["pos_label"] = fields["pos_label"]
        return fields["name"]

    if "scoring" in settings:
        settings["scoring"] = by_name(settings["scoring"])
    return settings
