"""The data checks' findings and actions on real data, and their share of an RBF search's CPU time.

python -m benchmarks.checks --data FOLDER
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import process_time
from timeit import repeat

import numpy as np

from svmtune.cli.options import TaskName
from svmtune.cli.task import pick_task, samples_of
from svmtune.data.reading import read_training
from svmtune.data.schema import Dataset, Schema
from svmtune.data.table import ReadOptions
from svmtune.workflow.plan import checked, prepare
from svmtune.workflow.run import Workflow
from svmtune.workflow.settings import Settings

AS_LIBRARY = Settings(kernel="rbf", n_jobs=1)
AS_COMMAND = replace(AS_LIBRARY, shuffle=True)


def data_sets(folder: Path) -> Iterator[tuple[str, Dataset]]:
    """Every file under a folder that the command can read, and npz files of rows or of images."""
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        name = str(path.relative_to(folder))
        try:
            if path.suffix == ".npz":
                with np.load(path) as arrays:
                    X, y = (
                        arrays[key]
                        for key in (("X", "y") if "X" in arrays else ("images", "labels"))
                    )
                X = X.reshape(len(X), -1).astype(float)
                yield name, Dataset(X, y, Schema.plain(X.shape[1]), "")
            elif "images-idx3" in name:
                labels = str(path).replace("images-idx3", "labels-idx1")
                yield name, read_training(str(path), ReadOptions(labels=labels))
            elif not (dataset := read_training(str(path))).schema.images:
                yield name, dataset
        except (ValueError, KeyError) as error:
            print(f"{name}: not read. {error}")


def measure(name: str, dataset: Dataset, most_rows: int) -> None:
    task = pick_task(dataset.y, TaskName.auto, n_folds=5, where=name)
    samples, share = samples_of(dataset, task), ""
    check = partial(checked, samples, AS_COMMAND, task)
    seconds = min(repeat(check, timer=process_time, number=1, repeat=3))
    if len(samples) <= most_rows:
        began = process_time()
        Workflow(prepare(samples, AS_COMMAND, task)).search()
        searched = process_time() - began
        share = f", {seconds / searched:.2%} of the search's {searched:.2f} s"
    print(f"{name} {dataset.X.shape}: {1000 * seconds:.1f} ms{share}", flush=True)
    # The library does not shuffle, and an array has no names to go by.
    unnamed = replace(samples, schema=replace(samples.schema, names=None), origin="array")
    for path, found in (
        ("command", check()),
        ("library", checked(unnamed, AS_LIBRARY, task)),
    ):
        for finding in found.findings:
            print(f"    {path}, {finding['action'] or 'no action'}: {finding['message']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of data files")
    parser.add_argument("--most-rows", type=int, default=3000, help="search no larger set")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    # The first search also loads the compiled solver.
    measure("warm-up", read_training("sample:wine"), arguments.most_rows)
    for name, dataset in data_sets(arguments.data):
        try:
            measure(name, dataset, arguments.most_rows)
        except ValueError as error:
            print(f"{name}: skipped. {error}")


if __name__ == "__main__":
    main()
