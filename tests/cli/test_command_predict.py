"""From a saved model to predictions on new rows."""

import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from commands import finished, refusal, result_of, svmtune
from oracles import blobs
from sklearn.datasets import dump_svmlight_file

from svmtune import SVC, load, save

GRID = ("--log2c", "1,1,1", "--log2g", "-3,-3,1")
LABELS = np.array(["=1+1", "<script>", "\x1b[2Jred"])


@pytest.fixture(scope="module")
def table():
    X, y = blobs(150, 3)
    X[::9, 1] = np.nan
    colours = np.array(["red", "green", "blue"])[(y + np.arange(150) % 2) % 3]
    return pd.DataFrame(X).add_prefix("f").assign(colour=colours, kind=LABELS[y])


@pytest.fixture(scope="module")
def trained(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    table[:100].to_csv(folder / "train.csv", index=False)
    table[100:].to_csv(folder / "test.csv", index=False)
    options = "--test", folder / "test.csv", "-o", folder / "model", "--calibration", "sigmoid"
    return folder / "model", result_of("tune", folder / "train.csv", *options, *GRID)


def test_the_saved_model_scores_as_reported_and_can_be_refitted(table, trained):
    model, X, y = load(trained[0]), table.drop(columns="kind"), table.kind
    assert model.score(X[100:], y[100:]) == trained[1]["test_score"] > 0.7
    chances = model.predict_proba(X[100:])
    assert model.fit(X[:100], y[:100]).predict_proba(X[100:]) == pytest.approx(chances, abs=0.15)


def test_columns_are_matched_by_name_and_labels_stay_text(table, trained, tmp_path):
    rows = table[100:].drop(columns="kind")
    rows[rows.columns[::-1]].to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    model = load(trained[0])
    lines = svmtune("predict", trained[0], tmp_path / "new.csv").stdout.splitlines()
    assert lines == [label.replace("\x1b", "\\x1b") for label in model.predict(rows)]
    run = svmtune("predict", trained[0], tmp_path / "new.csv", "--probabilities")
    chances = pd.read_csv(io.StringIO(run.stdout), index_col="prediction")
    assert [*chances] == ["\\x1b[2Jred", "<script>", "'=1+1"]
    assert [*chances.idxmax(axis=1)] == [*chances.index]
    assert chances.to_numpy() == pytest.approx(model.predict_proba(rows))
    svmtune("predict", trained[0], tmp_path / "new.csv", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == ["prediction", *chances.index]


@pytest.mark.filterwarnings("default")
def test_a_missing_column_and_an_unseen_category_are_reported(table, trained, tmp_path):
    table.drop(columns="f2").to_csv(tmp_path / "new.csv", index=False)
    assert '"f2"' in refusal("predict", trained[0], tmp_path / "new.csv")
    table.assign(colour="mauve").to_csv(tmp_path / "new.csv", index=False)
    run = svmtune("predict", trained[0], tmp_path / "new.csv")
    assert (len(run.stdout.splitlines()), '"mauve"' in run.stderr) == (150, True)


def test_a_fault_late_in_the_file_leaves_the_old_output(table, trained, tmp_path):
    (tmp_path / "new.csv").write_text(pd.concat([table] * 200).to_csv(index=False) + "oops\n")
    (tmp_path / "out").write_text("old")
    assert "30002" in refusal("predict", trained[0], tmp_path / "new.csv", "-o", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("density", [0.05, 1])
def test_libsvm_columns_line_up_as_in_training(tmp_path, zero_based, density):
    random = np.random.default_rng(0)
    X = random.random((100, 30)) * (random.random((100, 30)) < density)
    dump_svmlight_file(X, X.sum(axis=1), str(tmp_path / "train"), zero_based=zero_based)
    result_of("tune", tmp_path / "train", "-o", tmp_path / "model", *GRID)
    inner = X * (np.arange(30) % 29 > 0)
    for rows in (inner, np.hstack([inner, X])):
        dump_svmlight_file(rows, np.zeros(100), str(tmp_path / "new"), zero_based=zero_based)
        printed = svmtune("predict", tmp_path / "model", tmp_path / "new").stdout.split()
        assert np.array(printed, float) == pytest.approx(load(tmp_path / "model").predict(inner))


def test_a_model_from_python_serves_the_command(tmp_path):
    X, y = blobs(60)
    save(model := SVC().fit(X, y), tmp_path / "model")
    np.savetxt(tmp_path / "new.csv", X, delimiter=",")
    printed = svmtune("predict", tmp_path / "model", tmp_path / "new.csv").stdout.split()
    assert [*map(int, printed)] == model.predict(X).tolist()
    arguments = "predict", tmp_path / "model", tmp_path / "new.csv"
    assert "--calibration sigmoid" in refusal(*arguments, "--probabilities")
    assert "not an svmtune model" in refusal("predict", *arguments[:0:-1])


@pytest.mark.filterwarnings("ignore::svmtune.data.findings.DataWarning")
def test_truth_values_and_dates_mean_the_same_in_every_format(tmp_path):
    X, y = blobs(60)
    table = pd.DataFrame({"size": X[:, 0], "day": pd.to_datetime(y, unit="D"), "kind": y > 0})
    table.to_excel(tmp_path / "train.xlsx", index=False)
    table.to_csv(tmp_path / "test.csv", index=False)
    options = "--test", tmp_path / "test.csv", "-o", tmp_path / "model", *GRID
    assert result_of("tune", tmp_path / "train.xlsx", *options)["test_score"] == 1
    assert load(tmp_path / "model").score(table.drop(columns="kind"), table.kind) == 1


def test_an_output_keeps_its_permissions_and_follows_its_ending(trained, tmp_path):
    (out := tmp_path / "out.tsv").touch(0o600)
    svmtune("predict", trained[0], trained[0].with_name("test.csv"), "--probabilities", "-o", out)
    assert pd.read_csv(out, sep="\t").shape == (50, 4)
    assert out.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(sys.platform == "win32", reason="It has no /dev/stdout.")
def test_standard_output_is_written_to_and_never_replaced(trained, tmp_path):
    arguments = "predict", trained[0], trained[0].with_name("test.csv"), "-o", "/dev/stdout"
    command = [sys.executable, "-m", "svmtune", *arguments]
    piped = finished(command, capture_output=True).stdout
    (log := tmp_path / "log").write_bytes(b"kept\n")
    with log.open("ab") as file:
        finished(command, stdout=file)
    assert (log.read_bytes(), piped.count(b"\n")) == (b"kept\n" + piped, 50)


IDS = ["007", "=1+1", "-5", "#N/A", "a, b", "猫\u00a0x", "12345678901234567890"]


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet"])
def test_kept_columns_line_up_and_stay_text_in_each_format(table, trained, tmp_path, ending):
    rows, out = table[:7].drop(columns="kind"), tmp_path / f"out.{ending}"
    rows.assign(id=IDS).to_csv(tmp_path / "new.csv", index=False)
    options = "--keep", "id", "--keep", "colour", "--probabilities", "-o", out
    assert svmtune("predict", trained[0], tmp_path / "new.csv", *options).stderr == ""
    ids = IDS
    if ending == "parquet":
        found = pd.read_parquet(out)
        assert [*found.prediction] == [*load(trained[0]).predict(rows)]
    elif ending == "xlsx":
        sheet = openpyxl.load_workbook(out).active
        assert {cell.data_type for cell in (*sheet["A"], *sheet["C"], *sheet[1])} == {"s"}
        header, *cells = sheet.values
        found = pd.DataFrame(cells, columns=header)
    else:
        separator, ids = ",\t"[ending == "tsv"], [text.replace("=", "'=") for text in IDS]
        found = pd.read_csv(out, sep=separator, dtype={"id": str}, keep_default_na=False)
    assert [*found][:3] == ["id", "colour", "prediction"]
    assert ([*found.id], [*found.colour]) == (ids, [*rows.colour])
    assert found.iloc[:, 3:].to_numpy() == pytest.approx(load(trained[0]).predict_proba(rows))


def test_long_ids_with_gaps_keep_their_digits_across_blocks(table, trained, tmp_path, monkeypatch):
    monkeypatch.setattr("svmtune.data.table.BLOCK_CELLS", 1)
    ids = pd.array([2**60 + number for number in range(149)] + [None], "Int64")
    table.assign(id=ids).to_parquet(tmp_path / "new.parquet")
    out = tmp_path / "out.parquet"
    svmtune("predict", trained[0], tmp_path / "new.parquet", "--keep", "id", "-o", out)
    assert [*pd.read_parquet(out).id[:149]] == [*map(str, ids[:149])]


def test_what_cannot_be_written_is_refused_and_leaves_no_file(table, trained, tmp_path):
    table.assign(note="x" * 40_000).to_csv(new := tmp_path / "new.csv", index=False)
    for name in ("out.json", "out.xls", "out.csv.gz"):
        assert "Use .csv" in refusal("predict", trained[0], new, "-o", tmp_path / name)
    assert 'no column "id"' in refusal("predict", trained[0], new, "--keep", "id")
    options = "--keep", "note", "-o", tmp_path / "out.xlsx"
    assert "32,767 characters" in refusal("predict", trained[0], new, *options)
    assert [*tmp_path.iterdir()] == [new]


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(("empty", "at"), [("", 4), (",,,,,,,", 4), (",,,,,,,", 9), ("", 9)])
def test_an_empty_row_is_named_unless_it_is_a_blank_last_line(table, trained, tmp_path, empty, at):
    lines = table[:8].to_csv(index=False).splitlines()
    (tmp_path / "new.csv").write_text("\n".join([*lines[:at], empty, *lines[at:], ""]))
    run = svmtune("predict", trained[0], tmp_path / "new.csv")
    assert len(run.stdout.splitlines()) == 9 - ((empty, at) == ("", 9))
    is_named = f"1 empty row got no prediction: line {at + 1}." in run.stderr
    assert is_named == ((empty, at) != ("", 9))


@pytest.mark.filterwarnings("default")
def test_without_names_a_kept_column_is_placed_or_refused(tmp_path):
    X, y = blobs(60)
    save(model := SVC().fit(X, y), tmp_path / "python")
    np.savetxt(new := tmp_path / "new.csv", np.c_[np.arange(60) + 9, X], "%.17g", ",")
    found = pd.read_csv(
        io.StringIO(svmtune("predict", tmp_path / "python", new, "--keep", 1).stdout)
    )
    assert ([*found["column 1"]], [*found.prediction]) == ([*range(9, 69)], [*model.predict(X)])
    np.savetxt(tmp_path / "train.csv", np.c_[X, y], delimiter=",")
    result_of("tune", tmp_path / "train.csv", "-o", tmp_path / "command", *GRID)
    assert "Give both files a header" in refusal("predict", tmp_path / "command", new, "--keep", 1)
    (tmp_path / "rows").write_text("0 1:1\n\n0 2:1\n\n")
    assert "line 2." in svmtune("predict", tmp_path / "python", tmp_path / "rows").stderr
    assert "LIBSVM" in refusal("predict", tmp_path / "python", tmp_path / "rows", "--keep", 1)


@pytest.mark.filterwarnings("default")
def test_rows_in_other_units_get_one_warning(table, trained, tmp_path):
    pd.concat([table.assign(f2=1e4)] * 200).to_csv(tmp_path / "new.csv", index=False)
    for command in ("predict", "evaluate"):
        stderr = svmtune(command, trained[0], tmp_path / "new.csv").stderr
        assert stderr.count('so far from the training data in column "f2"') == 1


def test_predict_and_evaluate_import_neither_pandas_nor_scikit_learn(table, trained, tmp_path):
    rows = table.assign(at=pd.date_range("2020", periods=150, unit="ns"), is_new=True, n=1)
    rows.to_csv(tmp_path / "new.csv", index=False)
    rows.astype({"colour": "category"}).to_parquet(tmp_path / "new.parquet")
    script = (
        "import atexit, os, sys; from svmtune.cli.app import main;"
        "atexit.register(lambda: {'pandas', 'sklearn'} & set(sys.modules) and os._exit(9)); main()"
    )
    kept = "--keep", "at", "--keep", "is_new", "--keep", "n", "-o", tmp_path / "out.parquet"
    for arguments in (
        ["evaluate", trained[0], tmp_path / "new.csv"],
        ["predict", trained[0], tmp_path / "new.parquet", *kept],
    ):
        assert finished([sys.executable, "-c", script, *map(str, arguments)]).returncode == 0


@pytest.mark.filterwarnings("default")
def test_one_far_row_among_many_is_found(table, trained, tmp_path):
    rows = pd.concat([table] * 20, ignore_index=True)
    rows.to_csv(new := tmp_path / "new.csv", index=False)
    assert "so far from" not in svmtune("predict", trained[0], new).stderr
    rows.loc[1001, "f1"] = -1e6
    rows.to_csv(new, index=False)
    assert "1 of 3,000 rows is so far from" in svmtune("predict", trained[0], new).stderr
