"""`save` and `load`, and what they refuse."""

import json
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import finished
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.exceptions import NotFittedError

from svmtune import (
    SVC,
    SVR,
    Grid,
    KernelSearchSVC,
    KernelSearchSVR,
    Range,
    TunedSVC,
    TunedSVR,
    load,
    save,
)
from svmtune.store import archive
from svmtune.store.settings import settings_from_json
from svmtune.store.upgrade import upgrade

FIXTURES = Path(__file__).parents[1] / "fixtures"
X, CODES = blobs(90, 3)
X = X * np.arange(1, 7) ** 3 + 50
WORDS, VALUES = np.array(["=1+1", "<b>", "é"])[CODES], X[:, 0] + CODES
SMALL = {"search": "grid", "space": {"C": [1, 30], "gamma": 0.1}}
CASES = {
    "one model": (SVC(C=3, class_weight={0: 2}), X, CODES),
    "booleans": (SVC(kernel="poly", coef0=1), X / 100, CODES > 0),
    "objects": (SVC(kernel="laplacian"), X, WORDS.astype(object)),
    "formula": (SVR(kernel="1/(1+norm1(x-y)/w)", kernel_params={"w": 90}), X, VALUES),
    "precomputed": (SVC(kernel="precomputed"), X @ X.T / 1e4, CODES),
    "no support vectors": (SVR(epsilon=1e3), X, VALUES),
    "tuned": (TunedSVC(search=Grid(), space={"C": Range(1, 9), "gamma": 0.1}), X, WORDS),
    "calibrated": (TunedSVC(calibration="sigmoid", scale="minmax", **SMALL), X, WORDS),
    "metrics": (TunedSVC(scoring=["accuracy", "f1_macro"], refit="f1_macro", **SMALL), X, CODES),
    "sparse": (TunedSVC(**SMALL), sparse.csr_matrix(X * (X > 50)), CODES),
    "sparse, min-max": (TunedSVR(scale="minmax", **SMALL), sparse.csr_array(X * (X > 50)), VALUES),
    "float32": (TunedSVR(**SMALL), X.astype(np.float32), VALUES),
    "frame": (TunedSVC(**SMALL), pd.DataFrame(X, columns=[*"abcdef"]), WORDS),
    "frame, unscaled": (
        TunedSVR(scale=None, **SMALL),
        pd.DataFrame(X, columns=[*"abcdef"]),
        VALUES,
    ),
    "discovered": (KernelSearchSVC(grammar="paper", n_candidates=20, random_state=0), X, WORDS),
    "discovered, regression": (KernelSearchSVR(n_candidates=2, cv=2, random_state=0), X, VALUES),
}


def answers(model, rows):
    methods = ("predict", "decision_function", "predict_proba")
    return {name: getattr(model, name)(rows).tolist() for name in methods if hasattr(model, name)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    save(clone(CASES["calibrated"][0]).fit(X, WORDS), path)
    return path


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_is_the_saved_one(tmp_path, case):
    estimator, rows, target = CASES[case]
    model = clone(estimator).fit(rows, target)
    save(model, tmp_path / "first")
    loaded = load(tmp_path / "first")
    assert type(loaded) is type(model)
    assert answers(loaded, rows) == answers(model, rows)
    assert loaded.score(rows, target) == model.score(rows, target)
    assert loaded.get_params() == model.get_params()
    public = [name for name in vars(model) if name.endswith("_") and name != "refit_time_"]
    assert [name for name in public if not hasattr(loaded, name)] == []
    if hasattr(model, "cv_results_"):
        assert loaded.best_params_ == model.best_params_
        pd.testing.assert_frame_equal(*(pd.DataFrame(m.cv_results_) for m in (loaded, model)))
    save(loaded, tmp_path / "second")
    assert answers(load(tmp_path / "second"), rows) == answers(model, rows)


def test_a_new_process_predicts_identically(saved):
    code = (
        f"import svmtune; print(svmtune.load({str(saved)!r}).predict_proba({X.tolist()}).tolist())"
    )
    run = finished([sys.executable, "-c", code], capture_output=True)
    model = clone(CASES["calibrated"][0]).fit(X, WORDS)
    assert json.loads(run.stdout) == model.predict_proba(X).tolist()


@pytest.mark.parametrize("name", ["table", "sparse", "formula"])
def test_files_of_version_1_still_open(name):
    expected = json.loads((FIXTURES / "models-v1.json").read_text())[name]
    model = load(FIXTURES / f"{name}-v1.svmt")
    rows = pd.DataFrame(expected["rows"]) if name == "table" else np.array(expected["rows"])
    assert getattr(model, expected["method"])(rows) == pytest.approx(np.array(expected["values"]))
    assert (model.best_params_, model.best_score_) == (expected["params"], expected["score"])
    assert len(model.cv_results_["params"]) == expected["n_trials"]


@pytest.mark.parametrize("name", ["threshold", "auto", "low-rank", "targets", "one-class", "nu"])
def test_files_of_version_3_still_open(name, tmp_path):
    with tarfile.open(FIXTURES / "models-v3.tar.xz") as fixture:
        fixture.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())[name]
    model = load(tmp_path / f"{name}.svmt")
    assert type(model).__name__ == expected["estimator"]
    for method, values in expected["outputs"].items():
        found = getattr(model, method)(np.array(expected["rows"])).astype(float)
        assert found == pytest.approx(np.array(values))
    for attribute, value in expected["kept"].items():
        assert getattr(model, attribute) == pytest.approx(value)


