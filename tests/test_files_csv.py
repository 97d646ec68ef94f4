import csv
import gzip
import io
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_matrix, random_array
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from svmtune.files.reading import read_test, read_training

CSV = "a,b,kind\n1.5,2,cat\n-3,4e2,dog\n5,0,cat\n"
HEADERLESS = CSV.partition("\n")[2]
LIBSVM = "+1 1:1.5 2:2\n-1 1:-3 2:4e2\n1.0 1:5\n"
X = [[1.5, 2], [-3, 400], [5, 0]]
Y = ["cat", "dog", "cat"]


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


def assert_holds(data, X, y):
    assert data.X.dtype == np.float64
    assert (data.X.toarray() if isinstance(data.X, csr_matrix) else data.X).tolist() == X
    assert data.y.tolist() == y
    assert data.y.dtype.kind == np.array(y).dtype.kind


def refused(source, cause):
    return pytest.raises(ValueError, match=f"^{re.escape(source)}: .*{re.escape(cause)}.*$")


@pytest.mark.parametrize(
    ("name", "shape", "n_classes"),
    [("digits", (1797, 64), 10), ("wine", (178, 13), 3), ("breast-cancer", (569, 30), 2)],
)
def test_samples(name, shape, n_classes):
    data = read_training(f"sample:{name}")
    assert (data.X.shape, data.X.dtype, len(set(data.y))) == (shape, np.float64, n_classes)


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("sample:diabetes", None, "regression set"),
        ("sample:iris", None, "sample:digits, sample:wine, sample:breast-cancer"),
        ("sample:wine", "1", "--target is for CSV"),
    ],
)
def test_bad_sample(source, target, cause):
    with refused(source, cause):
        read_training(source, target)


def test_unreadable_paths(tmp_path, monkeypatch):
    with refused(str(tmp_path / "absent"), "no such file"):
        read_training(str(tmp_path / "absent"))
    with refused(str(tmp_path), "folder"):
        read_training(str(tmp_path))

    def deny(path):  # file modes do not stop root
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "read_bytes", deny)
    with refused("locked.csv", "permission denied"):
        read_training("locked.csv")


def test_gzip(write):
    packed = gzip.compress(CSV.encode())
    assert_holds(read_training(write(packed, "a.csv.gz")), X, Y)
    assert_holds(read_training(write(gzip.compress(LIBSVM.encode()), "a.t.gz")), X, [1, -1, 1])
    for broken in (packed[:-12], packed[:10] + b"\xff" * 30, CSV):
        source = write(broken, "a.gz")
        with refused(source, "not a valid gzip"):
            read_training(source)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\ufeff \n\n", "empty"),
        (",,\n,,\n", "empty"),
        ("a,b\n1,café\n".encode("latin-1"), "line 2 is not UTF-8"),
        (CSV.encode("utf-16-le"), "NUL bytes"),
        ("a,b,kind\n", "a header but no data"),
        ("Survey\n" + CSV, "line 1 has one cell"),
        (",kind\n0,cat\n", "no feature column"),
        (CSV + "\n1,cat\n", "line 6 has 2 cells, but line 1 has 3"),
        (CSV + "1,2,3,cat\n", "line 5 has 4 cells"),
        (CSV + "1,,cat\n", 'line 5, column "b": the value is missing'),
        (CSV + "NaN,1,cat\n", 'line 5, column "a": the value is missing ("NaN")'),
        (CSV + "1,1e999,cat\n", '"1e999" is not a finite number'),
        (CSV + "1,red,cat\n", 'column "b": "red" is not a number'),
        (CSV + "1,1_2,cat\n", '"1_2" is not a number'),
        (CSV + "1,2,\n", 'line 5, column "kind": the label is missing'),
        (CSV + "1,2,NA\n", 'the label is missing ("NA")'),
        (CSV + "1,2,inf\n", 'the label "inf" is not a finite number'),
        (CSV + '1,2,"cat\n3,4,dog\n', "a quote may be left open"),
        pytest.param(CSV + '1,2,"' + "x" * 200_000, "line 5 is not valid CSV", id="huge cell"),
        ("1,5;2,5;cat\n3,5;4,5;cat\n", 'line 1, column 1: "1,5" has a comma'),
        ("a,a,kind\n1,2,cat\n", 'duplicate column names: "a"'),
        ("0,1,2,0\n5,6,7,1\n", "if it is data, add a header"),
        ("a,,kind\n1,2,cat\n", "column 2 has no name"),
        # A bad first row of data must not pass for a header.
        ("1,?,cat\n" + HEADERLESS, "line 1, column 2: the value is missing"),
        (",2,cat\n" + HEADERLESS, "line 1, column 1: the value is missing"),
        ("1,oops,cat\n" + HEADERLESS, 'line 1, column 2: "oops" is not a number'),
        ("400,410,kind\n" + HEADERLESS, "could be a header or data"),
        ("# note\n\n" + LIBSVM + "1 2:1 1:1\n", "line 6: indices must increase"),
        (LIBSVM + "cat 1:1\n", 'line 4: the label "cat" is not a finite number'),
        (LIBSVM + "nan 1:1\n", 'line 4: the label "nan"'),
        (LIBSVM + "1:1 2:1\n", "line 4: the label is missing"),
        ("1,2 1:1\n", 'line 1: "1,2" is several labels'),
        (LIBSVM + "1 1:1 7\n", 'line 4: "7" is not an index:value pair'),
        (LIBSVM + "1 -1:1\n", 'line 4: "-1:1" is not an index:value pair'),
        (LIBSVM + "1 1:\n", 'line 4: the value in "1:"'),
        (LIBSVM + "1 1:inf\n", 'line 4: the value in "1:inf"'),
        (LIBSVM + "1 2000000000:1\n", "line 4: the index"),
        (LIBSVM + f"1 {10**30}:1\n", "line 4: the index"),
        ("1 qid:1\n", "no line has a feature"),
    ],
)
def test_bad_content(write, content, cause):
    source = write(content)
    with refused(source, cause):
        read_training(source)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("\n", ",,\n"),
        lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
        lambda text: re.sub(r"[^,\n]+", r' "\g<0>" ', text),
        str.rstrip,
    ],
)
@pytest.mark.parametrize(
    ("content", "description"),
    [(CSV, 'CSV, target "kind"'), (HEADERLESS, "CSV without a header, target column 3")],
)
def test_csv_spellings(write, respell, content, description):
    data = read_training(write(respell(content)))
    assert_holds(data, X, Y)
    assert data.description == description


