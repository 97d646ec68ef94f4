import csv
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from commands import RBF, python, refusal, result_of, svmtune
from onnxruntime import InferenceSession
from pictures import stripes, write_folder
from sklearn import svm
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score

from svmtune import TunedSVC, export, load, save
from svmtune.data.folds import KFolds
from svmtune.images import GaborFeatures, augment

FIXTURES = Path(__file__).parents[1] / "fixtures"
ONE_POINT = "--log2c", "3,3,1", "--log2g", "-9,-9,1", "--cv", 3, "--scale", "none"
X, Y = stripes(24)
NEW, TRUTH = stripes(8, (40, 50), seed=1)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("images")
    write_folder(home / "train", X, Y)
    write_folder(home / "test", NEW, TRUTH)
    np.savez(home / "train.npz", images=X, labels=Y)
    np.savez(home / "test.npz", X=NEW, y=TRUTH)
    options = "--features", "gabor", "--augment", 1.5, "--calibration", "sigmoid", *ONE_POINT
    result = result_of("tune", home / "train", "--test", home / "test", "-o", home / "m", *options)
    (home / "result.json").write_text(json.dumps(result))
    return home


def test_a_folder_is_augmented_and_its_test_folder_is_not(home):
    result = json.loads((home / "result.json").read_text())
    sizes = [result[key] for key in ("n_rows", "n_features", "n_test_rows", "test_score")]
    assert sizes == [60, 5808, 8, 1]
    assert "24 images" in result["read_as"]
    assert "36 altered copies" in result["read_as"]


@pytest.mark.parametrize("mirror", [True, False])
def test_the_score_is_that_of_scikit_learn_with_groups(tmp_path, mirror):
    """The labels are random, so copies on both sides of a split would lift it far above chance."""
    random = np.random.default_rng(0)
    noise, y = random.integers(0, 255, (40, 12, 12), np.uint8), np.arange(40) % 2
    np.savez(tmp_path / "noise.npz", X=noise, y=y)
    options = "--features", "gabor", "--augment", 3, "--seed", 5, *["--no-mirror"] * (not mirror)
    result = result_of("tune", tmp_path / "noise.npz", *options, *ONE_POINT)
    more, labels, groups = augment(noise, y, 3, mirror=mirror, random_state=5)
    rows, model = GaborFeatures().fit_transform(more), svm.SVC(C=8, gamma=2**-9)
    folds = StratifiedGroupKFold(3, shuffle=True, random_state=5)
    expected = cross_val_score(model, rows, labels, groups=groups, cv=folds).mean()
    assert result["cv_score"] == pytest.approx(expected, abs=0.01)
    assert expected < 0.7 < cross_val_score(model, rows, labels, cv=4).mean()


@pytest.mark.parametrize("command", ["tune", "discover"])
def test_copies_never_straddle_an_inner_or_an_outer_fold(home, monkeypatch, short_finals, command):
    seen, splits = [], KFolds.splits

    def watched(self, rows, repeat=0):
        made = splits(self, rows, repeat)
        seen.extend((rows[train] % 24, rows[test] % 24) for train, test in made)
        return made

    monkeypatch.setattr(KFolds, "splits", watched)
    own = ONE_POINT if command == "tune" else ("--n-candidates", 2, "--search-rows", 40, "--cv", 2)
    result = result_of(command, home / "train", "--augment", 2, "--outer-cv", 2, *own)
    assert len(result["outer_cv_scores"]) == 2
    assert any(len(train) + len(test) < 72 for train, test in seen)
    assert not any(set(train) & set(test) for train, test in seen)


@pytest.mark.parametrize(("train", "test"), [("train", "test.npz"), ("train.npz", "test")])
def test_folders_and_arrays_go_together(home, train, test):
    result = result_of(
        "tune", home / train, "--test", home / test, "--features", "gabor", *ONE_POINT
    )
    assert result["test_score"] == 1


def test_idx_files_with_numbered_folders_to_test_on(tmp_path):
    codes = (Y == "standing").astype(np.uint8)
    for name, array in (("a-images-idx3-ubyte", X), ("a-labels-idx1-ubyte", codes)):
        head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / name).write_bytes(head + array.tobytes())
    write_folder(tmp_path / "test", NEW, (TRUTH == "standing").astype(int))
    command = "tune", tmp_path / "a-images-idx3-ubyte", "--features", "gabor", *ONE_POINT
    assert result_of(*command, "--test", tmp_path / "test")["test_score"] == 1
    write_folder(tmp_path / "worded", NEW, TRUTH)
    assert "training labels are numbers" in refusal(*command, "--test", tmp_path / "worded")


def test_the_model_predicts_on_files_folders_and_arrays(home):
    files, model = sorted((home / "test").glob("*/*")), load(home / "m")
    truth = [file.parent.name for file in files]
    assert svmtune("predict", home / "m", home / "test").stdout.split() == truth
    assert svmtune("predict", home / "m", *files[::-1]).stdout.split() == truth[::-1]
    assert svmtune("predict", home / "m", home / "test.npz").stdout.split() == TRUTH.tolist()
    assert model.predict(files).tolist() == model.predict(home / "test").tolist() == truth
    assert model.score(NEW, TRUTH) == model.score(X.reshape(24, -1), Y) == 1

    run = svmtune("predict", home / "m", home / "test", "--paths", "--probabilities")
    header, *rows = csv.reader(run.stdout.splitlines())
    assert header == ["path", "prediction", "lying", "standing"]
    assert [row[:2] for row in rows] == [[str(file), file.parent.name] for file in files]
    assert np.array(rows)[:, 2:].astype(float) == pytest.approx(model.predict_proba(files))


