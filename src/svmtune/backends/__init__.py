"""Back ends, which run jobs and hold no policy: this machine's threads, its GPU, or Dask."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from svmtune.runtime.resources import Resources
from svmtune.runtime.threads import Deadline, Threads, open_threads
from svmtune.search.job import Evaluator, Job, Runner, Trial
from svmtune.svm.engine import Engine


@contextmanager
def open_engine(
    resources: Resources, deadline: Deadline | None = None, time_share: float = 1.0
) -> Iterator[Engine]:
    """This machine's CPU or GPU. Its work stops when that share of the deadline's time is used."""
    with open_threads(resources.n_jobs, deadline, time_share) as threads:
        if resources.device == "cuda":
            from svmtune.backends.cuda.engine import open_cuda_engine

            with open_cuda_engine(threads, resources.latest) as engine:
                yield engine
        else:
            yield Engine(threads, resources.budget, resources.latest)


@contextmanager
def open_runner(
    make_evaluator: Callable[[Engine], Evaluator],
    resources: Resources,
    deadline: Deadline | None,
    time_share: float,
) -> Iterator[Runner]:
    """The back end that the resources name."""
    with open_engine(resources, deadline, time_share) as engine:
        if resources.cluster is None:
            yield partial(run_on_threads, make_evaluator(engine), engine.threads)
            return
        from svmtune.backends.cluster import open_cluster

        with open_cluster(resources, make_evaluator, engine.threads) as runner:
            yield runner


def run_on_threads(
    evaluator: Evaluator, threads: Threads, work: Sequence[tuple[Job, list[Trial]]]
) -> Iterator[int]:
    """Threads take whole jobs, and then help with the folds of the last ones."""
    evaluator.prepare(work[0][0])
    finished = threads.as_completed(lambda each: evaluator.run(*each), work, evaluator.jobs_at_once)
    return (position for position, _ in finished)
