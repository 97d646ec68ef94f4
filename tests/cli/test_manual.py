"""The examples of the command's pages, run in order as a reader would."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
from commands import svmtune
from sklearn.datasets import dump_svmlight_file, load_iris

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    text = (DOCS / page).read_text("utf-8")
    return re.findall(r"^```(sh|console|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings('ignore:Column "id" looks like an id')
@pytest.mark.parametrize(
    "page",
    ["tutorial.md", "explaining.md", "command.md", "report.md", "switching.md", "more-svms.md"],
)
def test_every_example_runs_and_prints_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = load_iris(return_X_y=True)
    for start, name in enumerate(["train.libsvm", "test.libsvm"]):
        dump_svmlight_file(X[start::2], y[start::2], name, zero_based=False)
    tables, n_run, names = (
        [each for each in blocks("tutorial.md") if "csv.writer" in each[1]],
        0,
        {},
    )
    for kind, text in [*tables, *blocks(page)]:
        if kind == "python":
            exec(text, names)
            continue
        for example in text.split("$ ")[1:] if kind == "console" else text.splitlines():
            line, _, shown = example.partition("\n")
            program, *words = shlex.split(line, comments=True)
            if program == "pip":
                continue
            run, n_run = svmtune(*words), n_run + 1
            warned = re.sub(r'Warning: Column "id" looks like an id.*\n', "", run.stderr)
            assert (program, run.exit_code, warned) == ("svmtune", 0, ""), line
            is_shown = doctest.OutputChecker().check_output(
                shown.rstrip() + "...", run.stdout, doctest.ELLIPSIS
            )
            assert is_shown or not shown, run.stdout
    assert n_run
