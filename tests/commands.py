"""Ways to run the command, and other processes, which never get unlimited time."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import pandas as pd
from typer.testing import CliRunner

from svmtune.cli.app import app

PATIENCE = 120  # Seconds, for what takes a moment on an idle machine.
RBF = "--kernel", "rbf"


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


def finished(command, check=True, **options):
    return subprocess.run(command, check=check, timeout=PATIENCE, **options)


def python(code, **env):
    command = [sys.executable, "-c", code]
    return finished(command, capture_output=True, text=True, env=os.environ | env)


@contextmanager
def started(command, **options):
    """A process that is killed after the block, or when time is up, which ends any wait for it."""
    with subprocess.Popen(command, **options) as process:
        limit = threading.Timer(PATIENCE, process.kill)
        limit.start()
        try:
            yield process
            assert limit.is_alive(), f"{command} ran out of time."
        finally:
            limit.cancel()
            limit.join()
            process.kill()
