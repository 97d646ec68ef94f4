import gzip
import io
import sys
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from commands import finished
from data_files import (
    LIBSVM,
    MIXED,
    MIXED_X,
    MIXED_Y,
    Files,
    X,
    Y,
    all_rows,
    assert_equal,
    assert_holds,
    command_spelling,  # noqa: F401
    saved,
    workbook,
)
from scipy.io import savemat

from svmtune.data.reading import read_test, read_training
from svmtune.data.schema import Schema
from svmtune.features.encoding import TableEncoding
from svmtune.store.steps import step_from_file, step_to_file


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


ARFF = """% pets
@relation pets
@attribute\tsize\tinteger
@attribute 'colour' {red, blue}
@attribute kind {cat, dog}
@data
""" + MIXED.partition("\n")[2].replace("NA", "?")


def frame():
    return pd.read_csv(io.StringIO(MIXED), na_values="?")


def idx(values):
    values = np.array(values, np.uint8)
    return (
        bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()
    )


TABLES = {
    "a.csv": lambda: MIXED.encode(),
    "a.XLSX": lambda: saved(frame().to_excel, startrow=2, startcol=1, index=False),
    "a.parquet": lambda: saved(frame().set_axis([7, 3, 5, 4]).to_parquet),
    "a.arff.gz": lambda: gzip.compress(ARFF.encode()),
}
ARRAYS = {
    "a.npy": lambda: saved(np.save, np.eye(3)),
    "a.npz": lambda: saved(np.savez_compressed, X=X, y=Y),
    "a.idx": lambda: idx([[1, 2], [3, 4]]),
}


@pytest.mark.parametrize("name", TABLES)
def test_formats_agree_and_mix(files, name):
    content, clean = TABLES[name](), files.train(MIXED)
    data = files.train(content, name)
    assert_holds(data, MIXED_X, MIXED_Y)
    assert_holds(files.test(MIXED, data), MIXED_X, MIXED_Y)
    assert_holds(files.test(content, clean, name), MIXED_X, MIXED_Y)
    assert_equal(files.rows(content, clean.schema, name), MIXED_X)


