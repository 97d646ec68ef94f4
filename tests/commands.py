"""Ways to run the command."""

import json
import os
import subprocess
import sys

import pandas as pd
from typer.testing import CliRunner

from svmtune.cli.app import app


def svmtune(*args, env=None):
    return CliRunner().invoke(app, [*map(str, args)], env=env, catch_exceptions=False)


def result_of(*args):
    run = svmtune(*args, "--json")
    assert run.exit_code == 0, run.stderr
    return json.loads(run.stdout)


def refusal(*args):
    """The one line that bad input gets."""
    run = svmtune(*args)
    assert (run.exit_code, run.stdout) == (2, "")
    (line,) = run.stderr.splitlines()
    assert line.startswith("Error: ")
    return line


def written(folder, X, name="data.csv", **columns):
    pd.DataFrame(X).add_prefix("f").assign(**columns).to_csv(folder / name, index=False)
    return folder / name


def python(code, **env):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | env)
