import gzip
import json

import numpy as np
import pytest
from commands import RBF, python, refusal, svmtune
from sklearn.datasets import dump_svmlight_file, load_wine
from sklearn.model_selection import StratifiedKFold

from svmtune import TunedSVC, __version__


@pytest.fixture
def wine(tmp_path):
    """Even rows to train on and odd rows to test on, in each format."""
    X, y = load_wine(return_X_y=True)
    for name, rows in (("train", slice(0, None, 2)), ("test", slice(1, None, 2))):
        dump_svmlight_file(X[rows], y[rows], str(tmp_path / name), zero_based=False)
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
        header = ",".join(["kind", *(f"f{k}" for k in range(13))])
        table = np.column_stack([y[rows], X[rows]])
        np.savetxt(tmp_path / f"{name}.csv", table, delimiter=",", header=header, comments="")
    return tmp_path


@pytest.mark.parametrize(
    ("suffix", "options", "settings"),
    [
        ("", [], {}),
        (".gz", ["--kernel", "poly", "--scale", "minmax"], {"kernel": "poly", "scale": "minmax"}),
        (".csv", ["--target", "kind", "--search", "random"], {"search": "random"}),
        ("", [*RBF, "--scale", "none", "--n-jobs", 1], {"kernel": "rbf", "scale": None}),
    ],
)
def test_the_command_gives_the_librarys_result(wine, suffix, options, settings):
    files = wine / f"train{suffix}", "--test", wine / f"test{suffix}"
    run = svmtune("tune", *files, "--json", "--seed", 4, "--cv", 3, *options)
    assert (run.exit_code, run.stderr) == (0, "")
    result = json.loads(run.stdout)
    X, y = load_wine(return_X_y=True)
    folds = StratifiedKFold(3, shuffle=True, random_state=4)
    model = TunedSVC(cv=folds, random_state=4, **settings).fit(X[::2], y[::2])
    assert result["best_params"] == pytest.approx(model.best_params_)
    assert result["cv_score"] == model.best_score_
    assert result["test_score"] == model.score(X[1::2], y[1::2])
    assert result["n_candidates"] == len(model.cv_results_["params"])
    kernel = model.best_params_.get("kernel", settings.get("kernel", "rbf"))
    scale = None if kernel == "learned" else model.scale_
    assert (result["kernel"], result["scale"]) == (kernel, scale)
    assert (result["metric"], result["n_rows"], result["n_features"]) == ("accuracy", 89, 13)
    assert result["seconds"] > 0


def test_the_summary_says_what_the_json_says():
    result = json.loads(svmtune("tune", "sample:wine", "--json").stdout)
    summary = svmtune("tune", "sample:wine").stdout
    assert result["test_score"] is None
    assert "178 rows, 13 features, 3 classes" in summary
    assert f"CV accuracy    {result['cv_score']:.2%}" in summary
    assert f"C={result['best_params']['C']:.6g}" in summary


def test_a_terminal_gets_a_progress_bar_with_the_best_so_far():
    run = svmtune("tune", "sample:wine", *RBF, "--json", env={"FORCE_COLOR": "1", "TERM": "xterm"})
    assert "━" in run.stderr
    assert f"{json.loads(run.stdout)['cv_score']:.2%}" in run.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("1 1:0.5\n1 1:0.7\n", "only one class"),
        ("1 1:0.5\n2 1:nan\n", "line 2"),
        ("1 1:0.5\n2 1:0.7 oops\n", "line 2"),
        ("a,b,kind\n1,inf,x\n2,3,y\n", 'line 2, column "b"'),
        ("1 1:1\n2 1:2\n", "too few for --cv 5"),
        ("a,name\n" + "".join(f"{k % 9},n{k}\n" for k in range(50)), "looks like an id"),
        ("1 1:1e200\n2 1:2\n" * 9, "magnitude"),
        ("a,\x1b[2Jb,kind\n1,inf,x\n2,3,y\n", "\\u001b[2Jb"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_bad_data_gets_one_line_and_status_2(tmp_path, content, message):
    (tmp_path / "data").write_text(content)
    assert message in refusal("tune", tmp_path / "data")


@pytest.mark.parametrize(
    "option",
    [
        ["--kernel", "rfb"],
        ["--search", "bayes"],
        ["--cv", "1"],
        ["--seed", "-1"],
        ["--tol", "0"],
        ["--tol", "nan"],
        ["--n-jobs", "0"],
        ["--colour"],
        ["--scoring", "acuracy"],
        ["--class-weight", "7=2"],
        ["--time-limit", "0"],
        ["--outer-cv", "999"],
    ],
    ids=" ".join,
)
def test_a_wrong_option_is_named_with_status_2(option):
    run = svmtune("tune", "sample:wine", *option)
    assert (run.exit_code, run.stdout) == (2, "")
    assert option[0].strip("-") in run.stderr.splitlines()[-1].replace("_", "-")


@pytest.mark.filterwarnings("default")
def test_a_rare_class_is_named_in_a_warning(tmp_path):
    rows = [f"{k},{'low' if k < 10 else 'high'}" for k in range(20)]
    (tmp_path / "data.csv").write_text("\n".join(["x,kind", *rows, "30,[bold]odd"]))
    run = svmtune("tune", tmp_path / "data.csv")
    assert run.exit_code == 0
    assert (
        run.stderr == 'Warning: These classes have fewer rows than there are folds: "[bold]odd".\n'
    )


def test_version():
    assert svmtune("--version").stdout == f"svmtune {__version__}\n"


def imported_by(*args):
    code = f"""
import sys
from svmtune.cli.app import app
app({[*map(str, args)]}, standalone_mode=False)
print(*{{name.partition(".")[0] for name in sys.modules}})"""
    return set(python(code).stdout.splitlines()[-1].split())


def test_slow_imports_are_avoided(wine):
    assert not imported_by("tune", "--help") & {"numpy", "numba", "sklearn"}
    assert imported_by("tune", wine / "train") & {"numba", "sklearn"} == {"numba"}


def test_compiling_is_announced_once_and_then_cached(tmp_path):
    code = """
import numpy as np
from svmtune.kernels.builtin import exponential
exponential(*np.ones((2, 16), np.float32), 1.0, 0.0)"""
    first, second = (python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr for _ in range(2))
    assert first.count("compiling") == 1
    assert second == ""
