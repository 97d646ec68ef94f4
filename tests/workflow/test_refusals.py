"""One table refuses combinations, in the spelling of whoever asked."""

import re
from pathlib import Path

import numpy as np
import pytest
from commands import refusal, written
from oracles import blobs
from sklearn.preprocessing import RobustScaler

import svmtune
from svmtune import SVC, NuSVC, TunedOneClassSVM, TunedSVC
from svmtune.tuning.evaluator import CrossValidator
from svmtune.workflow.refusals import REFUSED

X, Y = blobs(60)
BOTH = np.c_[Y, X[:, 0] > 0].astype(int)


@pytest.mark.parametrize(
    ("estimator", "rows", "target", "words"),
    [
        (TunedSVC(threshold=0, select=2), X, BOTH, "select and threshold cannot be used with sev"),
        (SVC(class_weight="balanced"), X, BOTH, "class_weight cannot be used with several"),
        (TunedSVC(pos_label="nope"), X, Y, r"pos_label must be one of \[0, 1\]; got 'nope'"),
        (TunedOneClassSVM(pos_label=0), X, None, r"pos_label must be one of \[-1, 1\]"),
        (TunedSVC(pca=2, space={"scale": [None]}), X, Y, "A search over scale cannot be used with"),
        (
            TunedSVC(
                select=2,
                preprocessor=RobustScaler(),
                space={"preprocessor__with_centering": [True, False]},
            ),
            X,
            Y,
            "A search over preprocessor__with_centering cannot be used with select",
        ),
        (NuSVC(), X, BOTH, "nu cannot be used with several"),
        (
            TunedSVC(kernel="precomputed", pca=2),
            X @ X.T,
            Y,
            "pca cannot be used with a precomputed",
        ),
        (TunedOneClassSVM(cv="leave-one-out"), X, None, 'cv="leave-one-out" cannot be used with'),
        (TunedOneClassSVM(kernel="learned"), X, None, '"learned" cannot be used with a one-class'),
        (TunedSVC(space={"nu": 0.5}, device="cuda"), X, Y, 'with device="cuda"'),
    ],
)
def test_the_library_refuses_before_any_work(estimator, rows, target, words, monkeypatch):
    monkeypatch.setattr(CrossValidator, "run", lambda *_: pytest.fail("A job was started."))
    with pytest.raises(ValueError, match=words):
        estimator.fit(rows, target)


def test_the_command_gives_the_same_refusal_with_flags(tmp_path):
    data = written(tmp_path, X, a=BOTH[:, 0], b=BOTH[:, 1])
    line = refusal("tune", data, "--target", "a", "--target", "b", "--threshold", 0, "--select", 2)
    assert "--select and --threshold cannot be used with several targets" in line


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--positive", "ben"], "--positive cannot be used with regression. The target has no"),
        (["--leave-one-out", "--cv", 5], "--cv cannot be used with --leave-one-out"),
    ],
)
def test_the_command_refuses_an_option_that_it_would_ignore(options, words, tmp_path):
    assert words in refusal("tune", written(tmp_path, X, y=X[:, 0] / 3), *options)


def test_every_trait_in_the_table_can_arise():
    source = "".join(
        path.read_text() for path in Path(svmtune.__file__).parent.glob("workflow/*.py")
    )
    defined = set(re.findall(r'"([a-z -]+)"(?:: |\] = )', source))
    assert {name for trait, others, _ in REFUSED for name in (trait, *others)} <= defined


def test_only_the_command_knows_a_flag():
    root = Path(svmtune.__file__).parent
    below = [
        path for path in root.rglob("*.py") if not {"cli", "cuda"} & {*path.relative_to(root).parts}
    ]
    assert [path.name for path in below if re.search(r"(?<![-\w])--[a-z]", path.read_text())] == []
    page = (root / "report" / "page.html.jinja").read_text()
    assert re.findall(r"(?<![-\w(])--[a-z][\w-]*+(?!:)", page) == []  # Apart from CSS variables.


@pytest.mark.parametrize("kind", [TunedSVC, svmtune.KernelSearchSVR])
@pytest.mark.parametrize("value", ["no", 2, None])
def test_every_boolean_of_a_search_must_be_one(kind, value):
    flags = [name for name, default in kind().get_params().items() if isinstance(default, bool)]
    assert "shuffle" in flags
    for name in flags:
        with pytest.raises(ValueError, match=f"{name} must be True or False"):
            kind(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    "kind", [svmtune.NestedSwarm, svmtune.Swarm, svmtune.Grid, svmtune.RandomSearch]
)
def test_a_strategy_tells_counts_from_booleans(kind):
    for name, default in kind().get_params().items():
        if not isinstance(default, float):
            with pytest.raises(ValueError, match=f"{name} must be"):
                kind(**{name: "no" if isinstance(default, bool) else True})


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *((TunedSVC, name) for name in ("select", "pca", "rank", "max_support_vectors", "n_jobs")),
        (svmtune.KernelSearchSVC, "n_candidates"),
        (SVC, "max_iter"),
    ],
)
def test_a_boolean_is_no_size(kind, name):
    with pytest.raises(ValueError, match=f"{name} .*whole number.*got True"):
        kind(**{name: True}).fit(X, Y)


def test_text_is_no_boolean_in_a_range_or_in_the_command(tmp_path):
    with pytest.raises(ValueError, match="log must be True or False"):
        svmtune.Range(1, 2, log="no")
    line = refusal("tune", written(tmp_path, X, y=Y), "--search-param", "thrifty=no")
    assert "--search-param: thrifty must be True or False; got 'no'" in line