@pytest.mark.parametrize("name", [*TABLES, *ARRAYS])
def test_damaged_files_are_read_or_refused(files, name):
    content, rng = (TABLES | ARRAYS)[name](), np.random.default_rng(0)
    for cut in rng.integers(len(content), size=12):
        for damaged in (content[:cut], content[:cut] + b"\x07" + content[cut + 1 :]):
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                files.train(damaged, name)
    with files.refused(""):
        files.train(b"", name)
    with files.refused("no such file"):
        read_training(str(files.folder / f"absent-{name}"))
    (files.folder / f"folder-{name}").mkdir()
    with files.refused("it is a folder"):
        read_training(str(files.folder / f"folder-{name}"))


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [
        ("a.xlsx", "openpyxl", "openpyxl"),
        ("a.arff", "arff", "liac-arff"),
    ],
)
def test_a_missing_library_is_named(files, monkeypatch, name, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    with files.refused(f"pip install {package}"):
        files.train("x", name)


def test_text_formats_import_nothing_heavy(files):
    many = "a;b;y\n" + "".join(f'{n},5; "id{n}";1\n\n' for n in range(50_000))
    script = (
        "import sys; from svmtune.data.reading import read_training;"
        "[read_training(source) for source in sys.argv[1:]];"
        "assert not {'sklearn', 'pandas', 'openpyxl', 'numba'} & set(sys.modules)"
    )
    sources = files.write(MIXED, "a.csv"), files.write(LIBSVM), files.write(many, "b.csv")
    assert finished([sys.executable, "-c", script, *sources]).returncode == 0


def test_sheets(files):
    pets = [["Pets"], [], ["a", "tame", "kind"], [1.0, True, 7], ["2.5", False, 8]]
    book = workbook(notes=[["read me"]], dogs=pets[:3], pets=pets)
    with files.refused('"dogs", "pets". Choose one, as in --sheet'):
        files.train(book, "a.xlsx")
    with files.refused('no sheet "cars"'):
        files.train(book, "a.xlsx", sheet="cars")
    data = files.train(book, "a.xlsx", sheet="pets")
    assert_holds(data, [[1, 1], [2.5, 0]], [7, 8])
    assert_equal(files.rows("a,tame\n1,TRUE\n", data.schema), [[1, 1]])
    with files.refused('row 6, column "a": "#DIV/0!"'):
        files.train(workbook(notes=[["read me"]], pets=[*pets, ["#DIV/0!", True, 7]]), "a.xlsx")


def test_arff_nominal_numbers_are_text(files):
    header = "@relation r\n@attribute a {5,9}\n@attribute b real\n@attribute y {0,1}\n@data\n"
    assert_holds(files.train(header + "9,2,0\n{2 1}\n", "a.arff"), [[1, 2], [0, 0]], [0, 1])


@pytest.mark.parametrize("row", ["1,pink,cat", "x,red,cat", "1,red", "1,'%s,cat", "{9 1}"])
def test_bad_arff_row(files, row):
    with files.refused("line 11 is not valid ARFF"):
        files.train(ARFF + row, "a.arff")


def test_numpy_files(files):
    features, labels = saved(np.save, X), files.write(saved(np.save, Y), "y.npy")
    data = files.train(features, "X.npy", labels=labels)
    assert_holds(data, X, Y)
    assert_holds(files.test(features, data, "X.npy", test_labels=labels), X, Y)
    assert_equal(files.rows(features, data.schema, "X.npy"), X)
    for content in (saved(np.savez, X, Y), saved(np.savez, images=X, labels=Y, spare=[1])):
        assert_holds(files.train(content, "a.npz"), X, Y)
        assert_equal(files.rows(content, data.schema, "a.npz"), X)
    assert_holds(files.train(features, "X.npy"), [[1.5], [-3], [5]], [2, 400, 0])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": X, "y": np.array(Y, object)}, "allow_pickle"),
        ({"X": X, "y": [1, 2]}, "3 rows, but the labels"),
        ({"p": X, "q": X, "y": Y}, 'Save two, as "X" and "y"'),
        ({"X": np.array(X, complex), "y": Y}, "neither numbers nor text"),
        ({"X": [[np.inf]], "y": [1]}, "row 1, column 1"),
    ],
)
def test_bad_npz(files, arrays, cause):
    with files.refused(cause):
        files.train(saved(np.savez, **arrays), "a.npz")


def test_idx(files):
    name, images = "t-images-idx3-ubyte.gz", gzip.compress(idx([[[1, 2]], [[3, 255]]]))
    with files.refused("Give --labels"):
        files.train(images, name)
    labels = files.write(gzip.compress(idx([7, 8])), "t-labels-idx1-ubyte.gz")
    assert_holds(files.train(images, name), [[1, 2], [3, 255]], [7, 8])
    assert_holds(files.train(idx([[5], [6]]), "b.idx", labels=labels), [[5], [6]], [7, 8])


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("digits", (1797, 64)),
        ("wine", (178, 13)),
        ("breast-cancer", (569, 30)),
        ("diabetes", (442, 10)),
    ],
)
def test_samples(name, shape):
    data = read_training(f"sample:{name}")
    assert (data.X.shape, data.y.shape) == (shape, shape[:1])
    assert_equal(all_rows(f"sample:{name}", data.schema), data.X)


def test_bad_sample():
    with pytest.raises(ValueError, match="sample:digits, sample:wine"):
        read_training("sample:iris")
    with pytest.raises(ValueError, match="cannot be a test set"):
        read_test("sample:wine", Schema.plain(13), None)


def test_the_sheet_is_remembered(files):
    pets = [["a", "kind"], [1, 7]]
    book = workbook(dogs=[*pets, [3, 8]], pets=pets)
    schema = files.train(book, "a.xlsx", sheet="pets").schema
    assert_equal(files.rows(book, schema, "a.xlsx"), [[1]])
    assert_equal(files.rows(book, schema, "a.xlsx", sheet="dogs"), [[1], [3]])
    assert_equal(files.rows(workbook(cats=[["a"], [5]]), schema, "a.xlsx"), [[5]])


