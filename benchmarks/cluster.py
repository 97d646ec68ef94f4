"""One search on one and on two Dask workers of one thread each, as processes on this machine."""

import argparse
import logging
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

from benchmarks import large
from benchmarks.harness import Row, print_table, timed
from benchmarks.suite import CLASSIFICATION, Data, load
from svmtune import NestedSwarm, TunedSVC

_WARM_UP_ROWS = 600


def search(data: Data, generations: int, cluster: Client) -> TunedSVC:
    """The paper's swarms and folds. The refit would not run on the cluster, so it is left out."""
    swarm = NestedSwarm.paper(outer_generations=generations)
    tuner = TunedSVC(
        kernel="rbf", search=swarm, cv=10, scale=None, refit=False, random_state=0, cluster=cluster
    )
    return tuner.fit(data.X, data.y)


def in_cells(data: Data, cluster: Client) -> TunedSVC:
    """The default search with the local solver, and its refit."""
    return TunedSVC(solver="local", random_state=0, cluster=cluster).fit(data.X, data.y)


def timed_on(n_workers: int, data: Data, generations: int | None) -> tuple[float, TunedSVC]:
    """Sending the data and measuring distances count. Starting and compiling do not."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        few = data._replace(X=data.X_test[:_WARM_UP_ROWS], y=data.y_test[:_WARM_UP_ROWS])
        if generations is None:
            in_cells(data._replace(X=data.X_test, y=data.y_test), client)
            return timed(lambda: in_cells(data, client))
        search(few, 1, client)
        return timed(lambda: search(data, generations, client))


def are_equal(one: TunedSVC, other: TunedSVC) -> bool:
    """In every candidate, and in its score on every fold."""
    ours, theirs = one.cv_results_, other.cv_results_
    folds = [name for name in ours if name.startswith("split")]
    return ours["params"] == theirs["params"] and all(
        np.array_equal(ours[name], theirs[name], equal_nan=True) for name in folds
    )


def measure(data: Data, generations: int | None) -> Row:
    (alone, first), (together, second) = (timed_on(count, data, generations) for count in (1, 2))
    return {
        "rows": len(data.y),
        "candidates": len(first.cv_results_["params"]),
        "one worker s": alone,
        "two workers s": together,
        "speed-up x": alone / together,
        "equal results": "yes" if are_equal(first, second) else "NO",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="folders of data files")
    parser.add_argument("--set", choices=CLASSIFICATION, default="usps")
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--generations", type=int, default=6, help="of the outer swarm")
    parser.add_argument("--cells", action="store_true", help="the local solver on made-up rows")
    options = parser.parse_args()
    if options.cells:
        row = measure(large.load("classes", options.data, options.rows), None)
        print_table("The local solver on Dask workers of one thread", {"made-up": row})
        return
    row = measure(load(options.set, options.data, options.rows), options.generations)
    print_table("The paper's nested swarm on Dask workers of one thread", {options.set: row})


if __name__ == "__main__":
    main()