@pytest.mark.parametrize("target", ["kind", "2", "-2"])
def test_target_by_name_or_position(write, target):
    assert_holds(read_training(write("a,kind,b\n1,7,2\n3,8,4\n"), target), [[1, 2], [3, 4]], [7, 8])


def test_position_that_also_appears_in_the_first_row_of_data(write):
    assert_holds(read_training(write("7,1,2\n8,3,4\n"), "1"), [[1, 2], [3, 4]], [7, 8])


@pytest.mark.parametrize(
    ("content", "target", "cause"),
    [
        (CSV, "Kind", 'no column "Kind": line 1 holds "a", "b", "kind"'),
        (CSV, "0", "from 1 to 3"),
        (CSV, "-4", "from 1 to 3"),
        (HEADERLESS, "cat", 'no column "cat"'),
        (LIBSVM, "1", "--target is for CSV"),
    ],
)
def test_bad_target(write, content, target, cause):
    source = write(content)
    with refused(source, cause):
        read_training(source, target)


@pytest.mark.parametrize(
    ("header", "target"), [("0,1,kind", None), ("a,2020,kind", None), ("400,410,kind", "kind")]
)
def test_header_with_numbers(write, header, target):
    assert_holds(read_training(write(f"{header}\n{HEADERLESS}"), target), X, Y)


@pytest.mark.parametrize("content", ["0,1,2\n5,6,1\n7,8,2\n", ",0,1,2\n0,5,6,1\n1,7,8,2\n"])
@pytest.mark.parametrize("target", [None, "2"])
def test_pandas_default_header(write, content, target):
    with pytest.warns(UserWarning, match="taken for a header"):
        assert_holds(read_training(write(content), target), [[5, 6], [7, 8]], [1, 2])


def test_indicator_features_are_not_a_header(write):
    assert_holds(read_training(write("0,1,1\n1,0,0\n")), [[0, 1], [1, 0]], [1, 0])


def test_index_column_is_dropped(write):
    source = write(",a,b,kind\n0,1.5,2,cat\n1,-3,400,dog\n2,5,0,cat\n", "indexed")
    data = read_training(source)
    assert_holds(data, X, Y)
    assert data.description == 'CSV, target "kind", index column dropped'
    assert_holds(read_test(write(HEADERLESS), data), X, Y)
    assert_holds(read_test(source, read_training(write(HEADERLESS))), X, Y)


@pytest.mark.parametrize(
    ("labels", "y"),
    [
        (["1", "1.0", "-2"], [1, 1, -2]),
        (["0.5", "1"], [0.5, 1.0]),
        (["1", "other", "1.0"], ["1", "other", "1"]),
        (["1_2", "12"], ["1_2", "12"]),
        (["caf\u00e9", "cafe\u0301"], ["caf\u00e9"] * 2),
        ([str(2**53), str(2**53 + 1)], [str(2**53), str(2**53 + 1)]),
    ],
)
def test_csv_labels(write, labels, y):
    data = read_training(write("a,kind\n" + "".join(f"7,{label}\n" for label in labels)))
    assert_holds(data, [[7]] * len(y), y)