@pytest.mark.parametrize("row", [0, 90, 140])
@pytest.mark.parametrize("note", [["again"], [None, "again", 5]])
@pytest.mark.parametrize("title", [[], [["Pets"]]])
def test_a_note_beside_the_table(files, row, note, title):
    rows = [[*features, label] for features, label in zip(X * 50, Y * 50, strict=True)]
    rows[row] += note
    rows = [*title, ["a", "b", "kind"], *rows]
    exported = pd.DataFrame(map(pd.Series, rows)).to_csv(index=False, header=False)
    for content, name in ((workbook(pets=rows), "a.xlsx"), (exported, "a.csv")):
        with pytest.warns(UserWarning, match=f'such as "again" in .* {row + 2 + len(title)}'):
            assert_holds(files.train(content, name), X * 50, Y * 50)


@pytest.mark.parametrize(
    ("plain", "written"),
    [
        ("integer", "integer [1,10]"),
        ("integer", "REAL(0, 1.5] % grams"),
        ("'colour' {red, blue}", "colour{red,blue}"),
        ("'colour' {red, blue}", "'colour'{ 'red'\tblue }"),
        ("@relation pets", "\t@RELATION our pets"),
        ("1.5,red,cat", "1.5\tred  'cat'"),
        ("1.5,red,cat", "1.5 , red cat % it's, {2} small"),
        ("1.5,red,cat", "1.5,red,cat% small"),
        ("1.5,red,cat", "1.5,red,cat, {1}"),
        ("1.5,red,cat", "{0 1.5} {1.0}"),
    ],
)
def test_arff_as_weka_reads_it(files, plain, written):
    assert plain in ARFF
    assert_holds(files.train(ARFF.replace(plain, written), "a.arff"), MIXED_X, MIXED_Y)


def test_arff_weights_are_reported_and_percent_signs_kept(files):
    header = "@relation r\n@attribute a {'x % y',b}\n@attribute y {5%,10%}\n@data\n"
    with pytest.warns(UserWarning, match="weights, as on line 6, were ignored"):
        data = files.train(header + "'x % y',5%\nb,10%,{3}\n", "a.arff")
    assert_holds(data, [[1], [0]], ["5%", "10%"])


@pytest.mark.parametrize(("absent", "present"), ["01", "ny"])
def test_a_two_valued_attribute_is_one_column(files, absent, present):
    n = 2001
    header = "".join(f"@attribute w{i} {{{absent},{present}}}\n" for i in range(n))
    rows = "".join(
        "{" + "".join(f"{i} {present}," for i in range(row, n, 2)) + f"{n} {row}}}\n"
        for row in (0, 1)
    )
    data = files.train(f"@relation r\n{header}@attribute y {{0,1}}\n@data\n{rows}", "a.arff")
    encoding = step_from_file(
        *step_to_file(TableEncoding.fit(data.schema, data.X)), data.X.shape[1]
    )
    assert_equal(encoding(data.X), [np.arange(n) % 2 == 0, np.arange(n) % 2 == 1])


def test_a_parquet_label_may_hold_a_newline(files):
    content = saved(pd.DataFrame({"a": [1, 2], "y": ["two\nlines", "one"]}).to_parquet)
    data = files.train(content, "a.parquet")
    assert_holds(files.test(content, data, "a.parquet"), [[1], [2]], ["two\nlines", "one"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mat", lambda: saved(savemat, {"X": X}), "MATLAB files are not read"),
        ("a.json", lambda: frame().to_json(), "JSON files are not read"),
        ("a.csv.zip", lambda: saved(np.savez, X), "an archive"),
        ("a", lambda: saved(savemat, {"X": X}), "in no format that svmtune reads"),
        ("a.npy", lambda: saved(np.save, np.zeros((1, 1_000_001), bool)), "1,000,000 columns"),
    ],
)
def test_what_is_not_read_is_named(files, name, content, cause):
    with files.refused(cause) as refusal:
        files.train(content(), name)
    assert "--" not in str(refusal.value)


def test_text_is_read_whatever_its_name(files):
    assert_holds(files.train(MIXED, "a.mat"), MIXED_X, MIXED_Y)