def test_files_are_brought_to_the_levels_of_a_training_array(tmp_path):
    images = np.linspace(0, 255, 20).astype(np.uint8)[:, None, None].repeat(4, 1).repeat(4, 2)
    y = np.repeat(["dark", "light"], 10)
    np.savez(tmp_path / "a.npz", X=images / 255, y=y)
    result_of("tune", tmp_path / "a.npz", "--features", "pixels", *RBF, "-o", tmp_path / "m")
    model, files = load(tmp_path / "m"), write_folder(tmp_path / "files", images, y)
    expected = model.decision_function(images / 255)
    assert model.decision_function(files) == pytest.approx(expected, abs=1e-4)

    with pytest.warns(UserWarning, match="4 wide and 4 high.*0 for black and 1 for white"):
        export(model, tmp_path / "onnx", to="onnx")
    runtime = InferenceSession(tmp_path / "onnx", providers=["CPUExecutionProvider"])
    assert runtime.run(None, {"X": images.reshape(20, -1) / 255})[1] == pytest.approx(expected)


def test_a_search_with_gabor_features_is_saved_and_saved_again(home, tmp_path):
    space = {"C": 8, "gamma": 0.01}
    model = TunedSVC(preprocessor=GaborFeatures(2, 3), space=space, cv=2).fit(X, Y)
    save(model, tmp_path / "first")
    save(load(tmp_path / "first"), tmp_path / "second")
    expected = pytest.approx(model.decision_function(X), abs=1e-5)
    assert load(tmp_path / "second").decision_function(X) == expected
    assert svmtune("predict", tmp_path / "second", home / "test").stdout.split() == sorted(TRUTH)


def test_a_file_of_version_2_still_opens():
    expected = json.loads((FIXTURES / "models-v2.json").read_text())["images"]
    model = load(FIXTURES / "images-v2.svmt")
    assert model.decision_function(expected["rows"]) == pytest.approx(expected["values"], abs=1e-4)
    assert (model.best_params_, model.best_score_) == (expected["params"], expected["score"])


def test_a_model_of_a_table_refuses_images(home, tmp_path):
    result_of("tune", home / "train.npz", "-o", tmp_path / "table", *ONE_POINT)
    assert "is an image, not a table" in refusal("predict", tmp_path / "table", "a.png")
    assert "no model of images" in refusal("predict", tmp_path / "table", "a.csv", "b.csv")


@pytest.mark.parametrize(
    "change",
    [{"shape": [9999, 1]}, {"shape": [4, 4]}, {"levels": [0]}, {"gabor": None}, {"gabor": {}}],
    ids=str,
)
def test_a_changed_description_of_the_images_is_refused(tmp_path, change):
    with (
        zipfile.ZipFile(FIXTURES / "images-v2.svmt") as old,
        zipfile.ZipFile(tmp_path / "m", "w") as new,
    ):
        document = json.loads(old.read("model.json"))
        new.writestr("model.json", json.dumps(document | {"images": document["images"] | change}))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    with pytest.raises(ValueError, match="cannot be loaded: the "):
        load(tmp_path / "m")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("export m --to onnx -o out", "Gabor features"),
        ("export m --to libsvm -o out", "Gabor features"),
        ("predict m result.json", "result.json: this is not a valid image file"),
        ("predict m absent.png", "absent.png: the file cannot be read (no such file"),
        ("tune absent --features gabor", "absent: No such file"),
        ("tune train/lying", "no subfolders of images"),
        ("tune result.json --features gabor", "labelled images are a folder"),
        ("tune sample:wine --features gabor", "13 pixels are not square"),
        ("tune train --target 3", "--target is for tables"),
        ("tune train --labels y.npy", "the subfolders are the labels"),
        ("tune train --no-mirror", "needs --augment"),
        ("tune train --augment -1", "--augment is a number"),
        ("tune train --augment nan", "--augment is a number"),
        ("tune train --augment 1e8", "GB of memory"),
        ("tune train --augment 9 --cv 13", "only 12 rows"),
    ],
)
def test_bad_input_gets_one_line(home, monkeypatch, words, message):
    monkeypatch.chdir(home)
    assert message in refusal(*words.split())
    assert not Path("out").exists()


def test_slow_imports_wait_until_they_are_needed(home):
    code = f"""
import sys
from svmtune.cli.app import app
slow = {{"PIL", "sklearn", "scipy.fft", "scipy.ndimage"}}
app({["tune", str(home / "train.npz"), *map(str, ONE_POINT)]}, standalone_mode=False)
assert not slow & set(sys.modules), slow & set(sys.modules)
app({["predict", str(home / "m"), str(home / "test")]}, standalone_mode=False)
print(*sorted(slow & set(sys.modules)))"""
    assert python(code).stdout.splitlines()[-1] == "PIL scipy.fft"