@pytest.mark.parametrize(
    ("training", "test", "y"),
    [
        (CSV, "kind;b;a\n dog ;2;1\n", ["dog"]),
        (CSV, "1,2,dog\n", ["dog"]),
        (HEADERLESS, "p,q,r\n1,2,dog\n", ["dog"]),
        ("a,b,kind\n5,6,1\n7,8,2\n", "a,b,kind\n1,2,1.0\n", [1]),
        ("a,b,kind\n5,6,1.0\n7,8,other\n", "a,b,kind\n1,2,1\n", ["1.0"]),
    ],
)
def test_test_csv_lines_up(write, training, test, y):
    assert_holds(read_test(write(test, "test"), read_training(write(training))), [[1, 2]], y)


def test_test_csv_warnings(write):
    training = read_training(write(CSV))
    with pytest.warns(UserWarning, match='dropped: "id"'):
        assert_holds(read_test(write("id,a,b,kind\nx,1,2,cat\n"), training), [[1, 2]], ["cat"])
    with pytest.warns(UserWarning, match='not in the training file.*"owl"'):
        assert_holds(read_test(write("a,b,kind\n1,2,owl\n"), training), [[1, 2]], ["owl"])


@pytest.mark.parametrize(
    ("training", "test", "cause"),
    [
        (CSV, "a,kind\n1,cat\n", 'are missing: "b"'),
        (CSV, "a,b\n1,2\n", 'are missing: "kind"'),
        (CSV, "a,b,b,kind\n1,2,3,cat\n", "duplicate column names"),
        (HEADERLESS, "1,2\n", "has 2 columns, but the training file has 3"),
        ("a,kind\n5,1\n", "a,kind\n5,cat\n", "the training labels are numbers"),
        (CSV, LIBSVM, "must be CSV"),
        (LIBSVM, CSV, "must be LIBSVM text"),
    ],
)
def test_bad_test_file(write, training, test, cause):
    source = write(test, "test")
    with refused(source, cause):
        read_test(source, read_training(write(training)))


def test_sample_has_no_test_file(write):
    source = write(CSV)
    with refused(source, "a sample has no test set"):
        read_test(source, read_training("sample:wine"))


def test_libsvm_comments_queries_and_empty_rows(write):
    data = read_training(write("\ufeff# a, b\r\n2\r\n\r\n3 qid:9 1:4\t2:5 # note\r\n"))
    assert_holds(data, [[0, 0], [4, 5]], [2, 3])
    assert data.description == "LIBSVM text"


@pytest.mark.parametrize(("width", "kind"), [(10, np.ndarray), (11, csr_matrix)])
def test_libsvm_storage_follows_the_training_file(write, width, kind):
    training = read_training(write(f"1 1:1\n2 {width}:1\n"))
    test = read_test(write("1 1:7 2:8 3:9\n"), training)
    assert type(training.X) is type(test.X) is kind
    assert_holds(test, [[7, 8, 9] + [0] * (width - 3)], [1])


def test_libsvm_test_file_without_index_zero(write):
    training = read_training(write("1 0:1 2:1\n"))
    assert_holds(read_test(write("1 1:7\n"), training), [[0, 7, 0]], [1])


@pytest.mark.parametrize("test", ["1 2:7 3:9\n", "1 0:9 2:7\n"])
def test_libsvm_extra_test_columns_are_dropped(write, test):
    training = read_training(write(LIBSVM))
    with pytest.warns(UserWarning, match="1 to 2, were dropped"):
        assert_holds(read_test(write(test), training), [[0, 7]], [1])


@st.composite
def tables(draw):
    width = draw(st.integers(1, 4))
    row = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=width, max_size=width)
    return draw(st.lists(st.tuples(row, st.integers(-3, 3)), min_size=1, max_size=5))


@settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(table=tables(), separator=st.sampled_from(",;\t"), header=st.booleans())
def test_round_trip(write, table, separator, header):
    X, y = map(list, zip(*table, strict=True))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    if header:
        writer.writerow([*(f"x{i}" for i in range(len(X[0]))), "y"])
    writer.writerows([*row, label] for row, label in table)
    libsvm = "".join(
        f"{label} " + " ".join(f"{i}:{value!r}" for i, value in enumerate(row, 1)) + "\n"
        for row, label in table
    )
    for content in (text.getvalue(), libsvm):
        source = write(content)
        training = read_training(source)
        assert_holds(training, X, y)
        assert_holds(read_test(source, training), X, y)


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("density", [0.05, 0.6])
def test_libsvm_text_reads_as_in_scikit_learn(tmp_path, density, zero_based):
    path = str(tmp_path / "data")
    written = random_array((80, 30), density=density, random_state=0).toarray() * 1e3
    labels, queries = np.arange(80) % 3 - 1, np.arange(80)
    dump_svmlight_file(written, labels, path, zero_based=zero_based, comment="x", query_id=queries)
    X, y = load_svmlight_file(path)
    data = read_training(path)
    np.testing.assert_array_equal(csr_matrix(data.X).toarray(), X.toarray())
    np.testing.assert_array_equal(data.y, y)