STORED = {
    4: ["table", "select", "pooled", "auto", "low-rank", "formula", "weighted", "cleaned"],
    5: ["kinds", "wide", "learned", "squared", "odds", "margins"],
    6: ["cells", "local", "in time"],
    7: ["explained"],
}


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in STORED for name in STORED[v]])
def test_files_of_later_versions_still_open(version, name, tmp_path):
    with tarfile.open(FIXTURES / f"models-v{version}.tar.xz") as fixture:
        fixture.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())[name]
    model, rows = load(tmp_path / f"{name}.svmt"), expected["rows"]
    rows = pd.DataFrame(rows) if isinstance(rows, dict) else np.array(rows)
    assert type(model).__name__ == expected["estimator"]
    for method, values in expected["outputs"].items():
        assert getattr(model, method)(rows).ravel().tolist() == pytest.approx(
            np.ravel(values).tolist()
        )
    for attribute, value in expected["kept"].items():
        assert getattr(model, attribute) == pytest.approx(value)


def test_a_file_with_feature_weights_is_saved_and_fitted_again(tmp_path):
    with tarfile.open(FIXTURES / "models-v4.tar.xz") as fixture:
        fixture.extractall(tmp_path, filter="data")
    model = load(tmp_path / "auto.svmt")
    assert model.best_params_["feature_weights"] == "learned"
    rows = np.array(json.loads((tmp_path / "expected.json").read_text())["auto"]["rows"])
    save(model, tmp_path / "again")
    for other in (load(tmp_path / "again"), model.best_estimator_):
        assert answers(other, rows) == answers(model, rows)
    predicted = model.predict(rows)
    assert clone(model.best_estimator_).fit(rows, predicted).score(rows, predicted) > 0.5


def test_settings_of_version_3_keep_their_meaning():
    scorer = {"class": "PositiveScorer", "items": [["name", "f1"], ["pos_label", "no"]]}
    with tarfile.open(FIXTURES / "models-v3.tar.xz") as fixture:
        stored = zipfile.ZipFile(
            fixture.extractfile(next(n for n in fixture.getnames() if "threshold" in n))
        )
        document = json.loads(stored.read("model.json"))
    document["settings"]["scoring"] = {
        "class": "dict",
        "items": [["f1", scorer], ["a", "accuracy"]],
    }
    document["settings"]["search"] = {"class": "NestedSwarm", "items": [["thrifty", "yes"]]}
    settings = settings_from_json(upgrade(document, {})[0]["settings"])
    assert settings["search"].thrifty is True
    assert (settings["scoring"], settings["pos_label"]) == ({"f1": "f1", "a": "accuracy"}, "no")


def rewritten(source, target, change=lambda document: document, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        new.writestr("model.json", json.dumps(change(json.loads(old.read("model.json")))))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    return target


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 8}, "format version 8.*Upgrade svmtune"),
        ({"format": "keras"}, "not an svmtune model"),
        ({"estimator": "os.system"}, "damaged"),
        ({"svms": {"kernel": "__import__('os')"}}, "not allowed"),
        ({"svms": {"kernel_values": {"gamma": -1}}}, "gamma"),
        ({"steps": [{"kind": "pickle"}]}, 'kind "pickle", which .* not know. Upgrade svmtune'),
        ({"steps": [{"kind": 3}]}, 'invalid "kind"'),
        ({"history": {"trials": []}}, "damaged"),
        ({"history": None}, "damaged"),
    ],
    ids=str,
)
def test_a_changed_description_is_refused(saved, tmp_path, change, message):
    def changed(document):
        return document | change | {"svms": [document["svms"][0] | change.get("svms", {})]}

    with pytest.raises(ValueError, match=f"changed cannot be loaded.*{message}"):
        load(rewritten(saved, tmp_path / "changed", changed))


def test_foreign_compressed_and_oversized_files_are_refused(saved, tmp_path, monkeypatch):
    pd.to_pickle(svm.SVC(), tmp_path / "pickled")
    with pytest.raises(ValueError, match="not an svmtune model"):
        load(tmp_path / "pickled")
    with pytest.raises(ValueError, match="compressed"):
        load(rewritten(saved, tmp_path / "bomb", compression=zipfile.ZIP_DEFLATED))
    monkeypatch.setattr(archive, "spare_memory", lambda: 1000)
    with pytest.raises(ValueError, match="GB of memory"):
        load(saved)


@given(st.floats(0, 0.999), st.integers(1, 255))
def test_damage_anywhere_is_refused_or_harmless(saved, share, flip):
    content, damaged = bytearray(saved.read_bytes()), saved.with_name("damaged")
    place = int(share * len(content))
    damaged.write_bytes(content[:place])
    with pytest.raises(ValueError, match=r"cut short|not an svmtune model"):
        load(damaged)
    content[place] ^= flip
    damaged.write_bytes(content)
    try:
        model = load(damaged)
    except ValueError:
        return
    assert answers(model, X) == answers(load(saved), X)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(kernel=lambda a, b: a @ b.T / 1e4), "callable kernel is code"),
        (TunedSVC(preprocessor=KernelPCA(2), **SMALL), "preprocessor is code"),
        (TunedSVC(refit=False, **SMALL), "not refitted"),
        (svm.SVC(), "one of svmtune's estimators"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(tmp_path, model, message):
    (tmp_path / "model").write_text("old")
    with pytest.raises(ValueError, match=message):
        save(clone(model).fit(X, CODES), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        save(SVC(), tmp_path / "model")


def test_a_full_disk_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(OSError, match="model cannot be written: no space"):
        save(load(saved), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
